// The arithmetic of quantised operators, which the IR spells out and TOSA has as RESCALE.
#include <algorithm>
#include <cmath>

#include "tosa/legalize/translator.h"

namespace kiln::tosa {
namespace {

constexpr int64_t kLeastShift = 2;
constexpr int64_t kMostShift = 62;
/// AVG_POOL2D's reciprocal is up to 2^-29 too large, which must not carry a mean over half a cell's share.
constexpr double kLargestExactSum = 1 << 27;
/// Showing that two roundings agree takes a few steps for each result of each channel.
constexpr double kMostResultsCompared = 1 << 22;

/// RESCALE needs its input to be below 2^(shift - 1).
bool suits_shift(Interval range, int64_t shift) {
  const double limit = std::ldexp(1.0, static_cast<int>(shift) - 1);
  return shift >= kLeastShift && lies_in(range, {-limit, limit - 1});
}

Ints for_channels(const Tensor& values, int64_t channels) {
  return values.size() == channels ? values.integers() : Ints(channels, values.integer(0));
}

/// Whether one rounding of x * multiplier / 2^shift is C's round of x * factor, wherever that lies in `results`.
/// Both rise with x, so it is enough that they step up at the same places.
bool rounds_alike(double factor, int64_t multiplier, int64_t shift, Interval results) {
  for (auto level = static_cast<int64_t>(results.low) + 1; level <= static_cast<int64_t>(results.high); ++level) {
    const double edge = std::clamp<double>((static_cast<double>(level) - 0.5) / factor, INT32_MIN, INT32_MAX);
    for (int64_t x = std::llround(edge) - 1; x <= std::llround(edge) + 1; ++x) {
      const bool reached = std::llround(static_cast<double>(x) * factor) >= level;
      if (reached != ((x * multiplier + (int64_t{1} << (shift - 1))) >> shift >= level)) return false;
    }
  }
  return true;
}

}  // namespace

bool Translator::fold_quantized(const Node& node) {
  if (node.outputs.size() != 1 || !is_integer(dtype(node.output()))) return false;
  switch (node.op) {
    case Op::add: return fold_offset(node);
    case Op::shift_left: return fold_scaled_shift(node);
    case Op::shift_right: return fold_wide_rescale(node);
    case Op::clamp: return fold_saturating_shift(node);
    case Op::cast: return fold_stored(node) || fold_rounded(node);
    default: return false;
  }
}

bool Translator::fold_offset(const Node& node) {
  const std::optional<double> addend = number_of(node.inputs[1]);
  Held x = known_[node.inputs[0].id].held;
  if (!addend || may_wrap_ || x.tensor < 0 || (*addend != 0 && !is_narrow(x))) return false;
  x.offset += static_cast<int64_t>(*addend);
  define(node.output(), x);
  return true;
}

Scaling Translator::scaling_of(Value value, Ints multipliers, Ints shifts) {
  const Held x = held(value);
  const bool has_zero_point = element(x.tensor) == Element::int8 && -x.offset >= INT8_MIN && -x.offset <= INT8_MAX;
  if (x.offset == 0 || has_zero_point) return {x.tensor, -x.offset, std::move(multipliers), std::move(shifts)};
  return {wide(value), 0, std::move(multipliers), std::move(shifts)};
}

void Translator::define_scaled(Value value, const Scaling& scaling) {
  define(value, {reshape(rescale(scaling, Element::int32), extents(value))});
  known_[value.id].scaling = scaling;
  Interval& range = ranges_[value.id];
  range = {std::max<double>(range.low, INT32_MIN), std::min<double>(range.high, INT32_MAX)};
}

/// Widening a byte and shifting it left are one RESCALE.
bool Translator::fold_scaled_shift(const Node& node) {
  const std::optional<double> count = number_of(node.inputs[1]);
  if (!count || *count < 0 || *count > 30 || may_wrap_ || !is_narrow(held(node.inputs[0]))) return false;
  const int64_t shift = 30 - static_cast<int64_t>(*count);
  if (!suits_shift(ranges_[node.inputs[0].id], shift)) return false;
  define_scaled(node.output(), scaling_of(node.inputs[0], {1 << 30}, {shift}));
  return true;
}

/// An int32 that is shifted left in 64 bits and clamped.
bool Translator::fold_saturating_shift(const Node& node) {
  const Node* shift = graph_.producer(node.inputs[0], Op::shift_left);
  const auto [low, high] = node.attrs<ClampAttrs>();
  if (shift == nullptr || dtype(node.output()) != DType::i64 || low != INT32_MIN || high != INT32_MAX) return false;
  const TensorId x = wide(shift->inputs[0]);
  const TensorId count = shift_count(*shift);
  const TensorId limit = map(Opcode::arithmetic_right_shift, {like(x, high), count});
  const TensorId shifted = map(Opcode::logical_left_shift, {x, count});
  const TensorId capped = map(Opcode::select, {map(Opcode::greater, {x, limit}), like(x, high), shifted});
  define(node.output(),
         {map(Opcode::select, {map(Opcode::greater, {map(Opcode::bitwise_not, {limit}), x}), like(x, low), capped})});
  return true;
}

/// (x * multiplier + half) >> shift in 64 bits.
bool Translator::fold_wide_rescale(const Node& node) {
  const Node* sum = graph_.producer(node.inputs[0], Op::add);
  const Node* scaled = sum != nullptr ? graph_.producer(sum->inputs[0], Op::mul) : nullptr;
  if (scaled == nullptr || dtype(node.output()) != DType::i64) return false;
  const std::array constants = {per_channel(scaled->inputs[1]), per_channel(sum->inputs[1]),
                                per_channel(node.inputs[1])};
  const Value x = scaled->inputs[0];
  if (std::ranges::count(constants, nullptr) > 0 || extents(x) != extents(node.output())) return false;
  const int64_t channels = std::max({constants[0]->size(), constants[1]->size(), constants[2]->size()});
  Scaling scaling = scaling_of(x, for_channels(*constants[0], channels), for_channels(*constants[2], channels));
  const Ints halves = for_channels(*constants[1], channels);
  const auto [least, most] = std::ranges::minmax(scaling.multipliers);
  scaling.attributes.scale32 = most > INT16_MAX;
  if (least < 0 || most > (element(scaling.input) == Element::int48 ? INT16_MAX : INT32_MAX)) return false;
  for (int64_t i = 0; i < channels; ++i) {
    const int64_t shift = scaling.shifts[i];
    if (shift < kLeastShift || shift > kMostShift || halves[i] != int64_t{1} << (shift - 1)) return false;
  }
  define_scaled(node.output(), scaling);
  return true;
}

/// A rescaled value that is clamped, given its zero point and narrowed.
bool Translator::fold_stored(const Node& node) {
  const auto [stored, offset] = native_form(dtype(node.output()));
  if (!is_integer(dtype(node.inputs[0])) || size_of(dtype(node.output())) > 2 || may_wrap_) return false;
  double zero_point = -static_cast<double>(offset);
  Value value = node.inputs[0];
  const auto skip_addend = [&] {
    const Node* sum = graph_.producer(value, Op::add);
    const std::optional<double> addend = sum != nullptr ? number_of(sum->inputs[1]) : std::nullopt;
    if (addend) value = sum->inputs[0];
    zero_point += addend.value_or(0);
  };
  skip_addend();
  Interval bounds = range_of(storage_of(stored));
  const Interval whole = bounds;
  if (const Node* clamp = graph_.producer(value, Op::clamp)) {
    const auto [low, high] = clamp->attrs<ClampAttrs>();
    bounds = {std::max(low + zero_point, whole.low), std::min(high + zero_point, whole.high)};
    value = clamp->inputs[0];
    skip_addend();
  }
  if (const Node* narrowed = graph_.producer(value, Op::cast);
      narrowed != nullptr && dtype(narrowed->inputs[0]) == DType::i64)
    value = narrowed->inputs[0];
  const std::optional<Scaling> scaling = known_[value.id].scaling;
  if (!scaling || !lies_in({zero_point, zero_point}, stored == Element::int8 ? whole : Interval{0, 0})) return false;
  TensorId result = rescale(*scaling, stored, static_cast<int64_t>(zero_point));
  if (!lies_in(whole, bounds)) result = map(Opcode::clamp, {result}, {.min_val = bounds.low, .max_val = bounds.high});
  define_native(node.output(), reshape(result, extents(node.output())));
  return true;
}

/// Integers that go through floats only to be rounded again, half away from zero: a mean, or a product with a constant.
bool Translator::fold_rounded(const Node& node) {
  const Node* sum = graph_.producer(node.inputs[0], Op::add);
  const Node* half = sum != nullptr ? graph_.producer(sum->inputs[1], Op::select) : nullptr;
  const Node* sign = half != nullptr ? graph_.producer(half->inputs[0], Op::less) : nullptr;
  if (sign == nullptr || sign->inputs[0] != sum->inputs[0] || number_of(sign->inputs[1]) != 0 ||
      dtype(node.output()) != DType::i32)
    return false;
  const double distance = number_of(half->inputs[2]).value_or(0);
  const Node* real = graph_.producer(sum->inputs[0]);
  if (distance < 0.49 || distance > 0.75 || number_of(half->inputs[1]) != -distance || real == nullptr ||
      real->inputs.size() != 2)
    return false;
  const Node* converted = graph_.producer(real->inputs[0], Op::cast);
  if (converted == nullptr || !is_integer(dtype(converted->inputs[0]))) return false;
  const Value sums = converted->inputs[0];

  if (const Tensor* factors = per_channel(real->inputs[1]); real->op == Op::mul && factors != nullptr &&
                                                            factors->dtype() == DType::f64 &&
                                                            extents(sums) == extents(node.output())) {
    scale_by_reals(sums, factors->reals(), node.output());
    return true;
  }
  const Node* pooled = graph_.producer(sums, Op::sum_pool);
  if (real->op != Op::div || pooled == nullptr || distance <= 0.5 || !is_plain_pool(pooled->attrs<WindowAttrs>()))
    return false;
  // Whatever made the image may have left it in int32.
  const Node* widened = graph_.producer(pooled->inputs[0], Op::cast);
  const bool was_narrow =
      widened != nullptr && is_integer(dtype(widened->inputs[0])) && size_of(dtype(widened->inputs[0])) <= 2;
  const Value cells = was_narrow ? widened->inputs[0] : pooled->inputs[0];
  const Held image = was_narrow ? Held{native(cells), native_form(dtype(cells)).second} : held(cells);
  if (!is_narrow(image) || (image.offset != 0 && (element(image.tensor) != Element::int8 || image.offset != -INT8_MIN)))
    return false;
  const Interval total = ranges_[sums.id];
  if (std::max(-total.low, total.high) > kLargestExactSum)
    note_inexact("its window is so large that AVG_POOL2D's reciprocal may miss a tie");
  define(node.output(), pool(Opcode::avg_pool2d, image, pooled->attrs<WindowAttrs>(), extents(sums)));
  ranges_[node.output().id] = ranges_[pooled->inputs[0].id];
  return true;
}

void Translator::scale_by_reals(Value sums, const std::vector<double>& factors, Value result) {
  const bool fits = lies_in(ranges_[sums.id], range_of(DType::i32));
  Scaling scaling = fits ? Scaling{wide(sums), 0, {}, {}} : Scaling{held(sums).tensor, 0, {}, {}, {.scale32 = false}};
  const int bits = fits ? 31 : 15;
  const int64_t largest = (int64_t{1} << bits) - 1;
  Interval results = range_of(DType::i32);
  if (const Node* reader = known_[result.id].sole_reader; reader != nullptr && reader->op == Op::clamp)
    results = {reader->attrs<ClampAttrs>().low, reader->attrs<ClampAttrs>().high};
  bool exact = fits && (results.high - results.low) * static_cast<double>(factors.size()) <= kMostResultsCompared;
  for (const double factor : factors) {
    int exponent = 0;
    std::frexp(factor, &exponent);
    const int64_t shift = std::min<int64_t>(bits - exponent, kMostShift);
    if (!(factor >= 0) || shift < kLeastShift)
      unsupported("its scales make a factor of {:g}, which RESCALE cannot apply; quantise the model again", factor);
    const int64_t nearest = std::min<int64_t>(std::llround(std::ldexp(factor, static_cast<int>(shift))), largest);
    // A multiplier that is a little larger sends ties away from zero.
    const Ints candidates = {nearest, std::min(nearest + 1, largest), std::max<int64_t>(nearest - 1, 0)};
    const auto found = std::ranges::find_if(
        candidates, [&](int64_t multiplier) { return exact && rounds_alike(factor, multiplier, shift, results); });
    exact = found != candidates.end();
    scaling.multipliers.push_back(exact ? *found : nearest);
    scaling.shifts.push_back(shift);
  }
  if (!exact)
    note_inexact(fmt::format("it scales its sums in double precision, and RESCALE has a multiplier of {} bits", bits));
  define_scaled(result, scaling);
}

void Translator::translate_rescale(const Node& node) {
  const Value x = node.inputs[0];
  const Tensor* multipliers = per_channel(node.inputs[1]);
  const Tensor* exponents = per_channel(node.inputs[2]);
  if (multipliers == nullptr || exponents == nullptr || extents(x) != extents(node.output()))
    return define(node.output(), {rescale_by_tensors(node)});
  const int64_t channels = std::max(multipliers->size(), exponents->size());
  Scaling scaling = scaling_of(x, for_channels(*multipliers, channels), for_channels(*exponents, channels));
  if (element(scaling.input) == Element::int48) scaling.input = wide(x);
  for (int64_t i = 0; i < channels; ++i) {
    int64_t& shift = scaling.shifts[i];
    shift = scaling.multipliers[i] == 0 ? kMostShift : 31 - std::clamp<int64_t>(shift, -31, 30);
    if (shift < kLeastShift || (shift == 31 && !suits_shift(ranges_[x.id], shift)))
      return define(node.output(), {rescale_by_tensors(node)});
    if (shift > 31 && scaling.multipliers[i] != 0 && node.attrs<RescaleAttrs>().rounding == Rounding::twice)
      scaling.attributes.rounding_mode = RoundingMode::double_round;
  }
  define_scaled(node.output(), scaling);
}

/// RESCALE takes only constants, but MUL can round the high half of a product.
TensorId Translator::rescale_by_tensors(const Node& node) {
  const TensorId x = wide(node.inputs[0]);
  const TensorId multiplier = wide(node.inputs[1]);
  const bool once = node.attrs<RescaleAttrs>().rounding == Rounding::once;
  if (const std::optional<double> fixed = number_of(node.inputs[2]); fixed && (once || *fixed >= 0))
    return multiply(x, multiplier, 31 - static_cast<int64_t>(std::clamp(*fixed, -31.0, 30.0)));
  const TensorId exponent = map(Opcode::minimum, map(Opcode::maximum, wide(node.inputs[2]), -31), 30);
  const TensorId left = map(Opcode::maximum, exponent, 0);
  const TensorId right = map(Opcode::sub, {left, exponent});
  const auto shift_right = [&](TensorId value, TensorId count, bool round = false) {
    return map(Opcode::arithmetic_right_shift, {value, count}, {.round = round});
  };
  if (!once) {
    const TensorId high = multiply(map(Opcode::logical_left_shift, {x, left}), multiplier, 31);
    // Taking 1 from a negative number sends its ties away from zero.
    const TensorId nudge = multiply(shift_right(high, like(high, 31)), map(Opcode::minimum, right, 1));
    return shift_right(map(Opcode::add, {high, nudge}), right, true);
  }
  // The product is high * 2^31 + low.
  const TensorId low = map(Opcode::bitwise_and, multiply(x, multiplier), INT32_MAX);
  const TensorId high = map(Opcode::sub, {multiply(x, multiplier, 31), shift_right(low, like(low, 30))});
  const TensorId raised = map(Opcode::add, {map(Opcode::logical_left_shift, {high, left}),
                                            shift_right(low, map(Opcode::sub, {like(left, 31), left}), true)});
  return map(Opcode::select, {map(Opcode::greater, right, 0), shift_right(high, right, true), raised});
}

}  // namespace kiln::tosa
