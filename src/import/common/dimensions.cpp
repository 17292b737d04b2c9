#include "import/common/dimensions.h"

#include <algorithm>

#include "import/common/constants.h"
#include "interpret/symbolic.h"

namespace kiln {
namespace {

using Elements = SymbolicEvaluator::Elements;

Elements partly_known(const Graph& graph, Value value) {
  const Type& type = graph.type(value);
  require(is_integer(type.dtype) || type.dtype == DType::boolean, "sizes must be integers, not {}",
          name_of(type.dtype));
  if (!is_static(type.shape)) {
    unsupported(
        "the number of sizes in {} is known only at run time, but ranks must be fixed; fix the inputs' shapes "
        "with --shape",
        to_string(type));
  }
  if (const std::optional<Tensor> constant = evaluate_constant(graph, value)) {
    const Shape all = to_shape(constant->integers());
    return {all.begin(), all.end()};
  }
  if (SymbolicEvaluator::follows(type)) return SymbolicEvaluator(graph).elements(value);
  constexpr int64_t kMostSizes = 1 << 16;
  const int64_t count = product(type.extents());
  require(count <= kMostSizes, "it is given {} sizes, and the limit is {}; export the model again", count, kMostSizes);
  return Elements(count);
}

Shape bind(Builder& b, Value value, Shape limits = {}) {
  const int64_t count = product(b.type(value).extents());
  Shape symbols;
  for (int64_t i = 0; i < count; ++i) symbols.push_back(b.graph().fresh_symbol());
  b.emit_all(Op::bind_extents, {b.reshape(b.cast(value, DType::i64), {count})}, BindAttrs{symbols, std::move(limits)});
  return symbols;
}

/// `bind_all` is handed a vector of the elements that are not known.
template <class Bind>
Shape complete(Builder& b, Value value, const Bind& bind_all) {
  const Elements elements = partly_known(b.graph(), value);
  Shape dims;
  Ints unknown;
  for (const std::optional<Dim>& element : elements) {
    if (!element) unknown.push_back(std::ssize(dims));
    dims.push_back(element.value_or(0));
  }
  if (unknown.empty()) return dims;
  const Shape bound = bind_all(b.cast(b.gather(b.reshape(value, {std::ssize(dims)}), unknown, 0), DType::i64));
  for (size_t i = 0; i < unknown.size(); ++i) dims[unknown[i]] = bound[i];
  return dims;
}

}  // namespace

Value vector_of(Builder& b, const Shape& dims, DType dtype) {
  if (is_static(dims)) return b.constant(Tensor::of_integers(dtype, {std::ssize(dims)}, to_extents(dims)));
  return b.cast(b.emit(Op::extents, {}, ShapeAttrs{dims}), dtype);
}

Value scalar_of(Builder& b, Dim dim, DType dtype) { return b.reshape(vector_of(b, {dim}, dtype), {}); }

std::optional<Shape> known_dims(const Graph& graph, Value value) {
  if (std::optional<Shape> dims = SymbolicEvaluator(graph).all_elements(value)) return dims;
  if (!is_integer(graph.type(value).dtype)) return std::nullopt;
  const std::optional<Tensor> constant = evaluate_constant(graph, value);
  return constant ? std::optional(to_shape(constant->integers())) : std::nullopt;
}

Shape to_dims(Builder& b, Value value) {
  return complete(b, value, [&](Value unknown) { return bind(b, unknown); });
}

Shape to_signed_dims(Builder& b, Value value) {
  return complete(b, value, [&](Value unknown) {
    Shape dims = bind(b, b.clamp(unknown, 0, kLargestSymbol));
    const Shape deficits = bind(b, b.emit(Op::neg, {b.clamp(unknown, -kLargestSymbol, 0)}));
    for (size_t i = 0; i < dims.size(); ++i) dims[i] = dims[i] - deficits[i];
    return dims;
  });
}

Dim to_count(Builder& b, Value scalar, Dim limit) {
  return complete(b, scalar, [&](Value unknown) { return bind(b, unknown, {limit}); }).at(0);
}

Dim is_negative(Dim dim) { return min(max(0 - dim, 0), 1); }

void require_not_negative(Builder& b, const Shape& values, const std::string& failure) {
  Shape open;
  for (const Dim& value : values) {
    require(!always_at_most(value, -1), "{}", failure);
    if (!always_at_most(0, value)) open.push_back(value);
  }
  if (!open.empty()) b.emit_all(Op::require_extents, {}, RequireAttrs{open, failure});
}

void require_true(Builder& b, Value condition, const std::string& failure) {
  const std::optional<Tensor> constant = evaluate_constant(b.graph(), condition);
  if (constant && std::ranges::count(constant->integers(), 0) == 0) return;
  b.emit_all(Op::require, {condition}, FailureAttrs{failure});
}

}  // namespace kiln
