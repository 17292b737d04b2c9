// Branches, loops, sizes that depend on data, and what the dynamic executor does with memory and with bad shapes.
#include "import/common/control_flow.h"

#include <gmock/gmock.h>

#include "driver/pipeline.h"
#include "harness/cases.h"
#include "import/common/dimensions.h"
#include "ir/text.h"
#include "passes/passes.h"

namespace kiln::test {
namespace {

using testing::HasSubstr;

const Machine& host() { return machines()[0]; }
Dim n() { return Dim::symbol("n"); }

std::vector<DimBindings> lengths() { return {{{"n", 3}}, {{"n", 0}}, {{"n", 40}}, {{"n", 1}}, {{"n", 8}}}; }

/// Runs `body(b, i, carried and fixed values)` for each i below `count`.
template <class Body>
Values repeat(Builder& b, Dim count, Values carried, const Values& fixed, const Body& body) {
  carried.insert(carried.begin(), b.scalar(DType::i32, 0));
  const Values results = loop(
      b, carried, fixed,
      [&](Builder& inner, const Values& v) {
        return Values{inner.apply(Op::less, {v[0], scalar_of(inner, count, DType::i32)})};
      },
      [&](Builder& inner, const Values& v) {
        Values next = body(inner, v[0], Values(v.begin() + 1, v.end()));
        next.insert(next.begin(), inner.apply(Op::add, v[0], 1));
        return next;
      });
  return {results.begin() + 1, results.end()};
}

Value is_odd(Builder& b, Value i) { return b.cast(b.apply(Op::bit_and, i, 1), DType::boolean); }

Value with_row(Builder& b, Value rows, Value i, Value row) {
  return b.emit(Op::scatter, {rows, b.reshape(i, {1}), row}, ScatterAttrs{});
}

Plan plan_of(const Module& module, const CompileOptions& options = {}) {
  return Compilation(module, host().target, options).plan();
}

/// The launches within loops that write a tensor with run-time extents.
int large_writes_in_loops(const Plan& plan) {
  int depth = 0;
  int writes = 0;
  for (const Instruction& instruction : plan.entries[0].program) {
    depth +=
        (std::holds_alternative<Loop>(instruction) ? 1 : 0) - (std::holds_alternative<Repeat>(instruction) ? 1 : 0);
    const auto* run = std::get_if<Run>(&instruction);
    const Launch* launch = run != nullptr ? &plan.entries[0].launches[run->launch] : nullptr;
    if (depth > 0 && launch != nullptr && !launch->routine && !is_static(launch->operands[0].extents)) ++writes;
  }
  return writes;
}

TEST(ControlFlow, ARecurrenceFillsItsListInPlace) {
  Cases c;
  const Value steps = c.open_input({n(), 6});
  const Values results =
      repeat(c, n(), {c.filled(DType::f32, {1, 6}, 0), c.filled(DType::f32, {n(), 6}, 0)}, {steps, c.weights({6, 6})},
             [](Builder& b, Value i, const Values& v) {
               const Value sums = b.emit(Op::matmul, {v[0], v[3]}, MatMulAttrs{});
               const Value next = b.apply(Op::tanh, {b.apply(Op::add, {sums, b.gather(v[2], i, 0)})});
               const Values list = branch(
                   b, is_odd(b, i), {v[1], i, next},
                   [](Builder& inner, const Values& a) { return Values{with_row(inner, a[0], a[1], a[2])}; },
                   [](Builder& /*inner*/, const Values& a) { return Values{a[0]}; });
               return Values{next, list[0]};
             });
  for (const Value result : results) c.output(result);
  for (const bool bounded : {false, true}) c.expect_compiled_matches_at(host(), lengths(), bounded);
  EXPECT_EQ(large_writes_in_loops(plan_of(c.module())), 0);
}

TEST(ControlFlow, ProductsWithTheInputLeaveTheLoop) {
  Cases c;
  const Values fixed = {c.open_input({2, n(), 5}), c.weights({5, 6}), c.input({2, 6})};
  c.output(repeat(c, n(), {c.input({2, 6})}, fixed, [](Builder& b, Value i, const Values& v) {
    const Value step = b.reshape(b.gather(v[1], b.reshape(i, {1}), 1), {2, 5});
    const Value sums = b.apply(Op::add, {b.emit(Op::matmul, {step, v[2]}, MatMulAttrs{}), v[0]});
    return Values{b.apply(Op::mul, {sums, b.apply(Op::tanh, {v[3]})})};
  })[0]);
  c.expect_compiled_matches_at(host(), lengths());
  Compilation compilation(c.module(), host().target, {});
  for (const Node& node : compilation.optimized().functions[0].body.nodes().back().regions.at(1).nodes())
    EXPECT_TRUE(node.op != Op::matmul && node.op != Op::tanh) << name_of(node.op);
}

TEST(ControlFlow, AListGrowsInPlace) {
  Cases c;
  const Values results = repeat(c, n(), {c.filled(DType::f32, {0, 5}, 0)}, {c.open_input({n(), 5})},
                                [](Builder& b, Value i, const Values& v) {
                                  return Values{b.concat({v[0], b.gather(v[1], b.reshape(i, {1}), 0)}, 0)};
                                });
  c.output(results[0]);
  c.expect_compiled_matches_at(host(), lengths());
  EXPECT_EQ(large_writes_in_loops(plan_of(c.module())), 0);
}

TEST(ControlFlow, ValuesThatAreStillNeededAreNotOverwritten) {
  Cases c;
  const Value x = c.apply(Op::neg, {c.open_input({n(), 4})});
  const Value y = c.apply(Op::exp, {x});
  const Values results = repeat(c, n(), {x, y, y, x}, {x}, [](Builder& b, Value i, const Values& v) {
    const Value changed = with_row(b, v[0], i, b.gather(v[4], b.filled(DType::i32, {1}, 0), 0));
    const Value reversed = b.slice(v[2], 0, n() - 1, n(), -1);
    return Values{v[1], b.apply(Op::sub, {changed, v[0]}), reversed, v[0]};
  });
  for (const Value result : results) c.output(result);
  c.output(y);
  for (const bool bounded : {false, true}) c.expect_compiled_matches_at(host(), lengths(), bounded);
}

TEST(ControlFlow, ShapesChangeInNestedLoopsAndBranches) {
  Cases c;
  const Values results = repeat(c, 4, {c.open_input({n(), 2})}, {}, [](Builder& b, Value i, const Values& v) {
    return branch(
        b, is_odd(b, i), v,
        [](Builder& inner, const Values& a) { return Values{inner.transpose(inner.apply(Op::abs, {a[0]}), {1, 0})}; },
        [](Builder& inner, const Values& a) {
          return repeat(inner, 2, a, {}, [](Builder& innermost, Value /*i*/, const Values& u) {
            return Values{innermost.concat({innermost.apply(Op::neg, {u[0]}), u[0]}, 1)};
          });
        });
  });
  c.output(results[0]);
  c.output(vector_of(c, c.shape(results[0]), DType::i32));
  c.expect_compiled_matches_at(host(), lengths());
  const std::string text = print_module(c.module());
  EXPECT_EQ(print_module(parse_module(text)), text);
}

TEST(ControlFlow, ValuesThatNothingNeedsLeaveTheLoop) {
  Cases c;
  const Value x = c.input({3});
  c.output(repeat(c, 5, {x, x, x}, {x}, [](Builder& b, Value /*i*/, const Values& v) {
    return Values{v[1], b.apply(Op::neg, {v[1]}), b.apply(Op::exp, {v[3]})};
  })[0]);
  const Graph graph = remove_dead_code(c.module().functions[0].body);
  EXPECT_EQ(graph.nodes().back().inputs.size(), 3);
  c.expect_compiled_matches(host());
}

Value counted_prefix(Cases& c, Value x) {
  const Value count = c.reduce(Op::reduce_sum, c.cast(c.apply(Op::less, x, 0), DType::i32), {0});
  return c.slice(x, 0, 0, to_count(c, count, c.shape(x)[0]));
}

TEST(DynamicMemory, BoundsLeaveNothingToThePool) {
  Cases c;
  const Value x = c.open_input({n()});
  // The whole's size is not known until after its first part is.
  const Value early = c.apply(Op::exp, {x});
  c.output(
      c.reduce(Op::reduce_sum, c.concat({c.weights({1}), early, c.apply(Op::neg, {counted_prefix(c, x)})}, 0), {0}));
  c.output(counted_prefix(c, x));
  for (const bool bounded : {false, true}) c.expect_compiled_matches_at(host(), lengths(), bounded);
  Module module = c.module();
  EXPECT_GT(plan_of(module).pool_blocks, 0);
  module.dims = {{"n", 1, 512}};
  EXPECT_EQ(plan_of(module).pool_blocks, 0);
}

TEST(DynamicMemory, AChainTakesTurnsInTwoBlocks) {
  Cases c;
  Value x = c.open_input({n(), 8});
  for (int layer = 0; layer < 10; ++layer) x = c.emit(Op::matmul, {x, c.weights({8, 8})}, MatMulAttrs{});
  c.output(x);
  const Plan plan = plan_of(c.module());
  EXPECT_EQ(plan.pool_blocks, 2);
  EXPECT_EQ(plan.kernels.size(), 1);
}

TEST(DynamicExecutor, ForcingItChangesNoKernel) {
  Cases c;
  c.output(
      c.emit(Op::softmax, {c.emit(Op::matmul, {c.input({3, 9}), c.weights({9, 20})}, MatMulAttrs{})}, AxesAttrs{{1}}));
  const Plan forced = plan_of(c.module(), {.executor = "dynamic"});
  EXPECT_TRUE(forced.entries[0].dynamic);
  EXPECT_FALSE(plan_of(c.module()).entries[0].dynamic);
  for (const Launch& launch : forced.entries[0].launches) EXPECT_TRUE(launch.arguments.empty());
  c.expect_compiled_matches(host(), {.executor = "dynamic"});
}

TEST(DynamicExecutor, ForcingTheStaticOneSaysWhatWouldDo) {
  const auto refusal = [](const Cases& c) { return error_of([&] { plan_of(c.module(), {.executor = "static"}); }); };
  Cases open;
  open.output(open.open_input({n(), 3}));
  EXPECT_THAT(refusal(open), testing::AllOf(HasSubstr("--shape input 0=Nx3"), HasSubstr("--dim n=N")));
  Cases counted;
  counted.output(counted_prefix(counted, counted.input({4})));
  EXPECT_THAT(refusal(counted), HasSubstr("depends on data"));
}

struct BadRun {
  std::string graph;
  Ints first_size;
  Ints second;
  std::string message;
};

TEST(DynamicExecutor, ShapesThatDisagreeFailTheRunAndNoMore) {
  const BadRun runs[] = {
      {"%y = add(%a, %b)", {3}, {1, 1}, "the shapes [3] and [2] do not broadcast"},
      {"%y = reshape(%a) {shape=[m]}", {3}, {1, 1}, "cannot reshape [3] to [2]"},
      {"%y = ensure_shape(%a) {shape=[m]}", {1}, {1, 1}, "disagree"},
      {"%y = slice(%a) {starts=[0], sizes=[m], steps=[1]}", {1}, {1, 1}, "leaves"},
      {"%y = pad(%a) {before=[n - m], after=[0]}", {1}, {1, 1}, "negative"},
      {"%y = gather(%a, %b)", {2}, {1, 2}, "out of range"},
      {"%y = gather(%a, %b)", {0}, {0}, "empty axis"},
      {"%y, %i = top_k(%a) {count=m}", {1}, {1, 1}, "cannot take the largest"},
      {"%s = reduce_min(%b) {axes=[0]} bind_extents(%s) {symbols=[k]} %y = broadcast(%s) {shape=[k]}",
       {1},
       {-1},
       "negative"},
      {"%s = reduce_min(%b) {axes=[0]} bind_extents(%s) {symbols=[k]} %y = broadcast(%s) {shape=[k * k * k]}",
       {1},
       {1 << 30},
       "too large"},
      {"%t = cast(%b) {to=bool} require(%t) {failure=\"it is zero\"} %y = neg(%a)", {1}, {1, 0}, "it is zero"},
  };
  for (const auto& [graph, first_size, second, message] : runs) {
    SCOPED_TRACE(graph);
    const Module module = parse_graph("(%a: int64[n], %b: int64[m]) { " + graph + " return (%y) }", 2);
    const Tensors bad = {Tensor::filled(DType::i64, first_size, 1), integers(DType::i64, second)};
    const Tensors good = {integers(DType::i64, {5, 6}), integers(DType::i64, {1, 1})};
    Instance instance(Compilation(module, host().target, {}).library().load(), with_threads(1));
    EXPECT_THAT(error_of([&] { instance.run(bad); }), HasSubstr(message));
    EXPECT_NE(error_of([&] { Interpreter(module).run(module.functions[0], bad); }), "no error");
    EXPECT_EQ(instance.run(good), Interpreter(module).run(module.functions[0], good));
  }
}

}  // namespace
}  // namespace kiln::test
