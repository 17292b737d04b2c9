#include "harness/cases.h"
#include "ir/text.h"
#include "ir/verify.h"

namespace kiln::test {
namespace {

using testing::HasSubstr;

TEST(Dim, EqualExpressionsAreEqual) {
  const Dim h = Dim::symbol("h");
  const Dim w = Dim::symbol("w");
  EXPECT_EQ((h + 1) * (w + 2), w * h + 2 + w + h * 2);
  EXPECT_EQ(h - h, Dim(0));
  EXPECT_EQ(floor_div(h * w * 6, w * 3), h * 2);
  EXPECT_EQ(floor_div(h - 1, 2) + 1, ceil_div(h, 2));
  EXPECT_EQ(max(h, w), max(w, h));
  EXPECT_EQ(max(h, h + 1), h + 1);
  EXPECT_NE(floor_div(h, 2) * 2, h);
}

TEST(Dim, SimplifyingKeepsTheValue) {
  const Dim h = Dim::symbol("h");
  for (int64_t value = 0; value < 40; ++value) {
    const Dim formula = max(floor_div(h * 4 + h * h - 7, 4), floor_div(Dim(9) - h, 2)) - floor_div(h, h + 1);
    EXPECT_EQ(formula.evaluate({{"h", value}}),
              std::max(floor_div(4 * value + value * value - 7, 4), floor_div(9 - value, 2)));
  }
  EXPECT_EQ(error_of([&] { h.constant(); }), "the dimension h is not known; fix the input's shape with --shape");
}

constexpr std::string_view kEverything = R"(kiln_ir 1
source {index=4, op="CONV_2D", name="a \x22b\x22\x0a\xff"}
state {name="count", initial=int32[] [0]}

function "main"
  input {name="x", alias="image", scale=0.1, zero_point=-3}
  input {name="items", alias="", scale=0, zero_point=0}
  output {name="y", alias="", scale=0, zero_point=0}
graph (%0 "x": float32[n, h, 8, 1], %1: list<float16[2]>) {
  %2: float32[2, 1, 1, 1] = constant() {value=float32[2, 1, 1, 1] [0.1, -inf]}
  %3 "y": float32[n, ((h + 1) / 2), 8, 2] = conv(%0, %2) {size=[1, 1], strides=[2, 1], dilations=[1, 1], pad_before=[0, 0], pad_after=[0, 0], groups=1, input_zero_point=0, weight_zero_point=0} from [0]
  %4: float32[1] = constant() {value=float32[1] "0100c07f"}
  %5: float32[16 * ((h + 1) / 2) * n] = reshape(%3) {shape=[16 * ((h + 1) / 2) * n]}
  return (%5)
}

function "count"
  output {name="count", alias="", scale=0, zero_point=0}
graph () {
  %0: int32[] = read_state() {name="count", type=int32[]}
  %1: int32[] = while_loop(%0) graph (%0: int32[]) {
    %1: bool[] = less(%0, %0)
    return (%1)
  } graph (%0: int32[]) {
    %1: int32[] = rescale(%0, %0, %0) {rounding=once}
    return (%1)
  }
  write_state(%1) {name="count", type=int32[]}
  return (%1)
}
)";

TEST(Text, PrintsWhatItParsed) {
  const Module module = parse_module(kEverything);
  EXPECT_EQ(print_module(module), kEverything);
  EXPECT_EQ(module.sources[0].name, "a \"b\"\n\xff");
}

TEST(Text, EveryTruncationIsAnErrorOrAModule) {
  int errors = 0;
  for (size_t length = 0; length < kEverything.size(); ++length) {
    errors += error_of([&] { parse_module(kEverything.substr(0, length)); }) != "no error" ? 1 : 0;
  }
  EXPECT_GT(errors, kEverything.size() - 10);
}

struct Refusal {
  const char* body;
  const char* message;
};

class Diagnostics : public testing::TestWithParam<Refusal> {};

TEST_P(Diagnostics, SayWhy) {
  const std::string graph =
      fmt::format("(%x: float32[1, 4, 4, 3], %i: int32[2]) {{\n %y = {}\n return (%y) }}", GetParam().body);
  EXPECT_THAT(error_of([&] { parse_graph(graph, 2); }), HasSubstr(GetParam().message));
}

constexpr Refusal kRefusals[] = {
    {"frobnicate(%x)", "line 2: 'frobnicate' is not an operator"},
    {"abs(%z)", "%z is used before it is defined"},
    {"abs(%x) %y = abs(%x)", "%y is defined twice"},
    {"abs(%x) %z: int8[] = abs(%x)", "%z is float32[1, 4, 4, 3], not int8[]"},
    {"abs(%x, %x)", "abs takes 1 operands, not 2"},
    {"exp(%i)", "exp does not take int32 values"},
    {"add(%x, %i)", "the operands mix float32 and int32"},
    {"select(%x, %x, %x)", "the condition must be boolean"},
    {"clamp(%x) {lo=1}", "unknown attribute 'lo'; choose from 'low', 'high'"},
    {"clamp(%x) {low=2, high=1}", "the range [2, 1] is empty"},
    {"cast(%x) {to=float8}", "'float8' is not an element type"},
    {"rescale(%i, %i, %i) {rounding=up}", "unknown value 'up'; choose from 'once', 'twice'"},
    {"constant() {value=int8[2] [1]}", "int8[2] needs 2 bytes of data, but has 1"},
    {"constant() {value=int8[1] \"g0\"}", "'g0' is not a hexadecimal byte"},
    {"max_pool(%i)", "the input must have 4 axes, but is int32[2]"},
    {"max_pool(%x) {size=[5, 1]}", "a window of [5, 1] does not fit in the input [1, 4, 4, 3]"},
    {"max_pool(%x) {strides=[0, 1]}", "the strides must be two numbers from 1 to 1048576, not [0, 1]"},
    {"max_pool(%x) {pad_after=[-1, 0]}", "the padding is negative"},
    {"conv(%x, %x) {size=[4, 4], groups=2}", "the filter [1, 4, 4, 3] does not match the 3 channels of the input"},
    {"matmul(%x, %x)", "cannot multiply [1, 4, 4, 3] by [1, 4, 4, 3]"},
    {"reduce_sum(%x) {axes=[4]}", "axis 4 is outside float32[1, 4, 4, 3]"},
    {"reduce_sum(%x) {axes=[1, 1]}", "the axes must ascend"},
    {"reshape(%x) {shape=[47]}", "cannot reshape [1, 4, 4, 3] to [47]"},
    {"broadcast(%i) {shape=[3]}", "cannot broadcast [2] to [3]"},
    {"broadcast(%x) {shape=[99999999999, 4, 4, 3]}", "is over the limit of 64 GiB a tensor"},
    {"transpose(%x) {axes=[0, 0, 1, 2]}", "[0, 0, 1, 2] is not an order of the axes of float32[1, 4, 4, 3]"},
    {"slice(%i) {starts=[1], sizes=[2], steps=[1]}", "the slice of [2] from [1] leaves int32[2]"},
    {"pad(%i) {before=[1]}", "the padding needs two amounts for each of the 1 axes"},
    {"gather(%i, %x)", "the indices must be integers, not float32"},
    {"resize(%x) {size=[0, 2]}", "cannot resize to or from nothing"},
    {"while_loop(%i)", "while_loop has the wrong number of regions"},
    {"if_else(%i) graph () { return () } graph () { return () }", "the condition must be one boolean scalar"},
    {"read_state() {name=\"h\"}", "function 'main': node 0 (read_state): the state 'h' is not declared"},
    {"abs(%x) from [3]", "source 3 does not exist"},
};

INSTANTIATE_TEST_SUITE_P(, Diagnostics, testing::ValuesIn(kRefusals));

TEST(Text, RefusesOtherVersionsAndDeepNesting) {
  EXPECT_THAT(error_of([] { parse_module("kiln_ir 2"); }), HasSubstr("version 2 of the text form"));
  EXPECT_THAT(error_of([] { parse_graph("(%x: int8[" + std::string(100'000, '(')); }),
              HasSubstr("nests deeper than 64 levels"));
}

TEST(Verifier, ChecksPorts) {
  Module module = parse_graph("(%x: int8[]) { return (%x, %x) }", 1, 2);
  module.functions[0].outputs[1].name = "out0";
  EXPECT_EQ(error_of([&] { verify(module); }), "function 'main': two outputs are named 'out0'");
  module.functions[0].inputs.clear();
  EXPECT_EQ(error_of([&] { verify(module); }), "function 'main': it names 0 inputs but takes 1");
}

}  // namespace
}  // namespace kiln::test
