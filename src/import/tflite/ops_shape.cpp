// Operators that read, make or change shapes, and move no element.
#include <cmath>

#include "import/common/constants.h"
#include "import/common/dimensions.h"
#include "import/common/geometry.h"
#include "import/common/indexing.h"
#include "import/common/ranges.h"
#include "import/tflite/lowerings.h"
#include "support/text.h"

namespace kiln::tflite {
namespace {

/// The input's shape in the model, without the axis that holds the two parts of a complex number.
Shape input_shape(Operator& op) {
  Shape shape = op.shape(op.input());
  if (op.input_info(0).is_complex() && !shape.empty()) shape.pop_back();
  return shape;
}

void set_reshaped(Operator& op, Shape shape) {
  require(op.input_info(0).is_complex() == op.output_info().is_complex(), "only one of its ends is complex");
  if (op.output_info().is_complex()) shape.emplace_back(2);
  op.set_output(op.reshape(op.input(), std::move(shape)));
}

void lower_reshape(Operator& op) {
  Ints extents = op.options.integers(0);
  // Old converters wrote a scalar's shape as [0].
  if (extents == Ints{0}) extents.clear();
  if (op.has_input(1) && op.rank(op.input(1)) == 1) {
    set_reshaped(op, complete_shape(op, input_shape(op), op.integer_input(1, "shape")));
  } else {
    set_reshaped(op, complete_shape(input_shape(op), to_shape(extents)));
  }
}

void lower_squeeze(Operator& op) {
  const Shape shape = input_shape(op);
  Ints axes = normalize_axes(op.options.integers(0), std::ssize(shape));
  if (axes.empty()) {
    axes = iota(std::ssize(shape));
    std::erase_if(axes, [&](int64_t axis) { return shape[axis] != 1; });
    Shape distances;
    for (const Dim& extent : without_axes(shape, axes)) distances.push_back(max(extent - 2, 0 - extent));
    require_not_negative(
        op, distances,
        fmt::format(
            "an open axis of {} is 1, which would change the rank of its result; list the axes to squeeze in the model",
            to_string(shape)));
  }
  set_reshaped(op, without_axes(shape, axes));
}

void expand_dims(Operator& op) { set_reshaped(op, with_unit_axis(input_shape(op), op.integer(1, "axis"))); }

void lower_shape(Operator& op) {
  op.options.skip(0);  // Repeats the output's type.
  op.set_output(vector_of(op, input_shape(op), op.output_info().dtype()));
}

void lower_rank(Operator& op) { op.set_output(scalar_of(op, op.rank(op.input()), op.output_info().dtype())); }

void broadcast_args(Operator& op) {
  const Shape first = op.sizes(0, "first shape");
  const Shape both = broadcast_shape(op, first, op.sizes(1, "second shape"));
  op.set_output(vector_of(op, both, op.output_info().dtype()));
}

/// Floats are added up step by step, as LiteRT does it.
Value run_time_range(Builder& b, Value start, Value limit, Value step) {
  const Value numbers = range(b, start, limit, step);
  if (!is_float(b.dtype(start))) return numbers;
  const Value is_first = b.apply(Op::equal, positions(b, b.shape(numbers)[0]), 0);
  return b.emit(Op::cumulative_sum, {b.apply(Op::select, {is_first, start, step})}, AxisAttrs{0});
}

void lower_range(Operator& op) {
  constexpr double kLongestRange = 1 << 24;
  Values operands;
  std::vector<double> known;
  for (const std::string_view role : {"start", "limit", "step"}) {
    const Value operand = op.input(operands.size());
    require(may_agree({element_count(op.shape(operand))}, {1}), "its {} must be one number", role);
    operands.push_back(op.reshape(operand, {}));
    if (const std::optional<Tensor> content = evaluate_constant(op.graph(), operand)) known.push_back(content->real(0));
  }
  if (known.size() < operands.size()) {
    op.set_output(run_time_range(op, operands[0], operands[1], operands[2]));
    return;
  }
  const auto [start, limit, delta] = std::tie(known[0], known[1], known[2]);
  const DType dtype = op.dtype(op.input());
  // A float range is measured and stepped through in float, as LiteRT does it.
  const auto rounded = [&](double value) { return dtype == DType::f32 ? static_cast<float>(value) : value; };
  const double count = std::ceil(rounded(rounded(limit - start) / delta));
  require(count >= 0 && count <= kLongestRange, "cannot step from {} to {} by {}", start, limit, delta);
  std::vector<double> values(static_cast<size_t>(count), start);
  for (size_t i = 1; i < values.size(); ++i) values[i] = rounded(values[i - 1] + delta);
  op.set_output(op.constant(Tensor::of_reals(dtype, {std::ssize(values)}, values)));
}

using enum OptionsKind;

constexpr Lowering kLowerings[] = {
    {"BROADCAST_ARGS", 2, none, broadcast_args},
    {"BROADCAST_TO", 2, none, [](Operator& op) { op.set_output(op.broadcast(op.input(), op.sizes(1, "shape"))); },
     Takes::either},
    {"EXPAND_DIMS", 2, none, expand_dims, Takes::either},
    {"EXPAND_DIMS", 2, none, expand_dims, Takes::complex},
    {"FILL", 2, none, [](Operator& op) { op.set_output(op.broadcast(op.input(1), op.sizes(0, "shape"))); },
     Takes::either},
    {"RANGE", 3, none, lower_range},
    {"RANK", 1, none, lower_rank, Takes::either},
    {"RESHAPE", 2, reshape, lower_reshape, Takes::either},
    {"RESHAPE", 2, reshape, lower_reshape, Takes::complex},
    {"SHAPE", 1, shape, lower_shape, Takes::either},
    {"SHAPE", 1, shape, lower_shape, Takes::complex},
    {"SQUEEZE", 1, squeeze, lower_squeeze, Takes::either},
    {"SQUEEZE", 1, squeeze, lower_squeeze, Takes::complex},
    {"ZEROS_LIKE", 1, none,
     [](Operator& op) { op.set_output(op.filled(op.dtype(op.input()), op.shape(op.input()), 0)); }},
};

}  // namespace

Lowerings shape_lowerings() { return kLowerings; }

}  // namespace kiln::tflite
