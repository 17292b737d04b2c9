#include "import/common/fourier.h"

#include <algorithm>

#include "import/common/geometry.h"
#include "import/common/movement.h"

namespace kiln {
namespace {

Value part(Builder& b, Value z, int64_t index) {
  const int64_t last = b.rank(z) - 1;
  return b.reshape(b.slice(z, last, index, 1), without_axes(b.shape(z), {last}));
}

Value with_extent(Builder& b, Value x, int64_t axis, int64_t extent) {
  const int64_t missing = extent - b.shape(x)[axis].constant();
  if (missing <= 0) return b.slice(x, axis, 0, extent);
  PadAttrs zeros{Shape(b.rank(x), 0), Shape(b.rank(x), 0)};
  zeros.after[axis] = missing;
  return b.emit(Op::pad, {x}, zeros);
}

}  // namespace

Value real_part(Builder& b, Value z) { return part(b, z, 0); }
Value imaginary_part(Builder& b, Value z) { return part(b, z, 1); }

Value magnitude(Builder& b, Value z) {
  // In double, the squares neither overflow nor vanish.
  const auto squared = [&](Value x) {
    const Value wide = b.cast(x, DType::f64);
    return b.apply(Op::mul, {wide, wide});
  };
  const Value sum = b.apply(Op::add, {squared(real_part(b, z)), squared(imaginary_part(b, z))});
  return b.cast(b.apply(Op::sqrt, {sum}), b.dtype(z));
}

Value real_fft_2d(Builder& b, Value x, int64_t height, int64_t width) {
  const int64_t last = b.rank(x) - 1;
  require(last >= 1, "its input must have 2 axes or more, but is {}", to_string(b.type(x)));
  require(height > 0 && width > 0, "its lengths must be positive, not {} and {}", height, width);
  x = with_extent(b, with_extent(b, x, last - 1, height), last, width);
  Values parts = b.emit_all(Op::fft, {x, b.filled(b.dtype(x), b.shape(x), 0)});
  // The other half of a real signal's spectrum mirrors this one.
  for (Value& value : parts) value = b.slice(value, last, 0, width / 2 + 1);
  if (height > 1) {
    Ints swapped = iota(last + 1);
    std::swap(swapped[last - 1], swapped[last]);
    parts = b.emit_all(Op::fft, {b.transpose(parts[0], swapped), b.transpose(parts[1], swapped)});
    for (Value& value : parts) value = b.transpose(value, swapped);
  }
  return stack(b, parts, last + 1);
}

}  // namespace kiln
