// Floats rounded to the steps that quantisation would leave. A value near a tie goes the way it does in TensorFlow,
// so the operations and their order matter.
#include <cmath>
#include <limits>

#include "import/common/arithmetic.h"
#include "import/common/dimensions.h"
#include "import/common/fixed_point.h"
#include "import/common/geometry.h"
#include "import/tensorflow/families.h"

namespace kiln::tensorflow {
namespace {

Value between(Builder& b, Value x, Value low, Value high) {
  return b.apply(Op::max, {b.apply(Op::min, {x, high}), low});
}

Value round_half_up(Builder& b, Value x) { return b.apply(Op::floor, {b.apply(Op::add, x, 0.5)}); }

void give_fake_quantized(Operation& op, Value low, Value high) {
  const int64_t bits = op.attributes.integer("num_bits", 8);
  require(bits >= 2 && bits <= 16, "its num_bits must be from 2 to 16, not {}", bits);
  const Value first = op.scalar(DType::f32, op.attributes.flag("narrow_range", false) ? 1 : 0);
  const Value last = op.scalar(DType::f32, (1 << bits) - 1);
  const Value steps = op.apply(Op::sub, {last, first});
  const Value width = op.apply(Op::sub, {high, low});
  const Value scale = op.apply(Op::div, {width, steps});
  const Value inverse = op.apply(Op::div, {steps, width});

  // The range moves a little, so that zero is one of the steps.
  const Value zero_point =
      round_half_away(op, between(op, op.apply(Op::sub, {first, op.apply(Op::div, {low, scale})}), first, last));
  const auto level = [&](Value step) { return op.apply(Op::mul, {op.apply(Op::sub, {step, zero_point}), scale}); };
  const Value start = level(first);
  const Value offset = op.apply(Op::sub, {between(op, op.input(), start, level(last)), start});
  const Value step = op.apply(Op::sub, {op.apply(Op::mul, {offset, inverse}), op.apply(Op::sub, {zero_point, first})});
  const Value rounded = op.apply(Op::mul, {round_half_up(op, step), scale});
  // Variables that have seen no data yet are both 0.
  const Value is_unset = op.apply(Op::min, {op.apply(Op::equal, low, 0), op.apply(Op::equal, high, 0)});
  op.give(op.apply(Op::select, {is_unset, op.scalar(DType::f32, 0), rounded}));
}

void with_attributes(Operation& op) {
  const double low = op.attributes.real("min", -6);
  const double high = op.attributes.real("max", 6);
  require(low < high, "its range from {} to {} is empty", low, high);
  give_fake_quantized(op, op.scalar(DType::f32, low), op.scalar(DType::f32, high));
}

void per_channel(Operation& op) {
  const Shape channels = {op.input_shape()[normalize_axis(-1, op.input_rank())]};
  give_fake_quantized(op, op.ensure_shape(op.input(1), channels), op.ensure_shape(op.input(2), channels));
}

/// The lowest and the highest value to represent, shaped to broadcast against input 0.
std::pair<Value, Value> read_range(Operation& op, bool is_given) {
  const Value x = op.input();
  const int64_t axis = op.attributes.integer("axis", -1);
  require(axis >= -1 && axis < op.rank(x), "axis {} is outside a tensor of rank {}", axis, op.rank(x));
  Ints others = iota(op.rank(x));
  std::erase(others, axis);
  op.attributes.ignore({"input_min", "input_max"});
  if (!is_given) return {op.reduce(Op::reduce_min, x, others), op.reduce(Op::reduce_max, x, others)};
  const auto end = [&](size_t index, std::string_view name) {
    if (op.input_count() == 1) return op.scalar(op.dtype(x), op.attributes.real(name, 0));
    Shape shape = op.shape(x);
    for (const int64_t other : others) shape[other] = 1;
    return op.reshape(op.input(index), shape);
  };
  return {end(1, "input_min"), end(2, "input_max")};
}

/// The first and the last step, as floats.
std::pair<Value, Value> read_steps(Operation& op) {
  const bool is_signed = op.attributes.flag("signed_input", true);
  const bool is_narrow = op.attributes.flag("narrow_range", false);
  const Value bits = op.input_count() == 4 ? op.cast(op.single(3, "num_bits"), DType::i64)
                                           : scalar_of(op, op.attributes.integer("num_bits", 8), DType::i64);
  require_true(op, op.apply(Op::equal, {op.clamp(bits, 1, 62), bits}), "its num_bits must be from 1 to 62");
  const Value count = op.apply(Op::shift_left, {op.scalar(DType::i64, 1), op.apply(Op::sub, bits, is_signed ? 1 : 0)});
  const Value first =
      is_signed ? op.apply(Op::add, op.apply(Op::neg, {count}), is_narrow ? 1 : 0) : op.scalar(DType::i64, 0);
  const DType dtype = op.dtype(op.input());
  return {op.cast(first, dtype), op.cast(op.apply(Op::sub, count, 1), dtype)};
}

void quantize_and_dequantize(Operation& op) {
  const bool is_given = op.attributes.flag("range_given", op.input_count() == 4);
  const bool ties_to_even = op.attributes.choice("round_mode", {"HALF_TO_EVEN", "HALF_UP"}) == 0;
  const auto [low, high] = read_range(op, is_given);
  const auto [first, last] = read_steps(op);
  const Value zero = op.scalar(op.dtype(low), 0);
  const auto scale_for = [&](Value step, Value end) {
    const Value counts = op.apply(Op::less, {zero, op.apply(Op::mul, {step, end})});
    return op.apply(Op::select, {counts, op.apply(Op::div, {step, end}),
                                 op.scalar(op.dtype(end), std::numeric_limits<float>::max())});
  };
  // The end that needs the coarser steps sets them, and the other end follows.
  const Value low_scale = scale_for(first, low);
  const Value high_scale = scale_for(last, high);
  const Value low_decides = op.apply(Op::less, {low_scale, high_scale});
  const auto either_end = [&](Value if_low, Value if_high) {
    return op.apply(Op::select, {low_decides, if_low, if_high});
  };
  const Value unit = either_end(op.apply(Op::div, {low, first}), op.apply(Op::div, {high, last}));
  Value x = op.input();
  if (is_given)
    x = between(op, x, either_end(low, op.apply(Op::mul, {first, unit})),
                either_end(op.apply(Op::mul, {last, unit}), high));
  const Value steps = op.apply(Op::mul, {x, either_end(low_scale, high_scale)});
  op.give(op.apply(Op::mul, {ties_to_even ? op.apply(Op::round, {steps}) : round_half_up(op, steps), unit}));
}

/// Graphs whose weights were shrunk to 8 bits widen them with this.
void dequantize(Operation& op) {
  enum Mode : uint8_t { min_combined, min_first, scaled };
  const DType stored = op.dtype(op.input());
  require(is_integer(stored), "its input must be quantised, not {}", name_of(stored));
  const size_t mode = op.attributes.choice("mode", {"MIN_COMBINED", "MIN_FIRST", "SCALED"});
  const double first = lowest_of(stored);
  const double last = highest_of(stored);
  const double narrowing = op.attributes.flag("narrow_range", false) ? 1 : 0;
  const auto [low, high] = read_range(op, true);
  Value x = op.cast(op.input(), DType::f32);
  if (mode == scaled) {
    Value unit = op.apply(Op::div, high, last);
    if (first != 0) unit = op.apply(Op::max, {unit, op.apply(Op::div, low, first + narrowing)});
    x = op.apply(Op::mul, {x, unit});
  } else {
    const Value unit = op.apply(Op::div, op.apply(Op::sub, {high, low}), last - first);
    const Value whole_units = op.apply(Op::mul, {round_half_away(op, op.apply(Op::div, {low, unit})), unit});
    const Value start =
        mode == min_first ? op.apply(Op::select, {op.apply(Op::equal, unit, 0), low, whole_units}) : low;
    x = op.apply(Op::add, {op.apply(Op::mul, {op.apply(Op::sub, x, first), unit}), start});
  }
  op.give(op.cast(x, op.real_type("dtype", DataType::float32)));
}

constexpr Lowering kLowerings[] = {
    {"Dequantize", 3, dequantize},
    {"FakeQuantWithMinMaxArgs", 1, with_attributes},
    {"FakeQuantWithMinMaxVars", 3,
     [](Operation& op) { give_fake_quantized(op, op.single(1, "min"), op.single(2, "max")); }},
    {"FakeQuantWithMinMaxVarsPerChannel", 3, per_channel},
    {"QuantizeAndDequantize", 1, quantize_and_dequantize},
    {"QuantizeAndDequantizeV2", 3, quantize_and_dequantize},
    {"QuantizeAndDequantizeV3", 4, quantize_and_dequantize},
    {"QuantizeAndDequantizeV4", 3, quantize_and_dequantize},
};

}  // namespace

Lowerings fake_quantization_lowerings() { return kLowerings; }

}  // namespace kiln::tensorflow
