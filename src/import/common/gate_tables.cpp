#include "import/common/gate_tables.h"

#include <algorithm>
#include <cmath>

namespace kiln {
namespace {

// Numbers have 15 bits after the point, unless they are said to have integer bits.
constexpr int kOne = INT16_MAX;

int fixed(double real, int integer_bits = 0) {
  return static_cast<int>(std::lround(std::ldexp(real, 15 - integer_bits)));
}

/// The product has the integer bits of both factors.
int times(int a, int b) { return (a * b + (1 << 14)) >> 15; }
int doubled(int x, int count) { return std::clamp(x * (1 << count), INT16_MIN, INT16_MAX); }
int halved(int positive, int count) { return (positive + (1 << (count - 1))) >> count; }

/// exp(x) for x in [-1/4, 0), by Taylor's series around -1/8.
int exp_near_zero(int x) {
  const int d = x + fixed(1.0 / 8);
  const int d2 = times(d, d);
  const int higher_terms = halved(times(halved(times(d2, d2), 2) + times(d2, d), fixed(1.0 / 3)) + d2, 1);
  const int centre = fixed(std::exp(-1.0 / 8));
  return std::min(centre + times(centre, d + higher_terms), kOne);
}

/// exp(-x) for x > 0: the series, and then one factor for each bit of the whole quarters.
int exp_of_minus(int x, int integer_bits) {
  const int quarter = fixed(0.25, integer_bits);
  const int quarters = (x - 1) / quarter;
  int result = exp_near_zero(doubled(quarters * quarter - x, integer_bits));
  for (int bit = 0; quarters >> bit != 0; ++bit) {
    if ((quarters >> bit & 1) != 0) result = times(result, fixed(std::exp(-std::ldexp(0.25, bit))));
  }
  return result;
}

/// 2 / (1 + x) with two integer bits, by three of Newton's steps.
int two_over_one_plus(int x) {
  const int half_sum = halved(x + kOne, 1);
  int estimate = fixed(48.0 / 17, 2) + times(half_sum, fixed(-32.0 / 17, 2));
  for (int i = 0; i < 3; ++i) estimate += doubled(times(estimate, fixed(1, 2) - times(half_sum, estimate)), 2);
  return estimate;
}

/// The layers of a model share their tables.
Value shared_constant(Builder& b, const Tensor& content) {
  for (const Node& node : b.graph().nodes()) {
    if (node.op == Op::constant && node.attrs<ConstantAttrs>().value == content) return node.output();
  }
  return b.constant(content);
}

/// A function for which f(x) + f(-x) is `mirror_sum`. Only its positive half is stored, up to where it turns flat.
Transform tabulate(Builder& b, int at_zero, int mirror_sum, const std::function<int(int)>& positive) {
  Ints entries = {at_zero};
  for (int x = 1; x <= -INT16_MIN; ++x) entries.push_back(positive(x));
  while (entries.back() == entries[entries.size() - 2]) entries.pop_back();
  const Value table = shared_constant(b, Tensor::of_integers(DType::i16, {std::ssize(entries)}, entries));
  return [&b, table, mirror_sum, last = static_cast<double>(entries.size() - 1)](Value x) {
    const Value entry = b.cast(b.gather(table, b.clamp(b.apply(Op::abs, {x}), 0, last), 0), DType::i32);
    const Value mirrored = b.apply(Op::sub, {b.scalar(DType::i32, mirror_sum), entry});
    return b.apply(Op::select, {b.apply(Op::less, x, 0), mirrored, entry});
  };
}

}  // namespace

Transform fixed_point_sigmoid(Builder& b, int integer_bits) {
  return tabulate(b, fixed(0.5), kOne,
                  [&](int x) { return doubled(two_over_one_plus(exp_of_minus(x, integer_bits)), 1); });
}

Transform fixed_point_tanh(Builder& b, int integer_bits) {
  // One more integer bit makes the same number stand for 2x.
  return tabulate(
      b, 0, 0, [&](int x) { return doubled(two_over_one_plus(exp_of_minus(x, integer_bits + 1)) - fixed(1, 2), 2); });
}

}  // namespace kiln
