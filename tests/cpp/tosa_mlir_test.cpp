#include <gmock/gmock.h>

#include <cmath>

#include "harness/tosa_graphs.h"
#include "tosa/mlir.h"

// What the writer means is judged by how mlir-opt prints it back.

namespace kiln::test {
namespace {

using namespace tosa;
using enum Opcode;
using testing::HasSubstr;
using testing::Not;
using tosa::Graph;

void expect_printed(const std::vector<std::pair<Graph, std::string>>& cases, const MlirOptions& options = {}) {
  MlirOpt mlir;
  for (const auto& [graph, expected] : cases) mlir.add(write_mlir(graph, options));
  const std::vector<std::string> printed = mlir.run();
  EXPECT_EQ(mlir.errors(), "");
  for (size_t i = 0; i < cases.size(); ++i) EXPECT_THAT(printed[i], HasSubstr(cases[i].second));
}

Graph values(const std::string& tensor) { return one_operator(constant, "-> " + tensor); }

TEST(TosaMlir, ShortConstantsKeepTheirValues) {
  expect_printed({
      {values("fp32[2,1,2]=1,-0,1e20,1e-45"),
       "dense<[[[1.000000e+00, -0.000000e+00]], [[1.000000e+20, 1.401300e-45]]]>"},
      {values("fp32[2]=0.123456791,3.40282346e38"), "dense<[0.123456791, 3.40282347E+38]>"},
      {values("fp32[3]=inf,-inf,nan"), "dense<[0x7F800000, 0xFF800000, 0x7FC00000]>"},
      {values("fp16[2]=0.5,-inf"), "dense<[5.000000e-01, 0xFC00]> : tensor<2xf16>"},
      {values("bf16[]=inf"), "dense<0x7F80> : tensor<bf16>"},
      {values("fp8e4m3[2]=56,192"), "dense<[1.000000e+00, -2.000000e+00]> : tensor<2xf8E4M3FN>"},
      {values("fp8e5m2[1]=60"), "dense<1.000000e+00> : tensor<1xf8E5M2>"},
      {values("int32[2]=-2147483648,7"), "dense<[-2147483648, 7]>"},
      {values("bool[2]=1,0"), "dense<[true, false]>"},
  });
}

TEST(TosaMlir, LongConstantsAreHexadecimalOrElided) {
  const std::vector<std::pair<Graph, std::string>> cases = {
      {values("int4[9,2]=-7,5"), "dense<[[-7, 5], [-7, 5], "},
      {values("int8[9,2]=-128,5"), "dense<[[-128, 5], [-128, 5], "},
      {values("int16[17]=-300,5"), "dense<[-300, 5, -300, "},
      {values("int48[17]=-140737488355328,5"), "dense<[-140737488355328, 5, -140737488355328, "},
      {values("fp16[17]=1.5,inf"), "dense<[1.500000e+00, 0x7C00, "},
      {values("fp32[17]=1.5,nan"), "dense<[1.500000e+00, 0x7FC00000, "},
  };
  expect_printed(cases);
  for (const auto& [graph, expected] : cases) EXPECT_THAT(write_mlir(graph), HasSubstr("dense<\"0x"));
  expect_printed(
      {{values("bool[6,3]=1,0,0"), "dense<[[true, false, false], [true, "}, {values("int8[900]=3"), "dense<3>"}});
  expect_printed(
      {{values("int8[17]=1,2"), "dense_resource<__elided__> : tensor<17xi8>"}, {values("int8[16]=1,2"), "[1, 2, "}},
      {.elide_constants = true});
}

TEST(TosaMlir, AttributesKeepTheirMeaning) {
  const tosa::Attributes window{.stride = {2, 1}, .dilation = {1, 2}, .pad = {1, 0, 0, 1}, .local_bound = true};
  expect_printed({
      {one_operator(clamp, "fp32[2] -> fp32[2]", {.nan_mode = NanMode::ignore, .min_val = -INFINITY, .max_val = 6}),
       "{max_val = 6.000000e+00 : f32, min_val = 0xFF800000 : f32, nan_mode = IGNORE}"},
      {one_operator(clamp, "int8[2] -> int8[2]", {.min_val = -128, .max_val = 5}),
       "{max_val = 5 : i8, min_val = -128 : i8}"},
      {one_operator(argmax, "fp32[2,3] -> int32[2]", {.axis = 1, .nan_mode = NanMode::ignore}),
       "{axis = 1 : i32, nan_mode = IGNORE}"},
      {one_operator(conv2d, "fp16[1,5,4,2] fp16[3,2,2,2] fp16[3] fp16[1]=0 fp16[1]=0 -> fp16[1,3,3,3]", window),
       "{acc_type = f32, dilation = array<i64: 1, 2>, local_bound = true, pad = array<i64: 1, 0, 0, 1>, stride = "
       "array<i64: 2, 1>}"},
      {one_operator(fft2d, "fp32[1,2,2] fp32[1,2,2] -> fp32[1,2,2] fp32[1,2,2]", {.inverse = true}),
       "{inverse = true}"},
      {one_operator(arithmetic_right_shift, "int8[2] int8[2] -> int8[2]", {.round = true}), "{round = true}"},
      {one_operator(resize, "fp32[1,1,1,1] <1,1,1,1> <0,0> <0,0> -> fp32[1,1,1,1]", {.mode = ResizeMode::bilinear}),
       "BILINEAR"},
      {one_operator(rescale, "int8[2] int32[2]=1 int8[2]=2 int8[1]=-128 int8[1]=0 -> int8[2]",
                    {.rounding_mode = RoundingMode::double_round, .per_channel = true, .input_unsigned = true}),
       "{input_unsigned = true, output_unsigned = false, per_channel = true, rounding_mode = DOUBLE_ROUND, scale32 = "
       "true}"},
      {one_operator(custom, "fp32[2] ->", {.name = "a", .domain = "b", .implementation = {"\0\xff", 2}}),
       R"({domain_name = "b", implementation_attrs = "\00\FF", operator_name = "a"})"},
  });
}

TEST(TosaMlir, AnyTextIsAName) {
  Graph graph = one_operator(abs, "fp32[2] -> fp32[2]");
  graph.main.tensors[0].name = "</script><b>";
  graph.main.tensors[1].name = "\"a\"\n\\{}\xff";
  expect_printed({{graph, R"(tensor<2xf32> {tosa.tensor_name = "</script><b>"})"},
                  {graph, R"(-> (tensor<2xf32> {tosa.tensor_name = "\22a\22\0A\\{}\FF"}))"},
                  {graph, R"(loc("source \227\22"))"}},
                 {.location = [](const Provenance& sources) { return fmt::format("source \"{}\"", sources[0]); }});
  EXPECT_THAT(write_mlir(graph), Not(HasSubstr("loc(")));
}

TEST(TosaMlir, VariablesGetDistinctSymbols) {
  Graph graph = one_operator(variable_read, "-> fp32[]", {.name = "main"});
  graph.variables = {{Element::int8, {2}, {}, "main_1"},
                     {Element::fp32, {}, Tensor::filled(DType::f32, {}, 2), "main"},
                     {Element::fp16, {1, 3}, {}, ""},
                     {Element::int8, {2}, {}, "</script><b>"}};
  expect_printed({{graph, "tosa.variable @main_2 = dense<2.000000e+00> : tensor<f32>"},
                  {graph, "tosa.variable_read @main_2"},
                  {graph, "tosa.variable @variable : tensor<1x3xf16>"},
                  {graph, R"(tosa.variable @"</script><b>")"}});
}

TEST(TosaMlir, RegionsMayTakeAndGiveNothing) {
  const Block write = one_operator(variable_write, "fp32[2]=1 ->", {.name = "v"}).main;
  Graph graph = with_regions(one_operator(cond_if, "bool[1] ->"), write, {});
  graph.variables = {{Element::fp32, {2}, {}, "v"}};
  expect_printed({{graph, "tosa.variable_write @v"}});
}

TEST(TosaMlir, AStandInIsNoTosaOperator) {
  EXPECT_THAT(write_mlir(one_operator(stand_in, "fp32[2] -> int8[2]")),
              HasSubstr(R"(%0 = "unsupported"(%arg0) : (tensor<2xf32>) -> tensor<2xi8>)"));
}

}  // namespace
}  // namespace kiln::test
