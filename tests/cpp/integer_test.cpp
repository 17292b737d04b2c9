// Integer kernels against the interpreter, bit for bit, on every instruction set.
#include "harness/random_graph.h"
#include "import/common/fixed_point.h"
#include "support/text.h"

namespace kiln::test {
namespace {

class Integers : public OnEveryMachine {
 protected:
  struct Quantized {
    Value value;
    int64_t zero_point;
  };

  int64_t any_value_of(DType dtype) {
    return dtype == DType::i16
               ? 0
               : c.between(static_cast<int64_t>(lowest_of(dtype)), static_cast<int64_t>(highest_of(dtype)));
  }

  Quantized input(const Ints& extents, DType dtype) { return {c.input(extents, dtype), any_value_of(dtype)}; }

  /// int8 weights are mostly symmetric, and uint8 ones never.
  Quantized filter(const Ints& extents, DType dtype) {
    return {c.chance(85) ? c.weights(extents, dtype) : c.input(extents, dtype),
            dtype == DType::i8 && c.chance(80) ? 0 : any_value_of(dtype)};
  }

  Quantized narrow(Value centred, DType dtype) {
    const int64_t zero_point = any_value_of(dtype);
    const auto offset = static_cast<double>(zero_point);
    const Value clamped = c.clamp(centred, c.chance(50) ? 0 : lowest_of(dtype) - offset, highest_of(dtype) - offset);
    return {c.cast(c.apply(Op::add, clamped, offset), dtype), zero_point};
  }

  /// Bias and a rescale that leaves most results within the type's range.
  Quantized requantize(Value sums, int64_t terms, DType dtype) {
    const int64_t channels = c.type(sums).extents().back();
    std::vector<FixedPoint> factors(c.chance(70) ? channels : 1);
    for (FixedPoint& factor : factors)
      factor = to_fixed_point(static_cast<double>(c.between(2, 16)) / 1024 / std::sqrt(terms + 1));
    return narrow(rescale(c, c.apply(Op::add, {sums, c.cast(c.weights({channels}, DType::i16), DType::i32)}), factors),
                  dtype);
  }

  Value sums_of(Quantized x, int64_t filters, WindowAttrs window, DType weight_type, Op op = Op::conv) {
    const Quantized weights =
        filter({filters, window.size[0], window.size[1], c.type(x.value).extents()[3] / window.groups}, weight_type);
    window.input_zero_point = x.zero_point;
    window.weight_zero_point = weights.zero_point;
    return c.emit(op, {x.value, weights.value}, window);
  }

  Quantized convolve(Quantized x, int64_t filters, const WindowAttrs& window, Op op = Op::conv) {
    const DType dtype = c.dtype(x.value);
    const int64_t terms = product(window.size) * c.type(x.value).extents()[3] / window.groups;
    return requantize(sums_of(x, filters, window, dtype == DType::u8 ? DType::u8 : DType::i8, op), terms, dtype);
  }

  Quantized add(Quantized a, Quantized b) {
    const auto scaled = [&](Quantized x, double factor) {
      const Value centred = c.apply(Op::add, c.cast(x.value, DType::i32), static_cast<double>(-x.zero_point));
      return rescale(c, c.apply(Op::shift_left, centred, 20), to_fixed_point(factor));
    };
    return narrow(rescale(c, c.apply(Op::add, {scaled(a, 0.5), scaled(b, 0.37)}), to_fixed_point(1.3e-6)),
                  c.dtype(a.value));
  }

  DType any_type() { return c.pick<DType>({DType::i8, DType::i8, DType::u8, DType::u8, DType::i16}); }

  static WindowAttrs same_3x3(int64_t stride = 1, int64_t groups = 1) {
    return {{3, 3}, {stride, stride}, {1, 1}, {1, 1}, {1, 1}, groups};
  }

  Cases c{static_cast<uint32_t>(GetParam())};
};

TEST_P(Integers, TileEdges) {
  const int64_t l = lanes();
  for (int round = 0; round < (full_sweeps() ? 8 : 1); ++round) {
    for (const int64_t channels : {int64_t{1}, l - 1, l, l + 1, 2 * l, 3 * l + 2, 4 * l, 8 * l + 1}) {
      const auto width = [&] { return c.pick<int64_t>({1, 2, 5, 6, 7, 8, 12, 13, 15, 29}); };
      c.output(convolve(input({1, 1, width(), c.between(1, 70)}, any_type()), channels, {}).value, "pointwise");
      c.output(convolve(input({1, 3, width(), c.between(1, 9)}, any_type()), channels, same_3x3(c.between(1, 2))).value,
               "padded");
      c.output(
          convolve(input({1, 3, width(), channels}, any_type()), channels, same_3x3(c.between(1, 2), channels)).value,
          "depthwise");
    }
  }
  c.expect_compiled_matches(machine());
}

TEST_P(Integers, RandomWindows) {
  for (int i = 0; i < (full_sweeps() ? 100 : 10); ++i) {
    const auto groups = c.pick<int64_t>({1, 1, 2, 9});
    const Ints image = {c.between(1, 2), c.between(1, 6), c.between(1, 20),
                        groups * (groups == 9 ? 1 : c.between(1, 6))};
    WindowAttrs window = random_window(c, image, i % 4 == 0 ? 13 : 4);
    window.groups = groups;
    c.output(sums_of(input(image, any_type()), groups * c.between(1, groups == 9 ? 2 : 12), window, any_type()),
             to_string(image));
  }
  for (const DType dtype : {DType::i8, DType::u8}) {
    c.output(convolve(input({1, 3, 4, 3}, dtype), 9, {{3, 4}, {2, 2}, {1, 1}, {1, 1}}, Op::conv_transpose).value,
             "transposed");
  }
  c.expect_compiled_matches(machine());
}

TEST_P(Integers, MatrixProducts) {
  for (int i = 0; i < (full_sweeps() ? 60 : 10); ++i) {
    const int64_t depth = c.between(1, 40);
    const int64_t columns = c.between(1, 40);
    const int64_t batch = c.between(1, 2);
    const bool transposed = c.chance(50);
    const Quantized lhs = input({2, depth, c.pick<int64_t>({1, 7})}, any_type());
    const Quantized rhs = filter({batch, transposed ? columns : depth, transposed ? depth : columns}, any_type());
    c.output(c.emit(Op::matmul, {c.transpose(lhs.value, {0, 2, 1}), rhs.value},
                    MatMulAttrs{transposed, lhs.zero_point, rhs.zero_point}));
  }
  c.expect_compiled_matches(machine());
}

TEST_P(Integers, NothingSaturates) {
  for (const double weight : {127, -128}) {
    const Value weights = c.constant(Tensor::filled(DType::i8, {64, 17}, weight));
    c.output(c.emit(Op::matmul, {c.input(Tensor::filled(DType::u8, {3, 64}, 255)), weights}, MatMulAttrs{}));
    c.output(c.emit(Op::matmul, {c.input(Tensor::filled(DType::i8, {3, 64}, -128)), weights}, MatMulAttrs{false, 127}));
  }
  ASSERT_EQ(c.interpret()[0].integer(0), 64 * 255 * 127);
  c.expect_compiled_matches(machine());
}

TEST_P(Integers, RescalesWithKnownShifts) {
  const Value small = c.input(integers(DType::i32, {0, 1, -1, 2, -2, 6, -6, 12, -12, INT32_MAX, INT32_MIN}));
  const Value x = c.reshape(
      c.concat({small, c.cast(c.input({20}, DType::i16), DType::i32), c.input({20}, DType::i32)}, 0), {51, 1});
  for (const int32_t highest : {-2, -1, 0, 3}) {
    std::vector<FixedPoint> factors;
    for (int32_t shift = -31; shift <= highest; ++shift) {
      for (const int64_t multiplier : {int64_t{1} << 30, int64_t{INT32_MAX}, c.between(0, INT32_MAX)}) {
        factors.push_back({static_cast<int32_t>(multiplier), shift});
      }
    }
    c.output(rescale(c, x, factors));
    c.output(c.clamp(rescale(c, x, factors), 0, INT32_MAX));
    c.output(c.clamp(rescale(c, x, factors.back()), 0, 1000));
  }
  c.expect_compiled_matches(machine());
}

TEST_P(Integers, BitOperatorsAndTables) {
  for (const DType dtype : {DType::i8, DType::u16, DType::i32, DType::u64}) {
    const Value x = c.input({37}, dtype);
    const Value count = c.cast(c.input({37}, DType::i8), dtype);
    Values results = {c.apply(Op::leading_zeros, {c.apply(Op::shift_right, {x, count})})};
    for (const Op op : {Op::bit_and, Op::bit_or, Op::bit_xor, Op::shift_left, Op::shift_right})
      results.push_back(c.apply(op, {x, count}));
    c.output(c.concat(results, 0));
  }
  for (const DType dtype : {DType::i8, DType::u8}) {
    const Value once = c.emit(Op::table, {c.input(integers(dtype, iota(256)))}, TableAttrs{c.random({256}, DType::i8)});
    c.output(c.emit(Op::table, {c.apply(Op::add, once, 3)}, TableAttrs{c.random({256}, DType::u8)}));
  }
  c.expect_compiled_matches(machine());
}

TEST_P(Integers, DeepLayersAroundTheEdgesOfStrips) {
  Machine cramped = machine();
  cramped.target.caches.level2 = 65536;
  for (const int64_t width : {5, 16, 17, 33, 47}) {
    const int64_t depth = c.pick<int64_t>({24, 64, 96, 131, 192});
    const int64_t filters = c.pick<int64_t>({7, 16, 33, 50, 96});
    const Quantized x = input({c.between(1, 2), 3, width, depth}, c.pick<DType>({DType::i8, DType::u8}));
    c.output(convolve(x, filters, same_3x3(c.between(1, 2))).value);
    c.output(add(convolve(x, depth, {}), convolve(x, depth, same_3x3())).value);
  }
  c.expect_compiled_matches(cramped);
}

TEST_P(Integers, SumsOfEveryPairOfBytes) {
  for (int i = 0; i < 12; ++i) {
    const DType dtype = i % 2 == 0 ? DType::i8 : DType::u8;
    const auto term = [&](const Ints& extents, double factor) {
      const Value bytes = c.cast(c.input(integers(dtype, iota(256)).reshaped(extents)), DType::i32);
      const Value centred = c.apply(Op::add, bytes, static_cast<double>(-any_value_of(dtype)));
      return rescale(c, c.apply(Op::shift_left, centred, 20), to_fixed_point(factor));
    };
    // Round factors make many ties, which no line can follow on both sides of zero.
    const auto factor = [&] { return i < 2 ? 0.5 : static_cast<double>(c.between(1000, 99999)) / 199999; };
    const Value sum = c.apply(i % 3 == 0 ? Op::sub : Op::add, {term({256, 1}, 0.5), term({1, 256}, factor())});
    c.output(narrow(rescale(c, sum, to_fixed_point(factor() * 0x1p-19)), dtype).value);
  }
  EXPECT_THAT(to_string(c.plan()), testing::HasSubstr("shift_right"));
  c.expect_compiled_matches(machine());
}

TEST_P(Integers, NetworksAtEveryLevel) {
  for (const DType dtype : {DType::i8, DType::u8}) {
    const Quantized stem = convolve(input({1, 12, 11, 3}, dtype), 8, same_3x3(2));
    const Quantized block = add(convolve(convolve(convolve(stem, 24, {}), 24, same_3x3(1, 24)), 8, {}), stem);
    const Value pooled = c.emit(Op::max_pool, {block.value}, same_3x3());
    const Value padded = c.emit(Op::pad, {c.concat({pooled, block.value}, 3)}, PadAttrs{{0, 1, 0, 0}, {0, 0, 2, 0}, 7});
    c.output(convolve({padded, block.zero_point}, 5, same_3x3()).value);
    c.output(convolve(block, 8, same_3x3(1, 8)).value);
    c.output(block.value);
  }
  for (const int level : {0, 3}) c.expect_compiled_matches(machine(), {.opt_level = level});
}

KILN_ON_EVERY_MACHINE(Integers);

}  // namespace
}  // namespace kiln::test
