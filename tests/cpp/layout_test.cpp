#include <algorithm>
#include <numeric>
#include <random>

#include "harness/cases.h"
#include "passes/passes.h"
#include "report/verify.h"

namespace kiln::test {
namespace {

/// As an importer of a channels-first format spells it.
Value conv(Cases& c, Value image, int64_t filters) {
  const Value filter = c.weights({filters, 1, 1, c.shape(image)[1].constant()});
  return c.transpose(c.emit(Op::conv, {c.transpose(image, {0, 2, 3, 1}), filter}, WindowAttrs{}), {0, 3, 1, 2});
}

TEST(Layout, NoTransposeCostsALaunch) {
  Cases c;
  const Value first = c.clamp(c.apply(Op::add, {conv(c, c.input({2, 3, 5, 6}), 8), c.weights({8, 1, 1})}), 0, 6);
  const Value both = c.concat({first, c.apply(Op::add, {conv(c, first, 8), first})}, 1);
  const Value gate = c.apply(Op::sigmoid, {conv(c, c.emit(Op::mean, {both}, AxesAttrs{{2, 3}}), 16)});
  const Value last = conv(c, c.slice(c.apply(Op::mul, {both, gate}), 1, 0, 16), 4);
  c.output(c.apply(Op::tanh, {last}));
  const Value flat = c.reshape(conv(c, first, 4), {2, 120});
  c.output(c.emit(Op::matmul, {flat, c.weights({120, 7})}, MatMulAttrs{}));
  c.output(c.emit(Op::matmul, {flat, c.weights({7, 120})}, MatMulAttrs{.transposed_rhs = true}));
  EXPECT_EQ(c.launches(),
            "contraction contraction reduce contraction map contraction contraction contraction contraction");
  c.expect_compiled_matches(machines()[0]);
}

/// One more node on `x`, of a kind that transposes pass through.
Value random_step(Cases& c, Value x, const Values& earlier) {
  Shape shape = c.shape(x);
  const int64_t rank = c.rank(x);
  const int64_t axis = c.between(0, rank - 1);
  const int64_t extent = shape[axis].constant();
  switch (c.between(0, 10)) {
    case 0: return c.reduce(Op::reduce_max, x, {axis});
    case 1: return c.slice(x, axis, extent - 1, ceil_div(extent, 2), -2);
    case 2: return c.concat({x, c.apply(Op::abs, {x}), c.weights(to_extents(shape))}, axis);
    case 3: return rank > 4 ? x : c.gather(x, c.constant(Tensor::filled(DType::i32, {2, 1}, 0)), axis);
    case 4:
      if (axis + 1 == rank) return x;
      shape[axis + 1] = shape[axis + 1] * extent;
      shape.erase(shape.begin() + axis);
      return c.reshape(x, shape);
    case 5: {
      const int64_t factor = c.pick<int64_t>({1, std::gcd(extent, 2), std::gcd(extent, 3)});
      shape[axis] = extent / factor;
      shape.insert(shape.begin() + axis, factor);
      return rank > 4 ? x : c.reshape(x, shape);
    }
    case 6: shape[axis] = 1; return c.apply(Op::mul, {c.weights(to_extents(shape)), x});
    case 7:
      for (const Value other : earlier) x = c.shape(other) == shape ? c.apply(Op::sub, {other, x}) : x;
      return x;
    case 8: {
      Shape before(rank, 0);
      before[axis] = 1;
      return c.emit(Op::pad, {x}, PadAttrs{before, Shape(rank, 0), 2});
    }
    default: {
      Ints axes = iota(rank);
      std::ranges::shuffle(axes, std::mt19937(c.between(0, 1000)));
      return c.transpose(x, axes);
    }
  }
}

TEST(Layout, SinkingTransposesKeepsTheMeaning) {
  for (uint32_t seed = 0; seed < 400; ++seed) {
    Cases c(seed);
    Values values = {c.input({2, 6, 3, 4})};
    for (int i = 0; i < 12; ++i) values.push_back(random_step(c, values.back(), values));
    c.output(values.back());
    Module module = c.module();
    module.functions[0].body = sink_transposes(module.functions[0].body);
    ASSERT_EQ(difference(Interpreter(module).run(module.functions[0], c.feeds())[0], c.interpret()[0]), 0) << seed;
  }
}

}  // namespace
}  // namespace kiln::test
