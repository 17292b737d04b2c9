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

TEST(Targets, BoardsAndTvmsStrings) {
  const std::pair<const char*, const char*> expected[] = {
      {"rpi2", "armv7 cortex-a7 neon [neon]"},
      {"RPi3", "aarch64 cortex-a53 neon []"},
      {"rpi4-armhf", "armv7 cortex-a72 neon [neon]"},
      {"rpi5-dotprod", "aarch64 cortex-a76 neon [fullfp16]"},
      {"jetson-orin", "aarch64 cortex-a78ae neon [dotprod,fullfp16]"},
      {"graviton3", "aarch64 neoverse-v1 neon [dotprod,i8mm,fullfp16]"},
      {"llvm -device=arm_cpu -mcpu=cortex-a72 -mtriple=aarch64-linux-gnu -mattr=+neon", "aarch64 cortex-a72 neon []"},
      {"llvm -device=arm_cpu -mcpu=thunderxt88 -mtriple=aarch64-unknown-linux-gnu -mattr=+neon,+crc,+lse",
       "aarch64 thunderxt88 neon []"},
      {"llvm -mcpu=cortex-a7 -mtriple=armv7a-linux-gnueabihf -mattr=+neon,+vfp4", "armv7 cortex-a7 neon [neon]"},
      {"llvm -keys=arm_cpu,cpu -model=bcm2837 -target=armv7l-linux-gnueabihf -mcpu=cortex-a53",
       "armv7 cortex-a53 neon [neon]"},
      {"llvm  -mcpu= -mtriple=aarch64-linux-gnu -mattr=", "aarch64 generic neon []"},
      {"llvm -mtriple=aarch64-linux-gnu -mattr=+v8.2a,+fullfp16,+dotprod,+vfp4",
       "aarch64 generic neon [dotprod,fullfp16]"},
      {"llvm -mcpu=native -mtriple=armv7a-linux-gnueabihf", "armv7 generic neon [neon]"},
  };
  for (const auto& [name, facts] : expected) {
    const std::vector<Target> targets = codegen::resolve_targets(name);
    ASSERT_EQ(targets.size(), 1) << name;
    EXPECT_EQ(to_string(targets[0]), facts) << name;
  }
  EXPECT_EQ(to_string(resolve_target("llvm -mcpu=native")), to_string(resolve_target("host")));
  EXPECT_TRUE(resolve_target("rpi3").core.in_order);
  EXPECT_EQ(codegen::resolve_targets("rpi3, aarch64,+dotprod,llvm -mcpu=cortex-a76 -mattr=+neon,+crc").size(), 3);
}

TEST(Targets, BadOnesGetAdvice) {
  const auto error = [](const char* name) { return error_of([&] { resolve_target(name); }); };
  EXPECT_THAT(error("znver33"), HasSubstr("target 'znver33': unknown CPU; the nearest are 'znver3'"));
  EXPECT_THAT(error("x86-64+avx3"), HasSubstr("unknown feature 'avx3'; the nearest are 'avx'"));
  EXPECT_THAT(error("x86-64 avx2"), HasSubstr("expected +feature or -feature at 'avx2'"));
  EXPECT_THAT(error("i386"), HasSubstr("the kernels need +64bit,+sse2"));
  EXPECT_THAT(error("aarch64-neon"), HasSubstr("the kernels need +neon"));
  EXPECT_THAT(error(""), HasSubstr("unknown CPU"));
  EXPECT_THAT(error("llvm -mcpu=cortex-a7 -mtriple=aarch64-linux-gnu"), HasSubstr("cortex-a7 is no aarch64 CPU"));
  EXPECT_THAT(error("llvm -mtriple=armv7a-linux-gnueabi"), HasSubstr("hard-float"));
  EXPECT_THAT(error("llvm -mtriple=aarch64-linux-android"), HasSubstr("not for Linux with glibc or musl"));
  EXPECT_THAT(error("llvm -mcpus=cortex-a7"), HasSubstr("unknown option 'mcpus'"));
}

}  // namespace
}  // namespace kiln::test
