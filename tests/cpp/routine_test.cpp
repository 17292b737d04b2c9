#include "harness/cases.h"

namespace kiln::test {
namespace {

void output_all(Cases& cases, Op op, Values operands, Attributes attributes = {}) {
  const std::string description = fmt::format("{} of {}", name_of(op), to_string(cases.type(operands[0])));
  for (const Value result : cases.emit_all(op, std::move(operands), std::move(attributes)))
    cases.output(result, description);
}

void add_every_type(Cases& cases) {
  using enum DType;
  const Value rows = cases.input(integers(i32, {3, 0, 3, 1, 3}));
  for (const DType dtype : {i8, u8, i16, u16, i32, u32, i64, u64, f32}) {
    const Value x = cases.input({4, 21}, dtype);
    const Value updates = cases.input({5, 21}, dtype);
    output_all(cases, Op::cumulative_sum, {x}, AxisAttrs{cases.between(0, 1)});
    output_all(cases, Op::top_k, {x}, CountAttrs{cases.between(1, 21)});
    for (const Update update : {Update::replace, Update::add, Update::mul, Update::max, Update::min})
      output_all(cases, Op::scatter, {x, rows, updates}, ScatterAttrs{update});
  }
}

TEST(Routines, MatchTheInterpreterOnBothArchitectures) {
  Cases cases;
  add_every_type(cases);
  for (const Ints& extents : {Ints{3, 1}, Ints{2}, Ints{40, 256}})
    output_all(cases, Op::fft, {cases.input(extents), cases.input(extents)});

  const auto number = [&](double value) { return cases.scalar(DType::f32, value); };
  const Value shared_boxes = cases.broadcast(cases.input({300, 4}), {60, 300, 4});
  output_all(cases, Op::suppress_boxes, {shared_boxes, cases.input({60, 300}), number(0.3), number(0), number(0)},
             CountAttrs{20});
  output_all(cases, Op::suppress_boxes,
             {cases.input({2, 3, 30, 4}), cases.input({2, 3, 30}), number(0.6), number(0.1), number(0.4)},
             CountAttrs{20});
  // Routines are built for each architecture's plainest CPU, whatever the target.
  for (const Machine& machine : machines()) {
    if (machine.name == "sse2" || machine.name == "neon") cases.expect_compiled_matches(machine);
  }
}

TEST(Routines, TakeEmptyOperands) {
  Cases cases;
  const Value none = cases.input({3, 0});
  const Value zero = cases.scalar(DType::f32, 0);
  output_all(cases, Op::cumulative_sum, {none}, AxisAttrs{1});
  output_all(cases, Op::top_k, {none}, CountAttrs{0});
  output_all(cases, Op::scatter, {cases.input({2, 3}), cases.input({0}, DType::i32), cases.input({0, 3})},
             ScatterAttrs{});
  output_all(cases, Op::suppress_boxes, {cases.input({3, 0, 4}), none, zero, zero, zero}, CountAttrs{2});
  cases.expect_compiled_matches(machines().front());
}

}  // namespace
}  // namespace kiln::test
