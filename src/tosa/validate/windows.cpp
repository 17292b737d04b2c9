#include <bit>

#include "support/text.h"
#include "tosa/validate/rules.h"

namespace kiln::tosa {
namespace {

constexpr int64_t kHighestInt32 = std::numeric_limits<int32_t>::max();

void check_list(std::string_view name, const Ints& values, size_t length, int64_t lowest) {
  if (values.size() != length) fail("has the {} {}, which must have {} values", name, kiln::to_string(values), length);
  for (const int64_t value : values) {
    if (value < lowest || value > kHighestInt32)
      fail("has the {} {}, whose values must be from {} to {}", name, kiln::to_string(values), lowest, kHighestInt32);
  }
}

/// How many windows that cover `span` positions fit along a spatial axis. The last must end where the padding does.
int64_t count_windows(const Use& use, size_t axis, int64_t span) {
  const Attributes& attributes = use.op.attributes;
  const int64_t padded =
      checked_add(use.input().shape[axis + 1], attributes.pad[2 * axis] + attributes.pad[2 * axis + 1]);
  const int64_t stride = attributes.stride[axis];
  require(padded >= span, "has a window of {} on a padded extent of {}", span, padded);
  require((padded - span) % stride == 0, "has a stride of {}, which does not divide the {} that its window travels",
          stride, padded - span);
  return (padded - span) / stride + 1;
}

int64_t transposed_extent(const Use& use, size_t axis, int64_t kernel) {
  const Attributes& attributes = use.op.attributes;
  const int64_t before = attributes.pad[2 * axis];
  const int64_t after = attributes.pad[2 * axis + 1];
  require(std::min(before, after) > -kernel, "has an out_pad of {}, which removes its whole kernel of {}",
          std::min(before, after), kernel);
  const int64_t last = checked_mul(use.input().shape[axis + 1] - 1, attributes.stride[axis]);
  return checked_add(checked_add(last, kernel), before + after);
}

}  // namespace

void check_convolution(const Use& use) {
  const Attributes& attributes = use.op.attributes;
  const Ints& input = use.input().shape;
  const Ints& weight = use.input(1).shape;
  const bool depthwise = use.op.opcode == Opcode::depthwise_conv2d;
  const bool transposed = use.op.opcode == Opcode::transpose_conv2d;
  const size_t axes = input.size() - 2;
  check_list("stride", attributes.stride, axes, 1);
  check_list(transposed ? "out_pad" : "pad", attributes.pad, 2 * axes, transposed ? -kHighestInt32 : 0);
  if (!transposed) check_list("dilation", attributes.dilation, axes, 1);
  check_zero_point(use, 3);
  check_zero_point(use, 4);

  const int64_t taken = depthwise ? weight[2] : weight.back();
  require(taken == input.back(), "has {} input channels, and weights for {}", input.back(), taken);
  const int64_t channels = depthwise ? weight[2] * weight[3] : weight[0];
  const int64_t biases = use.input(2).shape[0];
  require(biases == channels || biases == 1, "has {} biases for {} output channels", biases, channels);

  Ints result = {input[0]};
  for (size_t axis = 0; axis < axes; ++axis) {
    const int64_t kernel = weight[depthwise ? axis : axis + 1];
    result.push_back(
        transposed ? transposed_extent(use, axis, kernel)
                   : count_windows(use, axis, checked_add(checked_mul(kernel - 1, attributes.dilation[axis]), 1)));
  }
  result.push_back(channels);
  check_result(use, result);
}

void check_pool(const Use& use) {
  const Attributes& attributes = use.op.attributes;
  check_list("kernel", attributes.kernel, 2, 1);
  check_list("stride", attributes.stride, 2, 1);
  check_list("pad", attributes.pad, 4, 0);
  for (size_t i = 1; i < use.op.inputs.size(); ++i) check_zero_point(use, i);
  Ints result = use.input().shape;
  for (size_t axis = 0; axis < 2; ++axis) {
    const int64_t kernel = attributes.kernel[axis];
    const int64_t pad = std::max(attributes.pad[2 * axis], attributes.pad[2 * axis + 1]);
    require(pad < kernel, "has a pad of {}, which must be smaller than its kernel of {}", pad, kernel);
    result[axis + 1] = count_windows(use, axis, kernel);
  }
  check_result(use, result);
}

void check_fft(const Use& use) {
  Ints result = use.input().shape;
  for (const int64_t extent : {result[1], result[2]})
    require(std::has_single_bit(static_cast<uint64_t>(extent)), "has a length of {}, not a power of two", extent);
  if (use.op.opcode == Opcode::rfft2d) {
    result[2] = result[2] / 2 + 1;
  } else if (use.input(1).shape != result) {
    fail("has the real part {} and the imaginary part {}", to_string(use.input()), to_string(use.input(1)));
  }
  check_result(use, result, 0);
  check_result(use, result, 1);
}

void check_resize(const Use& use) {
  constexpr int64_t kLargestImage = 16383;
  constexpr int64_t kLargestNumerator = 2048;
  const ResizeMode mode = use.op.attributes.mode;
  require(mode == ResizeMode::nearest || mode == ResizeMode::bilinear, "has an unknown mode");
  if (const Element element = use.input().element; !is_float(element)) {
    require((mode == ResizeMode::nearest) == (use.output().element == element),
            "gives {} from {}; integers widen in the bilinear mode, and only there", name_of(use.output().element),
            name_of(element));
  }
  const Ints scale = use.values(1);
  const Ints offsets = use.values(2);
  const Ints borders = use.values(3);
  check_list("scale", scale, 4, 1);
  check_list("offset", offsets, 2, -kHighestInt32);
  check_list("border", borders, 2, -kHighestInt32);

  Ints result = use.input().shape;
  for (size_t axis = 0; axis < 2; ++axis) {
    int64_t& extent = result[axis + 1];
    const int64_t largest = std::max(extent, use.output().shape[axis + 1]);
    require(largest <= kLargestImage, "has an image side of {}, and the most is {}", largest, kLargestImage);
    const int64_t n = scale[2 * axis];
    const int64_t d = scale[2 * axis + 1];
    const int64_t offset = offsets[axis];
    const int64_t border = borders[axis];
    require(n <= kLargestNumerator, "has the scale {}/{}, whose numerator is above {}", n, d, kLargestNumerator);
    require(d < 16 * n, "has the scale {}/{}, which must be above 1/16", n, d);
    require(offset >= -n && offset < 16 * n, "has an offset of {}, outside [{}, {})", offset, -n, 16 * n);
    require(border >= -16 * n && border < n, "has a border of {}, outside [{}, {})", border, -16 * n, n);
    const int64_t span = (extent - 1) * n - offset + border;
    require(span % d == 0, "has the scale {}/{}, whose denominator does not divide the span of {}", n, d, span);
    extent = span / d + 1;
  }
  check_result(use, result);
}

}  // namespace kiln::tosa
