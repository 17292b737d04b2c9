// Every way that a tuning record can name must be right, however slow.
#include "codegen/resolve_target.h"
#include "driver/pipeline.h"
#include "driver/records.h"
#include "harness/cases.h"

namespace kiln::test {
namespace {

class AnyChoices : public OnEveryMachine {
 protected:
  /// Takes a random way at each decision, and then at those that these bring up.
  static void expect_random_choices_match(Cases& c) {
    Compilation model(c.module(), machine().target, {});
    Choices choices;
    for (size_t settled = SIZE_MAX; settled != choices.size();) {
      settled = choices.size();
      Compilation so_far = model.with_choices(choices);
      for (const auto& [name, decision] : so_far.plan().decisions) {
        // A name that an earlier pass has settled must also have had its effect.
        const auto [choice, is_new] = choices.try_emplace(name, c.pick(decision.ways));
        if (!is_new) EXPECT_EQ(decision.taken, choice->second) << name;
      }
    }
    const TemporaryDirectory folder;
    std::vector<Record> records;
    for (const auto& [name, way] : choices) records.push_back({cpu_in_records(machine().target), 1, name, way, true});
    append_records(folder / "records", records);
    const CompileOptions options{.records = {folder / "records"}};
    EXPECT_NE(to_string(Compilation(c.module(), machine().target, options).plan()), to_string(model.plan()));
    SCOPED_TRACE(read_file(folder / "records").text());
    c.expect_compiled_matches(machine(), options, 5e-5);
  }

  static Value convolve(Cases& c, DType dtype, int64_t size, int64_t stride, int64_t depth, int64_t groups = 1) {
    const Value image = c.input({1, c.between(7, 12), c.between(7, 20), depth}, dtype);
    const WindowAttrs window{{size, size},         {stride, stride},     {1, 1},
                             {size / 2, size / 2}, {size / 2, size / 2}, groups};
    return c.emit(Op::conv,
                  {image, c.weights({groups > 1 ? groups : c.between(1, 70), size, size, depth / groups}, dtype)},
                  window);
  }
};

TEST_P(AnyChoices, GiveTheInterpretersResults) {
  for (int round = 0; round < (full_sweeps() ? 8 : 1); ++round) {
    Cases c(100 * GetParam() + round);
    for (const DType dtype : {DType::f32, DType::i8}) {
      c.output(convolve(c, dtype, 3, 1, c.between(1, 40)), "3x3");
      c.output(convolve(c, dtype, 1, 1, c.between(256, 300)), "1x1");
      c.output(convolve(c, dtype, 3, c.between(1, 2), 44, 44), "depthwise");
    }
    const Value scores = c.emit(Op::matmul, {c.input({2, 40, 8}), c.input({2, 8, 19})}, MatMulAttrs{});
    c.output(c.emit(Op::matmul, {c.emit(Op::softmax, {scores}, AxesAttrs{{2}}), c.input({2, 19, 8})}, MatMulAttrs{}),
             "attention");
    expect_random_choices_match(c);
  }
}

KILN_ON_EVERY_MACHINE(AnyChoices);

TEST(Choices, AWayThatIsNotOnTheListIsIgnored) {
  Cases c;
  c.output(c.emit(Op::matmul, {c.input({20, 32}), c.weights({32, 64})}, MatMulAttrs{}));
  Compilation model(c.module(), codegen::resolve_target("x86-64-v3"), {});
  Compilation usual = model.with_choices({});
  Choices choices;
  for (const auto& [name, decision] : usual.plan().decisions) choices[name] = name.starts_with("tile") ? "14x8" : "0";
  EXPECT_GE(choices.size(), 3);
  EXPECT_EQ(to_string(model.with_choices(choices).plan()), to_string(usual.plan()));
}

TEST(Hosts, ADescribedHostIsTheSameTarget) {
  const Target here = codegen::resolve_target("host");
  const Target described = codegen::resolve_targets("host", codegen::describe_host())[0];
  EXPECT_EQ(to_string(described), to_string(here));
  EXPECT_EQ(described.caches.level2, here.caches.level2);
  const Target board = codegen::resolve_targets("host", "aarch64 cortex-a76 65536 262144 dotprod")[0];
  EXPECT_TRUE(board.arch == Arch::aarch64 && board.has("dotprod") && !board.has("i8mm"));
  EXPECT_EQ(board.caches.level2, 262144);
}

}  // namespace
}  // namespace kiln::test
