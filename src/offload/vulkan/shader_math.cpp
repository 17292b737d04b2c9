// The polynomials are those of codegen/math.cpp. Vulkan's own sine is good to only 11 bits.
#include "offload/vulkan/shader_math.h"

namespace kiln::vulkan {

std::string_view math_functions() {
  return R"(
#define NOT_A_NUMBER vec4(uintBitsToFloat(0x7fc00000u))
#define INFINITY vec4(uintBitsToFloat(0x7f800000u))

// By the bits, since a driver may assume that floats are finite.
bvec4 is_nan(vec4 x) { return greaterThan(floatBitsToUint(x) << 1, uvec4(0xff000000u)); }
bvec4 is_finite(vec4 x) { return lessThan(floatBitsToUint(x) << 1, uvec4(0xff000000u)); }
ivec4 exponent_of(vec4 x) { return floatBitsToInt(x) >> 23 & 255; }
vec4 with_sign_of(vec4 magnitude, vec4 x) {
  return uintBitsToFloat(floatBitsToUint(magnitude) & 0x7fffffffu | floatBitsToUint(x) & 0x80000000u);
}

vec4 kiln_max(vec4 a, vec4 b) { return mix(mix(max(a, b), a, is_nan(a)), b, is_nan(b)); }
vec4 kiln_min(vec4 a, vec4 b) { return mix(mix(min(a, b), a, is_nan(a)), b, is_nan(b)); }
vec4 kiln_clamp(vec4 x, vec4 low, vec4 high) { return mix(min(max(x, low), high), x, is_nan(x)); }

vec4 kiln_sqrt(vec4 x) { return mix(mix(x, sqrt(x), is_finite(x)), NOT_A_NUMBER, lessThan(x, vec4(0))); }
vec4 kiln_exp(vec4 x) { return mix(exp(x), x, is_nan(x)); }
vec4 kiln_sigmoid(vec4 x) { return mix(mix(1 / (exp(-x) + 1), vec4(0), lessThan(x, vec4(-87))), x, is_nan(x)); }

// Correctly rounded, so that a floor after it is right. A GPU's own quotient may be off by 2.5 in the last place, which
// leaves a remainder small enough for 32-bit integers.
vec4 kiln_div(vec4 a, vec4 b) {
  ivec4 top = floatBitsToInt(a) & 0x7fffff | 0x800000, bottom = floatBitsToInt(b) & 0x7fffff | 0x800000;
  ivec4 is_less = ivec4(lessThan(top, bottom));
  ivec4 quotient = ivec4(vec4(top << is_less) / vec4(bottom) * 8388608.0);
  quotient += ivec4(round(vec4((top << is_less + 23) - quotient * bottom) / vec4(bottom)));
  ivec4 twice_rest = 2 * ((top << is_less + 23) - quotient * bottom);
  quotient += ivec4(greaterThan(twice_rest, bottom)) - ivec4(lessThan(twice_rest, -bottom));
  ivec4 above = exponent_of(a), below = exponent_of(b), exponent = above - below - is_less + 127;
  vec4 exact = intBitsToFloat((exponent - 1 << 23) + quotient | (floatBitsToInt(a) ^ floatBitsToInt(b)) & 1 << 31);
  bvec4 all_normal = lessThan(max(max(uvec4(above - 1), uvec4(below - 1)), uvec4(exponent - 1)), uvec4(254));
  return mix(a / b, exact, all_normal);
}

vec4 kiln_log(vec4 x) {
  // The built-in's error near 1 is absolute, so there it is 2 atanh((x - 1) / (x + 1)).
  vec4 s = (x - 1) / (x + 1), q = s * s;
  vec4 series = s * (2 + q * (2.0 / 3 + q * (2.0 / 5 + q * (2.0 / 7 + q * (2.0 / 9)))));
  vec4 finite = mix(log(x), series, lessThan(abs(x - 1), vec4(0.3)));
  vec4 result = mix(mix(x, finite, is_finite(x)), NOT_A_NUMBER, lessThan(x, vec4(0)));
  return mix(result, -INFINITY, equal(exponent_of(x), ivec4(0)));
}

vec4 kiln_pow(vec4 x, vec4 y) {
  vec4 magnitude = kiln_exp(y * kiln_log(abs(x)));
  magnitude = mix(mix(magnitude, vec4(1), equal(y, vec4(0))), vec4(1), equal(abs(x), vec4(1)));
  vec4 if_whole = mix(with_sign_of(magnitude, x), magnitude, equal(floor(y * 0.5), y * 0.5));
  vec4 if_broken = mix(magnitude, mix(magnitude, NOT_A_NUMBER, is_finite(x)), lessThan(x, vec4(0)));
  return mix(if_broken, if_whole, equal(floor(y), y));
}

vec4 exp_minus_one(vec4 x) {
  vec4 tail = 0.500000006 + x * (0.16666543 + x * (0.0416662822 + x * (0.0083665773 + x * 0.00139464391)));
  return mix(exp(x) - 1, x + x * x * tail, lessThan(abs(x), vec4(0.34)));
}

vec4 kiln_tanh(vec4 x) {
  vec4 t = exp_minus_one(clamp(x + x, -20.0, 20.0));
  return mix(t / (t + 2), x, is_nan(x));
}

vec4 kiln_erf(vec4 x) {
  vec4 a = min(abs(x), 4.0);
  vec4 high = -0.000205716562 + a * (-0.00125174629 + a * (0.000381000531 + a * -4.07079122e-05));
  vec4 rate = -1.12837921 + a * (-0.636616497 + a * (-0.102814411 + a * (0.0193217164 + a * high)));
  return mix(with_sign_of(exp_minus_one(a * rate), x), x, is_nan(x));
}

// |x| in 2^-32 of a turn, less whole turns: its significand times the 64 bits of 2 / pi that matter at its exponent.
uint turn_of(float x) {
  const uint bits[8] = uint[](0u, 0u, 0xa2f9836eu, 0x4e441529u, 0xfc2757d1u, 0xf534ddc0u, 0xdb629599u, 0x3c439041u);
  uint significand = floatBitsToUint(x) & 0x7fffffu | 0x800000u;
  uint skipped = max(floatBitsToUint(x) >> 23 & 255u, 88u) - 88u, word = skipped >> 5, shift = skipped & 31u;
  uint high = bits[word] << shift | bits[word + 1] >> 1 >> 31u - shift;
  uint low = bits[word + 1] << shift | bits[word + 2] >> 1 >> 31u - shift;
  uint carried, dropped;
  umulExtended(significand, low, carried, dropped);
  return significand * high + carried;
}

vec4 sine_near_zero(vec4 r) {
  vec4 q = r * r;
  return r + r * q * (-0.166666605 + q * (0.00833308817 + q * (-0.000198111127 + q * 2.60893264e-06)));
}

vec4 shifted_sine(vec4 x, uint offset) {
  uvec4 turn = uvec4(turn_of(x.x), turn_of(x.y), turn_of(x.z), turn_of(x.w)) + offset;
  uvec4 odd_half = turn + 0x40000000u & 0x80000000u;
  vec4 sine = sine_near_zero(vec4(ivec4(turn - odd_half)) * 1.4629180793e-9);
  return mix(NOT_A_NUMBER, uintBitsToFloat(floatBitsToUint(sine) ^ odd_half), is_finite(x));
}

vec4 kiln_cos(vec4 x) { return shifted_sine(x, 0x40000000u); }
vec4 kiln_sin(vec4 x) {
  vec4 far = uintBitsToFloat(floatBitsToUint(shifted_sine(x, 0u)) ^ floatBitsToUint(x) & 0x80000000u);
  return mix(far, sine_near_zero(x), lessThan(abs(x), vec4(1.5)));
}
)";
}

}  // namespace kiln::vulkan
