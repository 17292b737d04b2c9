#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace kiln {

using DimBindings = std::map<std::string, int64_t, std::less<>>;

/// The extent of one axis: a constant, a symbol, or an expression of symbols.
///
/// Expressions are kept as polynomials in a canonical order and interned, so two that differ only by the
/// laws of + and * compare equal, in constant time.
class Dim {
 public:
  struct Polynomial;

  Dim(int64_t value = 0) : constant_(value) {}  // NOLINT(google-explicit-constructor): a number is a Dim.

  /// `name` must be a C identifier.
  static Dim symbol(std::string_view name);

  bool is_constant() const { return polynomial_ == nullptr; }
  /// Throws Unsupported unless the dimension is constant.
  int64_t constant() const;
  /// The name, if this is one symbol alone.
  std::optional<std::string> as_symbol() const;

  int64_t evaluate(const DimBindings& bindings) const;
  std::string to_string() const;

  bool operator==(const Dim&) const = default;

  friend Dim operator+(Dim a, Dim b);
  friend Dim operator*(Dim a, Dim b);
  friend Dim operator-(Dim a, Dim b) { return a + b * -1; }
  friend Dim floor_div(Dim a, Dim b);
  friend Dim ceil_div(Dim a, Dim b) { return floor_div(a + b - 1, b); }
  friend Dim max(Dim a, Dim b);

 private:
  static Dim intern(Polynomial polynomial);
  Polynomial expand() const;

  int64_t constant_ = 0;
  const Polynomial* polynomial_ = nullptr;
};

}  // namespace kiln
