// Convolutions, matrix products and pools.
#include <algorithm>

#include "ir/infer.h"
#include "tosa/legalize/translator.h"

namespace kiln::tosa {
namespace {

// The places of a convolution's operands.
enum Operand : uint8_t { kInput, kWeights, kBias, kInputZeroPoint, kWeightZeroPoint };

/// A pool that TOSA lacks takes a few operators for each row and column of its window.
constexpr int64_t kMostSlices = 512;

Element accumulator_for(Element sums) { return is_float(sums) ? Element::fp32 : sums; }

std::array<int64_t, 2> zero_points_of(const Node& node) {
  if (node.op == Op::matmul)
    return {node.attrs<MatMulAttrs>().input_zero_point, node.attrs<MatMulAttrs>().weight_zero_point};
  return {node.attrs<WindowAttrs>().input_zero_point, node.attrs<WindowAttrs>().weight_zero_point};
}

}  // namespace

bool is_plain_pool(const WindowAttrs& window) {
  const auto fits = [&](int axis) {
    return always_at_most(max(window.pad_before[axis], window.pad_after[axis]), window.size[axis] - 1);
  };
  return window.dilations == Ints{1, 1} && fits(0) && fits(1);
}

std::pair<const Tensor*, Value> Translator::find_bias(Value sums) {
  Value value = sums;
  const Node* reader = known_[value.id].sole_reader;
  if (reader != nullptr && reader->op == Op::cast && is_integer(dtype(value)) &&
      dtype(reader->output()) == DType::i64) {
    value = reader->output();
    reader = known_[value.id].sole_reader;
  }
  if (reader == nullptr || reader->op != Op::add || !is_static(graph_.type(reader->output()).shape) ||
      extents(reader->output()) != extents(sums))
    return {nullptr, sums};
  const Value addend = reader->inputs[reader->inputs[0] == value ? 1 : 0];
  const Tensor* bias = per_channel(addend);
  if (bias == nullptr) return {nullptr, sums};
  if (is_integer(bias->dtype())) {
    const auto [least, most] = std::ranges::minmax(bias->reals());
    const Interval range = {ranges_[sums.id].low + least, ranges_[sums.id].high + most};
    if (!lies_in(range, {-0x1p47, 0x1p47 - 1})) return {nullptr, sums};
    ranges_[reader->output().id] = lies_in(range, range_of(bias->dtype())) ? range : range_of(bias->dtype());
  }
  set_provenance(merged(provenance(), reader->provenance));
  return {bias, reader->output()};
}

void Translator::translate_contraction(const Node& node, const Values& operands, Value result) {
  TensorIds tensors = {native(operands[0]), native(operands[1])};
  const std::array zero_points = zero_points_of(node);
  Element sums = element(tensors[0]);
  const bool has_words = element(tensors[0]) == Element::int16 || element(tensors[1]) == Element::int16;
  if (!is_float(sums)) sums = has_words ? Element::int48 : Element::int32;
  const Ints weights = extents(operands[1]);
  const bool is_layer =
      node.op != Op::matmul || (graph_.constant(operands[1]) != nullptr && element(tensors[1]) != Element::int16 &&
                                product(std::span(weights).first(weights.size() - 2)) == 1);
  if (node.op != Op::matmul && element(tensors[1]) == Element::int16)
    unsupported("TOSA convolves only with 8-bit weights; quantise them to int8");

  const auto [bias, biased] = is_layer ? find_bias(result) : std::pair{nullptr, result};
  tensors.push_back(bias != nullptr ? constant(sums, Tensor::of_reals(storage_of(sums), {bias->size()}, bias->reals()))
                                    : number(sums, 0));
  for (const size_t i : {0, 1}) {
    int64_t zero_point = zero_points[i] - native_form(dtype(operands[i])).second;
    // MATMUL takes two of one type, and only bytes have zero points.
    if (!is_layer && has_words && element(tensors[i]) == Element::int8)
      tensors[i] = cast(widen({tensors[i], -std::exchange(zero_point, 0)}), Element::int16);
    tensors.push_back(number(element(tensors[i]), static_cast<double>(zero_point)));
  }
  TensorId tensor = 0;
  if (node.op != Op::matmul) {
    tensor = node.op == Op::conv ? convolve(node, tensors, sums) : convolve_transposed(node, tensors, sums);
  } else if (is_layer) {
    // As a convolution it has a bias, and its weights may be narrower than its input.
    const int64_t depth = extents(operands[0]).back();
    const int64_t rows = product(extents(operands[0])) / depth;
    const int64_t columns = product(weights) / depth;
    if (!node.attrs<MatMulAttrs>().transposed_rhs)
      tensors[kWeights] = transpose(reshape(tensors[kWeights], {depth, columns}), {1, 0});
    tensors[kWeights] = reshape(tensors[kWeights], {columns, 1, 1, depth});
    tensors[kInput] = reshape(tensors[kInput], {rows, 1, 1, depth});
    tensor = emit(Opcode::conv2d, tensors, sums, {rows, 1, 1, columns},
                  {.stride = {1, 1}, .dilation = {1, 1}, .pad = {0, 0, 0, 0}, .acc_type = accumulator_for(sums)});
  } else {
    tensor = multiply_matrices(node, tensors, sums);
  }
  // No operator moves int48, so such sums keep their shape until they are scaled.
  if (sums != Element::int48) tensor = reshape(tensor, extents(result));
  for (const Value value : {result, biased}) {
    define(value, {tensor});
    known_[value.id].approximate = is_float(sums);
  }
}

/// Sums that outgrow int32 come as 256 times those of one operand's high bytes, plus those of its low ones.
bool Translator::fold_split_contraction(const Node& node) {
  if (node.op != Op::add || dtype(node.output()) != DType::i64) return false;
  const Node* raised = graph_.producer(node.inputs[0], Op::shift_left);
  if (raised == nullptr || number_of(raised->inputs[1]) != 8) return false;
  const auto contraction_of = [&](Value sums) -> const Node* {
    const Node* widened = graph_.producer(sums, Op::cast);
    const Node* found = widened != nullptr ? graph_.producer(widened->inputs[0]) : nullptr;
    return found != nullptr && family_of(found->op) == Family::contraction ? found : nullptr;
  };
  const Node* high = contraction_of(raised->inputs[0]);
  const Node* low = contraction_of(node.inputs[1]);
  if (high == nullptr || low == nullptr || high->provenance != low->provenance) return false;
  const size_t split = high->inputs[0] == low->inputs[0] ? 1 : 0;
  const Node* low_byte = graph_.producer(low->inputs[split], Op::cast);
  if (low_byte == nullptr || dtype(low_byte->inputs[0]) != DType::i16 ||
      high->inputs[1 - split] != low->inputs[1 - split])
    return false;
  Values operands = low->inputs;
  operands[split] = low_byte->inputs[0];
  translate_contraction(*low, operands, node.output());
  return true;
}

TensorId Translator::fit_window(TensorId image, const WindowAttrs& window, Attributes& attributes, double filler) {
  attributes.kernel = window.size;
  attributes.stride = window.strides;
  attributes.dilation = window.dilations;
  for (int axis = 0; axis < 2; ++axis) {
    const int64_t extent = shape(image)[axis + 1];
    int64_t before = window.pad_before[axis].constant();
    int64_t after = window.pad_after[axis].constant();
    after -= (before + extent + after - window_span(window, axis)) % window.strides[axis];
    if (after <= -extent) {
      // The windows meet nothing but padding, and a tensor cannot be empty.
      Ints amounts(4, 0);
      amounts[axis + 1] = std::exchange(before, 0);
      image = pad(image, amounts, Ints(4, 0), filler);
    }
    if (after < 0) image = slice(image, axis + 1, 0, shape(image)[axis + 1] + std::exchange(after, 0));
    attributes.pad.insert(attributes.pad.end(), {before, after});
  }
  return image;
}

TensorId Translator::convolve(const Node& node, TensorIds operands, Element sums) {
  const auto& window = node.attrs<WindowAttrs>();
  Attributes attributes{.acc_type = accumulator_for(sums)};
  operands[kInput] =
      fit_window(operands[kInput], window, attributes,
                 static_cast<double>(window.input_zero_point - native_form(dtype(node.inputs[0])).second));
  if (window.groups > 1) {
    const Ints filter = shape(operands[kWeights]);
    operands[kWeights] = reshape(transpose(operands[kWeights], {1, 2, 0, 3}),
                                 {filter[1], filter[2], window.groups, filter[0] / window.groups});
  }
  return emit(window.groups > 1 ? Opcode::depthwise_conv2d : Opcode::conv2d, operands, sums, extents(node.output()),
              attributes);
}

TensorId Translator::convolve_transposed(const Node& node, TensorIds operands, Element sums) {
  const auto& window = node.attrs<WindowAttrs>();
  Attributes attributes{.stride = window.strides, .acc_type = accumulator_for(sums)};
  Ints whole = extents(node.output());
  Ints starts(4, 0);
  for (int axis = 0; axis < 2; ++axis) {
    // The operator itself cuts off less than a window.
    const auto [before, after] = std::pair{window.pad_before[axis].constant(), window.pad_after[axis].constant()};
    const auto [cut_before, cut_after] =
        std::pair{std::min(before, window.size[axis] - 1), std::min(after, window.size[axis] - 1)};
    attributes.pad.insert(attributes.pad.end(), {-cut_before, -cut_after});
    starts[axis + 1] = before - cut_before;
    whole[axis + 1] += before - cut_before + after - cut_after;
  }
  return slice(emit(Opcode::transpose_conv2d, std::move(operands), sums, whole, attributes), starts,
               extents(node.output()));
}

TensorId Translator::multiply_matrices(const Node& node, TensorIds operands, Element sums) {
  const Ints result = extents(node.output());
  const size_t batch_axes = result.size() - 2;
  const int64_t batch = product(std::span(result).first(batch_axes));
  for (const size_t i : {kInput, kWeights}) {
    Ints full = shape(operands[i]);
    std::copy_n(result.begin(), batch_axes, full.begin());
    operands[i] = reshape(broadcast(operands[i], full), {batch, full[batch_axes], full.back()});
  }
  if (node.attrs<MatMulAttrs>().transposed_rhs) operands[kWeights] = transpose(operands[kWeights], {0, 2, 1});
  operands.erase(operands.begin() + kBias);
  return emit(Opcode::matmul, std::move(operands), sums, {batch, result[batch_axes], result.back()});
}

Held Translator::pool(Opcode opcode, Held image, const WindowAttrs& window, const Ints& result) {
  const Element type = element(image.tensor);
  Attributes attributes{.acc_type = is_float(type) ? Element::fp32 : Element::int32};
  TensorIds operands = {fit_window(image.tensor, window, attributes)};
  if (opcode == Opcode::avg_pool2d)
    operands.insert(operands.end(), 2, number(type, static_cast<double>(-image.offset)));
  return {emit(opcode, operands, type, result, attributes), image.offset};
}

void Translator::translate_pool(const Node& node) {
  const auto& window = node.attrs<WindowAttrs>();
  const Value result = node.output();
  const Ints size = extents(result);
  const bool is_max = node.op == Op::max_pool;
  const bool real = is_float(dtype(result));
  known_[result.id].approximate |= real && !is_max;
  if (node.op == Op::avg_pool) return define(result, pool(Opcode::avg_pool2d, held(node.inputs[0]), window, size));
  if (const Held image = movable(node.inputs[0]);
      is_max && is_plain_pool(window) && element(image.tensor) != Element::int32)
    return define(result, pool(Opcode::max_pool2d, image, window, size));

  const auto sides = [](const Shape& amounts) { return Ints{0, amounts[0].constant(), amounts[1].constant(), 0}; };
  const double lowest = real ? lowest_of(dtype(result)) : std::max<double>(lowest_of(dtype(result)), INT32_MIN);
  TensorId x = pad(wide(node.inputs[0]), sides(window.pad_before), sides(window.pad_after), is_max ? lowest : 0);
  if (real && window.dilations == Ints{1, 1}) {
    const TensorId pooled =
        pool(is_max ? Opcode::max_pool2d : Opcode::avg_pool2d, {x}, {window.size, window.strides}, size).tensor;
    return define(result,
                  {is_max ? pooled : multiply(pooled, like(pooled, static_cast<double>(product(window.size))))});
  }
  if (window.size[0] + window.size[1] > kMostSlices)
    unsupported("TOSA has no such pool of {}, and the window is too large to spell out; pool in float32",
                name_of(dtype(result)));
  for (int axis = 0; axis < 2; ++axis) {
    const TensorId whole = x;
    for (int64_t tap = 0; tap < window.size[axis]; ++tap) {
      const TensorId part = slice(whole, axis + 1, tap * window.dilations[axis], size[axis + 1], window.strides[axis]);
      x = tap == 0 ? part : map(is_max ? Opcode::maximum : Opcode::add, {x, part});
    }
  }
  define_computed(node, x);
}

}  // namespace kiln::tosa
