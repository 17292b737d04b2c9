// Quantised convolutions, matrix products and pools, with the arithmetic of LiteRT's reference kernels.
#include <algorithm>

#include "import/common/integer_images.h"
#include "import/tflite/hybrid.h"
#include "import/tflite/layers.h"
#include "import/tflite/lowerings.h"
#include "import/tflite/quantization.h"
#include "support/text.h"

namespace kiln::tflite {
namespace {

constexpr size_t kWeights = 1;

bool is_hybrid(Operator& op, const Layer& layer) { return is_float(op.dtype(layer.contraction.input)); }

bool has_one_scale(const TensorInfo& tensor) { return tensor.quantization.scales.size() == 1; }

/// Float products round, so their order is part of the answer.
enum class Scaling : uint8_t { by_product, by_weights_first };

void lower_hybrid(Operator& op, const Layer& layer, Scaling scaling = Scaling::by_product) {
  const auto& [kind, x, stored_weights, attributes] = layer.contraction;
  const HybridInput input = quantize_hybrid_input(op, x, layer.asymmetric_input, kind == Op::matmul ? 1 : 3);
  const HybridWeights weights = hybrid_weights(op, stored_weights, op.input_info(kWeights), layer.channel_axis);
  const Value sums = contract(op, {kind, input.steps, weights.steps, attributes});
  if (scaling == Scaling::by_product) {
    finish_real_layer(op, layer, dequantize_sums(op, sums, input, weights));
  } else {
    const Value weighted = op.apply(Op::mul, {op.cast(sums, DType::f32), weights.scales});
    finish_real_layer(op, layer, op.apply(Op::mul, {weighted, input.scale}));
  }
}

/// Refuses the mixtures of types that LiteRT has no kernel for.
void check_types(Operator& op, const Layer& layer) {
  using enum DType;
  const DType input = op.dtype(layer.contraction.input);
  const DType weights = op.dtype(layer.contraction.weights);
  const DType output = op.output_info().dtype();
  const std::array types = {input, weights, output};
  const bool is_common =
      types == std::array{i8, i8, i8} || types == std::array{u8, u8, u8} || types == std::array{i16, i8, i16};
  const bool is_for_matrices = types == std::array{i16, i16, i16} || types == std::array{u8, u8, i16};
  if (!is_common && (!is_for_matrices || layer.contraction.op != Op::matmul)) {
    unsupported("it cannot make {} from an input of {} and weights of {}; quantise the model again", name_of(output),
                name_of(input), name_of(weights));
  }
  const DType bias = layer.bias ? op.dtype(*layer.bias) : i32;
  require(bias == i32 || (bias == i64 && input == i16), "its bias cannot be {} with an input of {}", name_of(bias),
          name_of(input));
  for (const TensorInfo* tensor : {&op.input_info(layer.input_index), &op.input_info(kWeights), &op.output_info()}) {
    if (input == i16 && tensor->dtype() == i16) require_symmetric(*tensor);
  }
}

/// Only matrices and uint8 filters may have one, and only with a single scale.
int64_t weight_zero_point(Operator& op, const Layer& layer) {
  const TensorInfo& weights = op.input_info(kWeights);
  if (weights.dtype() == DType::u8 || (has_one_scale(weights) && layer.contraction.op == Op::matmul)) {
    return affine_of(weights).zero_point;
  }
  require_symmetric(weights);
  return 0;
}

bool has_wide_sums(Operator& op, const Layer& layer) {
  if (op.dtype(layer.contraction.input) != DType::i16) return false;
  if (op.dtype(layer.contraction.weights) == DType::i16) return true;
  return layer.bias ? op.dtype(*layer.bias) == DType::i64 : !layer.asks_int32_sums;
}

/// int32, or int64.
Value biased_sums(Operator& op, const Layer& layer) {
  Contraction contraction = layer.contraction;
  contraction.set_zero_points(affine_of(op.input_info(layer.input_index)).zero_point, weight_zero_point(op, layer));
  const Value sums = has_wide_sums(op, layer) ? contract_wide(op, contraction) : contract(op, contraction);
  return layer.bias ? op.apply(Op::add, {sums, op.cast(*layer.bias, op.dtype(sums))}) : sums;
}

/// How a kernel takes its sums to the output's scale.
enum class Arithmetic : uint8_t {
  fixed_point,
  fixed_point_from_float,  ///< The product of the input's and the weights' scales is first rounded to float32.
  double_precision,
};

/// The output's steps in one step of a sum: for all output channels, or for each.
std::vector<double> output_factors(Operator& op, const Layer& layer, Arithmetic arithmetic) {
  const double input_scale = affine_of(op.input_info(layer.input_index)).scale;
  const double output_scale = affine_of(op.output_info()).scale;
  std::vector<double> factors;
  for (const double weight_scale : channel_scales(op.input_info(kWeights), layer.channel_axis)) {
    const double sum_scale = input_scale * weight_scale;
    const bool is_rounded = arithmetic == Arithmetic::fixed_point_from_float;
    factors.push_back((is_rounded ? static_cast<float>(sum_scale) : sum_scale) / output_scale);
  }
  return factors;
}

Value scale_sums(Builder& b, Value sums, const std::vector<double>& factors, Arithmetic arithmetic) {
  if (arithmetic == Arithmetic::double_precision) {
    const Value scaled = b.apply(Op::mul, {b.cast(sums, DType::f64), per_channel_constant(b, DType::f64, factors)});
    return round_to(b, scaled, DType::i32);
  }
  std::vector<FixedPoint> fixed(factors.size());
  std::ranges::transform(factors, fixed.begin(), to_fixed_point);
  return b.dtype(sums) == DType::i64 ? rescale_wide(b, sums, fixed) : rescale(b, sums, fixed);
}

void lower_integer(Operator& op, const Layer& layer, Arithmetic arithmetic) {
  check_types(op, layer);
  const Affine output = affine_of(op.output_info());
  const Value sums = biased_sums(op, layer);
  const Value centred = scale_sums(op, sums, output_factors(op, layer, arithmetic), arithmetic);
  const StoredRange range =
      layer.activation_slot ? activation_range(op, *layer.activation_slot) : full_range(output.dtype);
  set_layer_output(op, layer, stored(op, centred, output, range));
}

void lower_convolution(Operator& op, const Layer& layer, Scaling scaling = Scaling::by_product) {
  if (is_hybrid(op, layer)) {
    lower_hybrid(op, layer, scaling);
  } else {
    const bool is_unsigned = op.dtype(layer.contraction.input) == DType::u8;
    lower_integer(op, layer, is_unsigned ? Arithmetic::fixed_point_from_float : Arithmetic::fixed_point);
  }
}

void lower_conv(Operator& op) {
  Layer layer = read_conv(op);
  // LiteRT has two hybrid kernels, and picks one by whether the scales differ, not by how many there are.
  const std::vector<float>& scales = op.input_info(kWeights).quantization.scales;
  const bool scales_differ = std::ranges::adjacent_find(scales, std::not_equal_to{}) != scales.end();
  layer.asymmetric_input = scales_differ || std::get<WindowAttrs>(layer.contraction.attributes).groups > 1;
  lower_convolution(op, layer, layer.asymmetric_input ? Scaling::by_weights_first : Scaling::by_product);
}

void lower_depthwise_conv(Operator& op) { lower_convolution(op, read_depthwise_conv(op)); }

void lower_transpose_conv(Operator& op) { lower_convolution(op, read_transpose_conv(op)); }

void lower_fully_connected(Operator& op) {
  const Layer layer = read_fully_connected(op);
  const TensorInfo& weights = op.input_info(kWeights);
  if (is_hybrid(op, layer)) {
    lower_hybrid(op, layer);
  } else if (weights.sparsity || weights.dtype() == DType::i16) {
    lower_integer(op, layer, has_one_scale(weights) ? Arithmetic::fixed_point_from_float : Arithmetic::fixed_point);
  } else {
    lower_integer(op, layer, Arithmetic::double_precision);
  }
}

void lower_batch_matmul(Operator& op) {
  const Layer layer = read_batch_matmul(op);
  if (is_hybrid(op, layer)) {
    lower_hybrid(op, layer);
  } else if (op.output_info().dtype() == DType::i32) {
    // The plain product of the stored values, whatever their zero points.
    op.set_output(contract(op, layer.contraction));
  } else {
    lower_integer(op, layer, Arithmetic::fixed_point_from_float);
  }
}

/// Pools work on the stored values, even if the output's scale is not the input's.
void finish_pool(Operator& op, Value pooled) {
  const auto [low, high] = activation_range(op, kPoolActivationSlot);
  const Value clamped = op.clamp(pooled, static_cast<double>(low), static_cast<double>(high));
  op.set_output(op.cast(clamped, op.input_info(0).dtype()));
}

Value pool_input(Operator& op) {
  const Value image = op.image();
  if (!is_integer(op.dtype(image)) || size_of(op.dtype(image)) > 2) {
    unsupported("it cannot pool {} into a quantised result; quantise the model again", name_of(op.dtype(image)));
  }
  return image;
}

void lower_max_pool(Operator& op) { finish_pool(op, op.emit(Op::max_pool, {pool_input(op)}, read_pool(op))); }

void lower_average_pool(Operator& op) { finish_pool(op, rounded_average_pool(op, pool_input(op), read_pool(op))); }

using enum OptionsKind;

constexpr Lowering kLowerings[] = {
    {"AVERAGE_POOL_2D", 1, pool, lower_average_pool, Takes::quantized},
    {"BATCH_MATMUL", 2, batch_matmul, lower_batch_matmul, Takes::quantized},
    {"CONV_2D", 3, conv, lower_conv, Takes::quantized},
    {"DEPTHWISE_CONV_2D", 3, depthwise_conv, lower_depthwise_conv, Takes::quantized},
    {"FULLY_CONNECTED", 3, fully_connected, lower_fully_connected, Takes::quantized},
    {"MAX_POOL_2D", 1, pool, lower_max_pool, Takes::quantized},
    {"TRANSPOSE_CONV", 4, transpose_conv, lower_transpose_conv, Takes::quantized},
};

}  // namespace

Lowerings quantized_window_lowerings() { return kLowerings; }

}  // namespace kiln::tflite
