#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "harness/tosa_graphs.h"
#include "support/text.h"
#include "tosa/mlir.h"

namespace kiln::test {
namespace {

using namespace tosa;
using enum Opcode;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using tosa::Attributes;
using tosa::Graph;

/// Marks a rule of the specification that mlir-opt 22 does not hold graphs to.
constexpr bool kMlirOverlooks = true;

struct Case {
  std::string reason;
  Graph graph;
  bool mlir_overlooks = false;
};

Graph op(Opcode opcode, std::string_view operands, Attributes attributes = {}) {
  return one_operator(opcode, operands, std::move(attributes));
}

Attributes window(Ints kernel = {1, 1}, Ints stride = {1, 1}, Ints pad = {0, 0, 0, 0}, Ints dilation = {1, 1}) {
  return {
      .kernel = std::move(kernel), .stride = std::move(stride), .dilation = std::move(dilation), .pad = std::move(pad)};
}

/// Of fp32, from the shapes of its input, weight and output.
Graph convolution(Opcode opcode, std::string_view x, std::string_view w, std::string_view y, Attributes a = window()) {
  return op(opcode, fmt::format("fp32[{}] fp32[{}] fp32[1] fp32[1]=0 fp32[1]=0 -> fp32[{}]", x, w, y), std::move(a));
}

std::string repeated(std::string_view text, int64_t count) {
  return join(iota(count), " ", [&](int64_t) { return text; });
}

Graph nested_branches(int depth) {
  const Block leaf = passing("bool[]", {0});
  Graph graph{leaf};
  for (int i = 0; i < depth; ++i) {
    graph = with_regions(op(cond_if, "bool[] -> bool[]"), std::move(graph.main), leaf);
    graph.main.operators[0].inputs = {0, 0};
  }
  return graph;
}

Graph with_variable(Graph graph, Element element = Element::fp32) {
  graph.variables.push_back({element, {2}, {}, "v"});
  return graph;
}

Graph changed(Graph graph, const std::function<void(Block&)>& change) {
  change(graph.main);
  return graph;
}

void expect_fault(const Case& test, const Device& device, Fault::Kind kind) {
  const std::vector<Fault> faults = validate(test.graph, device).faults;
  ASSERT_THAT(faults, testing::Not(IsEmpty())) << test.reason;
  EXPECT_THAT(faults.back().reason, HasSubstr(test.reason));
  EXPECT_EQ(name_of(faults.back().kind), name_of(kind)) << test.reason;
  EXPECT_NE(faults.back().remedy, "");
}

void expect_refused(const std::vector<Case>& cases, const Device& device, Fault::Kind kind) {
  MlirOpt mlir;
  for (const Case& test : cases) {
    expect_fault(test, device, kind);
    mlir.add(test.graph, device);
  }
  const std::vector<std::string> answers = mlir.run();
  for (size_t i = 0; i < cases.size(); ++i) EXPECT_NE(answers[i].empty(), cases[i].mlir_overlooks) << cases[i].reason;
}

void expect_accepted(const std::vector<Case>& cases, const Device& device) {
  MlirOpt mlir;
  for (const Case& test : cases) {
    for (const Fault& fault : validate(test.graph, device).faults) ADD_FAILURE() << fault.reason;
    mlir.add(test.graph, device);
  }
  const std::vector<std::string> answers = mlir.run();
  for (size_t i = 0; i < cases.size(); ++i) EXPECT_NE(answers[i], "") << cases[i].reason << "\n" << mlir.errors();
}

/// Each limit of level 8K, passed by `over`.
std::vector<Case> level_cases(int64_t over) {
  const int64_t n = 8192 + over;
  const auto f = [&](std::string_view text) { return fmt::format(fmt::runtime(text), n, n + 1, n + 2); };
  const std::string list = repeated("fp32[1]", 64 + over);
  const tosa::Block identity_region = passing(list + " bool[]=0", TensorIds(64 + over, 0));
  const std::string ones = over > 0 ? "1,1,1,1,1,1,1" : "1,1,1,1,1,1";
  return {
      {"ABS has a tensor of rank 7, and level 8K allows 6", op(abs, fmt::format("fp32[{0}] -> fp32[{0}]", ones))},
      {"a tensor of 2147483648 bytes", op(bitwise_not, fmt::format("int8[{0}] -> int8[{0}]", 2147483647 + over))},
      {"a tensor of 2147483648 bytes", op(cast, fmt::format("int8[{0}] -> fp32[{0}]", 536870911 + over))},
      {"MAX_POOL2D has a kernel of 8193, and level 8K allows 8192",
       op(max_pool2d, f("fp32[1,{},1,1] -> fp32[1,1,1,1]"), window({n, 1}))},
      {"AVG_POOL2D has a stride of 8193",
       op(avg_pool2d, "fp32[1,1,1,1] fp32[1]=0 fp32[1]=0 -> fp32[1,1,1,1]", window({1, 1}, {1, n}))},
      {"CONV2D has a kernel of 8193", convolution(conv2d, f("1,1,{},1"), f("1,1,{},1"), "1,1,1,1")},
      {"CONV2D has a stride of 8193", convolution(conv2d, "1,1,1,1", "1,1,1,1", "1,1,1,1", window({}, {n, 1}))},
      {"CONV2D has a pad of 8193",
       convolution(conv2d, "1,1,1,1", "1,1,1,1", f("1,1,{1},1"), window({}, {1, 1}, {0, 0, 0, n}))},
      {"DEPTHWISE_CONV2D has a dilated kernel of 8193",
       convolution(depthwise_conv2d, "1,1,1,1", "1,1,1,1", "1,1,1,1", window({}, {1, 1}, {0, 0, 0, 0}, {n, 1}))},
      {"CONV3D has a kernel of 8193", convolution(conv3d, f("1,{},1,1,1"), f("1,{},1,1,1"), "1,1,1,1,1",
                                                  window({}, {1, 1, 1}, Ints(6, 0), {1, 1, 1}))},
      {"TRANSPOSE_CONV2D has a kernel of 8193", convolution(transpose_conv2d, "1,1,1,1", f("1,{},1,1"), f("1,{},1,1"))},
      {"TRANSPOSE_CONV2D has a pad of 8193",
       convolution(transpose_conv2d, "1,1,1,1", "1,1,1,1", f("1,{1},1,1"), window({}, {1, 1}, {n, 0, 0, 0}))},
      {"FFT2D has a length of 16384",
       op(fft2d, fmt::format("{0} {0} -> {0} {0}", fmt::format("fp32[1,1,{}]", 8192 << over)))},
      {"RFFT2D has a length of 16384",
       op(rfft2d, fmt::format("{0} -> {0} {0}", fmt::format("fp32[1,{},1]", 8192 << over)))},
      {"RESIZE has a scale of 257",
       op(resize, fmt::format("fp32[1,2,1,1] <{},1,1,1> <0,0> <0,0> -> fp32[1,{},1,1]", 256 + over, 257 + over))},
      {"CONCAT has a list of 65 inputs", op(concat, fmt::format("{} -> fp32[{}]", list, 64 + over))},
      {"CUSTOM has a list of 65 outputs", op(custom, "-> " + list)},
      {"COND_IF has a list of 65",
       with_regions(op(cond_if, fmt::format("bool[] {0} -> {0}", list)), identity_region, identity_region)},
      {"WHILE_LOOP has a list of 65",
       with_regions(op(while_loop, fmt::format("{0} -> {0}", list)),
                    passing(list + " bool[]=0", {static_cast<int>(64 + over)}), identity_region)},
      // MLIR counts the function too, and so stops one short of the specification's six.
      {"COND_IF has a nesting depth of 7", nested_branches(over > 0 ? 7 : 5)},
  };
}

TEST(TosaLevels, EachLimitCanBeReachedButNotPassed) {
  const Device unlimited{.level = Level::none};
  expect_accepted(level_cases(0), {});
  expect_refused(level_cases(1), {}, Fault::Kind::level);
  expect_accepted(level_cases(1), unlimited);
  for (const Case& test : level_cases(0)) EXPECT_EQ(validate(test.graph, unlimited).needs.level, Level::eight_k);
  for (const Case& test : level_cases(1)) EXPECT_EQ(validate(test.graph, unlimited).needs.level, Level::none);
  EXPECT_THAT(validate(nested_branches(6)).faults, IsEmpty());
}

TEST(TosaLevels, NoneHasLimitsToo) {
  const std::string ones = join(iota(33), ",", [](int64_t) { return "1"; });
  const std::vector<Case> cases = {
      {"rank 33, and no level allows more than 32", op(abs, fmt::format("fp32[{0}] -> fp32[{0}]", ones))},
      {"a list of 257 inputs, and no level", op(concat, repeated("fp32[1]", 257) + " -> fp32[257]")},
      {"a nesting depth of 257, and no level", nested_branches(300)},
      {"size overflows 64 bits", op(cast, "int8[2147483648,2147483648] -> fp32[2147483648,2147483648]")},
      {"from 1 to 2147483647", op(max_pool2d, "fp32[1,1,1,1] -> fp32[1,1,1,1]", window({1, 1}, {1, 2147483648}))},
  };
  for (const Case& test : cases) expect_fault(test, {.level = Level::none}, Fault::Kind::invalid);
}

TEST(TosaExtensions, AreNeededForRoundingControlFlowAndRunTimeOperands) {
  const auto rounding = [](RoundingMode mode) {
    return op(rescale, "int32[2] int32[1]=1 int8[1]=2 int32[1]=0 int8[1]=0 -> int8[2]", {.rounding_mode = mode});
  };
  const Block same = passing("bool[1]", {0});
  const std::vector<Case> cases = {
      {"RESCALE needs EXT-DOUBLEROUND", rounding(RoundingMode::double_round)},
      {"RESCALE needs EXT-INEXACTROUND", rounding(RoundingMode::inexact_round)},
      {"COND_IF needs EXT-CONTROLFLOW", nested_branches(1)},
      {"WHILE_LOOP needs EXT-CONTROLFLOW", with_regions(op(while_loop, "bool[1] -> bool[1]"), same, same)},
      {"the variable 'v' needs EXT-VARIABLE", with_variable({same})},
      {"MUL needs EXT-DYNAMIC, since its shift is not a constant", op(mul, "int32[2] int32[2] int8[1] -> int32[2]")},
      {"its table is not", op(table, "int8[2] int8[256] -> int8[2]")},
      {"its padding value is not", op(pad, "int8[2] <1,1> int8[1] -> int8[4]")},
      {"its output zero point is not", op(negate, "int8[2] int8[1]=0 int8[1] -> int8[2]")},
      {"its multiplier is not", op(rescale, "int8[2] int32[1] int8[1]=2 int8[1]=0 int8[1]=0 -> int8[2]")},
      {"its second zero point is not", op(matmul, "int8[1,1,1] int8[1,1,1] int8[1]=0 int8[1] -> int32[1,1,1]")},
      {"its input zero point is not", op(avg_pool2d, "fp32[1,1,1,1] fp32[1] fp32[1]=0 -> fp32[1,1,1,1]", window())},
      {"its weight zero point is not",
       op(conv2d, "fp32[1,1,1,1] fp32[1,1,1,1] fp32[1] fp32[1]=0 fp32[1] -> fp32[1,1,1,1]", window())},
  };
  expect_refused(cases, {.extensions = {}}, Fault::Kind::extension);
  expect_accepted(cases, {});
  for (const Case& test : cases) EXPECT_EQ(validate(test.graph).needs.extensions.size(), 1) << test.reason;
}

TEST(TosaConditions, OfWindows) {
  const auto pool = [](Attributes a) { return op(max_pool2d, "fp32[1,4,4,1] -> fp32[1,2,2,1]", std::move(a)); };
  const auto resizing = [](std::string_view operands, std::string_view y = "1,1,1,1") {
    return op(resize, fmt::format("fp32[1,2,1,1] {} -> fp32[{}]", operands, y));
  };
  const std::string one = "1,1,1,1";
  expect_refused(
      {
          {"kernel [0, 2], whose values must be from 1", pool(window({0, 2}, {2, 2}))},
          {"stride [2, 0], whose values must be from 1", pool(window({2, 2}, {2, 0}))},
          {"stride [2], which must have 2 values", pool(window({2, 2}, {2}))},
          {"pad [-1, 1, 0, 0], whose values must be from 0", pool(window({2, 2}, {2, 2}, {-1, 1, 0, 0}))},
          {"a pad of 2, which must be smaller than its kernel of 2", pool(window({2, 2}, {4, 2}, {2, 0, 0, 0}))},
          {"a stride of 3, which does not divide the 2", pool(window({2, 2}, {3, 2}))},
          {"a window of 5 on a padded extent of 4", pool(window({5, 2}, {1, 2}))},
          {"shape [1, 2, 2, 1], which must be [1, 3, 3, 1]", pool(window({2, 2}))},
          {"fp32[4, 4, 1] as its input, which must have rank 4",
           op(max_pool2d, "fp32[4,4,1] -> fp32[4,4,1]", window())},
          {"the zero point 1 for fp32", op(avg_pool2d, "fp32[1,1,1,1] fp32[1]=0 fp32[1]=1 -> fp32[1,1,1,1]", window())},
          {"dilation [0, 1]", convolution(conv2d, one, one, one, window({}, {1, 1}, {0, 0, 0, 0}, {0, 1}))},
          {"2 input channels, and weights for 1", convolution(conv2d, "1,1,1,2", one, one), kMlirOverlooks},
          {"which must be [1, 1, 1, 6]", convolution(depthwise_conv2d, "1,1,1,2", "1,1,2,3", "1,1,1,3"),
           kMlirOverlooks},
          {"2 biases for 1 output channels",
           op(conv2d, "fp32[1,1,1,1] fp32[1,1,1,1] fp32[2] fp32[1]=0 fp32[1]=0 -> fp32[1,1,1,1]", window())},
          {"the zero point 3 for fp32",
           op(conv2d, "fp32[1,1,1,1] fp32[1,1,1,1] fp32[1] fp32[1]=0 fp32[1]=3 -> fp32[1,1,1,1]", window())},
          {"an out_pad of -1", convolution(transpose_conv2d, "1,2,1,1", one, one, window({}, {1, 1}, {-1, 0, 0, 0}))},
          {"which must be [1, 3, 1, 1]", convolution(transpose_conv2d, "1,2,1,1", one, "1,4,1,1", window({}, {2, 1}))},
          {"a length of 3, not a power of two", op(rfft2d, "fp32[1,3,2] -> fp32[1,3,2] fp32[1,3,2]")},
          {"which must be [1, 1, 3]", op(rfft2d, "fp32[1,1,4] -> fp32[1,1,3] fp32[1,1,4]")},
          {"the imaginary part fp32[1, 1, 2]", op(fft2d, "fp32[1,1,4] fp32[1,1,2] -> fp32[1,1,4] fp32[1,1,4]")},
          {"scale [0, 1, 1, 1]", resizing("<0,1,1,1> <0,0> <0,0>")},
          {"numerator is above 2048", resizing("<2049,2049,1,1> <0,0> <0,0>", "1,2,1,1")},
          {"must be above 1/16", resizing("<1,16,1,1> <0,0> <-1,0>")},
          {"an offset of -2, outside [-1, 16)", resizing("<1,1,1,1> <-2,0> <0,0>", "1,4,1,1")},
          {"a border of 1, outside [-16, 1)", resizing("<1,1,1,1> <0,0> <1,0>", "1,3,1,1")},
          {"does not divide the span of 3", resizing("<3,2,1,1> <0,0> <0,0>", "1,2,1,1")},
          {"which must be [1, 2, 1, 1]", resizing("<1,1,1,1> <0,0> <0,0>", "1,3,1,1")},
          {"an image side of 16384", op(resize, "fp32[1,16384,1,1] <1,1,1,1> <0,0> <0,0> -> fp32[1,16384,1,1]")},
          {"integers widen in the bilinear mode", op(resize, "int8[1,1,1,1] <1,1,1,1> <0,0> <0,0> -> int32[1,1,1,1]"),
           kMlirOverlooks},
      },
      {}, Fault::Kind::invalid);
}

TEST(TosaConditions, OfArithmetic) {
  const auto scaling = [](std::string_view from, std::string_view to, const Attributes& a, int from_zp = 0,
                          int to_zp = 0) {
    return op(rescale,
              fmt::format("{0}[2] {2}[1]=1 int8[1]=2 {0}[1]={3} {1}[1]={4} -> {1}[2]", from, to,
                          a.scale32 ? "int32" : "int16", from_zp, to_zp),
              a);
  };
  expect_refused(
      {
          {"has 1 input, and needs 2", op(add, "fp32[2] -> fp32[2]")},
          {"has 2 outputs, and needs 1", op(abs, "fp32[2] -> fp32[2] fp32[2]")},
          {"fp16[2] as its second input, which must be fp32", op(add, "fp32[2] fp16[2] -> fp32[2]")},
          {"every extent must be at least 1", op(abs, "fp32[0] -> fp32[0]")},
          {"whose ranks must be equal", op(add, "fp32[2] fp32[1,2] -> fp32[1,2]")},
          {"cannot broadcast the extents 2 and 3", op(greater, "fp32[2] fp32[3] -> bool[3]")},
          {"cannot broadcast the extents 2 and 3", op(select, "bool[2] fp32[1] fp32[3] -> fp32[3]")},
          {"which must be [1]", op(sub, "fp32[1] fp32[1] -> fp32[3]")},
          {"which must be [2]", op(exp, "fp32[2] -> fp32[3]")},
          {"as its condition, which must be bool", op(select, "int8[2] fp32[2] fp32[2] -> fp32[2]")},
          {"the shift 64, outside [0, 63]", op(mul, "int32[2] int32[2] int8[1]=64 -> int32[2]")},
          {"the shift 1, outside [0, 0]", op(mul, "int16[2] int16[2] int8[1]=1 -> int32[2]")},
          {"the shift 8, outside [0, 7]", op(arithmetic_right_shift, "int8[2] int8[2]=7,8 -> int8[2]"), kMlirOverlooks},
          {"divides by zero", op(intdiv, "int32[2] int32[2]=1,0 -> int32[2]"), kMlirOverlooks},
          {"a negative base", op(pow, "fp32[2]=1,-1 fp32[2] -> fp32[2]"), kMlirOverlooks},
          {"the bounds 1 and 0", op(clamp, "fp32[2] -> fp32[2]", {.min_val = 1})},
          {"the bounds 0 and nan", op(clamp, "fp32[2] -> fp32[2]", {.max_val = NAN})},
          {"255 entries, and needs 256", op(table, "int8[2] int8[255]=0 -> int8[2]")},
          {"512 entries, and needs 513", op(table, "int16[2] int16[512]=0 -> int32[2]")},
          {"the zero point 1 for int16", op(negate, "int16[2] int16[1]=1 int16[1]=0 -> int16[2]")},
          {"which must have the shape [1]", op(negate, "int8[2] int8[2]=0 int8[1]=0 -> int8[2]")},
          {"cannot multiply [1, 2, 3] by [1, 2, 3]",
           op(matmul, "fp32[1,2,3] fp32[1,2,3] fp32[1]=0 fp32[1]=0 -> fp32[1,2,3]"), kMlirOverlooks},
          {"the axis 1, which fp32[2] lacks", op(reduce_sum, "fp32[2] -> fp32[1]", {.axis = 1})},
          {"the axis -1", op(argmax, "fp32[2] -> int32[]", {.axis = -1})},
          {"which must be [1, 3]", op(reduce_max, "fp32[2,3] -> fp32[3]")},
          {"32-bit multipliers for int48", scaling("int48", "int8", {})},
          {"rounds twice", scaling("int8", "int8", {.scale32 = false, .rounding_mode = RoundingMode::double_round})},
          {"both an unsigned input and", scaling("int8", "int8", {.input_unsigned = true, .output_unsigned = true})},
          {"both must be of 8 or 16 bits", scaling("int8", "int32", {.input_unsigned = true})},
          {"both must be of 8 or 16 bits", scaling("int32", "int8", {.output_unsigned = true})},
          {"the zero point 5 for uint16", scaling("int16", "int8", {.input_unsigned = true}, 5)},
          {"the zero point -32768 for int16", scaling("int8", "int16", {}, 0, -32768)},
          {"1 multipliers and 1 shifts, and needs 2 of each", scaling("int8", "int8", {.per_channel = true})},
          {"its input has no axis",
           op(rescale, "int8[] int32[1]=1 int8[1]=2 int8[1]=0 int8[1]=0 -> int8[]", {.per_channel = true})},
          {"as its multiplier, which must be int32",
           op(rescale, "int8[2] int16[1]=1 int8[1]=2 int8[1]=0 int8[1]=0 -> int8[2]")},
          {"the multiplier -1", op(rescale, "int8[2] int32[1]=-1 int8[1]=2 int8[1]=0 int8[1]=0 -> int8[2]"),
           kMlirOverlooks},
          {"the shift 1, outside [2, 62]", op(rescale, "int8[2] int32[1]=1 int8[1]=1 int8[1]=0 int8[1]=0 -> int8[2]"),
           kMlirOverlooks},
      },
      {}, Fault::Kind::invalid);
  expect_accepted({{"uint16", scaling("int16", "int16", {.input_unsigned = true}, -32768)},
                   {"uint8", scaling("int8", "int8", {.output_unsigned = true}, -3, -128)}},
                  {});
}

TEST(TosaConditions, OfMovement) {
  expect_refused(
      {
          {"has 0 inputs, and needs 1", op(concat, "-> fp32[1]")},
          {"cannot join [2, 3] and [2, 4] along axis 0", op(concat, "fp32[2,3] fp32[2,4] -> fp32[4,3]")},
          {"cannot join [2, 3] and [2]", op(concat, "fp32[2,3] fp32[2] -> fp32[4,3]")},
          {"which must be [4]", op(concat, "fp32[2] fp32[2] -> fp32[5]")},
          {"a negative padding of -2", op(pad, "fp32[4] <-2,0> fp32[1]=0 -> fp32[2]")},
          {"padding [1], which must have 2 values", op(pad, "fp32[2] <1> fp32[1]=0 -> fp32[3]")},
          {"which must be [4]", op(pad, "fp32[2] <1,1> fp32[1]=0 -> fp32[3]")},
          {"cannot make [5] from [2, 3]", op(reshape, "fp32[2,3] <5> -> fp32[5]")},
          {"which must be [3, 2]", op(reshape, "fp32[6] <3,2> -> fp32[2,3]")},
          {"as its shape, which must be shape", op(reshape, "fp32[6] int32[1]=6 -> fp32[6]")},
          {"the axis 1", op(reverse, "fp32[2] -> fp32[2]", {.axis = 1})},
          {"which must have an axis", op(transpose, "fp32[] -> fp32[]")},
          {"cannot take 2 elements, starting at 3, from an extent of 4", op(slice, "fp32[4] <3> <2> -> fp32[2]"),
           kMlirOverlooks},
          {"starting at -1", op(slice, "fp32[4] <-1> <2> -> fp32[2]"), kMlirOverlooks},
          {"start [0, 0], which must have 1 values", op(slice, "fp32[4] <0,0> <2> -> fp32[2]")},
          {"which must be [4]", op(tile, "fp32[2] <2> -> fp32[6]"), kMlirOverlooks},
          {"must name each of 2 axes once", op(transpose, "fp32[2,2] -> fp32[2,2]", {.perms = {1, 1}})},
          {"which must be [3, 2]", op(transpose, "fp32[2,3] -> fp32[2,3]", {.perms = {1, 0}})},
          {"one row for each of 2 batches", op(gather, "fp32[2,3,1] int32[1,2] -> fp32[2,2,1]")},
          {"the index 3, outside [0, 2]", op(gather, "fp32[1,3,1] int32[1,2]=0,3 -> fp32[1,2,1]"), kMlirOverlooks},
          {"updates of the shape [1, 1, 1]", op(scatter, "fp32[1,3,1] int32[1,2] fp32[1,1,1] -> fp32[1,3,1]")},
          {"writes 4 rows into 3", op(scatter, "fp32[1,3,1] int32[1,4] fp32[1,4,1] -> fp32[1,3,1]")},
          {"writes row 1 twice", op(scatter, "fp32[2,3,1] int32[2,2]=0,1,1,1 fp32[2,2,1] -> fp32[2,3,1]")},
      },
      {}, Fault::Kind::invalid);
}

TEST(TosaConditions, OfRegionsAndVariables) {
  const Block same = passing("fp32[2]", {0});
  const Block test = passing("fp32[2] bool[]=0", {1});
  const Graph branch = op(cond_if, "bool[] fp32[2] -> fp32[2]");
  const Graph loop = op(while_loop, "fp32[2] -> fp32[2]");
  const Graph read = op(variable_read, "-> fp32[2]", {.name = "v"});
  expect_refused(
      {
          {"has 0 regions, and needs 2", branch},
          {"the condition bool[2], which must be a single",
           with_regions(op(cond_if, "bool[2] fp32[2] -> fp32[2]"), same, same)},
          {"passes (fp32[2]) to a region that takes (fp32[3])",
           with_regions(branch, same, passing("fp32[3] fp32[2]=0", {1}))},
          {"expects (fp32[2]) from a region that gives (bool[])", with_regions(branch, test, same)},
          {"the condition fp32[2]", with_regions(loop, same, same)},
          {"needs one condition", with_regions(loop, passing("fp32[2]", {}), same)},
          {"from a region that gives (bool[])", with_regions(loop, test, test)},
          {"takes (fp32[2]) and gives (fp32[3])", with_regions(op(while_loop, "fp32[2] -> fp32[3]"), test, same)},
          {"the axis 3", with_regions(loop, test, op(reverse, "fp32[2] -> fp32[2]", {.axis = 3}).main)},
          {"the variable 'v', which is not declared", read},
          {"has fp32[2] for the variable 'v', which is fp16[2]", with_variable(read, Element::fp16)},
          {"has fp32[3] for the variable 'v'", with_variable(op(variable_write, "fp32[3] ->", {.name = "v"}))},
      },
      {}, Fault::Kind::invalid);
  expect_fault({"the variable 'v' is declared twice", with_variable(with_variable(read))}, {}, Fault::Kind::invalid);
}

TEST(TosaBlocks, MustBeWellFormed) {
  const Graph sum = op(add, "int32[2] int32[2]=1 -> int32[2]");
  const std::vector<Case> cases = {
      {"ADD refers to tensor 9, and the block has 3", changed(sum, [](Block& b) { b.operators[1].inputs[0] = 9; })},
      {"a block refers to tensor -1", changed(sum, [](Block& b) { b.outputs = {-1}; })},
      {"ADD uses tensor 1 before anything defines it",
       changed(sum, [](Block& b) { std::swap(b.operators[0], b.operators[1]); })},
      {"ADD defines tensor 0 a second time", changed(sum, [](Block& b) { b.operators[1].outputs = {0}; })},
      {"CONST has no values", changed(sum, [](Block& b) { b.tensors[1].data.reset(); })},
      {"holds a constant's values", changed(sum, [](Block& b) { b.tensors[0].data = b.tensors[1].data; })},
      {"has values of", changed(sum, [](Block& b) { b.tensors[1].shape = {1}; })},
      {"a tensor of an unknown type", changed(sum, [](Block& b) { b.tensors[2].element = Element{13}; })},
      {"an unknown operator", changed(sum, [](Block& b) { b.operators[1].opcode = Opcode{200}; })},
      {"a shape among its inputs", changed(sum, [](Block& b) { b.tensors[0].element = Element::shape; })},
      {"the value 8, which is not an int4", op(constant, "-> int4[2]=7,8")},
      {"the bound 128, which is not an int8", op(clamp, "int8[2] -> int8[2]", {.max_val = 128})},
      {"belongs among the graph's variables", op(variable, "->")},
  };
  for (const Case& test : cases) expect_fault(test, {}, Fault::Kind::invalid);
}

TEST(TosaBlocks, StandInsAreSkipped) {
  Graph graph = op(stand_in, "int8[2] -> int8[2]");
  EXPECT_THAT(validate(graph).faults, IsEmpty());
  graph.main.tensors.push_back({Element::int8, {2}});
  graph.main.operators.push_back({exp, {1}, {2}, {}, {}, {8}});
  const std::vector<Fault> faults = validate(graph).faults;
  ASSERT_EQ(faults.size(), 1);
  EXPECT_THAT(faults[0].provenance, ElementsAre(8));
}

/// Changes one thing, to a value that is near the old one or extreme.
void damage(Block& block, std::mt19937& random) {
  const auto any = [&](auto& list) -> auto& { return list[random() % list.size()]; };
  constexpr int64_t kLargest = std::numeric_limits<int64_t>::max();
  const Ints numbers = {0, 1, 1, 2, 3, -1, 2147483647, -2147483648, int64_t{1} << 40, kLargest, -kLargest - 1};
  const auto change = [&](Ints& list) {
    if (list.empty() || random() % 4 == 0) list.resize(random() % 7, 1);
    if (!list.empty()) any(list) = any(numbers);
  };
  Operator& last = block.operators.back();
  Attributes& a = last.attributes;
  TensorInfo& tensor = any(block.tensors);
  const std::vector<Ints*> lists = {&a.kernel, &a.stride, &a.dilation, &a.pad, &a.perms};
  switch (random() % 7) {
    case 0: return change(tensor.shape);
    case 1: return change(*any(lists));
    case 2: a.axis = any(numbers); return;
    case 3: last.opcode = static_cast<Opcode>(1 + random() % 77); return;
    case 4: tensor.element = static_cast<Element>(random() % 14); return;
    case 5: return last.inputs.resize(random() % 6, static_cast<TensorId>(random() % 6));
    default:
      if (tensor.element != Element::shape || !tensor.data || tensor.data->dtype() != DType::i64) return;
      Ints values = tensor.data->integers();
      change(values);
      tensor.shape = {std::ssize(values)};
      tensor.data = Tensor::of_integers(DType::i64, tensor.shape, values);
  }
}

TEST(TosaBlocks, DamagedOnesAreRefusedOrAreValidToMlirToo) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  std::set<std::string> survivors;
  for (const Pattern& pattern : patterns()) {
    for (const Element type : {Element::fp32, Element::int8, Element::int32}) {
      const Graph whole = pattern.with(type, type, type, type);
      for (int round = 0; round < 150; ++round) {
        Graph graph = whole;
        for (int i = 0; i <= round % 3; ++i) damage(graph.main, random);
        if (validate(graph).faults.empty()) survivors.insert(write_mlir(graph));
      }
    }
  }
  MlirOpt mlir;
  for (const std::string& text : survivors) mlir.add(text);
  EXPECT_GT(mlir.run().size(), 200);
  EXPECT_EQ(mlir.errors(), "");
}

}  // namespace
}  // namespace kiln::test
