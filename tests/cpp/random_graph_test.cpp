#include "harness/random_graph.h"

#include "ir/text.h"

namespace kiln::test {
namespace {

class RandomGraphs : public OnEveryMachine {};

TEST_P(RandomGraphs, CompiledMatchesInterpreted) {
  for (uint32_t index = 0; index < (full_sweeps() ? 120 : 12); ++index) {
    const uint32_t seed = 1000 * GetParam() + index;
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Cases cases(seed);
    add_random_graph(cases, 14);
    const int level = index % 2 == 0 ? 3 : static_cast<int>(index / 2 % 3);
    cases.expect_compiled_matches(machine(), {.opt_level = level}, 1e-4);
  }
}

KILN_ON_FLOAT_MACHINES(RandomGraphs);

TEST(RandomGraph, EachPassCanBeLeftOut) {
  for (const OptionalPass& pass : optional_passes()) {
    SCOPED_TRACE(pass.name);
    Cases cases(7);
    add_random_graph(cases, 14);
    cases.expect_compiled_matches(machines()[1], {.disabled_passes = {std::string(pass.name)}}, 1e-4);
  }
}

TEST(RandomGraph, TextRoundTrips) {
  for (uint32_t seed = 0; seed < 50; ++seed) {
    Cases cases(seed);
    add_random_graph(cases, 20);
    const std::string text = print_module(cases.module());
    const Module parsed = parse_module(text);
    ASSERT_EQ(print_module(parsed), text);
    ASSERT_TRUE(Interpreter(parsed).run(parsed.functions[0], cases.feeds()) == cases.interpret()) << "seed " << seed;
  }
}

}  // namespace
}  // namespace kiln::test
