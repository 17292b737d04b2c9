// Where the target has no instructions for them, the 16-bit floats are converted with integer ones.
#include "codegen/casts.h"

namespace kiln::codegen {
namespace {

constexpr int kDroppedBits = 13;           // float32 has this many more fraction bits than float16.
constexpr int kRebias = (127 - 15) << 23;  // The difference of the exponent biases, in place.
constexpr int kInfinityBits = 0x7f800000;

bool converts_natively(Val x, DType half) { return half == DType::f16 && x.emitter->target().vectors.half_floats; }

Val widen(Val x) {
  if (converts_natively(x, x.dtype)) return convert(x, DType::f32);
  const Val bits = convert(reinterpret(x, DType::u16), DType::i32);
  if (x.dtype == DType::bf16) return reinterpret(bits << 16, DType::f32);
  const Val magnitude = bits & 0x7fff;
  const Val moved = magnitude << kDroppedBits;
  const Val subnormal = reinterpret(convert(magnitude, DType::f32) * 0x1p-24, DType::i32);
  const Val wide =
      select(magnitude < 0x400, subnormal, select(magnitude < 0x7c00, moved + kRebias, moved | kInfinityBits));
  return reinterpret(wide | ((bits & 0x8000) << 16), DType::f32);
}

/// bits / 2^count, to nearest even.
Val drop_bits(Val bits, int count) { return (bits + ((1 << (count - 1)) - 1) + ((bits >> count) & 1)) >> count; }

Val narrow(Val x, DType to) {
  if (converts_natively(x, to)) return convert(x, to);
  if (to == DType::bf16 && x.emitter->target().vectors.bfloat16_dot && x.lanes >= 16) {
    if (x.lanes > 16) return concatenate(narrow(half_of(x, 0), to), narrow(half_of(x, 1), to));
    return x.emitter->call("llvm.x86.avx512bf16.cvtneps2bf16.512", reinterpret(half_of(x, 0), to), {x});
  }
  const Val magnitude = reinterpret(abs(x), DType::i32);
  Val narrowed = drop_bits(magnitude, 16);
  if (to == DType::f16) {
    // Next to 0.5, a float's last place is that of a subnormal float16.
    const Val subnormal = reinterpret(abs(x) + 0.5, DType::i32) & 0xffff;
    narrowed = select(abs(x) < 0x1p-14, subnormal, min(drop_bits(magnitude - kRebias, kDroppedBits), 0x7c00));
  }
  narrowed = select(equal(x, x), narrowed, magnitude.like(0x7fff));
  return reinterpret(convert(narrowed | ((reinterpret(x, DType::i32) >> 16) & 0x8000), DType::u16), to);
}

bool is_half(DType dtype) { return dtype == DType::f16 || dtype == DType::bf16; }

}  // namespace

Val cast(Val x, DType to) {
  if (x.dtype == to) return x;
  if (is_half(x.dtype)) x = widen(x);
  if (is_half(to)) return narrow(convert(x, DType::f32), to);
  return is_float(x.dtype) && is_integer(to) ? x.emitter->convert_saturating(x, to) : convert(x, to);
}

}  // namespace kiln::codegen
