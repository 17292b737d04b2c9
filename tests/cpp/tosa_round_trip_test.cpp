// Graphs must mean the same after they are legalised, written, read and imported.
#include <gtest/gtest.h>

#include "harness/cases.h"
#include "harness/random_graph.h"
#include "import/tosa/import.h"
#include "report/verify.h"
#include "tosa/flatbuffer.h"
#include "tosa/legalize.h"
#include "tosa/validate.h"

namespace kiln::test {
namespace {

void expect_round_trip(const Cases& cases) {
  const Module module = cases.module();
  const tosa::Legalized legal = tosa::legalize(module);
  ASSERT_TRUE(legal.obstacles.empty()) << legal.obstacles[0].reason;
  const std::vector<tosa::Fault> faults = tosa::validate(legal.graph).faults;
  ASSERT_TRUE(faults.empty()) << faults[0].reason;
  const Imported imported = tosa::import_model(tosa::write_flatbuffer(legal.graph), {});
  ASSERT_TRUE(imported.blockers.empty()) << imported.blockers[0].reason;
  const Tensors got = Interpreter(imported.module).run(imported.module.functions[0], cases.feeds());
  const Tensors expected = cases.interpret();
  for (size_t i = 0; i < expected.size(); ++i)
    EXPECT_LE(difference(got[i], expected[i]), is_float(got[i].dtype()) ? 1e-4 : 0)
        << module.functions[0].outputs[i].name;
}

TEST(TosaRoundTrip, RandomGraphs) {
  for (uint32_t seed = 0; seed < (full_sweeps() ? 600 : 60); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Cases cases(seed);
    add_random_graph(cases, 12);
    expect_round_trip(cases);
  }
}

TEST(TosaRoundTrip, NarrowIntegersWrap) {
  for (const DType dtype : {DType::i8, DType::u8, DType::i16, DType::u16}) {
    SCOPED_TRACE(name_of(dtype));
    Cases c;
    const Value x = c.input({9, 31}, dtype);
    const Value y = c.input({31}, dtype);
    for (const Op op : {Op::add, Op::sub, Op::mul, Op::div, Op::max, Op::min, Op::bit_and, Op::bit_or, Op::bit_xor,
                        Op::shift_left, Op::shift_right, Op::equal, Op::less, Op::less_equal}) {
      c.output(c.apply(op, {x, y}), std::string(name_of(op)));
      c.output(c.apply(op, x, 5), std::string(name_of(op)));
    }
    for (const Op op : {Op::abs, Op::neg, Op::leading_zeros}) c.output(c.apply(op, {x}), std::string(name_of(op)));
    for (const Op op : {Op::reduce_sum, Op::reduce_max}) c.output(c.reduce(op, x, {1}), std::string(name_of(op)));
    for (const DType to : {DType::boolean, DType::i8, DType::u8, DType::i16, DType::u16, DType::i32, DType::f32}) {
      c.output(c.cast(x, to), "cast");
      if (is_integer(to)) c.output(c.cast(c.apply(Op::mul, c.cast(x, DType::f32), -2.25), to), "cast of a float");
    }
    c.output(c.clamp(c.apply(Op::add, c.cast(x, DType::i32), -300), -350, 7), "clamp");
    c.output(c.emit(Op::pad, {x}, PadAttrs{{1, 0}, {0, 2}, 9}), "pad");
    expect_round_trip(c);
  }
}

TEST(TosaRoundTrip, RescalesByTensors) {
  Cases c;
  const Value x = c.input({500}, DType::i32);
  const Value multipliers = c.apply(Op::bit_and, c.input({500}, DType::i32), INT32_MAX);
  const Value shifts = c.apply(Op::sub, c.apply(Op::bit_and, c.input({500}, DType::i32), 31), 31);
  for (const Rounding rounding : {Rounding::once, Rounding::twice}) {
    c.output(c.apply(Op::rescale, {x, multipliers, shifts}, RescaleAttrs{rounding}));
    c.output(c.apply(Op::rescale, {c.apply(Op::shift_right, x, 20), multipliers, c.apply(Op::add, shifts, 18)},
                     RescaleAttrs{rounding}));
  }
  expect_round_trip(c);
}

TEST(TosaRoundTrip, TransposedConvolutionsWithGapsAndWideCuts) {
  Cases c;
  const Value image = c.input({1, 5, 6, 3});
  c.output(c.emit(Op::conv_transpose, {image, c.weights({4, 2, 3, 3})},
                  WindowAttrs{{2, 3}, {2, 1}, {3, 2}, {1, 0}, {-1, 2}}));
  c.output(c.emit(Op::conv_transpose, {image, c.weights({4, 2, 2, 3})},
                  WindowAttrs{{2, 2}, {3, 3}, {1, 1}, {4, 0}, {2, 5}}));
  expect_round_trip(c);
}

}  // namespace
}  // namespace kiln::test
