// Operators that read, change or fill a shape.
#include <algorithm>

#include "import/common/arithmetic.h"
#include "import/common/dimensions.h"
#include "import/common/fractions.h"
#include "import/common/geometry.h"
#include "import/common/indexing.h"
#include "import/common/ranges.h"
#include "import/onnx/elementwise.h"
#include "import/onnx/families.h"
#include "interpret/symbolic.h"
#include "support/text.h"

namespace kiln::onnx {
namespace {

void lower_shape(Operation& op) {
  const Shape& shape = op.shape(op.input());
  const int64_t rank = std::ssize(shape);
  const auto bound = [&](std::string_view name, int64_t fallback) {
    const int64_t axis = op.attributes.integer(name, fallback);
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = bound("start", 0);
  op.give(vector_of(op, {shape.begin() + start, shape.begin() + std::max(start, bound("end", rank))}, DType::i64));
}

/// The target of a reshape, with each 0 replaced by the input's extent. An element that follows from other shapes is
/// a size even if it turns out to be 0, so that it stays a plain expression.
Value with_copied_extents(Builder& b, Value target, const Shape& input) {
  if (!SymbolicEvaluator::follows(b.type(target)) || b.shape(target)[0] == 0) return target;
  SymbolicEvaluator symbolic(b.graph());
  Values parts;
  for (const std::optional<Dim>& extent : symbolic.elements(target)) {
    const size_t axis = parts.size();
    if (extent) {
      require(*extent != 0 || axis < input.size(), "the 0 at place {} of its shape copies an axis that {} lacks", axis,
              to_string(input));
      parts.push_back(vector_of(b, {*extent == 0 ? input[axis] : *extent}, DType::i64));
      continue;
    }
    const Value given = b.slice(target, 0, std::ssize(parts), 1);
    const Value own = vector_of(b, {axis < input.size() ? input[axis] : 0}, DType::i64);
    parts.push_back(b.apply(Op::select, {b.apply(Op::equal, given, 0), own, given}));
  }
  return b.concat(parts, 0);
}

void reshape(Operation& op) {
  const Shape& input = op.shape(op.input());
  Value target = op.with_rank(op.input(1), 1);
  require(op.rank(target) == 1 && is_integer(op.dtype(target)), "its shape must be a vector of integers, not {}",
          to_string(op.type(target)));
  const std::optional<Shape> known = known_dims(op.graph(), target);
  target = known ? vector_of(op, *known, DType::i64) : op.cast(target, DType::i64);
  if (!op.attributes.flag("allowzero", false)) target = with_copied_extents(op, target, input);
  op.give(op.reshape(op.input(), complete_shape(op, input, target)));
}

void flatten(Operation& op) {
  const Shape& shape = op.shape(op.input());
  const int64_t axis = op.attributes.integer("axis", 1);
  const auto middle = axis == std::ssize(shape) ? shape.end() : shape.begin() + normalize_axis(axis, std::ssize(shape));
  op.give(op.reshape(op.input(), {element_count({shape.begin(), middle}), element_count({middle, shape.end()})}));
}

/// Ranks are fixed, so an extent that only the run knows must not be 1.
Ints unit_axes(Builder& b, const Shape& shape) {
  Ints axes = iota(std::ssize(shape));
  std::erase_if(axes, [&](int64_t axis) { return shape[axis] != 1; });
  for (const Dim extent : without_axes(shape, axes)) {
    require_not_negative(b, {max(extent - 2, 0 - extent)},
                         "an open extent is 1, which changes the result's rank; fix it with --shape, or name the axes");
  }
  return axes;
}

void squeeze(Operation& op) {
  const Value x = op.input();
  Shape shape = op.shape(x);
  const std::optional<Ints> named = op.attribute_or_input("axes", 13, 1);
  const bool takes_all = !named || (named->empty() && op.opset() < 13);
  const Ints axes = takes_all ? unit_axes(op, shape) : normalize_axes(*named, op.rank(x));
  for (const int64_t axis : axes) shape[axis] = 1;
  require(may_agree(op.shape(x), shape), "the axes {} of {} must have the extent 1", to_string(axes),
          to_string(op.shape(x)));
  op.give(op.reshape(op.ensure_shape(x, shape), without_axes(shape, axes)));
}

void unsqueeze(Operation& op) {
  const std::optional<Ints> named = op.attribute_or_input("axes", 13, 1);
  require(named.has_value(), "it names no axes");
  Shape shape = op.shape(op.input());
  const Ints axes = normalize_axes(*named, std::ssize(shape) + std::ssize(*named));
  require(axes.size() == named->size(), "its axes {} name one twice", to_string(*named));
  for (const int64_t axis : axes) shape = with_unit_axis(shape, axis);
  op.give(op.reshape(op.input(), shape));
}

void expand(Operation& op) {
  const Shape target = op.sizes(1, "shape");
  const Shape own = without_limits(op.shape(op.input()), target);
  op.give(op.broadcast(op.input(), broadcast_shape(op, own, target)));
}

void constant_of_shape(Operation& op) {
  const Tensor value = op.attributes.has("value") ? op.attributes.tensor("value") : Tensor::filled(DType::f32, {}, 0);
  require(value.size() == 1, "its value must have one element, but is {}", to_string(value.type()));
  op.give(op.broadcast(op.constant(value.reshaped({})), op.sizes(0, "shape")));
}

/// Steps that lead away from the limit give nothing.
void lower_range(Operation& op) {
  op.attributes.ignore({"stash_type"});  // Narrow floats are always computed as float32.
  const Value start = op.single(0, "start");
  const Value limit = op.single(1, "limit");
  const Value step = op.single(2, "step");
  if (is_float(op.dtype(start))) {
    require_true(op, logical_not(op, op.apply(Op::equal, step, 0)), "its step is 0");
    const Value steps = op.apply(Op::ceil, {op.apply(Op::div, {op.apply(Op::sub, {limit, start}), step})});
    const Dim count = to_dims(op, op.apply(Op::max, cast_sizes(op, steps, DType::i64), 0))[0];
    return op.give(progression(op, start, step, count));
  }
  const Value end = op.apply(
      Op::select, {op.apply(Op::less, step, 0), op.apply(Op::min, {limit, start}), op.apply(Op::max, {limit, start})});
  op.give(range(op, start, end, step));
}

/// For each element of a matrix, how far right of the main diagonal it lies, as int64.
Value diagonal_numbers(Builder& b, Dim rows, Dim columns) {
  return b.cast(b.apply(Op::sub, {positions(b, columns), positions(b, rows, 1)}), DType::i64);
}

void eye_like(Operation& op) {
  const Value x = op.ranked(0, 2, "input");
  const Value diagonal = scalar_of(op, op.attributes.integer("k", 0), DType::i64);
  const Value is_on = op.apply(Op::equal, {diagonal_numbers(op, op.shape(x)[0], op.shape(x)[1]), diagonal});
  op.give(op.cast(is_on, op.attributes.type("dtype", op.dtype(x))));
}

void triangle(Operation& op) {
  const Value x = op.input();
  require(op.rank(x) >= 2, "its input must have at least 2 axes, but is {}", to_string(op.type(x)));
  const Value edge = op.has_input(1) ? op.single(1, "diagonal") : op.scalar(DType::i64, 0);
  const Value numbers = diagonal_numbers(op, op.shape(x)[op.rank(x) - 2], op.shape(x).back());
  const Value is_kept =
      op.apply(Op::less_equal, op.attributes.flag("upper", true) ? Values{edge, numbers} : Values{numbers, edge});
  op.give(op.apply(Op::select, {is_kept, x, op.scalar(op.dtype(x), 0)}));
}

using enum Takes;

constexpr Lowering kLowerings[] = {
    {"ConstantOfShape", 1, 1, constant_of_shape, elements},
    {"Expand", 2, 2, expand, elements},
    {"EyeLike", 1, 1, eye_like, elements},
    {"Flatten", 1, 1, flatten, elements},
    {"Range", 3, 3, lower_range},
    {"Reshape", 2, 2, reshape, elements},
    {"Shape", 1, 1, lower_shape, elements},
    {"Size", 1, 1, [](Operation& op) { op.give(scalar_of(op, element_count(op.shape(op.input())), DType::i64)); },
     elements},
    {"Squeeze", 1, 2, squeeze, elements},
    {"Trilu", 1, 2, triangle, elements},
    {"Unsqueeze", 1, 2, unsqueeze, elements},
};

}  // namespace

Lowerings shape_lowerings() { return kLowerings; }

}  // namespace kiln::onnx
