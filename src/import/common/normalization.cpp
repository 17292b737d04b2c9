#include "import/common/normalization.h"

#include "import/common/arithmetic.h"

namespace kiln {

Value batch_norm(Builder& b, Value x, const BatchNorm& norm, double epsilon) {
  const Value factor = b.apply(Op::mul, {norm.scale, reciprocal_sqrt(b, b.apply(Op::add, norm.variance, epsilon))});
  const Value shift = b.apply(Op::sub, {norm.offset, b.apply(Op::mul, {norm.mean, factor})});
  return b.apply(Op::add, {b.apply(Op::mul, {x, factor}), shift});
}

Standardized standardize(Builder& b, Value x, const Ints& axes, double epsilon) {
  const Value mean = b.reduce(Op::mean, x, axes);
  Standardized norm = divide_by_rms(b, b.apply(Op::sub, {x, mean}), axes, epsilon);
  norm.mean = mean;
  return norm;
}

Standardized divide_by_rms(Builder& b, Value x, const Ints& axes, double epsilon) {
  const Value factor = reciprocal_sqrt(b, b.apply(Op::add, b.reduce(Op::mean, square(b, x), axes), epsilon));
  return {b.apply(Op::mul, {x, factor}), b.filled(b.dtype(x), b.shape(factor), 0), factor};
}

Value local_response_norm(Builder& b, Value x, int64_t radius, double bias, double alpha, double beta) {
  return local_response_norm(b, x, {radius, radius}, bias, alpha, beta);
}

Value local_response_norm(Builder& b, Value x, ChannelReach reach, double bias, double alpha, double beta) {
  const Shape shape = b.shape(x);
  const Dim channels = shape.back();
  for (int64_t* radius : {&reach.before, &reach.after}) {
    if (channels.is_constant()) *radius = std::min(*radius, channels.constant());
    require(*radius >= 0 && *radius <= INT32_MAX, "its radius {} is out of range", *radius);
  }
  // The channels become the rows of an image, so that a pool sums their neighbourhoods.
  const Value squares = b.reshape(square(b, x), {element_count({shape.begin(), shape.end() - 1}), 1, channels, 1});
  const WindowAttrs window{
      .size = {1, reach.before + 1 + reach.after}, .pad_before = {0, reach.before}, .pad_after = {0, reach.after}};
  const Value sums = b.reshape(b.emit(Op::sum_pool, {squares}, window), shape);
  const Value base = b.apply(Op::add, b.apply(Op::mul, sums, alpha), bias);
  return b.apply(Op::mul, {x, b.apply(Op::pow, base, -beta)});
}

}  // namespace kiln
