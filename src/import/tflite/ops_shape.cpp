// Operators that read, make or change shapes, and move no element.
#include <cmath>

#include "import/common/geometry.h"
#include "import/tflite/lowerings.h"
#include "ir/infer.h"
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
  }
  set_reshaped(op, without_axes(shape, axes));
}

void expand_dims(Operator& op) { set_reshaped(op, with_unit_axis(input_shape(op), op.integer(1, "axis"))); }

void set_integers(Operator& op, Ints extents, const Ints& values) {
  op.set_output(op.constant(Tensor::of_integers(op.output_info().dtype(), std::move(extents), values)));
}

void lower_shape(Operator& op) {
  op.options.skip(0);  // Repeats the output's type.
  set_integers(op, {op.rank(op.input())}, op.type(op.input()).extents());
}

void broadcast_args(Operator& op) {
  Shape a = to_shape(op.integers(0, "first shape"));
  Shape b = to_shape(op.integers(1, "second shape"));
  if (a.size() < b.size()) std::swap(a, b);
  b.insert(b.begin(), a.size() - b.size(), 1);
  set_integers(op, {std::ssize(a)}, to_extents(broadcast_shapes(a, b)));
}

void range(Operator& op) {
  constexpr double kLongestRange = 1 << 24;
  const auto number = [&](size_t index, std::string_view role) {
    const Tensor content = op.constant_input(index, role);
    require(content.size() == 1, "its {} must be one number", role);
    return content.real(0);
  };
  const double start = number(0, "start");
  const double limit = number(1, "limit");
  const double delta = number(2, "step");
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
    {"BROADCAST_TO", 2, none,
     [](Operator& op) { op.set_output(op.broadcast(op.input(), to_shape(op.integers(1, "shape")))); }, Takes::either},
    {"EXPAND_DIMS", 2, none, expand_dims, Takes::either},
    {"EXPAND_DIMS", 2, none, expand_dims, Takes::complex},
    {"FILL", 2, none, [](Operator& op) { op.set_output(op.broadcast(op.input(1), to_shape(op.integers(0, "shape")))); },
     Takes::either},
    {"RANGE", 3, none, range},
    {"RANK", 1, none, [](Operator& op) { set_integers(op, {}, {op.rank(op.input())}); }, Takes::either},
    {"RESHAPE", 2, reshape, lower_reshape, Takes::either},
    {"RESHAPE", 2, reshape, lower_reshape, Takes::complex},
    {"SHAPE", 1, shape, lower_shape, Takes::either},
    {"SQUEEZE", 1, squeeze, lower_squeeze, Takes::either},
    {"SQUEEZE", 1, squeeze, lower_squeeze, Takes::complex},
    {"ZEROS_LIKE", 1, none,
     [](Operator& op) { op.set_output(op.filled(op.dtype(op.input()), op.shape(op.input()), 0)); }},
};

}  // namespace

Lowerings shape_lowerings() { return kLowerings; }

}  // namespace kiln::tflite
