#include "import/tflite/svdf.h"

#include "import/tflite/quantization.h"
#include "import/tflite/recurrent_operands.h"

namespace kiln::tflite {
namespace {

enum Input : uint8_t { features, feature_weights, time_weights, bias, memory };
enum Option : uint8_t { rank_slot, activation_slot, asymmetric_slot };

struct Sizes {
  Dim batch;
  Dim width;
  Dim filters;
  Dim depth;  ///< How many responses each filter remembers.
  Dim units;
};

/// Pushes the filters' responses into their memories, and gives each unit's weighted sum of them with its bias.
Value remember_and_weigh(Operator& op, const Sizes& sizes, Value responses, Value weights) {
  const auto [batch, width, filters, depth, units] = sizes;
  const Value before =
      op.reshape(read_state(op, memory, op.dtype(responses), batch, filters * depth), {batch, filters, depth});
  const Value after = op.concat({op.slice(before, 2, 1, depth - 1), op.reshape(responses, {batch, filters, 1})}, 2);
  op.update_input(memory, after);

  const DType dtype = op.dtype(weights);
  const Value terms = op.apply(Op::mul, {op.cast(after, dtype), weights});
  const Value by_unit = op.reshape(terms, {batch, units, floor_div(filters, units) * depth});
  const Value sums = op.reshape(op.reduce(Op::reduce_sum, by_unit, {2}), {batch, units});
  return op.has_input(bias) ? op.apply(Op::add, {sums, typed_input(op, bias, {dtype, {units}})}) : sums;
}

Value real_svdf(Operator& op, const Sizes& sizes, bool asymmetric) {
  const Value responses = real_product(op, {feature_weights}, {sizes.filters, sizes.width}, asymmetric)(op.input());
  const Value weights = real_weights(op, time_weights, {sizes.filters, sizes.depth});
  return read_activation(op, activation_slot)(remember_and_weigh(op, sizes, responses, weights));
}

Value integer_svdf(Operator& op, const Sizes& sizes) {
  // LiteRT leaves a ReLU to the range of the output, which the converter chooses to match.
  if (const int64_t activation = op.options.choice(activation_slot);
      activation != kNoActivation && activation != kReluActivation)
    unsupported("an integer SVDF cannot have the fused activation {}; export it as an operator of its own", activation);
  const Affine input = affine_of(op.input_info(features));
  const Affine output = affine_of(op.output_info());
  const double memory_scale = weight_scale(op, memory);

  const Value sums = integer_product(op, {feature_weights}, {sizes.filters, sizes.width}, input.zero_point)(op.input());
  const FixedPoint to_memory = to_fixed_point(double{input.scale} * weight_scale(op, feature_weights) / memory_scale);
  const Value responses = op.cast(op.clamp(rescale(op, sums, to_memory), INT16_MIN, INT16_MAX), DType::i16);

  const Value weights = op.cast(typed_input(op, time_weights, {DType::i16, {sizes.filters, sizes.depth}}), DType::i32);
  const FixedPoint to_output = to_fixed_point(memory_scale * weight_scale(op, time_weights) / output.scale);
  return stored(op, rescale(op, remember_and_weigh(op, sizes, responses, weights), to_output), output);
}

}  // namespace

void lower_svdf(Operator& op) {
  const int64_t rank = op.options.integer(rank_slot);
  const bool asymmetric = op.options.flag(asymmetric_slot);
  const int64_t filters = extent_of(op, feature_weights, 2, 0).constant();
  require(rank > 0 && filters % rank == 0, "its rank {} does not divide its {} filters", rank, filters);
  const Sizes sizes{extent_of(op, features, 2, 0), width_of(op, features, feature_weights), filters,
                    extent_of(op, time_weights, 2, 1), filters / rank};
  if (op.dtype(op.input()) == DType::f32) {
    op.set_output(real_svdf(op, sizes, asymmetric));
    return;
  }
  if (op.dtype(op.input()) != DType::i8 || op.input_info(memory).dtype() != DType::i16)
    unsupported(
        "an integer SVDF must have int8 inputs and int16 state; quantise the model that way, or keep this layer in "
        "float32");
  op.set_output(integer_svdf(op, sizes));
}

}  // namespace kiln::tflite
