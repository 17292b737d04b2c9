#include "import/common/normalization.h"

#include "import/common/arithmetic.h"

namespace kiln {

Value batch_norm(Builder& b, Value x, const BatchNorm& norm, double epsilon) {
  const Value factor = b.apply(Op::mul, {norm.scale, reciprocal_sqrt(b, b.apply(Op::add, norm.variance, epsilon))});
  const Value shift = b.apply(Op::sub, {norm.offset, b.apply(Op::mul, {norm.mean, factor})});
  return b.apply(Op::add, {b.apply(Op::mul, {x, factor}), shift});
}

Value local_response_norm(Builder& b, Value x, int64_t radius, double bias, double alpha, double beta) {
  const Shape shape = b.shape(x);
  const Dim channels = shape.back();
  if (channels.is_constant()) radius = std::min(radius, channels.constant());
  require(radius >= 0 && radius <= INT32_MAX, "its radius {} is out of range", radius);
  // The channels become the rows of an image, so that a pool sums their neighbourhoods.
  const Value squares = b.reshape(square(b, x), {element_count({shape.begin(), shape.end() - 1}), 1, channels, 1});
  const WindowAttrs window{.size = {1, 2 * radius + 1}, .pad_before = {0, radius}, .pad_after = {0, radius}};
  const Value sums = b.reshape(b.emit(Op::sum_pool, {squares}, window), shape);
  const Value base = b.apply(Op::add, b.apply(Op::mul, sums, alpha), bias);
  return b.apply(Op::mul, {x, b.apply(Op::pow, base, -beta)});
}

}  // namespace kiln
