#include "import/common/attention.h"

#include <cmath>

#include "import/common/arithmetic.h"
#include "import/common/contraction.h"
#include "import/common/dimensions.h"
#include "import/common/floats.h"
#include "import/common/geometry.h"
#include "import/common/indexing.h"
#include "import/common/movement.h"

namespace kiln {
namespace {

/// Gives the query heads that share a key head an axis of their own, along which keys and values broadcast.
class HeadGroups {
 public:
  HeadGroups(Builder& b, Dim query_heads, Dim key_heads) : b_(b), query_heads_(query_heads), key_heads_(key_heads) {
    require_not_negative(b, {key_heads - 1}, "it has no heads");
    require_equal(b, {floor_mod(query_heads, key_heads)}, {0},
                  fmt::format("its {} query heads are no multiple of its {} key heads", query_heads.to_string(),
                              key_heads.to_string()));
  }

  Value of_keys(Value x) const { return is_trivial() ? x : b_.reshape(x, with_unit_axis(b_.shape(x), 2)); }

  /// `x` has all the query heads, or one that stands for them all.
  Value of_queries(Value x) const {
    Shape shape = b_.shape(x);
    if (is_trivial() || shape[1] == 1) return of_keys(x);
    shape[1] = query_heads_;
    return b_.reshape(b_.broadcast(x, shape),
                      {shape[0], key_heads_, floor_div(query_heads_, key_heads_), shape[2], shape[3]});
  }

  Value ungroup(Value x) const {
    const Shape shape = b_.shape(x);
    return is_trivial() ? x : b_.reshape(x, {shape[0], query_heads_, shape[3], shape[4]});
  }

 private:
  bool is_trivial() const { return query_heads_ == key_heads_ || key_heads_ == 1; }

  Builder& b_;
  Dim query_heads_;
  Dim key_heads_;
};

Value default_scale(Builder& b, Dim width, DType dtype) {
  if (width.is_constant()) return b.scalar(dtype, 1 / std::sqrt(static_cast<double>(width.constant())));
  return reciprocal_sqrt(b, real_of(b, width, dtype));
}

Value softmax_with_sinks(Builder& b, Value scores, Value sinks) {
  const int64_t last = b.rank(scores) - 1;
  Shape column = b.shape(scores);
  const Dim keys = std::exchange(column.back(), 1);
  return b.slice(b.reduce(Op::softmax, b.concat({scores, b.broadcast(sinks, column)}, last), {last}), last, 0, keys);
}

}  // namespace

Value split_heads(Builder& b, Value x, int64_t heads) {
  const Shape shape = b.shape(x);
  require(shape.size() == 3 && heads > 0, "cannot split {} into {} heads", to_string(shape), heads);
  return b.transpose(b.reshape(x, {shape[0], shape[1], heads, floor_div(shape[2], heads)}), {0, 2, 1, 3});
}

Value merge_heads(Builder& b, Value x) {
  const Shape shape = b.shape(x);
  return b.reshape(b.transpose(x, {0, 2, 1, 3}), {shape[0], shape[2], shape[1] * shape[3]});
}

void Attention::add_bias(Builder& b, Value more) {
  require(b.rank(more) <= 4, "its mask or bias {} has more than 4 axes", to_string(b.shape(more)));
  more = b.cast(more, b.dtype(queries));
  bias = bias ? b.apply(Op::add, {*bias, more}) : more;
}

void Attention::mask(Builder& b, Value is_visible, double penalty) {
  const DType dtype = b.dtype(queries);
  add_bias(b, b.apply(Op::select, {is_visible, b.scalar(dtype, 0), b.scalar(dtype, penalty)}));
}

void Attention::limit_to_window(Builder& b, Value first_position, int64_t before, int64_t after) {
  if (before < 0 && after < 0) return;
  const Value own = b.apply(Op::add, {first_position, positions(b, b.shape(queries)[2], 1)});
  const Value ahead = b.apply(Op::sub, {positions(b, b.shape(keys)[2]), own});
  const auto limit = [](int64_t reach) {
    return static_cast<double>(reach < 0 || reach > INT32_MAX ? INT32_MAX : reach);
  };
  mask(b, b.apply(Op::equal, {b.clamp(ahead, -limit(before), limit(after)), ahead}), -INFINITY);
}

Attended attend(Builder& b, const Attention& attention) {
  const Shape q = b.shape(attention.queries);
  const DType dtype = b.dtype(attention.queries);
  require(q.size() == 4 && b.rank(attention.keys) == 4 && b.rank(attention.values) == 4,
          "its queries, keys and values must have the same rank");
  const Shape k = b.shape(attention.keys);
  const HeadGroups groups(b, q[1], k[1]);
  const Value keys = groups.of_keys(b.ensure_shape(attention.keys, {q[0], k[1], k[2], q[3]}));
  const Value values =
      groups.of_keys(b.ensure_shape(attention.values, {q[0], k[1], k[2], b.shape(attention.values)[3]}));
  const std::optional<Value> bias =
      attention.bias ? std::optional(groups.of_queries(b.with_rank(*attention.bias, 4))) : std::nullopt;

  const Value products = matmul(b, groups.of_queries(attention.queries), keys, false, true);
  const int64_t last = b.rank(products) - 1;
  const Value scaled =
      b.apply(Op::mul, {products, attention.scale ? b.scalar(dtype, *attention.scale) : default_scale(b, q[3], dtype)});
  Value capped = scaled;
  if (const double cap = attention.softcap; cap > 0)
    capped = b.apply(Op::mul, b.apply(Op::tanh, {b.apply(Op::div, scaled, cap)}), cap);
  Value biased = capped;
  if (bias) {
    // Broadcasting the bias first makes a misfit an error, and keeps the scores' extents as they are.
    Shape fitted = b.shape(*bias);
    for (int64_t axis = 0; axis <= last; ++axis) fitted[axis] = fitted[axis] == 1 ? 1 : b.shape(products)[axis];
    biased = b.apply(Op::add, {capped, b.broadcast(*bias, fitted)});
  }
  Value weights = attention.sinks
                      ? softmax_with_sinks(b, biased, groups.of_queries(b.reshape(*attention.sinks, {1, q[1], 1, 1})))
                      : b.reduce(Op::softmax, biased, {last});
  Value result = matmul(b, weights, b.cast(values, dtype), false, false);
  if (bias && attention.may_hide_all) {
    const Value is_blind = b.apply(Op::equal, b.reduce(Op::reduce_max, *bias, {last}), -INFINITY);
    for (Value* x : {&weights, &result})
      *x = b.ensure_shape(b.apply(Op::select, {is_blind, b.scalar(dtype, 0), *x}), b.shape(*x));
  }
  return {groups.ungroup(result), groups.ungroup(scaled), groups.ungroup(capped), groups.ungroup(biased),
          groups.ungroup(weights)};
}

Value rotate_pairs(Builder& b, Value x, Value cosines, Value sines, bool interleaved) {
  Shape shape = b.shape(x);
  const int64_t last = b.rank(x) - 1;
  const Dim pairs = b.shape(cosines).back();
  const Dim rest = shape.back() - pairs * 2;
  require_not_negative(b, {rest}, "it rotates more elements than a head has");
  const Value first = b.slice(x, last, 0, pairs, interleaved ? 2 : 1);
  const Value second = b.slice(x, last, interleaved ? 1 : pairs, pairs, interleaved ? 2 : 1);
  const auto mix = [&](Op op, Value along, Value across) {
    const Value kept = b.apply(Op::mul, {along, cosines});
    return b.ensure_shape(b.apply(op, {kept, b.apply(Op::mul, {across, sines})}), b.shape(along));
  };
  Values parts = {mix(Op::sub, first, second), mix(Op::add, second, first)};
  shape.back() = pairs * 2;
  if (interleaved) parts = {b.reshape(stack(b, parts, last + 1), shape)};
  if (rest != 0) parts.push_back(b.slice(x, last, pairs * 2, rest));
  return b.concat(parts, last);
}

}  // namespace kiln
