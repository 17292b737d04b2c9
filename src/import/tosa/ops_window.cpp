// Convolutions, matrix products, average pools and Fourier transforms.

#include <algorithm>

#include "import/common/complex.h"
#include "import/common/contraction.h"
#include "import/common/fourier.h"
#include "import/common/indexing.h"
#include "import/common/padding.h"
#include "import/tosa/integers.h"
#include "import/tosa/windows.h"

namespace kiln::tosa {
namespace {

struct Factor {
  Value value;
  int64_t zero_point = 0;
};

/// A contraction takes only a constant zero point, so any other is subtracted beforehand.
Factor factor(Call& call, size_t index, size_t zero_point_index) {
  const Value x = call.input(index);
  if (call.dtype(x) != DType::i8) return {x};
  if (const std::optional<Ints> known = call.known_integers(zero_point_index)) return {x, known->front()};
  return {centred(call, x, zero_point(call, zero_point_index, DType::i16))};
}

Value sums_of(Call& call, Op op, Factor x, Factor weights, const kiln::Attributes& attributes) {
  Contraction contraction{op, x.value, weights.value, attributes};
  contraction.set_zero_points(x.zero_point, weights.zero_point);
  return call.output_info().element == Element::int48 ? contract_wide(call, contraction) : contract(call, contraction);
}

Ints filter_size(const Call& call, const Factor& weights) {
  const Ints extents = call.type(weights.value).extents();
  return {extents[1], extents[2]};
}

Value convolve(Call& call, Factor x, Factor weights) {
  return sums_of(call, Op::conv, x, weights, window_of(call.attributes, filter_size(call, weights)));
}

Value convolve_depthwise(Call& call, Factor x, Factor weights) {
  const Ints stored = call.input_info(1).shape;
  weights.value =
      call.transpose(call.reshape(weights.value, {1, stored[0], stored[1], stored[2] * stored[3]}), {3, 1, 2, 0});
  WindowAttrs window = window_of(call.attributes, filter_size(call, weights));
  window.groups = stored[2];
  return sums_of(call, Op::conv, x, weights, window);
}

/// The planes that a window covers become the channels of one image.
Value convolve_volume(Call& call, Factor x, Factor weights) {
  const Attributes& attributes = call.attributes;
  const Ints& from = call.input_info(0).shape;
  const Ints& filter = call.input_info(1).shape;
  const Ints& to = call.output_info().shape;
  const Value padded =
      pad_axis(call, x.value, 1, attributes.pad[0], attributes.pad[1], static_cast<double>(x.zero_point));
  const Value starts = call.apply(Op::mul, positions(call, to[1], 1), static_cast<double>(attributes.stride[0]));
  const Value taps = call.apply(Op::mul, positions(call, filter[1]), static_cast<double>(attributes.dilation[0]));
  const Value planes = call.gather(padded, call.apply(Op::add, {starts, taps}), 1);
  const int64_t channels = filter[1] * filter[4];
  x.value = call.reshape(call.transpose(planes, {0, 1, 3, 4, 2, 5}), {to[0] * to[1], from[2], from[3], channels});
  weights.value =
      call.reshape(call.transpose(weights.value, {0, 2, 3, 1, 4}), {filter[0], filter[2], filter[3], channels});
  return call.reshape(convolve(call, x, weights), to_shape(to));
}

/// A negative out_pad cuts the full result, and a positive one surrounds it with sums of nothing.
Value convolve_transposed(Call& call, Factor x, Factor weights) {
  Attributes cuts = call.attributes;
  for (int64_t& pad : cuts.pad) pad = std::max<int64_t>(-pad, 0);
  const auto added = [&](size_t side) { return call.attributes.pad[side] + cuts.pad[side]; };
  Value sums = sums_of(call, Op::conv_transpose, x, weights, window_of(cuts, filter_size(call, weights)));
  sums = pad_axis(call, sums, 1, added(0), added(1));
  return pad_axis(call, sums, 2, added(2), added(3));
}

void lower_convolution(Call& call, Value (*sums_of_kind)(Call&, Factor, Factor)) {
  const Factor x = factor(call, 0, 3);
  const Value sums = sums_of_kind(call, x, factor(call, 1, 4));
  call.set_output(call.apply(Op::add, {sums, call.input(2)}));
}

void lower_matmul(Call& call) {
  const Factor lhs = factor(call, 0, 2);
  call.set_output(sums_of(call, Op::matmul, lhs, factor(call, 1, 3), MatMulAttrs{}));
}

/// The specification divides by a count with the factor (2^30 + 1) * 2^k / count, for the least 2^k that reaches it.
Value divide_by_count(Builder& b, Value sums, Value count) {
  const Value bits =
      b.apply(Op::sub, {b.scalar(DType::i32, 32), b.apply(Op::leading_zeros, {b.apply(Op::sub, count, 1)})});
  const Value numerator = b.apply(Op::shift_left, {b.scalar(DType::i64, (1 << 30) + 1), b.cast(bits, DType::i64)});
  const Value multiplier = b.cast(b.apply(Op::div, {numerator, b.cast(count, DType::i64)}), DType::i32);
  const Value shift = b.apply(Op::sub, {b.scalar(DType::i32, 1), bits});
  return b.apply(Op::rescale, {sums, multiplier, shift}, RescaleAttrs{Rounding::once});
}

Value average(Call& call) {
  const WindowAttrs window = window_of(call.attributes, call.attributes.kernel);
  const Value x = call.input();
  if (call.dtype(x) == DType::f32) return call.emit(Op::avg_pool, {x}, window);

  Value count = call.scalar(DType::i32, static_cast<double>(product(window.size)));
  if (std::ranges::max(call.attributes.pad) > 0) {
    count = call.emit(Op::sum_pool, {call.filled(DType::i32, {1, call.shape(x)[1], call.shape(x)[2], 1}, 1)}, window);
  }
  const Value stored_sums = call.emit(Op::sum_pool, {call.cast(x, DType::i32)}, window);
  const Value sums = call.apply(Op::sub, {stored_sums, call.apply(Op::mul, {count, zero_point(call, 1, DType::i32)})});
  const Value mean = divide_by_count(call, sums, count);
  return saturated(call, mean, zero_point(call, 2, DType::i32), call.output_dtype());
}

void set_parts(Call& call, Value z, size_t real_index) {
  call.set_output(real_part(call, z), real_index);
  call.set_output(imaginary_part(call, z), 1 - real_index);
}

/// TOSA's inverse does not divide by the size, so it is the forward transform with the parts swapped.
void lower_fft(Call& call) {
  const size_t real = call.attributes.inverse ? 1 : 0;
  set_parts(call, complex_fft(call, make_complex(call, call.input(real), call.input(1 - real)), 2, false), real);
}

}  // namespace

bool lower_window(Call& call) {
  switch (call.op.opcode) {
    case Opcode::conv2d: lower_convolution(call, convolve); break;
    case Opcode::conv3d: lower_convolution(call, convolve_volume); break;
    case Opcode::depthwise_conv2d: lower_convolution(call, convolve_depthwise); break;
    case Opcode::transpose_conv2d: lower_convolution(call, convolve_transposed); break;
    case Opcode::matmul: lower_matmul(call); break;
    case Opcode::avg_pool2d: call.set_output(average(call)); break;
    case Opcode::fft2d: lower_fft(call); break;
    case Opcode::rfft2d:
      set_parts(call, real_fft_2d(call, call.input(), call.input_info(0).shape[1], call.input_info(0).shape[2]), 0);
      break;
    default: return false;
  }
  return true;
}

}  // namespace kiln::tosa
