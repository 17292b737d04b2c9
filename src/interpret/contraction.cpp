#include <array>
#include <numeric>

#include "interpret/primitives.h"
#include "interpret/windows.h"
#include "support/parallel.h"

namespace kiln {
namespace {

/// A double holds integer products, and any sum of them that fits in memory, exactly.
std::vector<double> less_zero_point(const Tensor& tensor, int64_t zero_point) {
  std::vector<double> values = tensor.reals();
  for (double& value : values) value -= static_cast<double>(zero_point);
  return values;
}

void set_sum(TensorBuffer& output, int64_t index, double sum) {
  if (is_float(output.dtype())) {
    output.set_real(index, sum);
  } else {
    output.set_integer(index, static_cast<int64_t>(sum));
  }
}

Tensor convolve(const Node& node, const Tensor& image, const Tensor& filter, const Type& result) {
  const auto& window = node.attrs<WindowAttrs>();
  const std::vector<double> pixels = less_zero_point(image, window.input_zero_point);
  const std::vector<double> weights = less_zero_point(filter, window.weight_zero_point);
  const int64_t depth = filter.extents()[3];
  const int64_t filters_per_group = filter.extents()[0] / window.groups;
  const int64_t taps = product(window.size);

  TensorBuffer output(result.dtype, result.extents());
  const int64_t channels = output.extents()[3];
  // A few filters at a time stay in the cache while the image passes.
  constexpr int64_t kFilters = 16;
  parallel_for(ceil_div(channels, kFilters), [&](size_t part) {
    const int64_t first = static_cast<int64_t>(part) * kFilters;
    int64_t place = 0;
    for_each_index(std::span(output.extents()).first(3), [&](const Ints& index) {
      std::array<double, kFilters> sums{};
      const int64_t end = std::min(first + kFilters, channels);
      for_each_tap(node, image.extents(), index, [&](int64_t tap, int64_t pixel) {
        for (int64_t channel = first; channel < end; ++channel) {
          const double* x = pixels.data() + (pixel * window.groups + channel / filters_per_group) * depth;
          sums[channel - first] +=
              std::transform_reduce(x, x + depth, weights.data() + (channel * taps + tap) * depth, 0.0);
        }
      });
      for (int64_t channel = first; channel < end; ++channel)
        set_sum(output, place * channels + channel, sums[channel - first]);
      ++place;
    });
  });
  return std::move(output).finish();
}

Tensor multiply(const Node& node, const Tensor& lhs, const Tensor& rhs, const Type& result) {
  const std::vector<double> left = less_zero_point(lhs, node.attrs<MatMulAttrs>().input_zero_point);
  const std::vector<double> right = less_zero_point(rhs, node.attrs<MatMulAttrs>().weight_zero_point);
  const size_t row_axis = lhs.extents().size() - 2;
  const size_t column_axis = row_axis + 1;
  const int64_t depth = lhs.extents()[column_axis];

  // Strides by the result's axes; the depth takes the place of the axis that a factor lacks.
  Ints left_strides = broadcast_strides(lhs.extents());
  Ints right_strides = broadcast_strides(rhs.extents());
  if (node.attrs<MatMulAttrs>().transposed_rhs) std::swap(right_strides[row_axis], right_strides[column_axis]);
  const int64_t left_step = std::exchange(left_strides[column_axis], 0);
  const int64_t right_step = std::exchange(right_strides[row_axis], 0);

  TensorBuffer output(result.dtype, result.extents());
  int64_t out = 0;
  for_each_index(output.extents(), [&](const Ints& index) {
    const int64_t row = dot(index, left_strides);
    const int64_t column = dot(index, right_strides);
    double sum = 0;
    for (int64_t k = 0; k < depth; ++k) sum += left[row + k * left_step] * right[column + k * right_step];
    set_sum(output, out++, sum);
  });
  return std::move(output).finish();
}

}  // namespace

Tensor evaluate_contraction(const Node& node, const Tensors& operands, const Type& result) {
  return (node.op == Op::matmul ? multiply : convolve)(node, operands[0], operands[1], result);
}

}  // namespace kiln
