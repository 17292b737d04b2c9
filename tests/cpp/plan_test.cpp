#include "codegen/resolve_target.h"
#include "driver/pipeline.h"
#include "harness/cases.h"
#include "ir/text.h"
#include "support/text.h"

namespace kiln::test {
namespace {

using testing::ElementsAre;

constexpr int64_t kImageBytes = int64_t{8} * 8 * 16 * 4;

class Planning : public testing::Test {
 protected:
  Value conv(Value image, int64_t filters = 16) {
    return c.emit(Op::conv, {image, c.weights({filters, 1, 1, c.type(image).extents()[3]})}, WindowAttrs{});
  }

  Plan plan(const std::vector<std::string>& disabled = {}) const { return c.plan(disabled); }
  std::string launches(const std::vector<std::string>& disabled = {}) const { return c.launches(disabled); }

  Cases c;
  Value x = c.input({1, 8, 8, 16});
};

TEST_F(Planning, FusesBiasResidualAndActivation) {
  c.output(c.apply(Op::hard_swish, {c.apply(Op::add, {x, c.apply(Op::add, {conv(x), c.weights({16})})})}));
  EXPECT_EQ(launches(), "contraction");
  EXPECT_EQ(launches({"fuse"}), "contraction map map map map map map");
  EXPECT_EQ(plan().scratch_size, 0);
}

TEST_F(Planning, EachBranchKeepsItsOwnBias) {
  const Values sums = {conv(x), conv(x)};
  c.output(
      c.apply(Op::add, {c.apply(Op::add, {sums[1], c.weights({16})}), c.apply(Op::add, {sums[0], c.weights({16})})}));
  const Plan planned = plan();
  ASSERT_EQ(planned.kernels.size(), 2);
  for (const ScheduledKernel& scheduled : planned.kernels) EXPECT_TRUE(std::get<Stencil>(scheduled.kernel.core).biased);
}

TEST_F(Planning, QuantisedLayersHandOverInTheReadersForm) {
  const auto layer = [&](Value image) {
    const Value sums =
        c.emit(Op::conv, {image, c.weights({16, 1, 1, 16}, DType::i8)}, WindowAttrs{.input_zero_point = -3});
    return c.cast(c.apply(Op::add, c.clamp(sums, -125, 130), -3), DType::i8);
  };
  const Value skip = layer(c.input({1, 8, 8, 16}, DType::i8));
  c.output(c.apply(Op::add, {c.cast(layer(skip), DType::i32), c.cast(skip, DType::i32)}));
  EXPECT_EQ(launches(), "map contraction contraction");
  EXPECT_EQ(launches({"store_in_readers_form"}), "map contraction map contraction");
}

TEST_F(Planning, LongChainsAreCut) {
  x = conv(x);
  for (int i = 0; i < 30; ++i) x = c.apply(Op::max, {x, c.input({16})});
  c.output(x);
  EXPECT_EQ(launches(), "contraction map");
}

TEST_F(Planning, DoesNotFuseWhatOthersRead) {
  const Value shared = conv(x);
  c.output(c.apply(Op::add, {conv(c.clamp(shared, 0, 1)), shared}));
  EXPECT_EQ(launches(), "contraction map contraction");
}

TEST_F(Planning, ConcatenationAndViewsCostNothing) {
  const Value joined = c.concat({conv(x), conv(c.transpose(x, {0, 2, 1, 3}), 8)}, 3);
  c.output(c.reshape(conv(c.slice(joined, 3, 4, 16)), {64, 16}));
  EXPECT_EQ(launches(), "contraction contraction contraction");
  EXPECT_EQ(launches({"assemble_in_place"}), "contraction contraction map map contraction");
}

TEST_F(Planning, EqualLayersShareAKernelAndTheirMemory) {
  for (int i = 0; i < 6; ++i) x = conv(x);
  c.output(x);
  EXPECT_EQ(plan().kernels.size(), 1);
  EXPECT_EQ(plan().scratch_size, 2 * kImageBytes);
  EXPECT_EQ(plan({"reuse_memory"}).scratch_size, 5 * kImageBytes);
  EXPECT_EQ(plan().weights_size, 6 * 16 * 16 * 4);
}

TEST_F(Planning, AResidualIsOverwrittenInPlace) {
  const Value skip = conv(x);
  c.output(conv(c.apply(Op::add, {conv(conv(skip)), skip})));
  EXPECT_EQ(plan().scratch_size, 2 * kImageBytes);
  EXPECT_EQ(plan({"overwrite_inputs"}).scratch_size, 3 * kImageBytes);
}

TEST_F(Planning, InvertedResidualsNeedLittleMoreThanIsLive) {
  for (const int64_t channels : {24, 24, 32, 32, 32, 64, 64, 96}) {
    const Value wide = conv(x, 6 * c.type(x).extents()[3]);
    const Value narrow =
        conv(c.emit(Op::max_pool, {wide}, WindowAttrs{{3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}}), channels);
    x = c.type(narrow) == c.type(x) ? c.apply(Op::add, {narrow, x}) : narrow;
  }
  c.output(x);
  constexpr int64_t kLive = int64_t{8} * 8 * 4 * (2 * 6 * 64 + 64);
  EXPECT_LE(plan().peak_live_size, kLive);
  EXPECT_LE(plan().scratch_size, kLive * 11 / 10);
}

TEST(Views, ReshapeOnlyWhereStridesCan) {
  const View channels = View{0, DType::f32, {4, 6, 10}, {60, 10, 1}}.sliced(2, 2, 4);
  EXPECT_THAT(channels.reshaped({2, 12, 2, 2}).value().strides, ElementsAre(120, 10, 2, 1));
  EXPECT_FALSE(channels.reshaped({4, 24}));
  EXPECT_FALSE(channels.reshaped({32, 3}));
}

TEST(State, PersistsUntilResetAndIsNotShared) {
  const Module module = parse_module(R"(kiln_ir 1
    state {name="total", initial=float32[2] [10, 20]}
    function "main" input {name="x"} output {name="before"}
    graph (%x: float32[2]) {
      %old = read_state() {name="total", type=float32[2]}
      %new = add(%old, %x)
      write_state(%new) {name="total", type=float32[2]}
      return (%old)
    })");
  const auto model = Compilation(module, codegen::resolve_target("host"), {}).library().load();
  Instance first(model, with_threads(1));
  Instance second(model, with_threads(1));
  Interpreter interpreter(module);
  const Tensors step = {floats({2}, {1, 2})};
  for (const double calls : {0, 1, 2}) {
    EXPECT_THAT(first.run(step)[0].reals(), ElementsAre(10 + calls, 20 + 2 * calls));
    EXPECT_THAT(interpreter.run(module.functions[0], step)[0].reals(), ElementsAre(10 + calls, 20 + 2 * calls));
  }
  EXPECT_THAT(second.run(step)[0].reals(), ElementsAre(10, 20));
  first.reset();
  EXPECT_THAT(first.run(step)[0].reals(), ElementsAre(10, 20));
}

}  // namespace
}  // namespace kiln::test
