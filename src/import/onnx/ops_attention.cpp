// The attention operators of ONNX's own domain, and rotary embeddings.
#include <array>
#include <cmath>

#include "import/common/arithmetic.h"
#include "import/common/attention.h"
#include "import/common/contraction.h"
#include "import/common/dimensions.h"
#include "import/common/floats.h"
#include "import/common/geometry.h"
#include "import/common/indexing.h"
#include "import/common/padding.h"
#include "import/common/recurrent.h"
#include "import/onnx/families.h"

namespace kiln::onnx {
namespace {

/// An input of [batch, heads, tokens, width], or of [batch, tokens, heads * width] with `heads` in an attribute.
Value read_heads(Operation& op, size_t index, std::string_view attribute) {
  const Value x = widened(op, op.input(index));
  if (op.rank(x) != 4) return split_heads(op, x, op.attributes.integer(attribute));
  if (const int64_t heads = op.attributes.integer(attribute, 0); heads != 0)
    require_equal(op, {op.shape(x)[1]}, {heads}, fmt::format("its {} is not that of its input", attribute));
  return x;
}

void read_mask(Operation& op, Attention& attention) {
  Value mask = op.with_rank(widened(op, op.input(3)), 1);
  const bool is_boolean = op.dtype(mask) == DType::boolean;
  const Dim missing = op.shape(attention.keys)[2] - op.shape(mask).back();
  if (op.opset() >= 24) {
    require_not_negative(op, {missing}, "its mask is longer than its keys");
    if (!is_boolean) mask = op.cast(mask, op.dtype(attention.queries));
    mask = pad_axis(op, mask, op.rank(mask) - 1, 0, missing, is_boolean ? 0 : -INFINITY);
  }
  is_boolean ? attention.mask(op, mask, -INFINITY) : attention.add_bias(op, mask);
}

void attention(Operation& op) {
  Attention attention{read_heads(op, 0, "q_num_heads"), read_heads(op, 1, "kv_num_heads"),
                      read_heads(op, 2, "kv_num_heads")};
  if (op.attributes.has("scale")) attention.scale = op.attributes.real("scale");
  attention.softcap = op.attributes.real("softcap", 0);
  require(op.has_input(4) == op.has_input(5), "it needs both past_key and past_value, or neither");
  require(!op.has_input(4) || !op.has_input(6), "it cannot have both a past and nonpad_kv_seqlen");
  Value first_position = op.scalar(DType::i32, 0);
  if (op.has_input(4)) {
    first_position = scalar_of(op, op.shape(op.ranked(4, 4, "past_key"))[2], DType::i32);
    attention.keys = op.concat({widened(op, op.input(4)), attention.keys}, 2);
    attention.values = op.concat({widened(op, op.input(5)), attention.values}, 2);
  }
  op.give(1, op.cast(attention.keys, op.dtype(op.input(1))));
  op.give(2, op.cast(attention.values, op.dtype(op.input(2))));
  if (op.attributes.type("softmax_precision", DType::f32) == DType::f64) {
    for (Value* x : {&attention.queries, &attention.keys}) *x = op.cast(*x, DType::f64);
  }

  const Shape shape = op.shape(attention.queries);
  if (op.has_input(3)) read_mask(op, attention);
  if (op.has_input(6)) {
    const Value lengths = op.cast(op.clamp(op.reshape(op.input(6), {shape[0], 1, 1, 1}), 0, INT32_MAX), DType::i32);
    attention.mask(op, op.apply(Op::less, {positions(op, op.shape(attention.keys)[2]), lengths}), -INFINITY);
    first_position = op.apply(Op::sub, {lengths, scalar_of(op, shape[2], DType::i32)});
  }
  const int64_t before = op.attributes.integer("left_window_size", -1);
  const int64_t after = op.attributes.integer("right_window_size", -1);
  require(std::min(before, after) >= -1, "its window sizes must be -1 or more");
  attention.limit_to_window(op, first_position, before, op.attributes.flag("is_causal", false) ? 0 : after);
  attention.may_hide_all = op.has_input(3) || op.has_input(6) || before >= 0;

  const Attended attended = attend(op, attention);
  const DType dtype = op.dtype(op.input());
  op.give(0, op.cast(op.rank(op.input()) == 3 ? merge_heads(op, attended.result) : attended.result, dtype));
  const std::array stages = {attended.scaled, attended.capped, attended.biased, attended.weights};
  const int64_t stage = op.attributes.integer("qk_matmul_output_mode", 0);
  require(stage >= 0 && stage < std::ssize(stages), "its qk_matmul_output_mode must be from 0 to 3, not {}", stage);
  op.give(3, op.cast(stages[stage], dtype));
}

/// The tables are [batch, tokens, pairs], and may have more pairs than are used.
void give_rotated(Operation& op, Value heads, Value cosines, Value sines) {
  const int64_t stated = op.attributes.integer("rotary_embedding_dim", 0);
  const Dim pairs = floor_div(stated == 0 ? op.shape(heads)[3] : stated, 2);
  const auto for_all_heads = [&](Value table) {
    require(op.rank(table) == 3, "its caches do not fit its position_ids");
    table = op.slice(widened(op, table), 2, 0, pairs);
    return op.reshape(table, with_unit_axis(op.shape(table), 1));
  };
  const Value rotated =
      rotate_pairs(op, heads, for_all_heads(cosines), for_all_heads(sines), op.attributes.flag("interleaved", false));
  op.give(op.cast(op.rank(op.input()) == 3 ? merge_heads(op, rotated) : rotated, op.dtype(op.input())));
}

void rotary_embedding(Operation& op) {
  const auto table = [&](size_t index) {
    return op.has_input(3) ? op.gather(op.input(index), op.input(3), 0) : op.input(index);
  };
  const Value heads = read_heads(op, 0, "num_heads");
  const Value cosines = table(1);
  give_rotated(op, heads, cosines, table(2));
}

void microsoft_rotary_embedding(Operation& op) {
  op.attributes.ignore({"is_packed_batching"});
  if (op.attributes.real("scale", 1) != 1) unsupported("its scale is not 1; fold it into the caches");
  Value heads = widened(op, op.input());
  if (op.rank(heads) == 3 && op.attributes.integer("num_heads", 0) == 0) {
    const Dim width = op.shape(op.ranked(2, 2, "cos_cache"))[1] * 2;
    heads = split_heads(op, heads, floor_div(op.shape(heads)[2], max(width, 1)).constant());
  } else {
    heads = read_heads(op, 0, "num_heads");
  }
  Value places = op.input(1);
  // A single number is the position of the first token.
  if (op.rank(places) < 2) {
    const Value offsets = op.cast(positions(op, op.shape(heads)[2]), op.dtype(places));
    places = op.with_rank(op.apply(Op::add, {op.single(1, "position_ids"), offsets}), 2);
  }
  const Value cosines = op.gather(op.input(2), places, 0);
  give_rotated(op, heads, cosines, op.gather(op.input(3), places, 0));
}

/// One token of linear attention. The state is [batch, heads, key width, value width].
struct LinearStep {
  Value queries;  ///< [batch, heads, queries of a head, key width]
  Value key;      ///< [batch, heads, 1, key width]
  Value value;    ///< [batch, heads, 1, value width]
  std::optional<Value> decay;
  std::optional<Value> rate;

  Value update(Builder& b, Value state) const {
    const auto as_column = [&](Value row) { return b.transpose(row, {0, 1, 3, 2}); };
    if (decay) state = b.apply(Op::mul, {state, as_column(b.apply(Op::exp, {*decay}))});
    const Value news =
        rate ? b.apply(Op::mul, {*rate, b.apply(Op::sub, {value, matmul(b, key, state, false, false)})}) : value;
    return b.apply(Op::add, {state, b.apply(Op::mul, {as_column(key), news})});
  }
};

void linear_attention(Operation& op) {
  enum Input : uint8_t { kQuery, kKey, kValue, kPast, kDecay, kRate };
  const size_t rule = op.attributes.choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
  require(op.has_input(kDecay) == (rule < 2) && op.has_input(kRate) == (rule % 2 == 0),
          "its update_rule does not go with the decay and beta that it has");
  op.attributes.ignore({"chunk_size"});
  const int64_t query_heads = op.attributes.integer("q_num_heads");
  const int64_t key_heads = op.attributes.integer("kv_num_heads");
  const int64_t value_heads = op.attributes.integer("v_num_heads", 0);
  const int64_t heads = value_heads == 0 ? key_heads : value_heads;
  require(std::min({query_heads, key_heads, heads}) > 0 && query_heads % key_heads == 0 && heads % key_heads == 0 &&
              (value_heads == 0 || query_heads == key_heads),
          "its numbers of heads do not go together");
  const Shape shape = op.shape(op.ranked(kQuery, 3, "query"));
  const Dim batch = shape[0];
  const Dim key_width = floor_div(shape[2], query_heads);
  const Shape state_shape = {batch, heads, key_width, floor_div(op.shape(op.ranked(kValue, 3, "value"))[2], heads)};
  const int64_t group = query_heads / key_heads;
  const Dim result_width = state_shape[3] * heads * group;

  // The inputs of a token lie side by side, and so do its result and, if it is wanted, its state.
  Values parts;
  std::array<std::pair<Dim, Dim>, kRate + 1> places;
  Dim offset = 0;
  for (const Input input : {kQuery, kKey, kValue, kDecay, kRate}) {
    if (!op.has_input(input)) continue;
    parts.push_back(op.cast(op.ranked(input, 3, "input"), DType::f32));
    places[input] = {offset, op.shape(parts.back())[2]};
    offset = offset + places[input].second;
  }
  const auto step = [&](Value token, const Values& state) {
    const auto part = [&](Input input, int64_t count, int64_t rows = 1) {
      const auto [start, width] = places[input];
      if (width == 1) count = 1;
      const Dim each = floor_div(width, count * rows);
      const Value own = op.reshape(op.slice(token, 1, start, width), {batch, count, 1, rows, each});
      return op.reshape(op.broadcast(own, {batch, count, heads / count, rows, each}), {batch, heads, rows, each});
    };
    const auto optional_part = [&](Input input) {
      return op.has_input(input) ? std::optional(part(input, heads)) : std::nullopt;
    };
    const LinearStep inputs{part(kQuery, key_heads, group), part(kKey, key_heads), part(kValue, heads),
                            optional_part(kDecay), optional_part(kRate)};
    const Value next = op.ensure_shape(inputs.update(op, state[1]), state_shape);
    Values shown = {op.reshape(matmul(op, inputs.queries, next, false, false), {batch, result_width})};
    if (op.wants(2)) shown.push_back(op.reshape(next, {batch, element_count(without_axes(state_shape, {0}))}));
    return Values{op.concat(shown, 1), next};
  };
  const Dim state_width = op.wants(2) ? element_count(without_axes(state_shape, {0})) : 0;
  Values state = {op.filled(DType::f32, {batch, result_width + state_width}, 0),
                  op.has_input(kPast) ? op.cast(op.ensure_shape(op.input(kPast), state_shape), DType::f32)
                                      : op.filled(DType::f32, state_shape, 0)};
  const Value shown = run_steps(op, op.concat(parts, 2), {.time_major = false}, state, step, op.static_only());

  const double stated = op.attributes.real("scale", 0);
  const Value scale =
      stated != 0 ? op.scalar(DType::f32, stated) : reciprocal_sqrt(op, real_of(op, key_width, DType::f32));
  op.give(op.cast(op.apply(Op::mul, {op.slice(shown, 2, 0, result_width), scale}), op.dtype(op.input(kQuery))));
  const DType state_type = op.dtype(op.input(op.has_input(kPast) ? kPast : kQuery));
  op.give(op.cast(state[1], state_type));
  if (!op.wants(2)) return;
  const Shape trajectory = {batch, shape[1], heads, key_width, state_shape[3]};
  op.give(op.cast(op.reshape(op.slice(shown, 2, result_width, state_width), trajectory), state_type));
}

constexpr Lowering kLowerings[] = {
    {"Attention", 3, 7, attention, Takes::elements},
    {"LinearAttention", 3, 6, linear_attention, Takes::elements},
    {"RotaryEmbedding", 3, 4, rotary_embedding, Takes::elements},
    {"RotaryEmbedding", 4, 4, microsoft_rotary_embedding, Takes::elements, kMicrosoft},
};

}  // namespace

Lowerings attention_lowerings() { return kLowerings; }

}  // namespace kiln::onnx
