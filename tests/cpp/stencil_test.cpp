// Contractions and windows against the interpreter, at sizes around every tile's edge.
#include "harness/random_graph.h"
#include "support/text.h"

namespace kiln::test {
namespace {

class Stencils : public OnEveryMachine {
 protected:
  /// One each side of every whole number of vectors that a tile can have.
  static Ints channel_counts() {
    Ints counts = {1, 2, 3, 5};
    for (const int vectors : {1, 2, 3, 4, 8})
      counts.insert(counts.end(), {vectors * lanes() - 1, vectors * lanes(), vectors * lanes() + 1});
    return counts;
  }

  /// Every width and every channel count: all pairs in the long sweep, and else each at least once.
  static void for_each_size(const std::function<void(int64_t, int64_t)>& add) {
    const Ints widths = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 17, 25, 29, 43};
    const Ints channels = channel_counts();
    for (size_t i = 0; i < widths.size(); ++i) {
      for (size_t j = 0; j < channels.size(); ++j) {
        if (full_sweeps() || j == i * 7 % channels.size()) add(widths[i], channels[j]);
      }
    }
  }

  static WindowAttrs same_3x3(int64_t stride) { return {{3, 3}, {stride, stride}, {1, 1}, {1, 1}, {1, 1}}; }

  Value finish(Value sums) {
    const Ints extents = c.type(sums).extents();
    return c.clamp(c.apply(Op::add, {c.apply(Op::add, {sums, c.weights({extents.back()})}), c.input(extents)}), -1, 6);
  }

  void convolve(const Ints& image, int64_t filters, const WindowAttrs& window, Op op = Op::conv) {
    const Ints filter = {filters, window.size[0], window.size[1], image[3] / window.groups};
    const Value sums = c.emit(op, {c.input(image), c.chance(85) ? c.weights(filter) : c.input(filter)}, window);
    c.output(finish(sums), fmt::format("image {}, filter {}", to_string(image), to_string(filter)));
  }

  Cases c;
};

TEST_P(Stencils, Pointwise) {
  for_each_size([&](int64_t width, int64_t channels) { convolve({1, 1, width, c.between(1, 21)}, channels, {}); });
  c.expect_compiled_matches(machine());
}

TEST_P(Stencils, Padded) {
  for_each_size([&](int64_t width, int64_t channels) {
    convolve({1, 3, width, c.between(1, 7)}, channels, same_3x3(c.between(1, 2)));
  });
  c.expect_compiled_matches(machine());
}

TEST_P(Stencils, Depthwise) {
  for_each_size([&](int64_t width, int64_t channels) {
    WindowAttrs window = same_3x3(c.between(1, 2));
    window.groups = channels;
    convolve({1, 3, width, channels}, channels, window);
  });
  c.expect_compiled_matches(machine());
}

TEST_P(Stencils, Pools) {
  for_each_size([&](int64_t width, int64_t channels) {
    c.output(c.emit(c.pick<Op>({Op::max_pool, Op::avg_pool}), {c.input({2, 3, width, channels})},
                    same_3x3(c.between(1, 2))));
  });
  for (const DType dtype : {DType::i8, DType::u8, DType::i16, DType::i32}) {
    for (const Op op : {Op::max_pool, Op::sum_pool}) c.output(c.emit(op, {c.input({1, 4, 5, 19}, dtype)}, same_3x3(1)));
  }
  c.expect_compiled_matches(machine());
}

TEST_P(Stencils, RandomWindows) {
  for (int i = 0; i < (full_sweeps() ? 200 : 24); ++i) {
    const auto groups = c.pick<int64_t>({1, 1, 2, 3, 9});
    const Ints image = {c.between(1, 2), c.between(1, 7), c.between(1, 30),
                        groups * (groups == 9 ? 1 : c.between(1, 6))};
    WindowAttrs window = random_window(c, image, i % 4 == 0 ? 15 : 5);
    c.output(c.emit(Op::max_pool, {c.input(image)}, window));
    window.groups = groups;
    convolve(image, groups * c.between(1, groups == 9 ? 2 : 12), window);
  }
  c.expect_compiled_matches(machine());
}

TEST_P(Stencils, Transposed) {
  for (int i = 0; i < (full_sweeps() ? 60 : 8); ++i) {
    WindowAttrs window{
        {c.between(1, 4), c.between(1, 5)}, {c.between(1, 3), c.between(1, 3)}, {c.between(1, 2), c.between(1, 2)}};
    window.pad_before = {c.between(0, 1), c.between(0, 1)};
    window.pad_after = {c.between(-2, 1), c.between(-2, 1)};
    convolve({c.between(1, 2), c.between(3, 5), c.between(3, 9), c.between(1, 5)}, c.between(1, 19), window,
             Op::conv_transpose);
  }
  c.expect_compiled_matches(machine());
}

TEST_P(Stencils, MatrixProducts) {
  const std::vector<std::pair<Ints, Ints>> batches = {
      {{1, 1}, {1, 1}}, {{2, 3}, {2, 3}}, {{2, 3}, {1, 1}}, {{1, 3}, {2, 1}}};
  for (auto [lhs, rhs] : batches) {
    for (const int64_t rows : {1, 7}) {
      const bool transposed = c.chance(50);
      const int64_t depth = c.between(1, 30);
      const int64_t columns = c.between(1, 40);
      const Value left = c.transpose(c.input({lhs[0], lhs[1], depth, rows}), {0, 1, 3, 2});
      const Ints right = {rhs[0], rhs[1], transposed ? columns : depth, transposed ? depth : columns};
      for (const Value factor : {c.weights(right), c.input(right)})
        c.output(finish(c.emit(Op::matmul, {left, factor}, MatMulAttrs{transposed})));
    }
  }
  c.output(finish(c.emit(Op::matmul, {c.input({3, 0}), c.weights({0, 5})}, MatMulAttrs{})), "an empty sum");
  c.output(c.emit(Op::matmul, {c.input({0, 4}), c.weights({4, 5})}, MatMulAttrs{}), "no rows");
  c.expect_compiled_matches(machine());
}

TEST_P(Stencils, BlocksPrefetchAndThreads) {
  Machine cramped = machine();
  cramped.target.caches = {1024, 16384};
  convolve({1, 13, 14, 40}, 9 * lanes() + 3, {});
  convolve({2, 15, 9, 24}, 5 * lanes(), same_3x3(1));
  convolve({1, 1, 1, 700}, 40 * lanes() + 1, {});
  WindowAttrs depthwise = same_3x3(1);
  depthwise.groups = 100;
  convolve({1, 30, 31, 100}, 100, depthwise);
  c.expect_compiled_matches(cramped);
}

TEST_P(Stencils, LongFiltersGoInParts) {
  Machine cramped = machine();
  cramped.target.caches.level2 = 16384;
  const Value product = c.emit(Op::matmul, {c.input({17, 9001}), c.weights({9001, 33})}, MatMulAttrs{});
  const Value sums = c.emit(Op::conv, {c.input({1, 9, 9, 600}), c.weights({32, 3, 3, 600})}, same_3x3(2));
  c.output(c.apply(Op::max, c.apply(Op::add, {product, c.weights({33})}), 0));
  c.output(c.apply(Op::add, {sums, c.input({1, 5, 5, 32})}));
  EXPECT_GT(c.plan().entries[0].launches.size(), 2);
  c.expect_compiled_matches(cramped);
}

KILN_ON_FLOAT_MACHINES(Stencils);

}  // namespace
}  // namespace kiln::test
