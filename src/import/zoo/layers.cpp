#include "import/zoo/layers.h"

#include <algorithm>
#include <cmath>

#include "import/common/fixed_point.h"
#include "import/common/integer_images.h"

namespace kiln::zoo {
namespace {

Grid grid_after(Activation activation) {
  if (activation == Activation::none) return {14.0 / 255, 0};
  return {(activation == Activation::relu6 ? 6.0 : 8.0) / 255, INT8_MIN};
}

/// Most units are left active. With only half, deep networks magnify every rounding error and any change of scale.
Moments wanted_before(Activation activation, double deviation) {
  return {activation == Activation::none ? 0 : 0.75 * deviation, deviation * deviation};
}

WindowAttrs window_over(const Shape& image, const Ints& size, int64_t stride, Padding padding) {
  WindowAttrs window{size, {stride, stride}};
  for (size_t axis = 0; axis < 2; ++axis) {
    if (padding == Padding::same) window.pad_before[axis] = window.pad_after[axis] = size[axis] / 2;
    if (padding == Padding::to_fit) window.pad_after[axis] = floor_mod(size[axis] - image[axis + 1], stride);
  }
  return window;
}

}  // namespace

Layers::Layers(Module& module, DType dtype)
    : module_(module), function_(module.functions.emplace_back("main")), b_(function_.body), dtype_(dtype) {}

Features Layers::image(int64_t batch, int64_t side) {
  constexpr Grid kPixels{1.0 / 128, 0};
  constexpr Moments kUniformWithinOne{0, 1.0 / 3};
  function_.inputs = {{"image", "", is_quantized() ? kPixels.scale : 0}};
  const Value value = function_.body.add_input({dtype_, {batch, side, side, 3}});
  function_.body.set_name(value, "image");
  return {value, kUniformWithinOne, kPixels};
}

void Layers::give(Features logits) {
  function_.outputs = {is_quantized() ? Port{"logits", "", logits.grid.scale, logits.grid.zero_point} : Port{"logits"}};
  function_.body.set_outputs({logits.value});
}

void Layers::begin(std::string_view kind) {
  const int64_t index = std::ssize(module_.sources);
  module_.sources.push_back({index, std::string(kind), fmt::format("{}_{}", kind, index)});
  b_.set_provenance({index});
}

Features Layers::end(Value value, Moments moments, Grid grid) {
  function_.body.set_name(value, module_.sources.back().name);
  return {value, moments, grid};
}

Value Layers::widened(Features x) {
  if (!is_quantized()) return b_.cast(x.value, DType::f32);
  return b_.apply(Op::add, b_.cast(x.value, DType::i32), static_cast<double>(-x.grid.zero_point));
}

Value Layers::narrowed(Value wide, Grid grid, Activation activation) {
  if (is_quantized()) {
    // An activation's grid ends where the activation does.
    const auto zero_point = static_cast<double>(grid.zero_point);
    wide = b_.apply(Op::add, b_.clamp(wide, INT8_MIN - zero_point, INT8_MAX - zero_point), zero_point);
  } else if (activation != Activation::none) {
    wide = b_.clamp(wide, 0, activation == Activation::relu6 ? 6 : highest_of(DType::f32));
  }
  return b_.cast(wide, dtype_);
}

Features Layers::activated(Value wide, Moments moments, Activation activation) {
  const Grid grid = grid_after(activation);
  return end(narrowed(wide, grid, activation), activation == Activation::none ? moments : after_relu(moments), grid);
}

Value Layers::requantized(Value x, double scale, const ChannelMap& map, Grid to) {
  std::vector<double> biases;
  std::vector<FixedPoint> factors;
  for (size_t channel = 0; channel < map.gains.size(); ++channel) {
    const double step = scale * map.gains[channel];
    if (!map.offsets.empty()) biases.push_back(std::round(map.offsets[channel] / step));
    factors.push_back(to_fixed_point(step / to.scale));
  }
  if (!biases.empty()) x = b_.apply(Op::add, {x, per_channel_constant(b_, DType::i32, biases)});
  return rescale(b_, x, factors);
}

Value Layers::per_channel(const std::vector<double>& values) {
  return b_.cast(per_channel_constant(b_, dtype_, values), DType::f32);
}

Features Layers::contract(Op op, Features x, const Attributes& attributes, const Ints& filter, const Conv& layer) {
  const Moments moments = wanted_before(layer.activation, layer.deviation);
  const Weights weights = weights_.draw(filter, x.moments, moments, layer.offset != Offset::none);
  parameters_ += product(filter) + std::ssize(weights.map.offsets) * (layer.offset == Offset::batch_norm ? 2 : 1);
  if (is_quantized()) {
    const Value sums = b_.emit(op, {x.value, b_.constant(weights.codes)}, attributes);
    return activated(requantized(sums, x.grid.scale, weights.map, grid_after(layer.activation)), moments,
                     layer.activation);
  }
  Value sums = b_.emit(op, {widened(x), b_.cast(b_.constant(weights.reals(dtype_)), DType::f32)}, attributes);
  if (layer.offset != Offset::none) sums = b_.apply(Op::add, {sums, per_channel(weights.map.offsets)});
  return activated(sums, moments, layer.activation);
}

Features Layers::conv(Features x, int64_t channels, const Conv& conv) {
  begin(conv.groups > 1 ? "depthwise_conv" : "conv");
  WindowAttrs window = window_over(b_.shape(x.value), conv.size, conv.stride, conv.padding);
  window.groups = conv.groups;
  if (is_quantized()) window.input_zero_point = x.grid.zero_point;
  return contract(Op::conv, x, window, {channels, conv.size[0], conv.size[1], this->channels(x) / conv.groups}, conv);
}

Features Layers::dense(Features x, int64_t channels, Activation activation) {
  begin("dense");
  const Ints extents = b_.type(x.value).extents();
  const int64_t width = product(extents) / extents[0];
  x.value = b_.reshape(x.value, {extents[0], width});
  return contract(Op::matmul, x, MatMulAttrs{true, is_quantized() ? x.grid.zero_point : 0}, {channels, width},
                  {.offset = Offset::bias, .activation = activation});
}

Features Layers::norm_relu(Features x) {
  begin("batch_norm");
  const Moments moments = wanted_before(Activation::relu, 1);
  const ChannelMap map = weights_.draw_norm(channels(x), x.moments, moments);
  parameters_ += 2 * channels(x);
  const Value wide = widened(x);
  if (is_quantized())
    return activated(requantized(wide, x.grid.scale, map, grid_after(Activation::relu)), moments, Activation::relu);
  const Value scaled = b_.apply(Op::mul, {wide, per_channel(map.gains)});
  return activated(b_.apply(Op::add, {scaled, per_channel(map.offsets)}), moments, Activation::relu);
}

Features Layers::add(Features x, Features y, Activation activation) {
  begin("add");
  // Integers meet on a much finer grid.
  constexpr int kExtraBits = 20;
  const double common = 2 * std::max(x.grid.scale, y.grid.scale);
  const auto aligned = [&](Features term) {
    if (!is_quantized()) return widened(term);
    return rescale(b_, b_.apply(Op::shift_left, widened(term), kExtraBits), to_fixed_point(term.grid.scale / common));
  };
  Value sum = b_.apply(Op::add, {aligned(x), aligned(y)});
  if (is_quantized())
    sum = rescale(b_, sum, to_fixed_point(std::ldexp(common, -kExtraBits) / grid_after(activation).scale));
  const Moments total{x.moments.mean + y.moments.mean, x.moments.variance + y.moments.variance};
  Features result = activated(sum, total, activation);
  // A shortcut that is rectified already loses little to another ReLU, unlike the normal values that it is taken for.
  if (activation == Activation::relu && x.moments.mean > 0)
    result.moments.variance = x.moments.variance + y.moments.variance / 2;
  return result;
}

Features Layers::concat(const std::vector<Features>& parts) {
  begin("concat");
  const Grid grid = std::ranges::max(parts, {}, [](const Features& part) { return part.grid.scale; }).grid;
  Values values;
  double width = 0;
  double sum = 0;
  double squares = 0;
  for (const Features& part : parts) {
    const bool fits = !is_quantized() || part.grid == grid;
    values.push_back(fits ? part.value
                          : narrowed(rescale(b_, widened(part), to_fixed_point(part.grid.scale / grid.scale)), grid,
                                     Activation::none));
    const auto count = static_cast<double>(channels(part));
    width += count;
    sum += count * part.moments.mean;
    squares += count * (part.moments.variance + part.moments.mean * part.moments.mean);
  }
  const double mean = sum / width;
  return end(b_.concat(values, 3), {mean, squares / width - mean * mean}, grid);
}

Features Layers::max_pool(Features x, int64_t size, Padding padding) {
  begin("max_pool");
  const WindowAttrs window = window_over(b_.shape(x.value), {size, size}, 2, padding);
  const Value largest = b_.emit(Op::max_pool, {is_quantized() ? x.value : widened(x)}, window);
  return end(b_.cast(largest, dtype_), after_max_pool(x.moments), x.grid);
}

Features Layers::average_pool(Features x, int64_t size, int64_t stride, Padding padding) {
  begin("average_pool");
  const WindowAttrs window = window_over(b_.shape(x.value), {size, size}, stride, padding);
  const Value mean =
      is_quantized() ? rounded_average_pool(b_, x.value, window) : b_.emit(Op::avg_pool, {widened(x)}, window);
  // Neighbours are far from independent, so the variance falls less than their number suggests.
  return end(b_.cast(mean, dtype_), {x.moments.mean, x.moments.variance / 2}, x.grid);
}

Features Layers::global_average(Features x) {
  const Ints extents = b_.type(x.value).extents();
  x = average_pool(x, extents[1], 1, Padding::none);
  x.value = b_.reshape(x.value, {extents[0], extents[3]});
  return x;
}

}  // namespace kiln::zoo
