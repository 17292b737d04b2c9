#include "offload/partition.h"

#include "harness/cases.h"
#include "ir/verify.h"
#include "offload/backends.h"

namespace kiln::test {
namespace {

using testing::ElementsAre;

/// Takes each `neg` and `add` by itself.
class Simple final : public Backend {
 public:
  std::string_view name() const override { return "simple"; }
  codegen::BackendLink link() const override { return {.product = "Simple"}; }
  void require_target(const Target& /*target*/) const override {}
  std::optional<Pattern> match(const Scene& /*scene*/, const Node& last) const override {
    return last.op == Op::neg || last.op == Op::add ? std::optional(Pattern{&last, {&last}, last.inputs})
                                                    : std::nullopt;
  }
  std::string why_left(const Scene& /*scene*/, const Node& node) const override {
    return node.op == Op::exp ? "too steep" : "";
  }
  Described describe(const Scene& /*scene*/, const Partition& /*partition*/) const override {
    return {Bytes::copy_of("x", 1)};
  }
};

struct Cut {
  Partitioning account;
  std::vector<Op> ops;

  explicit Cut(const Cases& c) {
    const Module module = c.module();
    const Graph graph = partition({module.functions[0].body, module.sources}, Simple(), account);
    for (const Node& node : graph.nodes()) {
      if (node.op != Op::constant) ops.push_back(node.op);
    }
  }
};

Value numbered(Cases& c, int64_t source, Op op, const Values& inputs) {
  c.set_provenance({source});
  return c.apply(op, inputs);
}

TEST(Partitions, NeverWaitForThemselves) {
  Cases c;
  const Value first = numbered(c, 0, Op::neg, {c.input({4})});
  const Value outside = numbered(c, 1, Op::exp, {first});
  const Value beside = numbered(c, 2, Op::neg, {first});
  c.output(numbered(c, 4, Op::abs, {numbered(c, 3, Op::add, {outside, beside})}));
  const Cut cut(c);
  EXPECT_THAT(cut.ops, ElementsAre(Op::offload, Op::exp, Op::offload, Op::abs));
  EXPECT_THAT(cut.account.partitions, ElementsAre(Provenance{0, 2}, Provenance{3}));
  EXPECT_THAT(cut.account.left,
              ElementsAre(std::pair(1, "too steep"), std::pair(4, "Simple does not take this operator")));
}

TEST(Partitions, ReachPastOwnNodesThatDoNotNeedThem) {
  Cases c;
  const Value x = c.input({4});
  const Value first = numbered(c, 0, Op::neg, {x});
  c.output(numbered(c, 2, Op::add, {first, numbered(c, 1, Op::exp, {x})}));
  EXPECT_THAT(Cut(c).ops, ElementsAre(Op::exp, Op::offload));
}

TEST(Partitions, KeepStateInOrder) {
  Cases c;
  const StateAttrs state{"s", {DType::f32, {4}}};
  c.emit_all(Op::write_state, {c.apply(Op::neg, {c.input({4})})}, state);
  c.output(c.emit(Op::read_state, {}, state));
  EXPECT_THAT(Cut(c).ops, ElementsAre(Op::offload, Op::write_state, Op::read_state));
}

TEST(Partitions, FitTheTableOfOperands) {
  Cases c;
  for (int i = 0; i < 40; ++i) c.output(numbered(c, i, Op::neg, {c.input({4})}));
  EXPECT_THAT(Cut(c).ops, ElementsAre(Op::offload, Op::offload));
}

}  // namespace
}  // namespace kiln::test
