#include "ir/dim.h"

#include <algorithm>
#include <mutex>
#include <vector>

#include "support/integers.h"
#include "support/text.h"

namespace kiln {
namespace {

/// A factor that + and * cannot take apart.
struct Atom {
  enum class Kind : uint8_t { symbol, floor_div, max };

  Kind kind;
  std::string text;
  Dim left{};
  Dim right{};

  bool operator<(const Atom& other) const { return text < other.text; }
  bool operator==(const Atom& other) const { return text == other.text; }

  int64_t evaluate(const DimBindings& bindings) const {
    if (kind == Kind::symbol) {
      const auto found = bindings.find(text);
      require(found != bindings.end(), "the dimension {} has no value", text);
      return found->second;
    }
    const Dim a = left.evaluate(bindings);
    const Dim b = right.evaluate(bindings);
    return (kind == Kind::max ? max(a, b) : floor_div(a, b)).constant();
  }
};

/// Sorted atoms, multiplied together. The empty product is the constant term.
using Monomial = std::vector<Atom>;

struct MonomialOrder {
  bool operator()(const Monomial& a, const Monomial& b) const {
    if (a.size() != b.size()) return a.size() > b.size();
    return std::lexicographical_compare(a.begin(), a.end(), b.begin(), b.end());
  }
};

std::string term_text(const Monomial& monomial, int64_t magnitude) {
  if (monomial.empty()) return std::to_string(magnitude);
  const std::string factors = join(monomial, " * ", [](const Atom& atom) { return atom.text; });
  return magnitude == 1 ? factors : fmt::format("{} * {}", magnitude, factors);
}

}  // namespace

struct Dim::Polynomial {
  std::map<Monomial, int64_t, MonomialOrder> terms;

  static Polynomial of(Atom atom) { return {{{Monomial{std::move(atom)}, 1}}}; }

  void add(const Monomial& monomial, int64_t coefficient) {
    int64_t& sum = terms[monomial];
    sum = checked_add(sum, coefficient);
    if (sum == 0) terms.erase(monomial);
  }

  std::string to_string() const {
    std::string text;
    for (const auto& [monomial, coefficient] : terms) {
      const bool negative = coefficient < 0;
      if (!text.empty()) {
        text += negative ? " - " : " + ";
      } else if (negative) {
        text = "-";
      }
      text += term_text(monomial, checked_mul(coefficient, negative ? -1 : 1));
    }
    return text;
  }
};

Dim Dim::intern(Polynomial polynomial) {
  if (polynomial.terms.empty()) return 0;
  if (polynomial.terms.begin()->first.empty()) return polynomial.terms.begin()->second;

  static std::mutex mutex;
  static std::map<std::string, Polynomial> interned;
  std::string text = polynomial.to_string();
  const std::scoped_lock lock(mutex);
  Dim dim;
  dim.polynomial_ = &interned.try_emplace(std::move(text), std::move(polynomial)).first->second;
  return dim;
}

Dim::Polynomial Dim::expand() const {
  if (!is_constant()) return *polynomial_;
  Polynomial polynomial;
  polynomial.add({}, constant_);
  return polynomial;
}

Dim Dim::symbol(std::string_view name) {
  require(to_identifier(name) == name && name != "max", "{} cannot name a dimension", quote(name));
  return intern(Polynomial::of({Atom::Kind::symbol, std::string(name)}));
}

int64_t Dim::constant() const {
  if (!is_constant()) unsupported("the dimension {} is not known; fix the input's shape with --shape", to_string());
  return constant_;
}

std::optional<std::string> Dim::as_symbol() const {
  if (is_constant() || polynomial_->terms.size() != 1) return std::nullopt;
  const auto& [monomial, coefficient] = *polynomial_->terms.begin();
  if (coefficient != 1 || monomial.size() != 1 || monomial[0].kind != Atom::Kind::symbol) return std::nullopt;
  return monomial[0].text;
}

int64_t Dim::evaluate(const DimBindings& bindings) const {
  if (is_constant()) return constant_;
  int64_t sum = 0;
  for (const auto& [monomial, coefficient] : polynomial_->terms) {
    int64_t term = coefficient;
    for (const Atom& atom : monomial) term = checked_mul(term, atom.evaluate(bindings));
    sum = checked_add(sum, term);
  }
  return sum;
}

std::string Dim::to_string() const { return is_constant() ? std::to_string(constant_) : polynomial_->to_string(); }

Dim operator+(Dim a, Dim b) {
  if (a.is_constant() && b.is_constant()) return checked_add(a.constant_, b.constant_);
  Dim::Polynomial sum = a.expand();
  for (const auto& [monomial, coefficient] : b.expand().terms) sum.add(monomial, coefficient);
  return Dim::intern(std::move(sum));
}

Dim operator*(Dim a, Dim b) {
  if (a.is_constant() && b.is_constant()) return checked_mul(a.constant_, b.constant_);
  Dim::Polynomial result;
  for (const auto& [left, left_coefficient] : a.expand().terms) {
    for (const auto& [right, right_coefficient] : b.expand().terms) {
      Monomial monomial;
      std::merge(left.begin(), left.end(), right.begin(), right.end(), std::back_inserter(monomial));
      result.add(monomial, checked_mul(left_coefficient, right_coefficient));
    }
  }
  return Dim::intern(std::move(result));
}

Dim floor_div(Dim a, Dim b) {
  require(!b.is_constant() || b.constant_ > 0, "a dimension is divided by {}", b.constant_);
  if (a.is_constant() && b.is_constant()) return floor_div(a.constant_, b.constant_);
  if (a == b) return 1;

  // Terms that a one-term divisor divides exactly move out of the division.
  Dim::Polynomial quotient;
  Dim::Polynomial remainder = a.expand();
  if (const Dim::Polynomial divisor = b.expand(); divisor.terms.size() == 1) {
    const auto& [factors, scale] = *divisor.terms.begin();
    for (const auto& [monomial, coefficient] : a.expand().terms) {
      const bool divides = std::includes(monomial.begin(), monomial.end(), factors.begin(), factors.end());
      if (!divides || scale <= 0 || (coefficient % scale != 0 && !monomial.empty())) continue;
      Monomial rest;
      std::set_difference(monomial.begin(), monomial.end(), factors.begin(), factors.end(), std::back_inserter(rest));
      quotient.add(rest, floor_div(coefficient, scale));
      remainder.add(monomial, -floor_div(coefficient, scale) * scale);
    }
  }
  const Dim whole = Dim::intern(std::move(quotient));
  const Dim rest = Dim::intern(std::move(remainder));
  if (rest == 0 || (rest.is_constant() && b.is_constant())) return whole;

  const auto operand = [](Dim dim) {
    return dim.is_constant() || dim.as_symbol() ? dim.to_string() : "(" + dim.to_string() + ")";
  };
  const std::string text = fmt::format("({} / {})", operand(rest), operand(b));
  return whole + Dim::intern(Dim::Polynomial::of({Atom::Kind::floor_div, text, rest, b}));
}

Dim max(Dim a, Dim b) {
  if (const Dim difference = a - b; difference.is_constant()) return difference.constant_ >= 0 ? a : b;
  if (a.to_string() < b.to_string()) std::swap(a, b);
  const std::string text = fmt::format("max({}, {})", a.to_string(), b.to_string());
  return Dim::intern(Dim::Polynomial::of({Atom::Kind::max, text, a, b}));
}

}  // namespace kiln
