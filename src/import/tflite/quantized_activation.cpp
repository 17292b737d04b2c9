// Quantised functions of one argument. On 8 bits, each that is not linear is a table.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "import/common/arithmetic.h"
#include "import/common/fixed_point_math.h"
#include "import/common/tables.h"
#include "import/tflite/lowerings.h"
#include "import/tflite/quantized_elements.h"

namespace kiln::tflite {
namespace {

/// An operator's input and output, and the ways to define the function between them.
struct Unary {
  explicit Unary(Operator& lowered) : op(lowered), input(narrow_input(op)), output(narrow_output(op)) {
    require(input.dtype == output.dtype, "it takes {} to {}, but must keep the type", name_of(input.dtype),
            name_of(output.dtype));
  }

  bool is_wide() const { return input.dtype == DType::i16; }

  /// By IR nodes from the centred input to the centred output.
  void compute(const std::function<Value(Builder&, Value)>& function) const {
    const auto whole = [&](Builder& b, Value x) {
      const Value centred = b.apply(Op::sub, b.cast(x, DType::i32), static_cast<double>(input.zero_point));
      return stored(b, function(b, centred), output);
    };
    op.set_output(is_wide() ? whole(op, op.input()) : tabulate(op, op.input(), whole));
  }

  /// By a function from the centred input to the centred output.
  void list(const std::function<double(int64_t)>& function) const {
    require_bytes(input);
    op.set_output(tabulate(op, op.input(), output.dtype, [&](int64_t value) {
      return function(value - input.zero_point) + static_cast<double>(output.zero_point);
    }));
  }

  /// By a real function.
  void sample(const std::function<float(float)>& function) const {
    if (is_wide()) {
      op.set_output(stored(op, interpolate(op, centred_input(op), input.scale, 0, output.scale, function), output));
    } else {
      list([&](int64_t x) { return std::round(function(input.scale * static_cast<float>(x)) * (1 / output.scale)); });
    }
  }

  Operator& op;
  Affine input;
  Affine output;
};

void clamp(Operator& op, float low, float high) {
  const Unary unary(op);
  const Affine& output = unary.output;
  const auto bound = [&](float real) {
    const double steps = std::round(real / output.scale) + static_cast<double>(output.zero_point);
    return static_cast<int64_t>(std::clamp(steps, lowest_of(output.dtype), highest_of(output.dtype)));
  };
  const Value scaled = scale_by(op, centred_input(op), unary.input.scale / output.scale);
  op.set_output(stored(op, scaled, output, {bound(low), bound(high)}));
}

void lower_leaky_relu(Operator& op) {
  const Unary unary(op);
  const auto alpha = op.options.scalar<float>(0);
  unary.compute([&](Builder& b, Value x) {
    return b.apply(Op::select, {b.apply(Op::less, x, 0), scale_by(b, x, unary.input.scale * alpha / unary.output.scale),
                                scale_by(b, x, unary.input.scale / unary.output.scale)});
  });
}

void lower_abs(Operator& op) {
  const Unary unary(op);
  const float factor = unary.input.scale / unary.output.scale;
  unary.compute([&](Builder& b, Value x) { return scale_by(b, b.apply(Op::abs, {x}), factor); });
}

/// LiteRT truncates this one.
void lower_sqrt(Operator& op) {
  const Unary unary(op);
  unary.compute([&](Builder& b, Value x) {
    const Value real = b.apply(Op::mul, b.cast(x, DType::f32), unary.input.scale);
    return b.cast(b.apply(Op::div, b.apply(Op::sqrt, {real}), unary.output.scale), DType::i32);
  });
}

void lower_rsqrt(Operator& op) {
  const Unary unary(op);
  if (unary.is_wide()) {
    unary.sample([&](float x) { return x > 0 ? 1 / std::sqrt(x) : INT16_MAX * unary.output.scale; });
    return;
  }
  constexpr int kFractionBits = 20;
  const double factor = std::ldexp(1.0 / (std::sqrt(unary.input.scale) * unary.output.scale), -kFractionBits);
  unary.compute([&](Builder& b, Value x) {
    Factor root = reciprocal_sqrt_factor(b, x);
    root.shift = b.apply(Op::add, root.shift, kFractionBits);
    const Value steps = scale_by(b, rescale(b, b.scalar(DType::i32, 1), root), factor);
    return b.apply(Op::select, {b.apply(Op::less, x, 1), b.scalar(DType::i32, INT32_MAX), steps});
  });
}

void lower_log(Operator& op) {
  const Unary unary(op);
  const Affine& output = unary.output;
  const float lowest = static_cast<float>(full_range(output.dtype).low - output.zero_point) * output.scale;
  unary.sample([&](float x) { return x > 0 ? std::log(x) : lowest; });
}

void lower_gelu(Operator& op) {
  constexpr auto kRootHalf = static_cast<float>(std::numbers::sqrt2 / 2);
  constexpr auto kRootTwoOverPi = static_cast<float>(std::numbers::sqrt2 * std::numbers::inv_sqrtpi);
  const bool approximate = op.options.flag(0);
  Unary(op).sample([&](float x) {
    return 0.5F * x *
           (approximate ? 1 + std::tanh(kRootTwoOverPi * (x + 0.044715F * x * x * x)) : std::erfc(x * -kRootHalf));
  });
}

/// x * gate(x) in 16-bit fixed point, whose roundings are chosen to cancel one another's bias.
void lower_hard_swish(Operator& op) {
  const Unary unary(op);
  const float fine_scale = unary.input.scale / 128;
  const FixedPoint to_output = to_fixed_point(fine_scale / unary.output.scale);
  const FixedPoint to_gate = to_fixed_point(fine_scale / (3.0F / 32768));
  const auto saturate = [](double value) { return std::clamp<double>(value, INT16_MIN, INT16_MAX); };
  const auto times = [&](double value, FixedPoint factor) {
    return std::floor(value * saturate(std::round(factor.multiplier / 65536.0)) / 32768 + 0.5);
  };
  unary.list([&](int64_t x) {
    const auto fine = static_cast<double>(x * 128);
    const int early_shift = std::max(to_gate.shift - 1, 0);
    const double ramp = times(saturate(std::ldexp(fine, early_shift)), to_gate);
    const double gate = std::floor((saturate(std::round(std::ldexp(ramp, to_gate.shift - early_shift))) + 32768) / 2);
    return std::round(std::ldexp(std::trunc(gate * times(fine, to_output) / 32768), to_output.shift));
  });
}

/// The logistic function at i / 24 in 16 bits, each raised by half of its error when interpolated from its neighbours.
Ints logistic_samples() {
  const auto at = [](double i) { return 65536 / (1 + std::exp(-i / 24)); };
  Ints samples(256, UINT16_MAX);
  for (int i = 0; i < 255; ++i) samples[i] = std::llround(at(i) + (at(i) - (at(i - 0.5) + at(i + 0.5)) / 2) / 2);
  return samples;
}

/// The int16 input in steps of 1 / (3 * 4096). Scales from 2^-12 to 2^`largest_exact` take an exact path.
Value logistic_argument(Operator& op, int largest_exact) {
  const float scale = narrow_input(op).scale;
  if (const std::optional<int> power = power_of_two(scale); power && *power >= -12 && *power <= largest_exact)
    return op.apply(Op::mul, centred_input(op), 3 << (*power + 12));
  double multiplier = scale * 4096.0 * 3;
  int shift = 0;
  for (; multiplier <= INT16_MAX / 2.0 && shift <= 30; ++shift) multiplier *= 2;
  if (multiplier > UINT16_MAX) unsupported("its input's scale of {} is too coarse; quantise the model again", scale);
  const Value product = op.apply(Op::mul, centred_input(op), std::trunc(multiplier));
  return op.apply(Op::shift_right, op.apply(Op::add, product, std::floor(std::ldexp(0.5, shift))), shift);
}

/// Both functions interpolate in one table, since tanh(x) is 2 * logistic(2 * x) - 1.
void logistic_of_int16(Operator& op, bool as_tanh) {
  require_output(op, 1.0F / 32768, 0);
  const int bits = as_tanh ? 8 : 9;
  const Value x = logistic_argument(op, as_tanh ? -11 : -12);
  const Value magnitude = op.apply(Op::abs, {x});
  const Value segment = op.apply(Op::shift_right, magnitude, bits);
  const auto [left, right] = neighbours(op, logistic_samples(), op.apply(Op::min, segment, 254));
  const Value offset = op.apply(Op::bit_and, magnitude, (1 << bits) - 1);
  const Value rise = op.apply(Op::mul, {op.apply(Op::sub, {right, left}), offset});
  const Value inside = op.apply(Op::add, {op.apply(Op::shift_left, left, bits), rise});
  const Value outside = op.scalar(DType::i32, (as_tanh ? 0xFFFF : 0xFFFE) << bits);
  const Value upper_half = op.apply(Op::select, {op.apply(Op::less, segment, 255), inside, outside});

  // Both are odd about their middle, and round away from it.
  const Value from_middle = op.apply(Op::mul, {op.apply(Op::sub, upper_half, 0x8000 << bits), sign(op, x)});
  const Value steps = rounding_shift_right(op, from_middle, as_tanh ? 8 : 10);
  op.set_output(stored(op, op.apply(Op::add, steps, as_tanh ? 0 : 0x4000), narrow_output(op)));
}

template <bool AsTanh>
void logistic(Operator& op) {
  const Unary unary(op);
  if (unary.is_wide()) {
    logistic_of_int16(op, AsTanh);
  } else {
    unary.sample([](float x) { return AsTanh ? std::tanh(x) : 1 / (1 + std::exp(-x)); });
  }
}

void lower_elu(Operator& op) {
  Unary(op).sample([](float x) { return x < 0 ? std::expm1(x) : x; });
}

void lower_exp(Operator& op) {
  Unary(op).sample([](float x) { return std::exp(x); });
}

using enum OptionsKind;

constexpr Lowering kLowerings[] = {
    {"ABS", 1, none, lower_abs, Takes::quantized},
    {"ELU", 1, none, lower_elu, Takes::quantized},
    {"EXP", 1, none, lower_exp, Takes::quantized},
    {"GELU", 1, gelu, lower_gelu, Takes::quantized},
    {"HARD_SWISH", 1, none, lower_hard_swish, Takes::quantized},
    {"LEAKY_RELU", 1, leaky_relu, lower_leaky_relu, Takes::quantized},
    {"LOG", 1, none, lower_log, Takes::quantized},
    {"LOGISTIC", 1, none, logistic<false>, Takes::quantized},
    {"RELU", 1, none, [](Operator& op) { clamp(op, 0, INFINITY); }, Takes::quantized},
    {"RELU6", 1, none, [](Operator& op) { clamp(op, 0, 6); }, Takes::quantized},
    {"RELU_0_TO_1", 1, none, [](Operator& op) { clamp(op, 0, 1); }, Takes::quantized},
    {"RELU_N1_TO_1", 1, none, [](Operator& op) { clamp(op, -1, 1); }, Takes::quantized},
    {"RSQRT", 1, none, lower_rsqrt, Takes::quantized},
    {"SQRT", 1, none, lower_sqrt, Takes::quantized},
    {"TANH", 1, none, logistic<true>, Takes::quantized},
};

}  // namespace

Lowerings quantized_activation_lowerings() { return kLowerings; }

}  // namespace kiln::tflite
