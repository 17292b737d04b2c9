// What LiteRT cannot vouch for. The operators that it has are compared with it in tests/python.
#include "harness/cases.h"
#include "ir/text.h"

namespace kiln::test {
namespace {

using testing::ElementsAre;

Tensors run(const Module& module, const Tensors& inputs) {
  return Interpreter(module).run(module.functions[0], inputs);
}

Tensor scalar(int64_t value) { return integers(DType::i32, {value}).reshaped({}); }

TEST(Interpreter, RescaleRoundsAsItsNameSays) {
  // Times 0.25: 0.25, 0.5 and -0.5.
  const Tensors operands = {integers(DType::i32, {1, 2, -2}), integers(DType::i32, {1 << 30}),
                            integers(DType::i32, {-1})};
  const auto rescale = [&](Rounding rounding) {
    return evaluate_node({Op::rescale, {}, RescaleAttrs{rounding}}, operands)[0].integers();
  };
  EXPECT_THAT(rescale(Rounding::twice), ElementsAre(1, 1, -1));
  EXPECT_THAT(rescale(Rounding::once), ElementsAre(0, 1, 0));
}

TEST(Interpreter, BindsSymbolsFromTheInputs) {
  const Module module = parse_graph(R"((%x: float32[1, h, 1, 1]) {
    %mean = mean(%x) {axes=[1]}
    %pairs = sum_pool(%x) {size=[2, 1], strides=[2, 1], pad_after=[1, 0]}
    %flat = reshape(%pairs) {shape=[(h + 1) / 2]}
    return (%mean, %flat) })",
                                    1, 2);
  const Tensors three = run(module, {floats({1, 3, 1, 1}, {1, 2, 6})});
  EXPECT_THAT(three[0].reals(), ElementsAre(3));
  EXPECT_THAT(three[1].reals(), ElementsAre(3, 6));
  EXPECT_THAT(run(module, {floats({1, 1, 1, 1}, {5})})[1].reals(), ElementsAre(5));
  EXPECT_EQ(error_of([&] { run(module, {floats({2}, {1, 2})}); }).substr(0, 13), "the dimension");
}

TEST(Interpreter, RunsLoopsAndBranches) {
  const Module collatz = parse_graph(R"((%n: int32[], %steps: int32[]) {
    %end, %count = while_loop(%n, %steps) graph (%n: int32[], %steps: int32[]) {
      %one = constant() {value=int32[] [1]}
      %more = less(%one, %n)
      return (%more)
    } graph (%n: int32[], %steps: int32[]) {
      %one = constant() {value=int32[] [1]}
      %two = add(%one, %one)
      %half = div(%n, %two)
      %whole = mul(%half, %two)
      %even = equal(%whole, %n)
      %next = if_else(%even, %n, %half, %one) graph (%n: int32[], %half: int32[], %one: int32[]) {
        return (%half)
      } graph (%n: int32[], %half: int32[], %one: int32[]) {
        %twice = add(%n, %n)
        %thrice = add(%twice, %n)
        %odd = add(%thrice, %one)
        return (%odd)
      }
      %counted = add(%steps, %one)
      return (%next, %counted)
    }
    return (%count) })",
                                     2);
  EXPECT_THAT(run(collatz, {scalar(27), scalar(0)})[0].integers(), ElementsAre(111));
}

TEST(Interpreter, RefusesABadIndex) {
  const Tensors operands = {floats({3}, {1, 2, 3}), integers(DType::i32, {3})};
  EXPECT_EQ(error_of([&] { evaluate_node({Op::gather, {}, AxisAttrs{0}}, operands); }),
            "the index 3 is outside an axis of 3");
}

TEST(Elements, Float16HasItsKnownValues) {
  const Tensor bits = integers(DType::u16, {0x7bff, 0x0001, 0xbc00, 0x3555});
  const Tensor halves(DType::f16, {4}, bits.bytes());
  EXPECT_THAT(halves.reals(), ElementsAre(65504, 0x1p-24, -1, 0.333251953125));
  EXPECT_TRUE(Tensor::of_reals(DType::f16, {4}, std::vector{65519.0, 0x1.1p-25, -1 - 0x1p-11, 1.0 / 3}) == halves);
}

}  // namespace
}  // namespace kiln::test
