#include "ir/dim.h"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <vector>

#include "support/integers.h"
#include "support/text.h"

namespace kiln {
namespace {

using Atom = Dim::Atom;

/// Each node can double an expression, and all work on one recurses through it.
constexpr size_t kLongestText = 1 << 16;
constexpr size_t kDeepestNesting = 256;
constexpr size_t kMostProducts = 1 << 12;

void require_at_most(size_t count, size_t limit, std::string_view unit) {
  if (count > limit)
    unsupported("the formula of a run-time size has over {} {}; fix the inputs' shapes with --shape", limit, unit);
}

void check_complexity(const std::string& text) {
  require_at_most(text.size(), kLongestText, "characters");
  size_t depth = 0;
  for (const char symbol : text) {
    if (symbol == '(') require_at_most(++depth, kDeepestNesting, "levels of brackets");
    if (symbol == ')') --depth;
  }
}

int64_t evaluate_atom(const Atom& atom, const DimBindings& bindings) {
  if (atom.kind == Atom::Kind::symbol) {
    const auto found = bindings.find(atom.text);
    require(found != bindings.end(), "the dimension {} has no value", atom.text);
    return found->second;
  }
  const int64_t a = atom.left.evaluate(bindings);
  const int64_t b = atom.right.evaluate(bindings);
  switch (atom.kind) {
    case Atom::Kind::floor_div: return b > 0 ? floor_div(a, b) : 0;
    case Atom::Kind::max: return std::max(a, b);
    case Atom::Kind::min: return std::min(a, b);
    default: return a == 1 ? b : a;
  }
}

Interval operator*(Interval a, Interval b) {
  const auto [low, high] = std::minmax({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
  return {low, high};
}

Interval range_of(const Atom& atom, const DimBounds& bounds, Interval otherwise) {
  if (atom.kind == Atom::Kind::symbol) {
    const auto found = bounds.find(atom.text);
    return found != bounds.end() ? found->second : otherwise;
  }
  const Interval a = atom.left.range(bounds, otherwise);
  const Interval b = atom.right.range(bounds, otherwise);
  switch (atom.kind) {
    case Atom::Kind::floor_div: {
      const double least = std::max(b.low, 1.0);
      const double most = std::max(b.high, 1.0);
      const auto [low, high] = std::minmax({a.low / least, a.low / most, a.high / least, a.high / most});
      if (b.low >= 1) return {std::floor(low), std::floor(high)};
      return {std::min(std::floor(low), 0.0), std::max(std::floor(high), 0.0)};
    }
    case Atom::Kind::max: return {std::max(a.low, b.low), std::max(a.high, b.high)};
    case Atom::Kind::min: return {std::min(a.low, b.low), std::min(a.high, b.high)};
    default: return {std::min(a.low, b.low), std::max(a.high, b.high)};
  }
}

/// The operands of a symmetric function go in one order.
Atom symmetric(Atom::Kind kind, std::string_view name, Dim a, Dim b) {
  if (a.to_string() < b.to_string()) std::swap(a, b);
  return {kind, fmt::format("{}({}, {})", name, a.to_string(), b.to_string()), a, b};
}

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
  check_complexity(text);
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

Dim Dim::of(Atom atom) { return intern({{{Monomial{std::move(atom)}, 1}}}); }

Dim Dim::symbol(std::string_view name) {
  require(to_identifier(name) == name && name != "max", "{} cannot name a dimension", quote(name));
  return of({Atom::Kind::symbol, std::string(name)});
}

int64_t Dim::constant() const {
  if (!is_constant()) unsupported("the dimension {} is not known; fix the input's shape with --shape", to_string());
  return constant_;
}

const Atom* Dim::as_atom() const {
  if (is_constant() || polynomial_->terms.size() != 1) return nullptr;
  const auto& [monomial, coefficient] = *polynomial_->terms.begin();
  return coefficient == 1 && monomial.size() == 1 ? monomial.data() : nullptr;
}

std::optional<std::string> Dim::as_symbol() const {
  const Atom* atom = as_atom();
  return atom != nullptr && atom->kind == Atom::Kind::symbol ? std::optional(atom->text) : std::nullopt;
}

std::vector<Dim::Term> Dim::terms() const {
  std::vector<Term> terms;
  for (const auto& [monomial, coefficient] : expand().terms) terms.push_back({coefficient, monomial});
  return terms;
}

void Dim::collect_symbols(Symbols& symbols) const {
  if (is_constant()) return;
  for (const auto& [monomial, coefficient] : polynomial_->terms) {
    for (const Atom& atom : monomial) {
      if (atom.kind == Atom::Kind::symbol) symbols.insert(atom.text);
      atom.left.collect_symbols(symbols);
      atom.right.collect_symbols(symbols);
    }
  }
}

Interval Dim::range(const DimBounds& bounds, Interval otherwise) const {
  const auto exactly = [](int64_t value) { return Interval{static_cast<double>(value), static_cast<double>(value)}; };
  Interval sum = exactly(constant_);
  if (is_constant()) return sum;
  for (const auto& [monomial, coefficient] : polynomial_->terms) {
    Interval term = exactly(coefficient);
    for (const Atom& atom : monomial) term = term * range_of(atom, bounds, otherwise);
    sum = {sum.low + term.low, sum.high + term.high};
  }
  return sum;
}

int64_t Dim::evaluate(const DimBindings& bindings) const {
  if (is_constant()) return constant_;
  int64_t sum = 0;
  for (const auto& [monomial, coefficient] : polynomial_->terms) {
    int64_t term = coefficient;
    for (const Atom& atom : monomial) term = checked_mul(term, evaluate_atom(atom, bindings));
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
  const Dim::Polynomial first = a.expand();
  const Dim::Polynomial second = b.expand();
  require_at_most(first.terms.size() * second.terms.size(), kMostProducts, "terms");
  Dim::Polynomial result;
  for (const auto& [left, left_coefficient] : first.terms) {
    for (const auto& [right, right_coefficient] : second.terms) {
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

  // Halving twice is quartering, which keeps the extents of a deep network short.
  const int64_t addend = rest.terms().back().factors.empty() ? rest.terms().back().coefficient : 0;
  if (const Atom* inner = (rest - addend).as_atom();
      inner != nullptr && inner->kind == Atom::Kind::floor_div && inner->right.is_constant() && b.is_constant()) {
    return whole + floor_div(inner->left + inner->right * addend, inner->right * b);
  }
  const auto operand = [](Dim dim) {
    return dim.is_constant() || dim.as_symbol() ? dim.to_string() : "(" + dim.to_string() + ")";
  };
  const std::string text = fmt::format("({} / {})", operand(rest), operand(b));
  return whole + Dim::of({Atom::Kind::floor_div, text, rest, b});
}

Dim max(Dim a, Dim b) {
  if (a.is_constant() && b.is_constant()) return std::max(a.constant_, b.constant_);
  if (a.range().high <= b.range().low) return b;
  if (b.range().high <= a.range().low || always_at_most(b, a)) return a;
  return always_at_most(a, b) ? b : Dim::of(symmetric(Atom::Kind::max, "max", a, b));
}

Dim min(Dim a, Dim b) {
  if (a.is_constant() && b.is_constant()) return std::min(a.constant_, b.constant_);
  if (a.range().high <= b.range().low) return a;
  if (b.range().high <= a.range().low || always_at_most(b, a)) return b;
  return always_at_most(a, b) ? a : Dim::of(symmetric(Atom::Kind::min, "min", a, b));
}

Dim either(Dim a, Dim b) {
  const auto covers = [](const auto& self, Dim whole, Dim part) -> bool {
    const Atom* atom = whole.as_atom();
    return whole == part || (atom != nullptr && atom->kind == Atom::Kind::either &&
                             (self(self, atom->left, part) || self(self, atom->right, part)));
  };
  if (b == 1 || (a.is_constant() && a != 1) || covers(covers, a, b)) return a;
  if (a == 1 || b.is_constant() || covers(covers, b, a)) return b;
  return Dim::of(symmetric(Atom::Kind::either, "either", a, b));
}

}  // namespace kiln
