#include "codegen/resolve_target.h"
#include "harness/cases.h"

namespace kiln::test {
namespace {

using codegen::resolve_target;
using testing::HasSubstr;

TEST(Targets, ChooseTheWidestVectors) {
  const std::pair<const char*, const char*> expected[] = {
      {"x86-64", "sse"},           {"x86-64-v2", "sse"},
      {"sandybridge", "avx"},      {"x86-64-v3", "avx2"},
      {"znver3", "avx2"},          {"knl", "avx2"},
      {"x86-64-v4", "avx512"},     {"Skylake-AVX512", "avx512"},
      {"aarch64", "neon"},         {"cortex-a72", "neon"},
      {"x86-64+avx2+fma", "avx2"}, {"x86-64-v4-avx512f", "avx2"},
      {"x86-64-v3,-avx", "sse"},   {"znver4 -avx512f -fma", "avx"},
  };
  for (const auto& [name, vectors] : expected) EXPECT_EQ(resolve_target(name).vectors.name, vectors) << name;
}

TEST(Targets, FeaturesFollowTheCpuAndTheFlags) {
  EXPECT_TRUE(resolve_target("cascadelake").has("avx512vnni"));
  EXPECT_TRUE(resolve_target("cortex-a76").has("dotprod"));
  EXPECT_FALSE(resolve_target("cortex-a76-dotprod").has("dotprod"));
  EXPECT_TRUE(resolve_target("x86-64+avx2").has("sse4.1"));
  EXPECT_EQ(resolve_target("host").arch, kHostArch);
}

TEST(Targets, BadOnesGetAdvice) {
  const auto error = [](const char* name) { return error_of([&] { resolve_target(name); }); };
  EXPECT_THAT(error("znver33"), HasSubstr("target 'znver33': unknown CPU; the nearest are 'znver3'"));
  EXPECT_THAT(error("x86-64+avx3"), HasSubstr("unknown feature 'avx3'; the nearest are 'avx'"));
  EXPECT_THAT(error("x86-64 avx2"), HasSubstr("expected +feature or -feature at 'avx2'"));
  EXPECT_THAT(error("i386"), HasSubstr("the kernels need +64bit,+sse2"));
  EXPECT_THAT(error("aarch64-neon"), HasSubstr("the kernels need +neon"));
  EXPECT_THAT(error(""), HasSubstr("unknown CPU"));
}

}  // namespace
}  // namespace kiln::test
