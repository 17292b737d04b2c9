// The functions that LLVM calls on 32-bit Arm for what has no instruction. A C compiler's own support library has them,
// but a shared library is linked without one. They pass all values in integer registers, as Arm's run-time ABI says.
#include <stdint.h>

#ifdef __arm__

namespace {

/// Comes back in r0 to r3.
using QuotientAndRemainder [[gnu::vector_size(16)]] = uint64_t;

template <class T>
struct Division {
  T quotient;
  T remainder;
};

template <class T>
Division<T> divide(T dividend, T divisor) {
  if (divisor == 0 || dividend < divisor) return {0, dividend};
  const int places = __builtin_clzg(divisor) - __builtin_clzg(dividend);
  T quotient = 0;
  for (int place = places; place >= 0; --place) {
    const bool fits = dividend >= divisor << place;
    if (fits) dividend -= divisor << place;
    quotient = 2 * quotient + (fits ? 1 : 0);
  }
  return {quotient, dividend};
}

template <class T>
T negated_if(bool negate, T value) {
  return negate ? 0 - value : value;
}

template <class T, class Signed>
Division<T> divide_signed(Signed a, Signed b) {
  const auto [quotient, remainder] = divide(negated_if<T>(a < 0, a), negated_if<T>(b < 0, b));
  return {negated_if((a < 0) != (b < 0), quotient), negated_if(a < 0, remainder)};
}

uint64_t packed(Division<uint32_t> result) { return uint64_t{result.remainder} << 32U | result.quotient; }
QuotientAndRemainder packed(Division<uint64_t> result) {
  return QuotientAndRemainder{result.quotient, result.remainder};
}

double to_double(uint64_t x) { return static_cast<uint32_t>(x >> 32U) * 0x1p32 + static_cast<uint32_t>(x); }

float to_float(uint64_t x) {
  // The bits that a double would round away become one, so that only the float rounds.
  constexpr uint64_t kLow = 0x7ff;
  if (x >> 53U != 0 && (x & kLow) != 0) x = (x & ~kLow) | (kLow + 1);
  return static_cast<float>(to_double(x));
}

uint64_t to_unsigned(double x) {
  if (!(x >= 1 && x < 0x1p64)) return 0;
  const auto high = static_cast<uint32_t>(x * 0x1p-32);
  return uint64_t{high} << 32U | static_cast<uint32_t>(x - high * 0x1p32);
}

uint64_t to_signed(double x) { return negated_if(x < 0, to_unsigned(__builtin_fabs(x))); }

}  // namespace

#define KILN_HELPER extern "C" [[gnu::pcs("aapcs"), gnu::weak, gnu::visibility("hidden")]]

KILN_HELPER uint32_t __aeabi_uidiv(uint32_t a, uint32_t b) { return divide(a, b).quotient; }
KILN_HELPER uint32_t __aeabi_idiv(int32_t a, int32_t b) { return divide_signed<uint32_t>(a, b).quotient; }
KILN_HELPER uint64_t __aeabi_uidivmod(uint32_t a, uint32_t b) { return packed(divide(a, b)); }
KILN_HELPER uint64_t __aeabi_idivmod(int32_t a, int32_t b) { return packed(divide_signed<uint32_t>(a, b)); }
KILN_HELPER QuotientAndRemainder __aeabi_uldivmod(uint64_t a, uint64_t b) { return packed(divide(a, b)); }
KILN_HELPER QuotientAndRemainder __aeabi_ldivmod(int64_t a, int64_t b) { return packed(divide_signed<uint64_t>(a, b)); }

KILN_HELPER double __aeabi_ul2d(uint64_t x) { return to_double(x); }
KILN_HELPER float __aeabi_ul2f(uint64_t x) { return to_float(x); }
KILN_HELPER double __aeabi_l2d(int64_t x) { return negated_if(x < 0, to_double(negated_if<uint64_t>(x < 0, x))); }
KILN_HELPER float __aeabi_l2f(int64_t x) { return negated_if(x < 0, to_float(negated_if<uint64_t>(x < 0, x))); }
KILN_HELPER uint64_t __aeabi_d2ulz(double x) { return to_unsigned(x); }
KILN_HELPER uint64_t __aeabi_f2ulz(float x) { return to_unsigned(x); }
KILN_HELPER uint64_t __aeabi_d2lz(double x) { return to_signed(x); }
KILN_HELPER uint64_t __aeabi_f2lz(float x) { return to_signed(x); }

#endif
