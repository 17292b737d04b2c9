// Scaled dot-product attention, spelled the way that the back end fuses it: a product, elementwise work, a softmax and
// another product, with no reshape in between. Heads are [batch, heads, tokens, width].
#pragma once

#include <optional>

#include "ir/builder.h"

namespace kiln {

/// From [batch, tokens, heads * width].
Value split_heads(Builder& b, Value x, int64_t heads);
Value merge_heads(Builder& b, Value x);

struct Attention {
  Value queries;
  Value keys;  ///< Each head of the keys and values may serve several adjacent heads of the queries.
  Value values;
  std::optional<double> scale{};  ///< By default 1 / sqrt(width).
  double softcap = 0;             ///< If positive, the scores are squashed to stay below it.
  std::optional<Value> bias{};    ///< Is added to the scores, to whose shape it broadcasts.
  /// The bias may hide all keys from a query, whose result is then 0.
  bool may_hide_all = false;
  /// A score for each head that takes its share of the softmax, but has no value.
  std::optional<Value> sinks{};

  /// Adds to the bias.
  void add_bias(Builder& b, Value more);
  /// Adds `penalty` to the bias wherever the boolean `is_visible` is false.
  void mask(Builder& b, Value is_visible, double penalty);
  /// Lets a query see the keys from `before` positions before its own to `after` after it. A negative limit is none.
  /// `first_position` is that of the first query: an int32 scalar, or [batch, 1, 1, 1].
  void limit_to_window(Builder& b, Value first_position, int64_t before, int64_t after);
};

/// The result, and the stages of the scores, which are [batch, heads, queries, keys].
struct Attended {
  Value result;
  Value scaled;
  Value capped;
  Value biased;
  Value weights;
};

Attended attend(Builder& b, const Attention& attention);

/// Rotary position embedding: turns pairs of elements at the start of the last axis, one for each entry of `cosines`
/// and `sines`. A pair is two neighbours if `interleaved`, and else has one element in each half.
Value rotate_pairs(Builder& b, Value x, Value cosines, Value sines, bool interleaved);

}  // namespace kiln
