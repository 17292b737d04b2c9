// Maps and reductions against the interpreter.
#include <cmath>

#include "harness/cases.h"
#include "support/text.h"

namespace kiln::test {
namespace {

const double kNan = std::nan("");
constexpr DType kIntegerTypes[] = {DType::i8,  DType::u8,  DType::i16, DType::u16,
                                   DType::i32, DType::u32, DType::i64, DType::u64};

class Grids : public OnEveryMachine {
 protected:
  static Ints lengths() {
    const int64_t l = lanes();
    return {1, 2, 3, l - 1, l, l + 1, 2 * l - 1, 2 * l, 2 * l + 1, 4 * l - 1, 4 * l, 4 * l + 1, 9 * l + 2};
  }

  Cases c;
};

TEST_P(Grids, MapsOfEveryLength) {
  for (const int64_t length : lengths()) {
    c.output(c.apply(Op::add, {c.input({length}), c.input({length})}));
    c.output(c.apply(Op::sigmoid, {c.apply(Op::mul, {c.input({5, 1, length}), c.input({3, 1})})}));
    c.output(c.apply(Op::add, {c.input({2, length}, DType::u8), c.input({length}, DType::u8)}));
  }
  c.output(c.apply(Op::mul, {c.input(Ints{}), c.input(Ints{})}), "scalars");
  c.output(c.apply(Op::mul, {c.input({0, 3}), c.input({3})}), "nothing");
  c.output(c.apply(Op::tanh, {c.input({100'003})}), "enough for threads");
  c.expect_compiled_matches(machine());
}

TEST_P(Grids, Reductions) {
  for (const int64_t length : lengths()) {
    const Op op = c.pick<Op>({Op::reduce_sum, Op::reduce_max, Op::reduce_min, Op::mean});
    c.output(c.reduce(op, c.input({3, length}), {1}), "along the vectors");
    c.output(c.reduce(op, c.input({2, 5, length}), {1}), "across the vectors");
  }
  for (const Ints& axes : std::vector<Ints>{{}, {0}, {0, 2}, {1, 3}, {0, 1, 2, 3}}) {
    c.output(c.reduce(Op::reduce_sum, c.input({2, 3, 4, 19}), axes), to_string(axes));
    c.output(c.reduce(Op::reduce_product, c.input({2, 3, 4, 19}, DType::i32), axes), to_string(axes));
  }
  c.output(c.reduce(Op::reduce_max, c.input({3, 37}, DType::boolean), {1}));
  c.output(c.reduce(Op::reduce_min, c.input({3, 37}, DType::u64), {0}));
  c.output(c.reduce(Op::reduce_max, c.input({3, 0}), {1}), "of nothing");
  c.output(c.reduce(Op::softmax, c.input({50, 3}), {1}));
  c.output(c.reduce(Op::log_softmax, c.input({2, 1001}), {1}));
  c.expect_compiled_matches(machine());
}

TEST_P(Grids, LongSumsStayAccurate) {
  c.output(c.reduce(Op::mean, c.input(Tensor::filled(DType::f32, {1, 512, 512, 4}, 0.1)), {1, 2}));
  c.expect_compiled_matches(machine());
}

TEST_P(Grids, IntegerArithmetic) {
  for (const DType dtype : kIntegerTypes) {
    const int64_t lowest = is_signed_integer(dtype) ? int64_t{-1} << (8 * size_of(dtype) - 1) : 0;
    const Value x = c.concat({c.input(integers(dtype, {lowest, lowest, 7, -7, 0})), c.input({14}, dtype)}, 0);
    const Value y = c.concat({c.input(integers(dtype, {-1, 0, 0, 2, 0})), c.input({14}, dtype)}, 0);
    Values results = {c.apply(Op::abs, {x}), c.apply(Op::neg, {x}), c.clamp(x, 3, 100)};
    for (const Op op : {Op::sub, Op::mul, Op::div, Op::max, Op::min}) results.push_back(c.apply(op, {x, y}));
    for (const Op op : {Op::less, Op::less_equal, Op::equal})
      results.push_back(c.apply(Op::select, {c.apply(op, {x, y}), x, results[1]}));
    c.output(c.concat(results, 0));
  }
  c.expect_compiled_matches(machine());
}

TEST_P(Grids, Rescale) {
  Ints multipliers;
  Ints shifts;
  for (int64_t shift = -31; shift <= 30; ++shift) {
    multipliers.push_back(shift % 3 == 0 ? 1 << 30 : c.between(0, INT32_MAX));
    shifts.push_back(shift);
  }
  const Value small = c.input(integers(DType::i32, {0, 1, -1, 2, -2, 6, -6, INT32_MAX, INT32_MIN}));
  const Value x = c.reshape(c.concat({small, c.input({40}, DType::i32)}, 0), {49, 1});
  for (const Rounding rounding : {Rounding::once, Rounding::twice}) {
    c.output(c.apply(Op::rescale,
                     {x, c.input(integers(DType::i32, multipliers)), c.input(integers(DType::i32, shifts))},
                     RescaleAttrs{rounding}));
  }
  c.expect_compiled_matches(machine());
}

TEST_P(Grids, Casts) {
  const Value edges =
      c.input(floats({21}, {0,     -0.0,    0.5,       -0.9, 1.5,  -2.5, 127.9, 128,      -129,      255.5, 65504,
                            65520, 0x1p-24, 0x1.8p-25, 3e9,  -3e9, 1e19, -1e19, HUGE_VAL, -HUGE_VAL, kNan}));
  for (int code = 0; code <= static_cast<int>(DType::f64); ++code) {
    const auto dtype = static_cast<DType>(code);
    c.output(c.cast(edges, dtype));
    for (const DType to : {DType::f32, DType::i16})
      c.output(c.cast(c.input({11}, dtype), to), std::string(name_of(dtype)));
  }
  c.expect_compiled_matches(machine(), {}, 0);
}

TEST_P(Grids, EveryFloat16WidensAndNarrowsExactly) {
  const Tensor all_bits = integers(DType::u16, iota(65536));
  const Value wide = c.cast(c.input(Tensor(DType::f16, {65536}, all_bits.bytes())), DType::f32);
  c.output(wide);
  // Nudged onto ties and to either side of them.
  c.output(c.cast(c.apply(Op::mul, {wide, c.input(floats({4, 1}, {1, 1 + 0x1p-11, 1 + 0x1p-12, 1.5}))}), DType::f16));
  c.expect_compiled_matches(machine(), {}, 0);
}

TEST_P(Grids, Gathers) {
  for (const int64_t axis : {0, 1, 2}) {
    Ints positions;
    for (int i = 0; i < 22; ++i) positions.push_back(c.between(0, 4));
    const Tensor indices = integers(axis == 0 ? DType::i64 : DType::i32, positions).reshaped({2, 11});
    for (const Value index : {c.constant(indices), c.input(indices)})
      c.output(c.gather(c.input({5, 5, 19}), index, axis));
  }
  c.output(c.gather(c.input({256}, DType::i8), c.input({37}, DType::u8), 0), "a table");
  c.expect_compiled_matches(machine());
}

TEST_P(Grids, NanWinsEveryComparisonInEveryLane) {
  const int64_t length = 2 * lanes() + 3;
  std::vector<double> diagonal(length * length, 0.5);
  for (int64_t i = 0; i < length; ++i) diagonal[i * length + i] = kNan;
  const Value x = c.input(floats({1, length, length, 1}, diagonal));
  const Value other = c.input({1, length, length, 1});
  for (const Op op : {Op::max, Op::min}) {
    c.output(c.apply(op, {x, other}));
    c.output(c.apply(op, {other, x}));
    c.output(c.apply(op, other, kNan));
  }
  c.output(c.clamp(x, 0, 0.25));
  for (const int64_t axis : {1, 2}) {
    for (const Op op : {Op::reduce_max, Op::reduce_min}) c.output(c.reduce(op, x, {axis}));
  }
  c.output(c.emit(Op::max_pool, {c.reshape(x, {1, 1, length, length})}, WindowAttrs{.size = {1, 3}}));
  ASSERT_TRUE(std::isnan(c.interpret()[1].real(0)));
  c.expect_compiled_matches(machine());
}

KILN_ON_FLOAT_MACHINES(Grids);

}  // namespace
}  // namespace kiln::test
