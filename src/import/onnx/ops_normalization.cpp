#include <cmath>

#include "import/common/arithmetic.h"
#include "import/common/floats.h"
#include "import/common/geometry.h"
#include "import/common/indexing.h"
#include "import/common/normalization.h"
#include "import/onnx/families.h"
#include "import/onnx/windows.h"

namespace kiln::onnx {
namespace {

constexpr double kEpsilon = 1e-5F;
constexpr double kBertEpsilon = 1e-12F;

Ints axes_from(int64_t first, int64_t rank) {
  Ints axes = iota(rank);
  axes.erase(axes.begin(), axes.begin() + first);
  return axes;
}

Value read_image(Operation& op) {
  require(op.rank(op.input()) >= 2, "it needs a batch and channels, but is given {}", to_string(op.shape(op.input())));
  return widened(op, op.input());
}

/// An input with an entry for each channel of `x`, in x's type and ready to broadcast against it.
Value per_channel(Operation& op, size_t index, Value x) {
  return along_channels(op, op.cast(op.ensure_shape(op.input(index), {op.shape(x)[1]}), op.dtype(x)), x);
}

Value scale_and_shift(Builder& b, Value x, Value scale, std::optional<Value> shift) {
  x = b.apply(Op::mul, {x, b.cast(scale, b.dtype(x))});
  return shift ? b.apply(Op::add, {x, b.cast(*shift, b.dtype(x))}) : x;
}

/// Gives an output that was computed in a wider type than that of input `like`.
void give_narrowed(Operation& op, Value result, size_t like = 0) { op.give(op.cast(result, op.dtype(op.input(like)))); }

void batch_normalization(Operation& op) {
  Value x = widened(op, op.input());
  if (op.rank(x) == 1) x = op.reshape(x, with_unit_axis(op.shape(x), 1));
  require(op.rank(x) >= 2, "its input is a scalar");
  const bool is_spatial = op.attributes.flag("spatial", true);
  const auto operand = [&](size_t index) {
    if (is_spatial) return per_channel(op, index, x);
    return op.cast(op.reshape(op.input(index), without_axes(op.shape(x), {0})), op.dtype(x));
  };
  const BatchNorm stored{.mean = operand(3), .variance = operand(4), .scale = operand(1), .offset = operand(2)};
  const double momentum = op.attributes.real("momentum", 0.9F);
  const bool is_training = op.opset() >= 14 ? op.attributes.flag("training_mode", false) : op.wants(1);
  BatchNorm used = stored;
  if (is_training) {
    Ints axes = is_spatial ? axes_from(1, op.rank(x)) : Ints{0};
    axes[0] = 0;
    used.mean = op.reduce(Op::mean, x, axes);
    used.variance = op.reduce(Op::mean, square(op, op.apply(Op::sub, {x, used.mean})), axes);
  }
  give_narrowed(op, op.reshape(batch_norm(op, x, used, op.attributes.real("epsilon", kEpsilon)), op.shape(op.input())));
  if (!is_training) return;
  const auto give_statistic = [&](Value value) { give_narrowed(op, op.reshape(value, op.shape(op.input(3))), 3); };
  for (const auto statistic : {&BatchNorm::mean, &BatchNorm::variance}) {
    give_statistic(op.apply(
        Op::add, {op.apply(Op::mul, stored.*statistic, momentum), op.apply(Op::mul, used.*statistic, 1 - momentum)}));
  }
}

void instance_normalization(Operation& op) {
  const Value x = op.input();
  const Ints axes = axes_from(2, 2 + std::ssize(spatial_extents(op, x)));
  const Value unit = standardize(op, x, axes, op.attributes.real("epsilon", kEpsilon)).result;
  op.give(scale_and_shift(op, unit, per_channel(op, 1, x), per_channel(op, 2, x)));
}

/// Only the channels' statistics are regrouped, so the image may keep whichever layout suits its neighbours.
void group_normalization(Operation& op) {
  const Value x = read_image(op);
  const Shape shape = op.shape(x);
  const int64_t groups = op.attributes.integer("num_groups");
  require(groups > 0, "its num_groups must be positive, not {}", groups);
  const Shape grouped = {shape[0], groups, floor_div(shape[1], groups)};
  const auto group_mean = [&](Value value) {
    if (shape.size() > 2) value = op.reduce(Op::mean, value, axes_from(2, op.rank(x)));
    return op.reshape(op.broadcast(op.reduce(Op::mean, op.reshape(value, grouped), {2}), grouped), op.shape(value));
  };
  const auto operand = [&](size_t index) {
    if (op.opset() >= 21 || op.shape(op.input(index)) == Shape{shape[1]}) return per_channel(op, index, x);
    return along_channels(op, op.broadcast(op.reshape(op.input(index), {groups, 1}), {groups, grouped[2]}), x);
  };
  op.attributes.type("stash_type", DType::f32);
  const Value centred = op.apply(Op::sub, {x, group_mean(x)});
  const Value variance = op.apply(Op::add, group_mean(square(op, centred)), op.attributes.real("epsilon", kEpsilon));
  op.give(scale_and_shift(op, centred, op.apply(Op::mul, {reciprocal_sqrt(op, variance), operand(1)}), operand(2)));
}

enum class Centring : uint8_t { mean, none };

Standardized normalize(Builder& b, Centring centring, Value x, const Ints& axes, double epsilon) {
  return centring == Centring::mean ? standardize(b, x, axes, epsilon) : divide_by_rms(b, x, axes, epsilon);
}

template <Centring Centre>
void layer_normalization(Operation& op) {
  const DType stash = op.attributes.type("stash_type", DType::f32);
  const Value x = stash == DType::f64 ? op.cast(op.input(), stash) : widened(op, op.input());
  const Ints axes = axes_from(op.axis(op.rank(x), -1), op.rank(x));
  const Standardized norm = normalize(op, Centre, x, axes, op.attributes.real("epsilon", kEpsilon));
  const Value result = scale_and_shift(op, norm.result, op.input(1), op.optional_input(2));
  give_narrowed(op, op.ensure_shape(result, op.shape(x)), Centre == Centring::mean ? 0 : 1);
  if (Centre == Centring::mean) op.give(op.cast(norm.mean, stash));
  op.give(op.cast(norm.inverse_deviation, stash));
}

template <Centring Centre>
void skip_layer_normalization(Operation& op) {
  const size_t bias = Centre == Centring::mean ? 4 : 3;
  require(op.rank(op.input()) > 0, "its input is a scalar");
  Value sum = widened(op, op.input());
  // The bias comes first, so that it stays with the product that it belongs to.
  if (op.has_input(bias)) sum = op.apply(Op::add, {sum, widened(op, op.input(bias))});
  sum = op.apply(Op::add, {sum, widened(op, op.input(1))});
  const Standardized norm = normalize(op, Centre, sum, {op.rank(sum) - 1}, op.attributes.real("epsilon", kBertEpsilon));
  const std::optional<Value> shift = Centre == Centring::mean ? op.optional_input(3) : std::nullopt;
  give_narrowed(op, scale_and_shift(op, norm.result, op.input(2), shift));
  op.give(op.cast(norm.mean, DType::f32));
  op.give(op.cast(norm.inverse_deviation, DType::f32));
  give_narrowed(op, sum);
}

void embed_layer_normalization(Operation& op) {
  const Value words = op.ranked(0, 2, "input_ids");
  const Shape shape = op.shape(words);
  const auto look_up = [&](size_t table, Value ids) {
    return widened(op, op.gather(op.ranked(table, 2, "embedding"), ids, 0));
  };
  const Value places = op.has_input(8) ? look_up(3, op.ranked(8, 2, "position_ids"))
                                       : widened(op, op.slice(op.ranked(3, 2, "embedding"), 0, 0, shape[1]));
  Value sum = op.apply(Op::add, {look_up(2, words), places});
  if (op.has_input(1)) sum = op.apply(Op::add, {sum, look_up(4, op.ensure_shape(op.input(1), shape))});
  const Value unit = standardize(op, sum, {2}, op.attributes.real("epsilon", kBertEpsilon)).result;
  give_narrowed(op, scale_and_shift(op, unit, op.input(5), op.input(6)), 2);

  op.attributes.ignore({"mask_index_type"});
  const Value mask = op.has_input(7) ? op.ensure_shape(op.input(7), shape) : op.filled(DType::i32, shape, 0);
  op.give(op.reshape(op.reduce(Op::reduce_sum, op.cast(op.apply(Op::equal, mask, 1), DType::i32), {1}), {shape[0]}));
  give_narrowed(op, sum, 2);
}

void lp_normalization(Operation& op) {
  const Value x = op.input();
  const Ints axes = {op.axis(op.rank(x), -1)};
  const int64_t p = op.attributes.integer("p", 2);
  require(p == 1 || p == 2, "its p must be 1 or 2, not {}", p);
  const auto or_one_if = [&](double unusable, Value divisor) {
    return op.apply(Op::select, {op.apply(Op::equal, divisor, unusable), op.scalar(op.dtype(x), 1), divisor});
  };
  // Dividing by the largest magnitude first keeps the powers from overflowing or vanishing.
  const Value largest = op.reduce(Op::reduce_max, op.apply(Op::abs, {x}), axes);
  const Value scaled = op.apply(Op::div, {x, or_one_if(0, or_one_if(INFINITY, largest))});
  const Value total = op.reduce(Op::reduce_sum, p == 1 ? op.apply(Op::abs, {scaled}) : square(op, scaled), axes);
  const Value norm = p == 1 ? total : op.apply(Op::sqrt, {total});
  op.give(op.apply(Op::div, {scaled, or_one_if(0, norm)}));
}

void mean_variance_normalization(Operation& op) {
  const Value x = op.input();
  Ints axes = normalize_axes(op.attributes.integers("axes", Ints{0, 2, 3}), op.rank(x));
  if (axes.empty()) axes = iota(op.rank(x));
  const Value centred = op.apply(Op::sub, {x, op.reduce(Op::mean, x, axes)});
  const Value deviation = op.apply(Op::sqrt, {op.reduce(Op::mean, square(op, centred), axes)});
  op.give(op.apply(Op::div, {centred, op.apply(Op::add, deviation, op.attributes.real("epsilon", 1e-9F))}));
}

void lrn(Operation& op) {
  const int64_t size = op.attributes.integer("size");
  require(size > 0, "its size must be positive, not {}", size);
  const double alpha = op.attributes.real("alpha", 1e-4F) / static_cast<double>(size);
  const Value x = to_channels_last(op, read_image(op));
  op.give(to_channels_first(op, local_response_norm(op, x, {(size - 1) / 2, size / 2}, op.attributes.real("bias", 1),
                                                    alpha, op.attributes.real("beta", 0.75))));
}

constexpr Lowering kLowerings[] = {
    {"BatchNormalization", 5, 5, batch_normalization, Takes::elements},
    {"GroupNormalization", 3, 3, group_normalization},
    {"InstanceNormalization", 3, 3, instance_normalization},
    {"LRN", 1, 1, lrn},
    {"LayerNormalization", 2, 3, layer_normalization<Centring::mean>, Takes::elements},
    {"LpNormalization", 1, 1, lp_normalization},
    {"MeanVarianceNormalization", 1, 1, mean_variance_normalization},
    {"RMSNormalization", 2, 2, layer_normalization<Centring::none>, Takes::elements},
    {"SimplifiedLayerNormalization", 2, 2, layer_normalization<Centring::none>, Takes::elements},
    {"EmbedLayerNormalization", 7, 9, embed_layer_normalization, Takes::elements, kMicrosoft},
    {"SimplifiedLayerNormalization", 2, 2, layer_normalization<Centring::none>, Takes::elements, kMicrosoft},
    {"SkipLayerNormalization", 3, 5, skip_layer_normalization<Centring::mean>, Takes::elements, kMicrosoft},
    {"SkipSimplifiedLayerNormalization", 3, 4, skip_layer_normalization<Centring::none>, Takes::elements, kMicrosoft},
};

}  // namespace

Lowerings normalization_lowerings() { return kLowerings; }

}  // namespace kiln::onnx
