#include "import/onnx/resize_request.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "import/common/constants.h"
#include "import/common/dimensions.h"
#include "import/common/floats.h"
#include "import/common/geometry.h"
#include "support/text.h"

namespace kiln::onnx {
namespace {

/// A scale that is a whole number of these parts keeps a symbolic extent an expression.
constexpr int64_t kScaleParts = 256;

std::optional<double> known_number(Builder& b, Value scalar) {
  const std::optional<Tensor> constant = evaluate_constant(b.graph(), scalar);
  return constant ? std::optional(constant->real(0)) : std::nullopt;
}

/// The `count` elements of a vector, as float64 scalars.
Values elements_of(Builder& b, Value vector, int64_t count, std::string_view role) {
  require(may_agree(b.shape(vector), {count}), "its {} must be {} numbers, not {}", role, count,
          to_string(b.shape(vector)));
  vector = b.cast(b.ensure_shape(vector, {count}), DType::f64);
  Values elements;
  for (int64_t i = 0; i < count; ++i) elements.push_back(b.reshape(b.slice(vector, 0, i, 1), {}));
  return elements;
}

Dim to_extent(Builder& b, Value number) { return to_dims(b, b.cast(number, DType::i64))[0]; }

std::optional<int64_t> whole_ratio(Dim to, Dim from) {
  Symbols symbols;
  to.collect_symbols(symbols);
  from.collect_symbols(symbols);
  // Any values of the symbols suggest the ratio, and the expressions then confirm it.
  DimBindings trial;
  for (const std::string& symbol : symbols) trial[symbol] = kScaleParts;
  const int64_t ratio = to.evaluate(trial) / std::max<int64_t>(from.evaluate(trial), 1);
  return ratio > 0 && from * ratio == to ? std::optional(ratio) : std::nullopt;
}

ResizedAxis scaled_axis(Builder& b, int64_t index, Dim from, Value scale) {
  const std::optional<double> known = known_number(b, scale);
  require(!known || (*known > 0 && *known <= INT32_MAX), "its scale {} is out of range", known.value_or(0));
  require_true(b, b.apply(Op::less, {b.scalar(DType::f64, 0), scale}), "its scales must be positive");
  const double parts = known.value_or(NAN) * kScaleParts;
  ResizedAxis axis{index, from, 0, scale, b.scalar(DType::f64, 1), false};
  if (parts == std::floor(parts)) {
    const int64_t common = std::gcd(static_cast<int64_t>(parts), kScaleParts);
    const Dim stretched = from * (static_cast<int64_t>(parts) / common);
    axis.to = floor_div(stretched, kScaleParts / common);
    axis.fills = axis.to * (kScaleParts / common) == stretched;
  } else {
    // In float32, so that 10 pixels scaled by 0.7 are 7.
    axis.to = to_extent(b, b.apply(Op::mul, {real_of(b, from, DType::f32), b.cast(scale, DType::f32)}));
  }
  return axis;
}

/// Gives all axes the smallest or the largest of their scales.
void keep_aspect_ratio(Builder& b, std::vector<ResizedAxis>& axes, Op choose) {
  std::optional<Value> scale;
  for (const ResizedAxis& axis : axes) {
    const Value own = b.apply(Op::div, {axis.gives, axis.per});
    scale = scale ? b.apply(choose, {*scale, own}) : own;
  }
  for (ResizedAxis& axis : axes) {
    const Dim to = to_extent(b, b.apply(Op::add, b.apply(Op::mul, {axis.per, *scale}), 0.5));
    axis = {axis.index, axis.from, to, *scale, b.scalar(DType::f64, 1), false};
  }
}

/// Exporters write an operand that they leave out as an empty tensor.
bool is_given(Operation& op, size_t index) {
  return op.has_input(index) && element_count(op.shape(op.input(index))) != 0;
}

Value read_scales(Operation& op) {
  if (op.opset() >= 9) return op.input(op.opset() >= 11 ? 2 : 1);
  const std::vector<double> scales = op.attributes.reals("scales");
  return op.constant(Tensor::of_reals(DType::f32, {std::ssize(scales)}, scales));
}

std::vector<ResizedAxis> read_axes(Operation& op) {
  const Shape shape = op.shape(op.input());
  Ints indices = op.attributes.integers("axes", iota(std::ssize(shape)));
  require(normalize_axes(indices, std::ssize(shape)).size() == indices.size(), "its axes {} repeat",
          to_string(indices));
  for (int64_t& index : indices) index = normalize_axis(index, std::ssize(shape));
  const int64_t count = std::ssize(indices);
  const size_t policy = op.attributes.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});

  std::vector<ResizedAxis> axes;
  if (!is_given(op, 3)) {
    require(op.opset() < 11 || is_given(op, 2), "it needs either scales or sizes");
    const Values scales = elements_of(op, read_scales(op), count, "scales");
    for (int64_t i = 0; i < count; ++i) axes.push_back(scaled_axis(op, indices[i], shape[indices[i]], scales[i]));
    return axes;
  }
  if (op.has_input(2)) require_equal(op, {element_count(op.shape(op.input(2)))}, {0}, "it has both scales and sizes");
  const Shape sizes = op.sizes(3, "sizes");
  require(std::ssize(sizes) == count, "its sizes must be {} numbers, not {}", count, sizes.size());
  for (int64_t i = 0; i < count; ++i) {
    const Dim from = shape[indices[i]];
    axes.push_back(
        {indices[i], from, sizes[i], real_of(op, sizes[i], DType::f64), real_of(op, from, DType::f64), true});
  }
  if (policy != 0) keep_aspect_ratio(op, axes, policy == 1 ? Op::min : Op::max);
  return axes;
}

}  // namespace

ResizeRequest read_resize_request(Operation& op) {
  ResizeRequest request;
  const bool is_bilinear = op.opset() < 11 && op.attributes.text("mode", "") == "bilinear";
  request.filter =
      is_bilinear ? Filter::linear : static_cast<Filter>(op.attributes.choice("mode", {"nearest", "linear", "cubic"}));
  if (op.opset() >= 11) {
    request.mapping = static_cast<Mapping>(op.attributes.choice(
        "coordinate_transformation_mode", {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                           "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}));
    request.nearest = static_cast<Nearest>(
        op.attributes.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}));
  }
  request.cubic_a = op.attributes.real("cubic_coeff_a", -0.75);
  request.antialias = op.attributes.flag("antialias", false);
  request.exclude_outside = op.attributes.flag("exclude_outside", false);
  request.outside = op.attributes.real("extrapolation_value", 0);

  std::vector<ResizedAxis> axes = read_axes(op);
  const bool crops = request.mapping == Mapping::tf_crop_and_resize;
  const Values roi = crops ? elements_of(op, op.input(1), 2 * std::ssize(axes), "roi") : Values{};
  for (size_t i = 0; i < axes.size(); ++i) {
    ResizedAxis& axis = axes[i];
    if (axis.fills) axis.factor = axis.to == axis.from ? 1 : whole_ratio(axis.to, axis.from);
    if (crops) axis.crop = {roi[i], roi[axes.size() + i]};
    const bool is_whole = !crops || (known_number(op, roi[i]) == 0 && known_number(op, roi[axes.size() + i]) == 1);
    if (axis.factor != 1 || !is_whole) request.axes.push_back(axis);
  }
  std::ranges::sort(request.axes, {}, &ResizedAxis::index);
  return request;
}

}  // namespace kiln::onnx
