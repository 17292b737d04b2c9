#include <algorithm>
#include <cmath>

#include "interpret/primitives.h"

namespace kiln {
namespace {

double real_unary(const Node& node, double x) {
  switch (node.op) {
    case Op::abs: return std::abs(x);
    case Op::neg: return -x;
    case Op::floor: return std::floor(x);
    case Op::ceil: return std::ceil(x);
    case Op::round: return std::nearbyint(x);
    case Op::sqrt: return std::sqrt(x);
    case Op::exp: return std::exp(x);
    case Op::log: return std::log(x);
    case Op::sin: return std::sin(x);
    case Op::cos: return std::cos(x);
    case Op::tanh: return std::tanh(x);
    case Op::sigmoid: return 1 / (1 + std::exp(-x));
    case Op::erf: return std::erf(x);
    case Op::clamp: return std::clamp(x, node.attrs<ClampAttrs>().low, node.attrs<ClampAttrs>().high);
    case Op::cast: return x;
    default: internal_error("not a unary operator");
  }
}

int64_t as_integer(DType dtype, double value) {
  std::array<std::byte, sizeof(int64_t)> element{};
  write_real(dtype, element.data(), value);
  return read_integer(dtype, element.data());
}

int64_t integer_unary(const Node& node, DType dtype, int64_t x) {
  switch (node.op) {
    case Op::abs: return is_signed_integer(dtype) && x < 0 ? integer_binary(Op::sub, dtype, 0, x) : x;
    case Op::neg: return integer_binary(Op::sub, dtype, 0, x);
    case Op::leading_zeros: {
      int64_t zeros = 0;
      for (int64_t bit = 8 * size_of(dtype) - 1; bit >= 0 && (x >> bit & 1) == 0; --bit) ++zeros;
      return zeros;
    }
    case Op::clamp: {
      const auto [low, high] = node.attrs<ClampAttrs>();
      const int64_t raised = integer_binary(Op::max, dtype, x, as_integer(dtype, low));
      return integer_binary(Op::min, dtype, raised, as_integer(dtype, high));
    }
    case Op::cast: return x;
    default: internal_error("not an integer unary operator");
  }
}

int64_t rescale(Rounding rounding, int64_t x, int64_t multiplier, int64_t shift) {
  shift = std::clamp<int64_t>(shift, -31, 30);
  if (rounding == Rounding::once) return (x * multiplier + (int64_t{1} << (30 - shift))) >> (31 - shift);

  const auto scaled = static_cast<int32_t>(x << std::max<int64_t>(shift, 0));
  const int64_t high_half = (scaled * multiplier + (int64_t{1} << 30)) >> 31;
  const int64_t divisor = int64_t{1} << std::max<int64_t>(-shift, 0);
  return (high_half + (high_half < 0 ? -divisor : divisor) / 2) / divisor;
}

/// Computes element `out` of the result from the operands' elements at `at`.
void compute(const Node& node, const Tensors& x, const std::array<int64_t, 3>& at, TensorBuffer& result, int64_t out) {
  const DType dtype = x[0].dtype();
  const auto real = [&](int operand) { return x[operand].real(at[operand]); };
  const auto integer = [&](int operand) { return x[operand].integer(at[operand]); };

  if (node.op == Op::select) {
    const int chosen = integer(0) != 0 ? 1 : 2;
    result.set_element(out, x[chosen].element(at[chosen]));
  } else if (node.op == Op::bitcast) {
    result.set_element(out, x[0].element(at[0]));
  } else if (node.op == Op::table) {
    result.set_element(out,
                       node.attrs<TableAttrs>().entries.element(integer(0) - static_cast<int64_t>(lowest_of(dtype))));
  } else if (node.op == Op::rescale) {
    result.set_integer(out, rescale(node.attrs<RescaleAttrs>().rounding, integer(0), integer(1), integer(2)));
  } else if (is_float(dtype) || (dtype == DType::u64 && is_float(result.dtype()))) {
    result.set_real(out, x.size() == 1 ? real_unary(node, real(0)) : real_binary(node.op, real(0), real(1)));
  } else if (x.size() == 1) {
    result.set_integer(out, integer_unary(node, dtype, integer(0)));
  } else {
    result.set_integer(out, integer_binary(node.op, dtype, integer(0), integer(1)));
  }
}

}  // namespace

double real_binary(Op op, double a, double b) {
  switch (op) {
    case Op::add: return a + b;
    case Op::sub: return a - b;
    case Op::mul: return a * b;
    case Op::div: return a / b;
    case Op::pow: return std::pow(a, b);
    case Op::max: return a > b || std::isnan(a) ? a : b;
    case Op::min: return a < b || std::isnan(a) ? a : b;
    case Op::equal: return a == b ? 1 : 0;
    case Op::less: return a < b ? 1 : 0;
    case Op::less_equal: return a <= b ? 1 : 0;
    default: internal_error("not a binary operator");
  }
}

int64_t integer_binary(Op op, DType dtype, int64_t a, int64_t b) {
  // 128 bits hold every value of every type, and the conversion back wraps.
  const auto widen = [&](int64_t x) { return dtype == DType::u64 ? __int128{static_cast<uint64_t>(x)} : __int128{x}; };
  const auto count = static_cast<int>(std::clamp<__int128>(widen(b), 0, 8 * size_of(dtype) - 1));
  switch (op) {
    case Op::bit_and: return a & b;
    case Op::bit_or: return a | b;
    case Op::bit_xor: return a ^ b;
    case Op::shift_left: return static_cast<int64_t>(widen(a) << count);
    case Op::shift_right: return static_cast<int64_t>(widen(a) >> count);
    case Op::add: return static_cast<int64_t>(widen(a) + widen(b));
    case Op::sub: return static_cast<int64_t>(widen(a) - widen(b));
    case Op::mul: return static_cast<int64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
    case Op::div: return b == 0 ? 0 : static_cast<int64_t>(widen(a) / widen(b));
    case Op::max: return widen(a) > widen(b) ? a : b;
    case Op::min: return widen(a) < widen(b) ? a : b;
    case Op::equal: return a == b ? 1 : 0;
    case Op::less: return widen(a) < widen(b) ? 1 : 0;
    case Op::less_equal: return widen(a) <= widen(b) ? 1 : 0;
    default: internal_error("not an integer binary operator");
  }
}

Tensor evaluate_elementwise(const Node& node, const Tensors& operands, const Type& result) {
  std::vector<Ints> strides;
  for (const Tensor& operand : operands) strides.push_back(broadcast_strides(operand.extents()));
  TensorBuffer output(result.dtype, result.extents());
  int64_t out = 0;
  for_each_index(output.extents(), [&](const Ints& index) {
    std::array<int64_t, 3> at{};
    for (size_t i = 0; i < operands.size(); ++i) at[i] = dot(index, strides[i]);
    compute(node, operands, at, output, out++);
  });
  return std::move(output).finish();
}

}  // namespace kiln
