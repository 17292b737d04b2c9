// What no run on this CPU can show: that each set's hot loops use the instructions meant, and keep their sums in
// registers.
#include <regex>

#include "codegen/compile_kernel.h"
#include "codegen/resolve_target.h"
#include "driver/pipeline.h"
#include "harness/cases.h"
#include "import/common/fixed_point.h"
#include "support/text.h"

namespace kiln::test {
namespace {

struct InstructionSet {
  const char* name;
  const char* target;
  const char* multiply;
  const char* spill;
  DType dtype = DType::f32;

  friend std::ostream& operator<<(std::ostream& out, const InstructionSet& set) { return out << set.name; }
};

/// The straight runs of instructions that jump back to their own label.
std::vector<std::vector<std::string>> innermost_loops(const std::string& assembly) {
  std::vector<std::vector<std::string>> loops;
  std::vector<std::string> block;
  std::string label = "no label yet";
  for (const std::string& line : split(assembly, "\n")) {
    if (line.starts_with(".LBB")) {
      label = line.substr(0, line.find(':'));
      block.clear();
    } else if (line.ends_with(label)) {
      loops.push_back(block);
    } else {
      block.push_back(line);
    }
  }
  return loops;
}

class Assembly : public testing::TestWithParam<InstructionSet> {
 protected:
  void expect_clean_loops(const Ints& image, int64_t filters, const WindowAttrs& window) {
    Cases c;
    const DType dtype = GetParam().dtype;
    const Value filter = c.weights({filters, window.size[0], window.size[1], image[3] / window.groups}, dtype);
    const Value sums = c.emit(Op::conv, {c.input(image, dtype), filter}, window);
    const Value biased = c.apply(Op::add, {sums, c.weights({filters}, c.dtype(sums))});
    c.output(c.cast(c.clamp(is_float(dtype) ? biased : rescale(c, biased, to_fixed_point(0.003)), 0, 6), dtype));
    // The direct kernels: a Winograd tile has more values than there are registers.
    Compilation compilation(c.module(), codegen::resolve_target(GetParam().target), {.strict = true});
    const Plan& plan = compilation.plan();

    const auto count = [](const std::vector<std::string>& lines, const std::regex& pattern) {
      return std::ranges::count_if(lines, [&](const std::string& line) { return std::regex_search(line, pattern); });
    };
    const std::string assembly = codegen::list_kernels(plan.kernels, plan.target, codegen::Listing::assembly);
    if (plan.target.vectors.byte_dot != ByteDot::none && window.groups == 1) {
      EXPECT_THAT(assembly, testing::ContainsRegex("vpdpbusd|sdot|smmla"));
    }
    int hot_loops = 0;
    for (const auto& loop : innermost_loops(assembly)) {
      if (count(loop, std::regex(GetParam().multiply)) < 8) continue;
      ++hot_loops;
      EXPECT_EQ(count(loop, std::regex(GetParam().spill)), 0) << to_string(plan.kernels.back()) << "\n"
                                                              << join(loop, "\n");
    }
    EXPECT_GT(hot_loops, 0) << to_string(plan.kernels.back());
  }
};

TEST_P(Assembly, Pointwise) {
  expect_clean_loops({1, 14, 14, 256}, 512, {});
  expect_clean_loops({1, 56, 56, 144}, 24, {});
}

TEST_P(Assembly, Padded) {
  for (const int64_t side : {7, 14, 56})
    expect_clean_loops({1, side, side, 128}, 128, {{3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}});
}

TEST_P(Assembly, Depthwise) {
  for (const int64_t stride : {1, 2})
    expect_clean_loops({1, 28, 28, 192}, 192, {{3, 3}, {stride, stride}, {1, 1}, {1, 1}, {1, 1}, 192});
}

INSTANTIATE_TEST_SUITE_P(
    , Assembly,
    testing::Values(InstructionSet{"sse2", "x86-64", "\tmulps", R"(%rsp.*xmm|xmm.*%rsp)"},
                    InstructionSet{"avx2", "x86-64-v3", "vfmadd...ps.*ymm", R"(%rsp.*ymm|ymm.*%rsp)"},
                    InstructionSet{"avx512", "x86-64-v4", "vfmadd...ps.*zmm", R"(%rsp.*zmm|zmm.*%rsp)"},
                    InstructionSet{"neon", "aarch64", R"(fmla\s+v\d+\.4s)", R"(\sq\d+.*\[sp)"},
                    InstructionSet{"a53", "cortex-a53", R"(fmla\s+v\d+\.4s)", R"(\sq\d+.*\[sp)"},
                    InstructionSet{"a7", "cortex-a7", R"(vmla\.f32\s+q)", R"(\sv(ld|st)mia|\svst)"},
                    InstructionSet{"a7_int8", "cortex-a7", R"(vmlal\.s16)", R"(\sv(ld|st)mia|\svst)", DType::i8},
                    InstructionSet{"a53_int8", "cortex-a53", "smlal", R"(\sq\d+.*\[sp)", DType::i8},
                    InstructionSet{"a55", "cortex-a55", "sdot|smlal", R"(\sq\d+.*\[sp)", DType::i8},
                    InstructionSet{"i8mm", "neoverse-v1", "smmla|smlal", R"(\sq\d+.*\[sp)", DType::i8},
                    InstructionSet{"sse2_int8", "x86-64", "\tpmaddwd", R"(%rsp.*xmm|xmm.*%rsp)", DType::i8},
                    InstructionSet{"avx2_int8", "x86-64-v3", "vpmaddwd.*ymm", R"(%rsp.*ymm|ymm.*%rsp)", DType::i8},
                    InstructionSet{"avx512_int8", "x86-64-v4", "vpmaddwd.*zmm", R"(%rsp.*zmm|zmm.*%rsp)", DType::i8},
                    InstructionSet{"avxvnni", "alderlake", "vpdp(bus|wss)d.*ymm", R"(%rsp.*ymm|ymm.*%rsp)", DType::i8},
                    InstructionSet{"avx512vnni", "cascadelake", "vpdp(bus|wss)d.*zmm", R"(%rsp.*zmm|zmm.*%rsp)",
                                   DType::i8},
                    InstructionSet{"neon_int8", "aarch64", "smlal", R"(\sq\d+.*\[sp)", DType::i8},
                    InstructionSet{"dotprod", "cortex-a76", "sdot|smlal", R"(\sq\d+.*\[sp)", DType::i8}),
    [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace kiln::test
