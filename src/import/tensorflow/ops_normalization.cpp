// Operators that shift and scale channels.
#include "import/common/arithmetic.h"
#include "import/common/dimensions.h"
#include "import/common/normalization.h"
#include "import/tensorflow/families.h"
#include "import/tensorflow/windows.h"

namespace kiln::tensorflow {
namespace {

/// Input `index`, which must have an entry for each channel of `x`. A static count also fixes that of `x`.
Value per_channel(Operation& op, size_t index, Value& x, std::string_view role) {
  require(op.rank(x) >= 1, "its input must have channels, but is a scalar");
  const Value entries = op.ranked(index, 1, role);
  Shape shape = op.shape(x);
  if (const Dim count = op.shape(entries)[0]; count.is_constant()) shape.back() = count;
  x = op.ensure_shape(x, shape);
  return op.ensure_shape(entries, {shape.back()});
}

void bias_add(Operation& op) {
  const Layout layout(op);
  Value x = layout.to_channels_last(op.input());
  const Value bias = per_channel(op, 1, x, "bias");
  op.give(layout.from_channels_last(op.apply(Op::add, {x, bias})));
}

/// The results of a batch normalisation in training mode, after the first.
void give_running_statistics(Operation& op, Value x, const BatchNorm& batch, double weight) {
  const Shape shape = op.shape(x);
  const Dim count = element_count({shape.begin(), shape.end() - 1});
  const auto as_float = [&](Dim dim) { return op.cast(scalar_of(op, dim, DType::i64), op.dtype(x)); };
  const Value correction = op.apply(Op::div, {as_float(count), as_float(max(count - 1, 1))});
  const auto blended = [&](Value fresh, size_t index) {
    if (weight == 1) return fresh;
    const Value old = op.apply(Op::mul, per_channel(op, index, x, "running statistics"), 1 - weight);
    return op.apply(Op::add, {old, op.apply(Op::mul, fresh, weight)});
  };
  op.give(blended(batch.mean, 3));
  op.give(blended(op.apply(Op::mul, {batch.variance, correction}), 4));
}

void fused_batch_norm(Operation& op) {
  op.attributes.ignore({"U"});
  const Layout layout(op);
  const bool is_training = op.attributes.flag("is_training", true);
  const double weight = op.attributes.real("exponential_avg_factor", 1);
  Value x = layout.to_channels_last(op.input());
  BatchNorm norm{
      .mean = {}, .variance = {}, .scale = per_channel(op, 1, x, "scale"), .offset = per_channel(op, 2, x, "offset")};
  if (is_training) {
    const auto average = [&](Value value) {
      return op.reshape(op.reduce(Op::mean, value, iota(op.rank(x) - 1)), {op.shape(x).back()});
    };
    norm.mean = average(x);
    norm.variance = average(square(op, op.apply(Op::sub, {x, norm.mean})));
  } else {
    norm.mean = per_channel(op, 3, x, "mean");
    norm.variance = per_channel(op, 4, x, "variance");
  }
  op.give(layout.from_channels_last(batch_norm(op, x, norm, op.attributes.real("epsilon", 1e-4F))));
  if (is_training) {
    give_running_statistics(op, x, norm, weight);
  } else {
    op.give(norm.mean);
    op.give(norm.variance);
  }
  // The rest are meant for the gradient.
  op.give(norm.mean);
  op.give(norm.variance);
  if (op.name() == "FusedBatchNormV3") op.give(op.scalar(DType::f32, 0));
}

void global_batch_norm(Operation& op) {
  Value x = op.input();
  BatchNorm norm{per_channel(op, 1, x, "mean"), per_channel(op, 2, x, "variance"), per_channel(op, 4, x, "scale"),
                 per_channel(op, 3, x, "offset")};
  if (!op.attributes.flag("scale_after_normalization")) norm.scale = op.scalar(op.dtype(x), 1);
  op.give(batch_norm(op, x, norm, op.attributes.real("variance_epsilon")));
}

void lower_lrn(Operation& op) {
  NodeAttributes& a = op.attributes;
  op.give(local_response_norm(op, op.ranked(0, 4, "input"), a.integer("depth_radius", 5), a.real("bias", 1),
                              a.real("alpha", 1), a.real("beta", 0.5)));
}

constexpr Lowering kLowerings[] = {
    {"BatchNormWithGlobalNormalization", 5, global_batch_norm},
    {"BiasAdd", 2, bias_add},
    {"BiasAddV1", 2, bias_add},
    {"FusedBatchNorm", 5, fused_batch_norm},
    {"FusedBatchNormV2", 5, fused_batch_norm},
    {"FusedBatchNormV3", 5, fused_batch_norm},
    {"LRN", 1, lower_lrn},
};

}  // namespace

Lowerings normalization_lowerings() { return kLowerings; }

}  // namespace kiln::tensorflow
