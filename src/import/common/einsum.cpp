#include "import/common/einsum.h"

#include <algorithm>
#include <cctype>

#include "import/common/contraction.h"
#include "import/common/dimensions.h"
#include "import/common/geometry.h"
#include "import/common/indexing.h"
#include "support/text.h"

namespace kiln {
namespace {

/// A letter's code, or, for the axes under an ellipsis, -1 for the last, -2 for the one before it, and so on.
using Labels = Ints;

struct Term {
  Value value;
  Labels labels;
};

bool has(const Labels& labels, int64_t label) { return std::ranges::count(labels, label) > 0; }

int64_t axis_of(const Labels& labels, int64_t label) { return std::ranges::find(labels, label) - labels.begin(); }

Labels joined(std::initializer_list<Labels> parts) {
  Labels all;
  for (const Labels& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

int64_t count_letters(std::string_view text) {
  return std::ranges::count_if(text, [](unsigned char c) { return std::isalpha(c) != 0; });
}

Labels parse_labels(std::string_view text, int64_t ellipsis_axes) {
  Labels labels;
  for (bool after_ellipsis = false; !text.empty();) {
    if (text.starts_with("...") && !std::exchange(after_ellipsis, true)) {
      for (int64_t label = -ellipsis_axes; label < 0; ++label) labels.push_back(label);
      text.remove_prefix(3);
      continue;
    }
    require(count_letters(text.substr(0, 1)) == 1, "its equation is malformed at {}", quote(text));
    labels.push_back(text.front());
    text.remove_prefix(1);
  }
  return labels;
}

Value arranged(Builder& b, const Term& term, const Labels& order) {
  Ints axes;
  for (const int64_t label : order) axes.push_back(axis_of(term.labels, label));
  return b.transpose(term.value, axes);
}

/// Keeps the diagonal of each pair of axes with the same label.
Term take_diagonals(Builder& b, Term term) {
  for (int64_t second = std::ssize(term.labels) - 1; second > 0; --second) {
    const int64_t first = axis_of(term.labels, term.labels[second]);
    if (first == second) continue;
    Ints order = iota(std::ssize(term.labels));
    order.erase(order.begin() + second);
    order.insert(order.begin() + first + 1, second);
    Shape shape = b.shape(term.value);
    const Dim extent = shape[second] = shape[first];
    const Value adjacent = b.transpose(b.ensure_shape(term.value, shape), order);
    shape.erase(shape.begin() + second);
    shape[first] = extent * extent;
    // Of a flattened square, every (n + 1)th element lies on the diagonal.
    const Value places = b.apply(Op::mul, {positions(b, extent), scalar_of(b, extent + 1, DType::i32)});
    term.value = b.gather(b.reshape(adjacent, shape), places, first);
    term.labels.erase(term.labels.begin() + second);
  }
  return term;
}

Term sum_out(Builder& b, Term term, const Labels& kept) {
  Ints axes = iota(std::ssize(term.labels));
  std::erase_if(axes, [&](int64_t axis) { return has(kept, term.labels[axis]); });
  if (axes.empty()) return term;
  std::erase_if(term.labels, [&](int64_t label) { return !has(kept, label); });
  return {b.reshape(b.reduce(Op::reduce_sum, term.value, axes), without_axes(b.shape(term.value), axes)), term.labels};
}

Shape extents_of(const Builder& b, const Term& term, const Labels& labels) {
  Shape extents;
  for (const int64_t label : labels) extents.push_back(b.shape(term.value)[axis_of(term.labels, label)]);
  return extents;
}

/// The term as [batch..., rows, columns].
Value as_matrices(Builder& b, const Term& term, const Labels& batch, const Labels& rows, const Labels& columns) {
  Shape shape = extents_of(b, term, batch);
  shape.push_back(element_count(extents_of(b, term, rows)));
  shape.push_back(element_count(extents_of(b, term, columns)));
  return b.reshape(arranged(b, term, joined({batch, rows, columns})), shape);
}

/// Sums over the labels that are not `kept`.
Term multiply(Builder& b, Term left, Term right, const Labels& kept) {
  left = sum_out(b, left, joined({kept, right.labels}));
  right = sum_out(b, right, joined({kept, left.labels}));
  Labels batch;
  Labels rows;
  Labels inner;
  Labels columns = right.labels;
  std::erase_if(columns, [&](int64_t label) { return has(left.labels, label); });
  Shape agreed = b.shape(right.value);
  for (const int64_t label : left.labels) {
    (!has(right.labels, label) ? rows : has(kept, label) ? batch : inner).push_back(label);
    if (has(inner, label)) agreed[axis_of(right.labels, label)] = extents_of(b, left, {label})[0];
  }
  right.value = b.ensure_shape(right.value, agreed);
  const Value lhs = as_matrices(b, left, batch, rows, inner);
  const bool transposed = !inner.empty() && right.labels.back() == inner.back();
  const Value rhs = as_matrices(b, right, batch, transposed ? columns : inner, transposed ? inner : columns);
  const Value result = inner.empty() ? b.apply(Op::mul, {lhs, rhs}) : matmul(b, lhs, rhs, false, transposed);
  Shape shape(b.shape(result).begin(), b.shape(result).end() - 2);
  for (const Shape& part : {extents_of(b, left, rows), extents_of(b, right, columns)})
    shape.insert(shape.end(), part.begin(), part.end());
  return {b.reshape(result, shape), joined({batch, rows, columns})};
}

/// The axes under the ellipses, and then the letters that occur once, in order.
Labels implicit_result(const Labels& all) {
  Labels result = all;
  std::erase_if(result, [&](int64_t label) { return label >= 0 && std::ranges::count(all, label) > 1; });
  std::ranges::sort(result);
  result.erase(std::unique(result.begin(), result.end()), result.end());
  return result;
}

}  // namespace

Value einsum(Builder& b, std::string_view equation, const Values& operands) {
  std::string text(equation);
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  std::string_view sides = std::string_view(text).substr(0, arrow);
  require(std::ranges::count(sides, ',') + 1 == std::ssize(operands), "its equation {} does not fit its {}",
          quote(equation), counted(operands.size(), "input"));

  std::vector<Term> terms;
  Labels all;
  int64_t ellipsis_axes = 0;
  for (const Value operand : operands) {
    const std::string_view side = sides.substr(0, sides.find(','));
    sides.remove_prefix(std::min(side.size() + 1, sides.size()));
    const int64_t unnamed = b.rank(operand) - count_letters(side);
    const Labels labels = parse_labels(side, unnamed);
    require(std::ssize(labels) == b.rank(operand), "{} does not name the axes of {}", quote(side),
            to_string(b.shape(operand)));
    ellipsis_axes = std::max(ellipsis_axes, unnamed);
    all = joined({all, labels});
    terms.push_back(take_diagonals(b, {operand, labels}));
  }
  const Labels wanted =
      arrow == std::string::npos ? implicit_result(all) : parse_labels(text.substr(arrow + 2), ellipsis_axes);
  for (const int64_t label : wanted) {
    require(has(all, label) && std::ranges::count(wanted, label) == 1,
            "each letter in the result of {} must be there once, and in an input", quote(equation));
  }

  Term result = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) {
    Labels kept = wanted;
    for (size_t later = i + 1; later < terms.size(); ++later) kept = joined({kept, terms[later].labels});
    result = multiply(b, result, terms[i], kept);
  }
  return arranged(b, sum_out(b, result, wanted), wanted);
}

}  // namespace kiln
