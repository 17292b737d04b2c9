#include "import/common/fourier.h"

#include <bit>
#include <numbers>

#include "import/common/control_flow.h"
#include "import/common/dimensions.h"
#include "import/common/indexing.h"
#include "import/common/padding.h"

namespace kiln {
namespace {

/// The last axis, but for the one that holds the two parts.
int64_t signal_axis(const Builder& b, Value z) { return b.rank(z) - 2; }

Dim signal_length(const Builder& b, Value z) { return b.shape(z)[signal_axis(b, z)]; }

/// Applies a function of real tensors to both parts.
Value on_parts(Builder& b, Value z, const auto& function) {
  const Value real = function(real_part(b, z));
  return make_complex(b, real, function(imaginary_part(b, z)));
}

Value divided(Builder& b, Value z, Dim divisor) {
  const Value number = b.cast(scalar_of(b, divisor, DType::i64), b.dtype(z));
  return on_parts(b, z, [&](Value part) { return b.apply(Op::div, {part, number}); });
}

/// exp(-i pi turns / half), for integers.
Value rotations(Builder& b, Value turns, Value half, DType dtype) {
  const Value whole = b.apply(Op::add, {half, half});
  turns = b.apply(Op::sub, {turns, b.apply(Op::mul, {b.apply(Op::div, {turns, whole}), whole})});
  const Value fraction = b.apply(Op::div, {b.cast(turns, DType::f64), b.cast(half, DType::f64)});
  return polar(b, b.scalar(dtype, 1), b.cast(b.apply(Op::mul, fraction, -std::numbers::pi), dtype));
}

/// One pass of Stockham's algorithm: it joins pairs of transforms of `half` points.
Values join_transforms(Builder& b, const Values& carried) {
  const Value z = carried[0];
  const Value half = carried[1];
  const int64_t axis = signal_axis(b, z);
  const Value place = positions(b, signal_length(b, z));
  const Value whole = b.apply(Op::add, {half, half});
  const Value offset = b.apply(Op::bit_and, {place, b.apply(Op::sub, half, 1)});
  const Value even = b.apply(Op::add, {b.apply(Op::mul, {b.apply(Op::div, {place, whole}), half}), offset});
  const Value odd = b.apply(Op::add, {even, scalar_of(b, floor_div(signal_length(b, z), 2), DType::i32)});
  const Value turned = complex_multiply(b, b.gather(z, odd, axis), rotations(b, place, half, b.dtype(z)));
  return {b.apply(Op::add, {b.gather(z, even, axis), turned}), whole};
}

Value transform_power_of_two(Builder& b, Value z) {
  if (signal_length(b, z).is_constant()) {
    const Values parts = b.emit_all(Op::fft, {real_part(b, z), imaginary_part(b, z)});
    return make_complex(b, parts[0], parts[1]);
  }
  // The routine's factors are tabulated at compile time, so a length that only the run knows takes a loop.
  const auto is_unfinished = [](Builder& r, const Values& carried) {
    return Values{r.apply(Op::less, {carried[1], scalar_of(r, signal_length(r, carried[0]), DType::i32)})};
  };
  return loop(b, {z, b.scalar(DType::i32, 1)}, {}, is_unfinished, join_transforms)[0];
}

/// The smallest power of two that is at least `count`, and at least 2.
Dim next_power_of_two(Builder& b, Dim count) {
  count = max(count, 2);
  if (count.is_constant()) return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(count.constant())));
  const Value zeros = b.apply(Op::leading_zeros, {scalar_of(b, count - 1, DType::i64)});
  const Value bits = b.apply(Op::sub, {b.scalar(DType::i64, 64), zeros});
  return to_count(b, b.apply(Op::shift_left, {b.scalar(DType::i64, 1), bits}), count * 2);
}

/// Bluestein's algorithm: between two products with a chirp, a transform is a convolution, which may be longer.
Value transform_by_chirp(Builder& b, Value z) {
  const Dim length = signal_length(b, z);
  const Dim padded = next_power_of_two(b, length * 2 - 1);
  const auto chirp = [&](Value places) {
    places = b.cast(places, DType::i64);
    return rotations(b, b.apply(Op::mul, {places, places}), scalar_of(b, max(length, 1), DType::i64), b.dtype(z));
  };
  const Value place = positions(b, padded);
  const Value distance = b.apply(Op::min, {place, b.apply(Op::sub, {scalar_of(b, padded, DType::i32), place})});
  const Value response = transform_power_of_two(b, conjugate(b, chirp(distance)));
  const Value weights = chirp(positions(b, length));
  const auto resized = [&](Value signal, Dim extent) {
    return on_parts(b, signal, [&](Value part) { return with_extent(b, part, b.rank(part) - 1, extent); });
  };
  const Value spectrum = transform_power_of_two(b, resized(complex_multiply(b, z, weights), padded));
  const Value convolved =
      conjugate(b, transform_power_of_two(b, conjugate(b, complex_multiply(b, spectrum, response))));
  return complex_multiply(b, resized(convolved, length), divided(b, weights, padded));
}

Value transform_axis(Builder& b, Value z, int64_t axis, bool inverse) {
  const Dim length = b.shape(z)[axis];
  if (length == 1 || element_count(b.shape(z)) == 0) return z;
  Ints order = iota(b.rank(z) - 1);
  std::swap(order[axis], order.back());
  const auto swapped = [&](Value value) {
    if (inverse) value = conjugate(b, value);
    return on_parts(b, value, [&](Value part) { return b.transpose(part, order); });
  };
  const bool is_direct = length.is_constant() && std::has_single_bit(static_cast<uint64_t>(length.constant()));
  z = swapped((is_direct ? transform_power_of_two : transform_by_chirp)(b, swapped(z)));
  return inverse ? divided(b, z, length) : z;
}

/// The first of the `count` last axes of a tensor with that rank.
int64_t first_axis(int64_t rank, int64_t count) {
  require(rank >= count, "its input must have {} axes or more, but has {}", count, rank);
  return rank - count;
}

void require_positive(Builder& b, Shape lengths) {
  const std::string failure = fmt::format("its lengths must be positive, not {}", to_string(lengths));
  for (Dim& length : lengths) length = length - 1;
  require_not_negative(b, lengths, failure);
}

}  // namespace

Value complex_fft(Builder& b, Value z, int64_t axes, bool inverse) {
  for (int64_t axis = first_axis(b.rank(z) - 1, axes); axis < b.rank(z) - 1; ++axis)
    z = transform_axis(b, z, axis, inverse);
  return z;
}

Value real_fft(Builder& b, Value x, const Shape& lengths) {
  const int64_t first = first_axis(b.rank(x), std::ssize(lengths));
  const int64_t last = b.rank(x) - 1;
  require_positive(b, lengths);
  for (int64_t axis = first; axis <= last; ++axis) x = with_extent(b, x, axis, lengths[axis - first]);
  Value z = transform_axis(b, make_complex(b, x, b.scalar(b.dtype(x), 0)), last, false);
  // The other half of a real signal's spectrum mirrors this one.
  z = on_parts(b, z, [&](Value part) { return b.slice(part, last, 0, floor_div(lengths.back(), 2) + 1); });
  for (int64_t axis = first; axis < last; ++axis) z = transform_axis(b, z, axis, false);
  return z;
}

Value inverse_real_fft(Builder& b, Value z, const Shape& lengths) {
  const int64_t first = first_axis(b.rank(z) - 1, std::ssize(lengths));
  const int64_t last = signal_axis(b, z);
  require_positive(b, lengths);
  const Dim stored = floor_div(lengths.back(), 2) + 1;
  z = with_extent(b, z, last, stored);
  for (int64_t axis = first; axis < last; ++axis)
    z = transform_axis(b, with_extent(b, z, axis, lengths[axis - first]), axis, true);
  const Dim missing = lengths.back() - stored;
  const auto mirrored = [&](Value part) { return b.slice(part, last, missing, missing, -1); };
  const Value real = real_part(b, z);
  const Value imaginary = imaginary_part(b, z);
  const Value all_real = b.concat({real, mirrored(real)}, last);
  const Value all_imaginary = b.concat({imaginary, b.apply(Op::neg, {mirrored(imaginary)})}, last);
  return real_part(b, transform_axis(b, make_complex(b, all_real, all_imaginary), last, true));
}

}  // namespace kiln
