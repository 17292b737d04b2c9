// The shaders against the interpreter, on Mesa's lavapipe with the validation layer watching.
#include <sys/utsname.h>

#include <cmath>
#include <cstdlib>
#include <limits>

#include "codegen/resolve_target.h"
#include "driver/pipeline.h"
#include "harness/random_graph.h"
#include "offload/vulkan/windows.h"
#include "support/text.h"

namespace kiln::test {
namespace {

using runtime::vulkan::Description;
using runtime::vulkan::Memory;

CompileOptions on_device() { return {.offload = "vulkan:force:require"}; }
constexpr double kInfinity = std::numeric_limits<double>::infinity();

class Vulkan : public testing::Test {
 protected:
  // NOLINTBEGIN(concurrency-mt-unsafe): no other thread runs between tests.
  static void SetUpTestSuite() {
    utsname system{};
    uname(&system);
    setenv("VK_ICD_FILENAMES", fmt::format("/usr/share/vulkan/icd.d/lvp_icd.{}.json", system.machine).c_str(), 1);
    setenv("VK_INSTANCE_LAYERS", "VK_LAYER_KHRONOS_validation", 1);
    setenv("VK_LAYER_ENABLES", "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT", 1);
    setenv("KILN_VISIBLE_DEVICES", "0", 1);
  }

  static void expect_valid(std::string_view spirv) {
    const TemporaryDirectory folder;
    write_file(folder / "shader.spv", spirv);
    const std::string command = fmt::format("spirv-val --target-env vulkan1.1 '{}'", (folder / "shader.spv").string());
    EXPECT_EQ(std::system(command.c_str()), 0);  // NOLINT(bugprone-command-processor): the path is the test's own.
  }
  // NOLINTEND(concurrency-mt-unsafe)

  static Machine host() { return {"host", codegen::resolve_target("host"), Machine::Way::native}; }

  /// Nothing is left to the CPU, every shader is valid, and the layer has nothing to say.
  static void expect_device_matches(const Cases& cases, double tolerance = 1e-5) {
    Compilation compilation(cases.module(), host().target, on_device());
    for (const Node& node : compilation.optimized().functions[0].body.nodes()) {
      if (node.op == Op::constant) continue;
      ASSERT_EQ(name_of(node.op), "offload");
      const Graph& graph = compilation.optimized().functions[0].body;
      const Description description(graph.constant(node.inputs.back())->bytes().data());
      for (const auto& shader : std::span(description.shaders, description.header->shader_count))
        expect_valid({description.at(shader), static_cast<size_t>(shader.size)});
    }
    testing::internal::CaptureStdout();
    const std::string error = error_of([&] { cases.expect_compiled_matches(host(), on_device(), tolerance); });
    EXPECT_EQ(testing::internal::GetCapturedStdout(), "");
    EXPECT_EQ(error, "no error");
  }

  /// Each of both lists at least once, or in the long sweep with three partners.
  static void for_pairs(const Ints& first, const Ints& second, const std::function<void(int64_t, int64_t)>& add) {
    for (size_t round = 0; round < (full_sweeps() ? 3 : 1); ++round) {
      for (size_t i = 0; i < std::max(first.size(), second.size()); ++i)
        add(first[i % first.size()], second[(i + 2 * round) % second.size()]);
    }
  }

  static WindowAttrs same_3x3(int64_t stride, int64_t groups = 1) {
    return {{3, 3}, {stride, stride}, {1, 1}, {1, 1}, {1, 1}, groups};
  }

  void convolve(const Ints& image, int64_t filters, const WindowAttrs& window, Op op = Op::conv) {
    const Ints filter = {filters, window.size[0], window.size[1], image[3] / window.groups};
    const Value sums = c.emit(op, {c.input(image), c.chance(85) ? c.weights(filter) : c.input(filter)}, window);
    const Value biased = c.apply(Op::add, {sums, c.weights({filters})});
    c.output(c.clamp(c.apply(Op::add, {biased, c.input(c.type(sums).extents())}), -1, 6),
             fmt::format("image {}, filter {}", to_string(image), to_string(filter)));
  }

  Cases c;
};

TEST_F(Vulkan, ProductsAroundEveryTileEdge) {
  const Ints depths = {1, 3, 4, 15, 16, 17, 32, 33, 20};
  size_t next = 0;
  for_pairs({1, 7, 8, 9, 31, 32, 33, 63, 64, 65, 127, 128, 129}, {65, 64, 63, 33, 32, 31, 17, 16, 9, 5, 4, 3, 1},
            [&](int64_t pixels, int64_t channels) {
              convolve({1, 1, pixels, depths[next++ % depths.size()]}, channels, {});
            });
  expect_device_matches(c);
}

TEST_F(Vulkan, ProductsLargeEnoughForEachRegisterTile) {
  for (const int64_t pixels : {255, 513, 1023, 1025}) convolve({1, 1, pixels, pixels % 4 + 3}, 252, {});
  convolve({1, 1, 16385, 2}, 7, {});
  expect_device_matches(c);
}

TEST_F(Vulkan, Convolutions) {
  convolve({2, 9, 7, 8}, 12, same_3x3(1));
  convolve({1, 9, 10, 3}, 5, same_3x3(2));
  convolve({1, 2, 2, 12}, 9, same_3x3(1));
  convolve({1, 6, 5, 12}, 9, same_3x3(1, 3));
  convolve({1, 6, 6, 8}, 4, {{1, 1}, {2, 2}});
  convolve({1, 3, 4, 4}, 6, same_3x3(2), Op::conv_transpose);
  convolve({1, 4, 3, 3}, 2, {{1, 2}, {2, 1}}, Op::conv_transpose);
  for (int i = 0; i < (full_sweeps() ? 20 : 2); ++i) {
    const Ints image = {c.between(1, 2), c.between(1, 9), c.between(1, 19), c.between(1, 9)};
    convolve(image, c.between(1, 19), random_window(c, image));
  }
  expect_device_matches(c);
}

TEST_F(Vulkan, BatchedProductsOfTwoInputs) {
  c.output(c.emit(Op::matmul, {c.input({2, 3, 9, 8}), c.input({2, 3, 10, 8})}, MatMulAttrs{true}));
  c.output(c.emit(Op::matmul, {c.transpose(c.input({3, 5, 11}), {0, 2, 1}), c.input({1, 5, 6})}, MatMulAttrs{}));
  c.output(c.emit(Op::matmul, {c.input({4, 1, 700}), c.input({4, 700, 3})}, MatMulAttrs{}));
  expect_device_matches(c);
}

TEST_F(Vulkan, DepthwiseAndPools) {
  for_pairs({1, 2, 5, 8}, {8, 3, 4, 5}, [&](int64_t width, int64_t channels) {
    convolve({1, 4, width, channels}, channels, same_3x3(c.between(1, 2), channels));
    c.output(c.emit(c.pick<Op>({Op::max_pool, Op::avg_pool}), {c.input({2, 3, width, channels})},
                    same_3x3(c.between(1, 2))));
  });
  convolve({1, 5, 5, 3}, 6, same_3x3(1, 3));
  convolve({1, 3, 30, 4}, 4, {{2, 9}, {1, 2}, {1, 2}, {0, 4}, {1, 4}, 4});
  // Enough work for two and for four pixels to each invocation.
  convolve({1, 34, 61, 16}, 16, same_3x3(1, 16));
  c.output(c.emit(Op::max_pool, {c.input({1, 130, 261, 5})}, same_3x3(2)));
  expect_device_matches(c);
}

TEST_F(Vulkan, ReductionsAndRows) {
  for_pairs({1, 3, 129, 2, 65}, {513, 7, 8, 1027, 33}, [&](int64_t rows, int64_t length) {
    c.output(c.reduce(c.pick<Op>({Op::softmax, Op::log_softmax}), c.input({rows, length}), {1}));
    c.output(
        c.reduce(c.pick<Op>({Op::mean, Op::reduce_max, Op::reduce_min}), c.input({length, rows}), {c.between(0, 1)}));
  });
  const Value x = c.input({5, 70});
  const Value centred = c.apply(Op::sub, {x, c.reduce(Op::mean, x, {1})});
  const Value variance = c.reduce(Op::mean, c.apply(Op::mul, {centred, centred}), {1});
  c.output(c.apply(Op::div, {centred, c.apply(Op::sqrt, {c.apply(Op::add, variance, 1e-5)})}));
  c.output(c.reduce(Op::reduce_sum, c.apply(Op::abs, {c.input({6, 45})}), {1}));
  c.output(c.reduce(Op::reduce_product, c.input({3, 5, 4, 6}), {0, 2}));
  c.output(c.reduce(Op::mean, c.input({1, 7, 7, 24}), {1, 2}));
  expect_device_matches(c);
}

TEST_F(Vulkan, TheLongestSumKeepsItsDigits) {
  const Value tenths = c.input(Tensor::filled(DType::f32, {1 << 20}, 0.1));
  c.output(c.reduce(Op::reduce_sum, tenths, {0}));
  expect_device_matches(c);
}

TEST_F(Vulkan, EveryFunctionOverItsRange) {
  const auto sweep = [&](double low, double high) {
    std::vector<double> values;
    for (int i = 0; i <= 400; ++i) values.push_back(low + (high - low) * i / 400);
    return c.input(floats({401}, values));
  };
  const auto apply = [&](Op op, const Values& operands) { c.output(c.apply(op, operands), std::string(name_of(op))); };
  const Value wide = sweep(-25, 25);
  const Value tiny = sweep(-1e-3, 1e-3);
  for (const Op op : {Op::tanh, Op::erf, Op::sin, Op::cos, Op::sigmoid, Op::exp}) {
    apply(op, {wide});
    apply(op, {tiny});
  }
  for (const Op op : {Op::floor, Op::ceil, Op::round, Op::neg}) apply(op, {wide});
  for (const double scale : {1e6, 1e20, 3e38}) apply(Op::sin, {sweep(-scale, scale)});
  for (const Value positive : {sweep(0.999, 1.001), sweep(1e-6, 3)}) apply(Op::log, {positive});
  apply(Op::pow, {sweep(0, 4), sweep(0, 3)});
  c.output(c.apply(Op::pow, wide, 3));
  expect_device_matches(c);
}

TEST_F(Vulkan, QuotientsAreCorrectlyRounded) {
  std::vector<double> multiples;
  std::vector<double> divisors;
  for (int i = 0; i < 20000; ++i) {
    divisors.push_back(static_cast<double>(c.between(1, 4000)));
    multiples.push_back(divisors.back() * static_cast<double>(c.between(-4000, 4000)));
  }
  c.output(c.apply(Op::div, {c.input(floats({20000}, multiples)), c.input(floats({20000}, divisors))}));
  c.output(c.apply(Op::div, {c.input({20000}), c.input({20000})}));
  expect_device_matches(c, 0);
}

TEST_F(Vulkan, SeveralSubmissions) {
  Value x = c.input({1, 1, 3, 4});
  for (int i = 0; i < 300; ++i) x = c.apply(Op::add, c.emit(Op::max_pool, {x}, same_3x3(1)), 1);
  c.output(x);
  expect_device_matches(c);
}

TEST_F(Vulkan, NanAndInfinityPassThrough) {
  const std::vector<double> odd = {std::nan(""), kInfinity, -kInfinity, 0, -2, 1, 0.5, -1};
  const Value x = c.input(floats({1, 1, 8, 1}, odd));
  for (const Op op : {Op::sqrt, Op::log, Op::exp, Op::tanh, Op::erf, Op::sigmoid, Op::sin})
    c.output(c.apply(op, {x}), std::string(name_of(op)));
  c.output(c.clamp(x, 0, 6));
  c.output(c.apply(Op::log, {c.apply(Op::sigmoid, {x})}));
  const Value y = c.input(floats({1, 1, 1, 8}, odd));
  for (const Op op : {Op::max, Op::min, Op::div, Op::pow, Op::equal, Op::less})
    c.output(c.apply(op, {x, y}), std::string(name_of(op)));
  c.output(c.emit(Op::max_pool, {x}, WindowAttrs{{1, 2}}));
  c.output(c.reduce(Op::reduce_min, x, {2}));
  expect_device_matches(c);
}

TEST_F(Vulkan, MasksAndMovement) {
  const Value x = c.input({3, 7});
  const Value mask = c.apply(Op::min, {c.apply(Op::less_equal, x, 0.25), c.input({3, 1}, DType::boolean)});
  c.output(c.concat({mask, c.apply(Op::max, {mask, c.cast(c.apply(Op::floor, {x}), DType::boolean)})}, 1));
  c.output(c.apply(Op::select, {mask, x, c.cast(c.input({7}, DType::boolean), DType::f32)}));
  c.output(c.gather(c.input({5, 8}), Ints{4, 0, 0, 2}, 0));
  c.output(c.gather(x, Ints{6, 1, 3, 3, 0}, 1));
  c.output(c.emit(Op::pad, {c.slice(x, 1, 6, 4, -2)}, PadAttrs{{1, 0}, {0, 3}, -1.5}));
  c.output(c.emit(Op::resize, {c.input({1, 3, 4, 4})}, ResizeAttrs{{7, 5}, Coordinates::half_pixel}));
  expect_device_matches(c);
}

TEST_F(Vulkan, MoreOperandsThanArePushed) {
  Value x = c.input({9});
  for (int i = 0; i < 20; ++i) x = c.apply(Op::select, {c.weights({9}, DType::boolean), c.weights({9}), x});
  c.output(c.apply(Op::add, {x, c.input({9})}));
  expect_device_matches(c);
}

TEST_F(Vulkan, RandomGraphs) {
  for (uint32_t seed = 0; seed < (full_sweeps() ? 40 : 3); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Cases cases(seed);
    add_random_graph(cases, 14);
    expect_device_matches(cases, 1e-4);
  }
}

TEST(VulkanWindows, SplitOnlyWhereOneWouldBeTooWide) {
  constexpr int64_t kLarge = 100 << 20;
  const auto widths = [](const std::vector<vulkan::Window>& tensors) {
    const std::vector<vulkan::Window> windows = vulkan::choose_windows(tensors);
    for (const vulkan::Window& tensor : tensors)
      EXPECT_TRUE(std::ranges::any_of(windows, [&](const auto& window) { return vulkan::contains(window, tensor); }));
    Ints sizes;
    for (const vulkan::Window& window : windows) sizes.push_back(window.range.size);
    return sizes;
  };
  EXPECT_EQ(widths({{Memory::arena, {320, 64}}, {Memory::weights, {0, 0}}, {Memory::arena, {1024, 4}}}),
            (Ints{1024, 256}));
  EXPECT_EQ(widths({{Memory::arena, {2 * kLarge, kLarge}},
                    {Memory::arena, {0, kLarge}},
                    {Memory::weights, {0, 8}},
                    {Memory::arena, {kLarge, kLarge}}}),
            (Ints{kLarge, kLarge, kLarge, 256}));
}

}  // namespace
}  // namespace kiln::test
