#include "codegen/instructions.h"

#include "codegen/math.h"

namespace kiln::codegen {
namespace {

bool is_neon(Val x) { return x.emitter->target().arch != Arch::x86_64; }

/// One of NEON's instructions on int32 lanes, by its names in AArch64 and in ARMv7.
Val neon_call(std::string_view name, std::string_view older_name, Val a, Val b) {
  const bool is_older = a.emitter->target().arch == Arch::arm;
  return a.emitter->call(
      fmt::format("llvm.{}.neon.{}.v4i32", is_older ? "arm" : "aarch64", is_older ? older_name : name), a, {a, b});
}

int64_t bytes_of(Val x) { return x.lanes * size_of(x.dtype); }

/// Applies `instruction` to each register's worth of its operands.
template <class Instruction, class... More>
Val by_register(int64_t register_bytes, const Instruction& instruction, Val first, More... more) {
  if (bytes_of(first) <= register_bytes) return instruction(first, more...);
  const auto half = [&](int which) {
    return by_register(register_bytes, instruction, half_of(first, which), half_of(more, which)...);
  };
  return concatenate(half(0), half(1));
}

int64_t integer_register_bytes(const Target& target) {
  if (target.has("avx512bw")) return target.vectors.bytes;
  return target.has("avx2") ? 32 : 16;
}

Val spelled_out_dot(Val sums, Val inputs, Val weights) {
  Emitter& e = *sums.emitter;
  const int group = inputs.lanes / sums.lanes;
  const Val products = convert(inputs, DType::i32) * convert(weights, DType::i32);
  for (int member = 0; member < group; ++member) {
    std::vector<int> lanes(sums.lanes);
    for (int lane = 0; lane < sums.lanes; ++lane) lanes[lane] = lane * group + member;
    sums = sums + e.shuffle(products, products, lanes);
  }
  return sums;
}

/// Left as two instructions, LLVM would move the sums from register to register, and spill some of a full tile.
Val x86_multiply_then_add(std::string_view multiply, std::string_view add, Val sums, Val inputs, Val weights) {
  const std::string assembly = sums.emitter->target().has("avx")
                                   ? fmt::format("v{} $2, $3, $1\n\tv{} $1, $0, $0", multiply, add)
                                   : fmt::format("movaps $2, $1\n\t{} $3, $1\n\t{} $1, $0", multiply, add);
  return sums.emitter->update_in_place(assembly, sums, inputs, weights);
}

Val x86_dot(Val sums, Val inputs, Val weights) {
  Emitter& e = *sums.emitter;
  const std::string bits = std::to_string(8 * bytes_of(sums));
  const bool has_vnni = e.target().has("avx512vnni") || e.target().has("avxvnni");
  if (inputs.dtype == DType::u8 && has_vnni)
    return e.call("llvm.x86.avx512.vpdpbusd." + bits, sums, {sums, inputs, weights});
  if (inputs.dtype != DType::i16 || inputs.lanes != 2 * sums.lanes) return spelled_out_dot(sums, inputs, weights);
  if (has_vnni) return e.call("llvm.x86.avx512.vpdpwssd." + bits, sums, {sums, inputs, weights});
  // Not vpmaddubsw, whose 16-bit sums saturate.
  return x86_multiply_then_add("pmaddwd", "paddd", sums, inputs, weights);
}

Val add_bfloat16_products(Val sums, Val inputs, Val weights) {
  Emitter& e = *sums.emitter;
  if (e.target().vectors.bfloat16_dot)
    return e.call(fmt::format("llvm.x86.avx512bf16.dpbf16ps.{}", 8 * bytes_of(sums)), sums, {sums, inputs, weights});
  const auto first = [](Val pairs) { return reinterpret(reinterpret(pairs, DType::i32) << 16, DType::f32); };
  const auto second = [](Val pairs) { return reinterpret(reinterpret(pairs, DType::i32) & -0x10000, DType::f32); };
  return multiply_add(first(inputs), first(weights), multiply_add(second(inputs), second(weights), sums));
}

Val neon_dot(Val sums, Val inputs, Val weights) {
  Emitter& e = *sums.emitter;
  if (inputs.dtype != DType::i8 || !e.target().has("dotprod")) return spelled_out_dot(sums, inputs, weights);
  return e.call("llvm.aarch64.neon.sdot.v4i32.v16i8", sums, {sums, inputs, weights});
}

/// Narrows two registers into one, with saturation. Each 16 bytes of the result come from those 16 of both operands.
Val x86_pack(std::string_view instruction, Val a, Val b, DType to) {
  const std::string intrinsic = bytes_of(a) == 64   ? fmt::format("llvm.x86.avx512.{}.512", instruction)
                                : bytes_of(a) == 32 ? fmt::format("llvm.x86.avx2.{}", instruction)
                                                    : fmt::format("llvm.x86.sse2.{}.128", instruction);
  return a.emitter->call(intrinsic, reinterpret(a, to), {a, b});
}

/// Of up to four registers. The packs leave groups of four bytes out of order, and one shuffle mends that at the end.
Val x86_saturate_to_bytes(Val x, int64_t addend, DType to) {
  Emitter& e = *x.emitter;
  const int width = std::min(x.lanes, static_cast<int>(integer_register_bytes(e.target()) / 4));
  const auto words = [&](int first) {
    const auto part = [&](int which) { return lanes_of(x, which * width % x.lanes, width); };
    const Val packed = x86_pack("packssdw", part(first), part(first + 1), DType::i16);
    if (addend == 0) return packed;
    return e.call("llvm.sadd.sat", packed, {packed, e.splat(e.integer(DType::i16, addend), packed.lanes)});
  };
  const Val groups =
      reinterpret(x86_pack(to == DType::u8 ? "packuswb" : "packsswb", words(0), words(2), to), DType::i32);
  std::vector<int> order(x.lanes / 4);
  for (int group = 0; group < std::ssize(order); ++group) order[group] = group % (width / 4) * 4 + group / (width / 4);
  return reinterpret(e.shuffle(groups, groups, order), to);
}

Val wide(Val x) { return convert(x, DType::i64); }

/// An int32 vector's even and odd lanes as int64, each in the place of its pair. From these x86 multiplies
/// without moving any lane far.
std::array<Val, 2> even_and_odd(Val x) {
  if (x.lanes == 1) return {wide(x), wide(x)};
  const Val pairs = reinterpret(x, DType::i64);
  return {(pairs << 32) >> 32, pairs >> 32};
}

/// Bits `lowest_bit` to `lowest_bit + 31` of x * multiplier + 2^30, where `lowest_bit` is 31 or 32.
Val product_bits(Val x, Val multiplier, int lowest_bit) {
  constexpr int64_t kHalf = int64_t{1} << 30;
  if (x.lanes == 1) return convert((wide(x) * wide(multiplier) + kHalf) >> lowest_bit, DType::i32);
  const auto sum = [&](int which) {
    return reinterpret(even_and_odd(x)[which] * even_and_odd(multiplier)[which] + kHalf, DType::u64);
  };
  std::vector<int> lanes(x.lanes);
  for (int lane = 0; lane < x.lanes; ++lane) lanes[lane] = lane + (lane % 2) * x.lanes;
  return x.emitter->shuffle(reinterpret(sum(0) >> lowest_bit, DType::i32),
                            reinterpret(sum(1) << (32 - lowest_bit), DType::i32), lanes);
}

/// (x * multiplier + 2^30) >> 31.
Val rounded_high_product(Val x, Val multiplier) {
  Emitter& e = *x.emitter;
  if (is_neon(x) && x.lanes >= 4) {
    const auto sqrdmulh = [](Val a, Val b) { return neon_call("sqrdmulh", "vqrdmulh", a, b); };
    return by_register(16, sqrdmulh, x, e.splat(multiplier, x.lanes));
  }
  return product_bits(x, multiplier, 31);
}

/// x / 2^count, with ties upward. The count is at least 1, and x is below the largest int32.
Val shift_right_rounding(Val x, Val count) {
  Emitter& e = *x.emitter;
  if (!is_neon(x) || x.lanes < 4) return ((x >> (count - 1)) + 1) >> 1;
  const auto srshl = [](Val a, Val b) { return neon_call("srshl", "vrshifts", a, b); };
  return by_register(16, srshl, x, e.splat(-count, x.lanes));
}

Val rescale_twice(Val x, Val multiplier, Val shift, RescaleFacts facts) {
  if (facts.highest_shift < -1 && facts.negatives_are_dropped && !is_neon(x)) {
    // The lowest bit cannot change the result, and without it the products' upper halves need no shift. They are
    // then so small that adding a half cannot overflow.
    const Val count = shift ^ shift.like(-1);
    return (product_bits(x, multiplier, 32) + (shift.like(1) << (count - 1))) >> count;
  }
  const Val high = rounded_high_product(facts.highest_shift > 0 ? x << max(shift, 0) : x, multiplier);
  // One less than a negative number has its ties go away from zero.
  const Val nudged = facts.negatives_are_dropped ? high : high + (high >> 31);
  if (facts.highest_shift < 0) return shift_right_rounding(nudged, -shift);
  return select(shift < 0, shift_right_rounding(nudged, max(-shift, 1)), high);
}

}  // namespace

Val add_float_products(Val sums, Val inputs, Val weights) {
  Emitter& e = *sums.emitter;
  if (inputs.dtype == DType::bf16) return add_bfloat16_products(sums, inputs, weights);
  if (is_neon(sums) || sums.dtype != DType::f32 || e.target().vectors.fused_multiply_add)
    return multiply_add(inputs, weights, sums);
  return x86_multiply_then_add("mulps", "addps", sums, e.splat(inputs, sums.lanes), weights);
}

Val add_dot_products(Val sums, Val inputs, Val weights) {
  return by_register(integer_register_bytes(sums.emitter->target()), is_neon(sums) ? neon_dot : x86_dot, sums, inputs,
                     weights);
}

Val add_lane_products(Val sums, Val steps, int step, DType input_type, Val weights) {
  Emitter& e = *sums.emitter;
  const int lane = steps.lanes > 1 ? step : 0;
  // LLVM does not find the by-lane forms of these, and would spend a register and an instruction on each lane.
  if (input_type == DType::f16 && steps.lanes > 1)
    return e.update_by_lane(fmt::format("fmla $0.8h, $1.8h, $2.h[{}]", step), sums, weights, steps);
  if (input_type == DType::i8 && e.target().has("dotprod") && bytes_of(sums) == 16)
    return e.update_by_lane(fmt::format("sdot $0.4s, $1.16b, $2.4b[{}]", lane), sums, weights, steps);
  // For an in-order core LLVM would move loads ahead of this one until the registers run out.
  if (input_type == DType::f32 && e.target().arch == Arch::aarch64 && e.target().core.in_order && bytes_of(sums) == 16)
    return e.update_by_lane(fmt::format("fmla $0.4s, $1.4s, $2.s[{}]", lane), sums, weights, steps);
  const Val inputs = reinterpret(e.splat(e.lane(steps, step), sums.lanes), input_type);
  return e.in_order(is_float(sums.dtype) ? add_float_products(sums, inputs, weights)
                                         : add_dot_products(sums, inputs, weights));
}

Val add_matrix_products(Val sums, Val inputs, Val weights) {
  return sums.emitter->call("llvm.aarch64.neon.smmla.v4i32.v16i8", sums, {sums, inputs, weights});
}

Val add_narrow_products(Val sums, Val inputs, Val weights) {
  Emitter& e = *sums.emitter;
  inputs = e.splat(inputs, sums.lanes);
  if (is_neon(sums)) return add_dot_products(sums, inputs, convert(weights, DType::i16));
  // Each input is paired with a zero, so the upper half of its weight does not matter.
  const Val pairs = reinterpret(convert(convert(inputs, DType::u16), DType::i32), DType::i16);
  return add_dot_products(sums, pairs, reinterpret(weights, DType::i16));
}

Val nearest_int32(Val x, bool fits) {
  Emitter& e = *x.emitter;
  if (e.target().arch == Arch::arm) {
    const Val whole = round_to_integer(Op::round, x);
    return fits ? convert(whole, DType::i32) : e.convert_saturating(whole, DType::i32);
  }
  if (x.lanes < 4) return lanes_of(nearest_int32(x.lanes == 1 ? e.splat(x, 4) : concatenate(x, x), fits), 0, x.lanes);
  const auto instruction = [&](Val part) {
    const Val like = reinterpret(part, DType::i32);
    if (is_neon(part)) return e.call("llvm.aarch64.neon.fcvtns.v4i32.v4f32", like, {part});
    if (part.lanes < 16)
      return e.call(part.lanes == 8 ? "llvm.x86.avx.cvt.ps2dq.256" : "llvm.x86.sse2.cvtps2dq", like, {part});
    const Val current_rounding = e.integer(DType::i32, 4);
    return e.call("llvm.x86.avx512.mask.cvtps2dq.512", like, {part, like, e.integer(DType::i16, -1), current_rounding});
  };
  const Val nearest = by_register(integer_register_bytes(e.target()), instruction, x);
  if (fits || is_neon(x)) return nearest;
  // x86 answers with the lowest int32 whatever went wrong.
  return select(x < 0x1p31, nearest, select(equal(x, x), nearest.like(INT32_MAX), nearest.like(0)));
}

Val saturate_to_bytes(Val x, int64_t addend, DType to) {
  if (is_neon(x) || x.lanes < 4) {
    const Val words = convert(min(max(x, INT16_MIN), INT16_MAX), DType::i16);
    const auto shift = static_cast<double>(addend);
    return convert(min(max(words, lowest_of(to) - shift), highest_of(to) - shift) + addend, to);
  }
  const auto pack = [&](Val registers) { return x86_saturate_to_bytes(registers, addend, to); };
  return by_register(4 * integer_register_bytes(x.emitter->target()), pack, x);
}

Val rescale(Rounding rounding, Val x, Val multiplier, Val shift, RescaleFacts facts) {
  Emitter& e = *x.emitter;
  x = e.splat(x, std::max({x.lanes, multiplier.lanes, shift.lanes}));
  if (facts.highest_shift >= 30) shift = min(max(shift, -31), 30);
  if (rounding == Rounding::twice) return rescale_twice(x, multiplier, shift, facts);
  const Val dropped = wide(shift.like(31) - shift);
  return convert((wide(x) * wide(multiplier) + (e.index(1) << (dropped - 1))) >> dropped, DType::i32);
}

}  // namespace kiln::codegen
