// Operators that read, make or change shapes, and move no element.
#include <algorithm>

#include "import/common/complex.h"
#include "import/common/dimensions.h"
#include "import/common/geometry.h"
#include "import/common/indexing.h"
#include "import/common/ranges.h"
#include "import/common/selection.h"
#include "import/tensorflow/families.h"
#include "support/text.h"

namespace kiln::tensorflow {
namespace {

/// The shape that a value with TensorFlow's `shape` has in the IR.
Shape stored_shape(Shape shape, bool is_complex) {
  if (is_complex) shape.emplace_back(2);
  return shape;
}

void give_reshaped(Operation& op, const Shape& shape) {
  op.give(op.reshape(op.input(), stored_shape(shape, op.is_complex())), op.is_complex());
}

void give_broadcast(Operation& op, size_t index, const Shape& shape) {
  op.give(op.broadcast(op.input(index), stored_shape(shape, op.is_complex(index))), op.is_complex(index));
}

void lower_shapes(Operation& op) {
  const DType dtype = op.real_type("out_type", DataType::int32);
  for (size_t i = 0; i < op.input_count(); ++i) op.give(vector_of(op, op.input_shape(i), dtype));
}

void lower_size(Operation& op) {
  op.give(scalar_of(op, element_count(op.input_shape()), op.real_type("out_type", DataType::int32)));
}

void squeeze(Operation& op) {
  const Shape shape = op.input_shape();
  Ints axes = normalize_axes(op.attributes.integers("squeeze_dims", Ints{}), std::ssize(shape));
  const bool are_named = !axes.empty();
  if (!are_named) {
    axes = iota(std::ssize(shape));
    std::erase_if(axes, [&](int64_t axis) { return shape[axis] != 1; });
  }
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    const Dim distance = max(shape[axis] - 1, 1 - shape[axis]);
    if (std::ranges::binary_search(axes, axis)) {
      require_not_negative(op, {0 - distance}, fmt::format("axis {} of {} is not 1", axis, to_string(shape)));
    } else if (!are_named) {
      require_not_negative(
          op, {distance - 1},
          fmt::format("axis {} of {} is 1, which would change the rank of the result; name the axes to "
                      "squeeze in the model, or fix the input's shape with --shape",
                      axis, to_string(shape)));
    }
  }
  give_reshaped(op, without_axes(shape, axes));
}

void ensure_shape(Operation& op) {
  const PartialShape declared = op.attributes.shape("shape");
  Shape shape = op.shape(op.input());
  require(!declared.has_rank || std::ssize(declared.extents) == op.input_rank(), "its input {} is not of the shape {}",
          to_string(shape), to_string(declared.extents));
  for (size_t axis = 0; declared.has_rank && axis < declared.extents.size(); ++axis) {
    if (declared.extents[axis] >= 0) shape[axis] = declared.extents[axis];
  }
  op.give(op.ensure_shape(op.input(), shape), op.is_complex());
}

void broadcast_args(Operation& op) {
  const Shape first = op.sizes(0, "first shape");
  const Shape both = broadcast_shape(op, first, op.sizes(1, "second shape"));
  op.give(vector_of(op, both, op.dtype(op.input())));
}

void fill(Operation& op) {
  op.attributes.ignore({"index_type"});
  require(element_count(op.input_shape(1)) == 1, "its value must be one number, not {}", to_string(op.input_shape(1)));
  const Value value = op.reshape(op.input(1), stored_shape({}, op.is_complex(1)));
  op.give(op.broadcast(value, stored_shape(op.sizes(0, "shape"), op.is_complex(1))), op.is_complex(1));
}

template <int Number>
void filled_like(Operation& op) {
  const DType dtype = op.dtype(op.input());
  Value value = op.scalar(dtype, Number);
  if (op.is_complex()) value = make_complex(op, value, op.scalar(dtype, 0));
  op.give(op.broadcast(value, op.shape(op.input())), op.is_complex());
}

void empty(Operation& op) {
  op.attributes.ignore({"init"});
  op.give(op.filled(op.real_type("dtype"), op.sizes(0, "shape"), 0));
}

void lower_range(Operation& op) {
  op.give(range(op, op.single(0, "start"), op.single(1, "limit"), op.single(2, "step")));
}

void lin_space(Operation& op) {
  const Value start = op.single(0, "start");
  const Value stop = op.single(1, "stop");
  const Dim count = op.size(2, "number of points");
  const Value last = scalar_of(op, max(count - 1, 1), DType::i32);
  const Value step = op.apply(Op::div, {op.apply(Op::sub, {stop, start}), op.cast(last, op.dtype(start))});
  const Value place = positions(op, count);
  const Value points = op.apply(Op::add, {start, op.apply(Op::mul, {step, op.cast(place, op.dtype(start))})});
  op.give(op.apply(Op::select, {op.apply(Op::equal, {place, last}), stop, points}));
}

void lower_invert_permutation(Operation& op) {
  const Value order = op.ranked(0, 1, "permutation");
  const Value inverse = invert_permutation(op, checked_indices(op, order, op.shape(order)[0]));
  require_true(op, op.apply(Op::less, {op.scalar(DType::i32, -1), inverse}), "its permutation repeats a number");
  op.give(op.cast(inverse, op.dtype(order)));
}

void unravel_index(Operation& op) {
  const Value places = op.input();
  require(op.rank(places) <= 1, "its indices must be a scalar or a vector, not {}", to_string(op.shape(places)));
  const Shape shape = op.sizes(1, "shape");
  const Value is_below = op.apply(Op::less, {places, scalar_of(op, element_count(shape), op.dtype(places))});
  require_true(op, op.apply(Op::min, {is_below, op.apply(Op::less, {op.scalar(op.dtype(places), -1), places})}),
               "an index is out of range");
  const Value coordinates = unravel(op, places, shape);
  op.give(op.rank(places) == 0 ? coordinates : op.transpose(coordinates, {1, 0}));
}

using enum Takes;

constexpr Lowering kLowerings[] = {
    {"BroadcastArgs", 2, broadcast_args},
    {"BroadcastTo", 2, [](Operation& op) { give_broadcast(op, 0, op.sizes(1, "shape")); }, anything},
    {"Empty", 1, empty},
    {"EnsureShape", 1, ensure_shape, anything},
    {"ExpandDims", 2, [](Operation& op) { give_reshaped(op, with_unit_axis(op.input_shape(), op.integer(1, "axis"))); },
     anything},
    {"Fill", 2, fill, anything},
    {"InvertPermutation", 1, lower_invert_permutation},
    {"LinSpace", 3, lin_space},
    {"OnesLike", 1, filled_like<1>, anything},
    {"Range", 3, lower_range},
    {"Rank", 1, [](Operation& op) { op.give(scalar_of(op, op.input_rank(), DType::i32)); }, anything},
    {"Reshape", 2, [](Operation& op) { give_reshaped(op, complete_shape(op, op.input_shape(), op.input(1))); },
     anything},
    {"Shape", 1, lower_shapes, anything},
    {"ShapeN", kAnyNumber, lower_shapes, anything},
    {"Size", 1, lower_size, anything},
    {"Squeeze", 1, squeeze, anything},
    {"UnravelIndex", 2, unravel_index},
    {"ZerosLike", 1, filled_like<0>, anything},
};

}  // namespace

Lowerings shape_lowerings() { return kLowerings; }

}  // namespace kiln::tensorflow
