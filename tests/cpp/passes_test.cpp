#include "passes/passes.h"

#include "harness/cases.h"
#include "report/verify.h"
#include "support/text.h"

namespace kiln::test {
namespace {

using Pass = Graph (*)(const Graph&);

/// The operators that are left of `nodes` after the pass, constants aside. It must keep the result %y.
std::string after(Pass pass, std::string_view nodes) {
  const Module before = parse_graph(fmt::format(R"((%x: float32[1, 4, 4, 2]) {{
    %zero = constant() {{value=float32[1, 1, 1, 1] [0]}}
    %one = constant() {{value=float32[1, 1, 1, 1] [1]}}
    %two = constant() {{value=float32[1, 1, 1, 1] [2]}}
    %pair = constant() {{value=float32[1, 1, 1, 2] [3, -5]}}
    %filter = constant() {{value=float32[2, 1, 1, 2] [1, 2, 3, 4]}}
    {}
    return (%y) }})",
                                                nodes));
  Module module = before;
  Graph& graph = module.functions[0].body;
  graph = remove_dead_code(pass(graph));

  const Tensors inputs = {Cases().random({1, 4, 4, 2})};
  EXPECT_LE(difference(Interpreter(module).run(module.functions[0], inputs)[0],
                       Interpreter(before).run(before.functions[0], inputs)[0]),
            1e-6)
      << nodes;
  std::vector<std::string> names;
  for (const Node& node : graph.nodes()) {
    if (node.op != Op::constant) names.emplace_back(name_of(node.op));
  }
  return join(names, " ");
}

TEST(FoldConstants, FoldsChainsButNotBloat) {
  EXPECT_EQ(after(fold_constants, "%a = exp(%pair) %b = add(%a, %two) %y = mul(%x, %b)"), "mul");
  EXPECT_EQ(after(fold_constants, "%y = broadcast(%pair) {shape=[100, 100, 100, 2]}"), "broadcast");
}

TEST(Simplify, DropsIdentities) {
  EXPECT_EQ(after(simplify, "%a = add(%zero, %x) %b = mul(%a, %one) %c = cast(%b) {to=float32} %y = abs(%c)"), "abs");
  EXPECT_EQ(after(simplify, "%a = transpose(%x) {axes=[0, 3, 1, 2]} %y = transpose(%a) {axes=[0, 2, 3, 1]}"), "");
  EXPECT_EQ(after(simplify, "%a = reshape(%x) {shape=[32]} %y = reshape(%a) {shape=[4, 8]}"), "reshape");
  EXPECT_EQ(after(simplify, "%y = transpose(%x) {axes=[1, 0, 2, 3]}"), "reshape");
}

TEST(Simplify, KeepsWhatOnlyLooksLikeOne) {
  EXPECT_EQ(after(simplify, "%y = sub(%zero, %x)"), "sub");
  EXPECT_EQ(after(simplify, "%y = slice(%x) {starts=[0, 3, 0, 0], sizes=[1, 4, 4, 2], steps=[1, -1, 1, 1]}"), "slice");
  EXPECT_EQ(after(simplify, "%zeros = constant() {value=float32[2, 1, 1, 1] [0, 0]} %y = add(%x, %zeros)"), "add");
  EXPECT_EQ(after(simplify, "%y = div(%x, %zero)"), "div");
  EXPECT_EQ(after(simplify, "%y = div(%x, %pair)"), "div");
}

TEST(Simplify, PrefersCheaperOperators) {
  EXPECT_EQ(after(simplify, "%y = div(%x, %two)"), "mul");
  EXPECT_EQ(after(simplify, "%y = pow(%x, %two)"), "mul");
  EXPECT_EQ(after(simplify, "%a = max(%x, %zero) %b = min(%a, %two) %y = clamp(%b) {low=0.5, high=9}"), "clamp");
  EXPECT_EQ(after(simplify, "%y = max_pool(%x) {size=[4, 4]}"), "reduce_max");
}

TEST(FoldScales, FoldsBatchNormalisation) {
  EXPECT_EQ(after(fold_scales, "%a = conv(%x, %filter) %b = add(%a, %two) %c = mul(%b, %pair) %y = add(%c, %pair)"),
            "conv add");
  const char* matrix = "%m = constant() {value=float32[1, 1, 2, 2] [1, 2, 3, 4]} ";
  EXPECT_EQ(after(fold_scales, matrix + std::string("%a = matmul(%x, %m) %y = mul(%a, %pair)")), "matmul");
  EXPECT_EQ(after(fold_scales, matrix + std::string("%a = matmul(%x, %m) {transposed_rhs=true} %y = mul(%a, %pair)")),
            "matmul");
}

TEST(FoldScales, NeverRepeatsAConvolution) {
  EXPECT_EQ(after(fold_scales, "%a = conv(%x, %filter) %b = mul(%a, %pair) %y = max(%a, %b)"), "conv mul max");
}

TEST(FoldPads, FoldsZerosAroundTheImageAlone) {
  const auto padded = [](std::string_view pad, std::string_view reader) {
    return after(fold_pads, fmt::format("%a = pad(%x) {{{}}} %y = {}", pad, reader));
  };
  EXPECT_EQ(padded("before=[0, 1, 0, 0], after=[0, 2, 1, 0]", "conv(%a, %filter)"), "conv");
  EXPECT_EQ(padded("before=[0, 1, 0, 0], after=[0, 2, 1, 0], value=1", "conv(%a, %filter)"), "pad conv");
  EXPECT_EQ(padded("before=[1, 1, 0, 0], after=[0, 0, 0, 0]", "conv(%a, %filter)"), "pad conv");
  EXPECT_EQ(padded("before=[0, 1, 0, 0], after=[0, 2, 1, 0]", "max_pool(%a) {size=[2, 2]}"), "pad max_pool");
}

TEST(NormalizeWindows, RepeatsChannelsAndSplitsOffWidePadding) {
  EXPECT_EQ(after(normalize_windows, "%f = reshape(%filter) {shape=[4, 1, 1, 1]} %y = conv(%x, %f) {groups=2}"),
            "reshape reshape broadcast reshape conv");
  EXPECT_EQ(after(normalize_windows, "%y = max_pool(%x) {size=[1, 13], pad_before=[0, 6], pad_after=[0, 6]}"),
            "pad max_pool");
}

TEST(FoldTables, MakesOneTableOfAChain) {
  Cases c;
  const Value x = c.input(integers(DType::i8, iota(256)));
  const Value curve =
      c.cast(c.apply(Op::mul, c.apply(Op::tanh, {c.apply(Op::mul, c.cast(x, DType::f32), 0.02)}), 127), DType::i8);
  c.output(c.apply(Op::add, c.emit(Op::table, {curve}, TableAttrs{c.random({256}, DType::u8)}), 3));
  c.output(c.clamp(c.apply(Op::add, x, 1), 0, 9));

  Module module = c.module();
  Graph& graph = module.functions[0].body;
  graph = remove_dead_code(fold_tables(graph));
  EXPECT_EQ(join(graph.nodes(), " ", [](const Node& node) { return name_of(node.op); }), "table constant add clamp");
  EXPECT_TRUE(Interpreter(module).run(module.functions[0], c.feeds()) == c.interpret());
}

TEST(Passes, CarryNamesAndProvenanceOver) {
  Graph graph;
  Builder b(graph);
  const Value x = graph.add_input({DType::f32, {1, 2, 2, 1}});
  b.set_provenance({0});
  const Value sums = b.emit(Op::conv, {x, b.constant(floats({1, 1, 1, 1}, {3}))}, WindowAttrs{});
  b.set_provenance({1});
  graph.set_outputs({b.apply(Op::mul, sums, 2)});
  graph.set_name(graph.outputs()[0], "scaled");

  const Graph folded = remove_dead_code(fold_scales(graph));
  EXPECT_EQ(folded.name(folded.outputs()[0]), "scaled");
  EXPECT_EQ(folded.nodes().back().provenance, (Provenance{0, 1}));
}

}  // namespace
}  // namespace kiln::test
