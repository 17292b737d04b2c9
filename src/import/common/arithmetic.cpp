#include "import/common/arithmetic.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <ranges>

#include "import/common/dimensions.h"
#include "interpret/symbolic.h"

namespace kiln {
namespace {

DType unsigned_like(DType dtype) {
  const int64_t size = size_of(dtype);
  if (size <= 2) return size == 1 ? DType::u8 : DType::u16;
  return size == 4 ? DType::u32 : DType::u64;
}

Value bitcast(Builder& b, Value x, DType to) { return b.dtype(x) == to ? x : b.emit(Op::bitcast, {x}, CastAttrs{to}); }

/// Unlike x < 0, this is true of -0.
Value has_sign_bit(Builder& b, Value x) {
  return b.apply(Op::less, bitcast(b, x, b.dtype(x) == DType::f64 ? DType::i64 : DType::i32), 0);
}

Value negate_if(Builder& b, Value condition, Value x) {
  return b.apply(Op::select, {condition, b.apply(Op::neg, {x}), x});
}

/// C's fmod on float32, which is exact: long division in float64, where a digit times the divisor needs no rounding.
Value exact_remainder(Builder& b, Value x, Value y) {
  constexpr int kDigitBits = 28;
  constexpr int kDigits = 10;  // Enough for the largest float32 over the smallest.
  const auto magnitude = [&](Value value) { return b.cast(b.apply(Op::abs, {value}), DType::f64); };
  const Value divisor = b.apply(Op::min, magnitude(y), 0x1p128);
  Value rest = magnitude(x);
  for (int digit = kDigits - 1; digit >= 0; --digit) {
    const Value unit = b.apply(Op::mul, divisor, std::ldexp(1.0, digit * kDigitBits));
    rest = b.apply(Op::sub, {rest, b.apply(Op::mul, {floor_divide(b, rest, unit), unit})});
  }
  return negate_if(b, has_sign_bit(b, x), b.cast(rest, DType::f32));
}

/// For x in [0, 1].
Value arc_tangent_of_fraction(Builder& b, Value x) {
  // Turning by an eighth of a circle keeps the series' argument below tan(pi / 8).
  const Value is_small = b.apply(Op::less, x, std::numbers::sqrt2 - 1);
  const Value turned = b.apply(Op::div, {b.apply(Op::sub, x, 1), b.apply(Op::add, x, 1)});
  const Value t = b.apply(Op::select, {is_small, x, turned});
  const Value t2 = square(b, t);
  Value series = b.scalar(b.dtype(x), 0);
  for (int term = b.dtype(x) == DType::f64 ? 20 : 9; term >= 0; --term)
    series = b.apply(Op::add, b.apply(Op::mul, {series, t2}), (term % 2 == 0 ? 1.0 : -1.0) / (2 * term + 1));
  const Value angle = b.apply(Op::mul, {series, t});
  return b.apply(Op::select, {is_small, angle, b.apply(Op::add, angle, std::numbers::pi / 4)});
}

/// Divides small tensors of extents as dimensions, if the divisors are known to be positive.
std::optional<Value> divide_dims(Builder& b, Value x, Value y, Dim (*divide)(Dim, Dim)) {
  if (!SymbolicEvaluator::follows(b.type(x)) || !SymbolicEvaluator::follows(b.type(y))) return std::nullopt;
  const Shape shape = b.shape(b.apply(Op::add, {x, y}));
  std::optional<Shape> dividends = known_dims(b.graph(), b.broadcast(x, shape));
  const std::optional<Shape> divisors = known_dims(b.graph(), b.broadcast(y, shape));
  if (!dividends || !divisors || (is_static(*dividends) && is_static(*divisors))) return std::nullopt;
  for (size_t i = 0; i < dividends->size(); ++i) {
    const Dim divisor = (*divisors)[i];
    if (!always_at_most(divisor.is_constant() ? 1 : 0, divisor)) return std::nullopt;
    (*dividends)[i] = divide((*dividends)[i], divisor);
  }
  return b.reshape(vector_of(b, *dividends, b.dtype(x)), shape);
}

}  // namespace

Value logical_not(Builder& b, Value x) { return b.apply(Op::equal, x, 0); }

Value complement(Builder& b, Value x) {
  return b.apply(Op::bit_xor, {x, b.constant(Tensor::of_integers(b.dtype(x), {}, Ints{-1}))});
}

Value is_nan(Builder& b, Value x) { return logical_not(b, b.apply(Op::equal, {x, x})); }

Value sign(Builder& b, Value x) {
  const Value zero = b.scalar(b.dtype(x), 0);
  const auto count = [&](Value low, Value high) { return b.cast(b.apply(Op::less, {low, high}), b.dtype(x)); };
  return b.apply(Op::sub, {count(zero, x), count(x, zero)});
}

Value square(Builder& b, Value x) { return b.apply(Op::mul, {x, x}); }

Value reciprocal_sqrt(Builder& b, Value x) {
  return b.apply(Op::div, {b.scalar(b.dtype(x), 1), b.apply(Op::sqrt, {x})});
}

Value polynomial(Builder& b, Value x, std::initializer_list<double> coefficients) {
  std::optional<Value> sum;
  for (const double coefficient : std::views::reverse(coefficients))
    sum = sum ? b.apply(Op::add, b.apply(Op::mul, {*sum, x}), coefficient) : b.scalar(b.dtype(x), coefficient);
  return *sum;
}

Value truncate(Builder& b, Value x) {
  return b.apply(Op::select, {b.apply(Op::less, x, 0), b.apply(Op::ceil, {x}), b.apply(Op::floor, {x})});
}

Value truncated_modulo(Builder& b, Value x, Value y) {
  if (b.dtype(x) == DType::f32 && b.dtype(y) == DType::f32) return exact_remainder(b, x, y);
  const Value quotient = b.apply(Op::div, {x, y});
  return b.apply(Op::sub, {x, b.apply(Op::mul, {is_float(b.dtype(x)) ? truncate(b, quotient) : quotient, y})});
}

Value floor_divide(Builder& b, Value x, Value y) {
  if (const std::optional<Value> known = divide_dims(b, x, y, [](Dim p, Dim q) { return floor_div(p, q); }))
    return *known;
  if (is_float(b.dtype(x)) && b.dtype(x) == b.dtype(y)) {
    // In float32, a quotient just below a whole number could round up to it.
    const Value wide = b.apply(Op::div, {b.cast(x, DType::f64), b.cast(y, DType::f64)});
    return b.cast(b.apply(Op::floor, {wide}), b.dtype(x));
  }
  const Value quotient = b.apply(Op::div, {x, y});
  // Truncation went the wrong way if the remainder's sign is against the divisor's.
  const Value remainder = b.apply(Op::sub, {x, b.apply(Op::mul, {quotient, y})});
  const Value too_high = b.apply(Op::less, b.apply(Op::mul, {sign(b, remainder), sign(b, y)}), 0);
  return b.apply(Op::sub, {quotient, b.cast(too_high, b.dtype(x))});
}

Value floor_modulo(Builder& b, Value x, Value y) {
  if (b.dtype(x) == DType::f32 && b.dtype(y) == DType::f32) {
    const Value rest = exact_remainder(b, x, y);
    const Value against_divisor = b.apply(Op::less, b.apply(Op::mul, {sign(b, rest), sign(b, y)}), 0);
    return b.apply(Op::select, {against_divisor, b.apply(Op::add, {rest, y}), rest});
  }
  return b.apply(Op::sub, {x, b.apply(Op::mul, {floor_divide(b, x, y), y})});
}

Value power(Builder& b, Value base, Value exponent) {
  const DType dtype = b.dtype(base);
  if (!is_integer(dtype)) return b.apply(Op::pow, {base, exponent});
  const Value one = b.scalar(dtype, 1);
  // A negative power of 1 or -1 depends on the lowest bit alone, so its other bits do no harm.
  const Value vanishes = b.apply(
      Op::min, {b.apply(Op::less, exponent, 0), logical_not(b, b.apply(Op::equal, b.apply(Op::abs, {base}), 1))});
  Value result = b.cast(logical_not(b, vanishes), dtype);
  for (int bit = 0; bit < 8 * size_of(dtype); ++bit, base = square(b, base)) {
    const Value is_set = b.apply(Op::equal, b.apply(Op::bit_and, b.apply(Op::shift_right, exponent, bit), 1), 1);
    result = b.apply(Op::mul, {result, b.apply(Op::select, {is_set, base, one})});
  }
  return result;
}

Value arc_tangent(Builder& b, Value y, Value x) {
  const DType dtype = b.dtype(y);
  require(is_float(dtype) && b.dtype(x) == dtype, "its inputs must be floats of one type");
  if (size_of(dtype) < 4) return b.cast(arc_tangent(b, b.cast(y, DType::f32), b.cast(x, DType::f32)), dtype);
  const Value height = b.apply(Op::abs, {y});
  const Value width = b.apply(Op::abs, {x});
  const Value longer = b.apply(Op::max, {height, width});
  // Two zeros lie on an axis, and two infinities on a diagonal.
  const Value ratio = b.apply(Op::select, {b.apply(Op::equal, {height, width}), sign(b, longer),
                                           b.apply(Op::div, {b.apply(Op::min, {height, width}), longer})});
  const auto reflect_if = [&](Value condition, double end, Value angle) {
    return b.apply(Op::select, {condition, b.apply(Op::sub, {b.scalar(dtype, end), angle}), angle});
  };
  const Value acute =
      reflect_if(b.apply(Op::less, {width, height}), std::numbers::pi / 2, arc_tangent_of_fraction(b, ratio));
  return negate_if(b, has_sign_bit(b, y), reflect_if(has_sign_bit(b, x), std::numbers::pi, acute));
}

Value reinterpret_bytes(Builder& b, Value x, DType to) {
  const int64_t from_size = size_of(b.dtype(x));
  const int64_t to_size = size_of(to);
  if (from_size == to_size) return bitcast(b, x, to);
  const int64_t part_size = std::min(from_size, to_size);
  const int64_t parts = std::max(from_size, to_size) / part_size;
  const DType wide = unsigned_like(from_size > to_size ? b.dtype(x) : to);
  Ints positions = iota(parts);
  for (int64_t& position : positions) position *= 8 * part_size;
  const Value shifts = b.constant(Tensor::of_integers(wide, {parts}, positions));
  const Value bits = b.cast(bitcast(b, x, unsigned_like(b.dtype(x))), wide);

  Shape shape = b.shape(x);
  if (from_size > to_size) {
    shape.emplace_back(1);
    return bitcast(b, b.cast(b.apply(Op::shift_right, {b.reshape(bits, shape), shifts}), unsigned_like(to)), to);
  }
  require(!shape.empty() && shape.back() == parts, "the last axis of {} must be {} long to make {}",
          to_string(b.type(x)), parts, name_of(to));
  shape.pop_back();
  const Value joined = b.reduce(Op::reduce_sum, b.apply(Op::shift_left, {bits, shifts}), {std::ssize(shape)});
  return bitcast(b, b.reshape(joined, shape), to);
}

}  // namespace kiln
