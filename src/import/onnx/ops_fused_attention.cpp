// The attention operators that ONNX Runtime's transformer optimiser writes.
#include <cmath>

#include "import/common/arithmetic.h"
#include "import/common/attention.h"
#include "import/common/contraction.h"
#include "import/common/dimensions.h"
#include "import/common/geometry.h"
#include "import/common/indexing.h"
#include "import/common/movement.h"
#include "import/common/normalization.h"
#include "import/common/padding.h"
#include "import/onnx/families.h"
#include "import/onnx/fused_attention.h"
#include "support/text.h"

namespace kiln::onnx {
namespace {

void refuse_flag(Operation& op, std::string_view name) {
  if (op.attributes.flag(name, false)) unsupported("its {} is not supported; optimise the model without it", name);
}

void refuse_input(Operation& op, size_t index, std::string_view role) {
  if (op.has_input(index)) unsupported("its input {} is not supported; optimise the model without it", role);
}

void read_scale(Operation& op, Attention& attention) {
  if (const double scale = op.attributes.real("scale", 0); scale != 0) attention.scale = scale;
}

Value entry(Builder& b, Value x, int64_t axis, int64_t index) {
  return b.reshape(b.slice(x, axis, index, 1), without_axes(b.shape(x), {axis}));
}

/// A mask is 1 for each key that is visible. A vector has each sequence's end instead, and then perhaps its start.
Value visible_keys(Builder& b, Value mask, const Attention& attention, Dim past) {
  const Dim batch = b.shape(attention.queries)[0];
  const Dim keys = b.shape(attention.keys)[2];
  if (b.rank(mask) == 1) {
    const Dim count = b.shape(mask)[0];
    const auto is_before = [&](Dim start) {
      const Value limits = b.reshape(b.slice(mask, 0, start, batch), {batch, 1, 1, 1});
      return b.apply(Op::less, {positions(b, keys), b.cast(limits, DType::i32)});
    };
    if (count == batch * 2) return b.apply(Op::min, {is_before(0), logical_not(b, is_before(batch))});
    if (count != batch * 3 + 2) mask = b.ensure_shape(mask, {batch});
    return is_before(0);
  }
  require(b.rank(mask) >= 2 && b.rank(mask) <= 4, "its mask {} must have 1 to 4 axes", to_string(b.shape(mask)));
  if (b.rank(mask) == 4) mask = b.slice(b.slice(mask, 2, past, b.shape(attention.queries)[2]), 3, 0, keys);
  while (b.rank(mask) < 4) mask = b.reshape(mask, with_unit_axis(b.shape(mask), 1));
  return b.apply(Op::less, {b.scalar(b.dtype(mask), 0), mask});
}

/// `past` of the keys come before the first query.
Attended attend_masked(Operation& op, Attention attention, const FusedAttentionInputs& inputs, Dim past) {
  read_scale(op, attention);
  const double penalty = op.attributes.real("mask_filter_value", -10000);
  if (inputs.mask) attention.mask(op, visible_keys(op, *inputs.mask, attention, past), penalty);
  if (inputs.bias) attention.add_bias(op, *inputs.bias);
  if (op.attributes.flag("unidirectional", false))
    attention.limit_to_window(op, scalar_of(op, past, DType::i32), -1, 0);
  return attend(op, attention);
}

void attention(Operation& op) {
  refuse_input(op, 6, "past_sequence_length");
  Value projected = matmul(op, op.ranked(0, 3, "input"), op.ranked(1, 2, "weights"), false, false);
  if (op.has_input(2)) projected = op.apply(Op::add, {projected, op.ranked(2, 1, "bias")});
  attend_projected(op, projected, {op.optional_input(3), op.optional_input(4), op.optional_input(5)});
}

/// Queries, keys and values, of which all or the last two may be packed in one input.
Attention read_multi_heads(Operation& op) {
  const int64_t heads = op.attributes.integer("num_heads");
  Dim offset = 0;
  const auto biased = [&](Value x) {
    const Shape shape = op.shape(x);
    const Dim start = std::exchange(offset, offset + shape[1] * shape[3]);
    if (!op.has_input(3)) return x;
    const Value bias = op.slice(op.ranked(3, 1, "bias"), 0, start, offset - start);
    return split_heads(op, op.apply(Op::add, {merge_heads(op, x), bias}), heads);
  };
  const auto unpacked = [&](size_t input, int64_t index) {
    return biased(op.transpose(entry(op, op.ranked(input, 5, "packed input"), 3, index), {0, 2, 1, 3}));
  };
  // Keys and values that come as heads were projected by an earlier run, bias and all.
  const auto separate = [&](size_t input) {
    return op.rank(op.input(input)) == 4 ? op.input(input) : biased(split_heads(op, op.input(input), heads));
  };
  if (!op.has_input(1)) return {unpacked(0, 0), unpacked(0, 1), unpacked(0, 2)};
  if (!op.has_input(2)) return {separate(0), unpacked(1, 0), unpacked(1, 1)};
  return {separate(0), separate(1), separate(2)};
}

void multi_head_attention(Operation& op) {
  refuse_input(op, 8, "past_sequence_length");
  refuse_input(op, 9, "cache_indirection");
  Attention attention = read_multi_heads(op);
  Dim past = 0;
  if (op.has_input(6)) {
    past = op.shape(op.ranked(6, 4, "past_key"))[2];
    attention.keys = op.concat({op.input(6), attention.keys}, 2);
    attention.values = op.concat({op.input(7), attention.values}, 2);
  }
  const Attended attended =
      attend_masked(op, attention, {.mask = op.optional_input(4), .bias = op.optional_input(5)}, past);
  for (const Value output : {merge_heads(op, attended.result), attention.keys, attention.values, attended.biased})
    op.give(output);
}

enum GroupInput : uint8_t {
  kPastKey = 3,
  kPastValue,
  kLastPositions,
  kTotalLength,
  kCosines,
  kSines,
  kPositions,
  kBias,
  kSinks,
  kKeyScale,
  kValueScale,
  kQueryNorm,
  kKeyNorm,
  kQueryLengths,
};

/// `places` are the new tokens' positions, as [batch, 1, tokens].
Attention read_grouped_heads(Operation& op, Value places) {
  const int64_t heads = op.attributes.integer("num_heads");
  const int64_t key_heads = op.attributes.integer("kv_num_heads");
  const Value first =
      split_heads(op, op.input(), op.has_input(1) ? heads : checked_add(heads, checked_mul(key_heads, 2)));
  const auto later = [&](int64_t input) {
    if (op.has_input(1)) return split_heads(op, op.input(input), key_heads);
    return op.slice(first, 1, heads + (input - 1) * key_heads, key_heads);
  };
  Attention attention{op.slice(first, 1, 0, heads), later(1), later(2)};

  const double shared_epsilon = op.attributes.real("qk_norm_epsilon", 1e-6F);
  const bool rotates = op.attributes.flag("do_rotary", false);
  const bool interleaved = op.attributes.flag("rotary_interleaved", false);
  if (op.has_input(kPositions))
    places = op.reshape(op.input(kPositions), with_unit_axis(op.shape(op.ranked(kPositions, 2, "position_ids")), 1));
  const auto prepare = [&](Value& x, GroupInput norm, std::string_view epsilon_name) {
    const double epsilon = op.attributes.real(epsilon_name, shared_epsilon);
    if (op.has_input(norm))
      x = op.apply(Op::mul, {divide_by_rms(op, x, {3}, epsilon).result, op.ranked(norm, 1, "norm weight")});
    if (!rotates) return;
    const Value cosines = op.gather(op.ranked(kCosines, 2, "cos_cache"), places, 0);
    x = rotate_pairs(op, x, cosines, op.gather(op.ranked(kSines, 2, "sin_cache"), places, 0), interleaved);
  };
  prepare(attention.queries, kQueryNorm, "q_norm_epsilon");
  prepare(attention.keys, kKeyNorm, "k_norm_epsilon");
  return attention;
}

/// The cache in input `past`, grown to `length`, with `fresh` written at `places`.
Value updated_cache(Operation& op, GroupInput past, Dim length, Value fresh, Value places) {
  const Shape s = op.shape(fresh);
  const Shape shape = {s[0], s[1], length, s[3]};
  const Value cache = op.has_input(past)
                          ? op.ensure_shape(with_extent(op, op.ranked(past, 4, "past"), 2, length), shape)
                          : op.filled(op.dtype(fresh), shape, 0);
  const Dim heads = s[0] * s[1];
  require_not_negative(op, {INT32_MAX - heads * length}, "its cache has more rows than int32 can count");
  const Value starts =
      op.apply(Op::mul, {op.reshape(positions(op, heads), {s[0], s[1], 1}), scalar_of(op, length, DType::i32)});
  const Values operands = {op.reshape(cache, {heads * length, s[3]}),
                           op.reshape(op.apply(Op::add, {starts, places}), {heads * s[2]}),
                           op.reshape(fresh, {heads * s[2], s[3]})};
  return op.reshape(op.emit(Op::scatter, operands, ScatterAttrs{}), shape);
}

void group_query_attention(Operation& op) {
  refuse_flag(op, "sliding_window_cache");
  refuse_input(op, kKeyScale, "k_scale");
  refuse_input(op, kValueScale, "v_scale");
  refuse_input(op, kQueryLengths, "query_seqlens");
  for (const std::string_view name : {"k_quant_type", "v_quant_type"}) op.attributes.choice(name, {"NONE"});
  op.attributes.ignore({"kv_cache_bit_width"});
  const Dim batch = op.shape(op.ranked(0, 3, "query"))[0];
  const Dim tokens = op.shape(op.input())[1];
  const Dim total = op.size(kTotalLength, "total_sequence_length");
  const Dim length = op.has_input(kPastKey) ? max(total, op.shape(op.ranked(kPastKey, 4, "past_key"))[2]) : total;

  // A first prompt may be padded at its end, and so be shorter than its tokens.
  const Value ends = op.apply(Op::add, op.cast(op.reshape(op.input(kLastPositions), {batch, 1, 1, 1}), DType::i32), 1);
  const Value past = op.apply(Op::max, op.apply(Op::sub, {ends, scalar_of(op, tokens, DType::i32)}), 0);
  require_true(op, op.apply(Op::less_equal, {past, scalar_of(op, length - tokens, DType::i32)}),
               "a sequence is longer than total_sequence_length");
  const Value places = op.apply(Op::add, {op.reshape(past, {batch, 1, 1}), positions(op, tokens)});
  Attention attention = read_grouped_heads(op, places);
  attention.keys = updated_cache(op, kPastKey, length, attention.keys, places);
  attention.values = updated_cache(op, kPastValue, length, attention.values, places);

  read_scale(op, attention);
  attention.softcap = op.attributes.real("softcap", 0);
  attention.mask(op, op.apply(Op::less, {positions(op, length), ends}), -INFINITY);
  const int64_t window = op.attributes.integer("local_window_size", -1);
  attention.limit_to_window(op, past, window > 0 ? window - 1 : -1, op.attributes.flag("causal", true) ? 0 : -1);
  attention.may_hide_all = window > 0;
  if (op.has_input(kBias)) attention.add_bias(op, with_extent(op, op.ranked(kBias, 4, "attention_bias"), 3, length));
  if (op.attributes.integer("smooth_softmax", 0) == 1)
    attention.sinks = op.filled(op.dtype(attention.queries), {op.shape(attention.queries)[1]}, 0);
  if (op.has_input(kSinks)) attention.sinks = op.input(kSinks);
  if (op.attributes.integer("qk_output", 0) != 0)
    unsupported("its qk_output is not supported; optimise the model without it");
  for (const Value output : {merge_heads(op, attend(op, attention).result), attention.keys, attention.values})
    op.give(output);
}

constexpr Lowering kLowerings[] = {
    {"Attention", 2, 7, attention, Takes::numbers, kMicrosoft},
    {"GroupQueryAttention", 7, 17, group_query_attention, Takes::numbers, kMicrosoft},
    {"MultiHeadAttention", 1, 10, multi_head_attention, Takes::numbers, kMicrosoft},
};

}  // namespace

void attend_projected(Operation& op, Value projected, const FusedAttentionInputs& inputs) {
  refuse_flag(op, "do_rotary");
  refuse_flag(op, "past_present_share_buffer");
  op.attributes.ignore({"rotary_embedding_dim"});
  require(op.rank(projected) == 3, "its input must have 3 axes, not {}", op.rank(projected));
  const int64_t heads = op.attributes.integer("num_heads");
  const Dim total = op.shape(projected)[2];
  Shape widths = to_shape(op.attributes.integers("qkv_hidden_sizes", Ints{}));
  if (widths.empty()) widths.assign(3, floor_div(total, 3));
  require(widths.size() == 3, "its qkv_hidden_sizes must be 3 numbers, not {}", widths.size());
  require_equal(op, {widths[0] + widths[1] + widths[2]}, {total},
                "its weights do not split into queries, keys and values");
  const auto part = [&](Dim start, Dim width) { return split_heads(op, op.slice(projected, 2, start, width), heads); };
  Attention attention{part(0, widths[0]), part(widths[0], widths[1]), part(total - widths[2], widths[2])};
  Dim past = 0;
  if (inputs.past) {
    require(op.rank(*inputs.past) == 5, "its past must have 5 axes, not {}", op.rank(*inputs.past));
    past = op.shape(*inputs.past)[3];
    attention.keys = op.concat({entry(op, *inputs.past, 0, 0), attention.keys}, 2);
    attention.values = op.concat({entry(op, *inputs.past, 0, 1), attention.values}, 2);
  }
  op.give(merge_heads(op, attend_masked(op, attention, inputs, past).result));
  if (op.wants(1)) op.give(stack(op, {attention.keys, attention.values}, 0));
}

Lowerings fused_attention_lowerings() { return kLowerings; }

}  // namespace kiln::onnx
