#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

/// Every symbol stands for a number from 0 to this. A run in which one would not fails.
constexpr int64_t kLargestSymbol = INT32_MAX;

/// Both ends are included.
struct Interval {
  double low = 0;
  double high = kLargestSymbol;
};

using DimBindings = std::map<std::string, int64_t, std::less<>>;
using DimBounds = std::map<std::string, Interval, std::less<>>;
using Symbols = std::set<std::string, std::less<>>;

/// The extent of one axis, or any other whole number that follows from extents: a constant, a symbol, or an
/// expression of symbols.
///
/// Expressions are kept as polynomials in a canonical order and interned, so two that differ only by the
/// laws of + and * compare equal, in constant time.
class Dim {
 public:
  struct Atom;
  struct Term;
  struct Polynomial;

  Dim(int64_t value = 0) : constant_(value) {}  // NOLINT(google-explicit-constructor): a number is a Dim.
  /// `name` must be a C identifier.
  static Dim symbol(std::string_view name);

  bool is_constant() const { return polynomial_ == nullptr; }
  /// Throws Unsupported unless the dimension is constant.
  int64_t constant() const;
  /// The name, if this is one symbol alone.
  std::optional<std::string> as_symbol() const;
  /// The terms whose sum this is.
  std::vector<Term> terms() const;
  void collect_symbols(Symbols& symbols) const;

  int64_t evaluate(const DimBindings& bindings) const;
  /// Holds every value that the dimension can have, and perhaps more. Symbols without bounds take `otherwise`.
  Interval range(const DimBounds& bounds = {}, Interval otherwise = {}) const;
  std::string to_string() const;

  bool operator==(const Dim&) const = default;
  friend Dim operator+(Dim a, Dim b);
  friend Dim operator*(Dim a, Dim b);
  friend Dim operator-(Dim a, Dim b) { return a + b * -1; }
  /// A constant divisor must be positive. Any other gives 0 when it is not.
  friend Dim floor_div(Dim a, Dim b);
  friend Dim ceil_div(Dim a, Dim b) { return floor_div(a + b - 1, b); }
  friend Dim floor_mod(Dim a, Dim b) { return a - floor_div(a, b) * b; }
  friend Dim round_up(Dim a, Dim multiple) { return ceil_div(a, multiple) * multiple; }
  friend Dim max(Dim a, Dim b);
  friend Dim min(Dim a, Dim b);
  /// What two extents that are equal, or of which one is 1, broadcast to.
  friend Dim either(Dim a, Dim b);

 private:
  static Dim intern(Polynomial polynomial);
  static Dim of(Atom atom);
  Polynomial expand() const;
  /// Null unless this is one atom alone.
  const Atom* as_atom() const;

  int64_t constant_ = 0;
  const Polynomial* polynomial_ = nullptr;
};

/// A factor that + and * cannot take apart: a symbol, or a function of `left` and `right`.
struct Dim::Atom {
  enum class Kind : uint8_t { symbol, floor_div, max, min, either };

  Kind kind;
  std::string text;
  Dim left{};
  Dim right{};

  bool operator<(const Atom& other) const { return text < other.text; }
  bool operator==(const Atom& other) const { return text == other.text; }
};

struct Dim::Term {
  int64_t coefficient;
  std::vector<Atom> factors;
};

/// Whether a <= b whatever the symbols are. False may only mean that it could not be shown.
inline bool always_at_most(Dim a, Dim b) { return (b - a).range().low >= 0; }

}  // namespace kiln
