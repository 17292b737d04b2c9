// The identifiers are those in Arm's manuals for each core; the feature lists are what Linux prints for them.
#include "target/detect.h"

#include "codegen/resolve_target.h"
#include "harness/cases.h"

namespace kiln::test {
namespace {

using codegen::target_name_for;
using testing::ElementsAre;

constexpr const char* kArmv8 = "fp asimd evtstrm crc32 cpuid";
constexpr const char* kArmv82 = "fp asimd evtstrm aes crc32 atomics fphp asimdhp cpuid asimdrdm lrcpc dcpop asimddp";
constexpr const char* kArmv7 = "half thumb fastmult vfp edsp neon vfpv3 tls vfpv4 idiva idivt vfpd32 lpae evtstrm";

struct Cores {
  int count;
  const char* part;
  const char* features;
  int kilohertz = 0;
  const char* level2 = nullptr;
  const char* implementer = "0x41";
};

SystemFiles system_with(const std::vector<Cores>& kinds) {
  SystemFiles files;
  int number = 0;
  for (const Cores& kind : kinds) {
    for (int i = 0; i < kind.count; ++i, ++number) {
      files["/proc/cpuinfo"] += fmt::format(
          "processor\t: {}\nBogoMIPS\t: 108.00\nFeatures\t: {}\nCPU implementer\t: {}\nCPU architecture: 8\n"
          "CPU variant\t: 0x0\nCPU part\t: {}\nCPU revision\t: 3\n\n",
          number, kind.features, kind.implementer, kind.part);
      const std::string folder = fmt::format("/sys/devices/system/cpu/cpu{}/", number);
      if (kind.kilohertz != 0) files[folder + "cpufreq/cpuinfo_max_freq"] = fmt::format("{}\n", kind.kilohertz);
      if (kind.level2 == nullptr) continue;
      const std::array<std::array<const char*, 3>, 3> caches = {
          {{"1", "Data", "32K"}, {"1", "Instruction", "48K"}, {"2", "Unified", kind.level2}}};
      for (size_t index = 0; index < caches.size(); ++index) {
        for (size_t field = 0; const char* name : {"level", "type", "size"})
          files[fmt::format("{}cache/index{}/{}", folder, index, name)] = fmt::format("{}\n", caches[index][field++]);
      }
    }
  }
  files["/proc/cpuinfo"] += "Revision\t: c03111\nModel\t\t: Some board\n";
  return files;
}

TEST(Detection, NamesEachBoardsTarget) {
  const std::string graviton3 = std::string(kArmv82) + " sve svei8mm i8mm bf16";
  const std::tuple<Arch, std::vector<Cores>, const char*> boards[] = {
      {Arch::arm, {{4, "0xc07", kArmv7}}, "cortex-a7"},
      {Arch::aarch64, {{4, "0xd03", kArmv8}}, "cortex-a53"},
      {Arch::aarch64, {{4, "0xd08", kArmv8}}, "cortex-a72"},
      {Arch::arm, {{4, "0xd08", kArmv7}}, "cortex-a72-armhf"},
      {Arch::arm, {{4, "0xd0b", kArmv82}}, "cortex-a76-armhf"},
      {Arch::aarch64, {{4, "0xd0b", kArmv82}}, "cortex-a76"},
      {Arch::aarch64, {{12, "0xd42", kArmv82}}, "cortex-a78ae"},
      {Arch::aarch64, {{2, "0xd40", graviton3.c_str()}}, "neoverse-v1"},
      {Arch::aarch64, {{48, "0x0a1", kArmv8, 0, nullptr, "0x43"}}, "thunderxt88"},
      // A kernel too old to know of the core's features, and a core that nothing here knows.
      {Arch::aarch64,
       {{4, "0x803", kArmv8, 0, nullptr, "0x51"}, {4, "0x802", kArmv8, 0, nullptr, "0x51"}},
       "cortex-a75-dotprod-fullfp16"},
      {Arch::aarch64, {{8, "0xfff", kArmv82}}, "aarch64+dotprod+fullfp16"},
  };
  for (const auto& [arch, cores, name] : boards) {
    EXPECT_EQ(target_name_for(detect(arch, system_with(cores))), name);
    EXPECT_EQ(codegen::resolve_target(name).arch, arch);
  }
}

TEST(Detection, PutsBigCoresFirst) {
  const DetectedCpu cpu = detect(Arch::aarch64, system_with({{4, "0xd05", kArmv82, 1800000, "128K"},
                                                             {2, "0xd0b", kArmv82, 2256000, "512K"},
                                                             {2, "0xd0b", kArmv82, 2304000, "512K"}}));
  ASSERT_EQ(cpu.clusters.size(), 2);
  EXPECT_EQ(cpu.clusters[0].cpu, "cortex-a76");
  EXPECT_THAT(cpu.clusters[0].cores, ElementsAre(4, 5, 6, 7));
  EXPECT_EQ(cpu.clusters[0].kilohertz, 2304000);
  EXPECT_EQ(cpu.clusters[0].caches.level1, 32 << 10);
  EXPECT_EQ(cpu.clusters[0].caches.level2, 512 << 10);
  EXPECT_EQ(cpu.clusters[1].caches.level2, 128 << 10);
  EXPECT_THAT(cpu.features, ElementsAre("dotprod", "fullfp16"));
}

TEST(Detection, NeedsNoSys) {
  const DetectedCpu cpu = detect(Arch::aarch64, system_with({{4, "0xd03", kArmv8}, {2, "0xd08", kArmv8}}));
  EXPECT_EQ(target_name_for(cpu), "cortex-a72");
  EXPECT_EQ(cpu.clusters[0].caches.level2, 0);
  EXPECT_EQ(target_name_for(detect(Arch::aarch64, {})), "aarch64");
  EXPECT_EQ(target_name_for(detect(Arch::arm, {{"/proc/cpuinfo", ":\nprocessor\n\xff: 0x"}})), "armv7");
}

TEST(Detection, KeepsToWhatAllCoresHave) {
  EXPECT_EQ(target_name_for(detect(Arch::aarch64, system_with({{4, "0xd03", kArmv8}, {4, "0xd0b", kArmv82}}))),
            "cortex-a76-dotprod-fullfp16");
}

TEST(Detection, ReadsOldKernelsAndX86) {
  const DetectedCpu old = detect(
      Arch::arm,
      {{"/proc/cpuinfo", fmt::format("Processor\t: ARMv7 Processor rev 5 (v7l)\nprocessor\t: 0\n\nprocessor\t: 1\n\n"
                                     "Features\t: {}\nCPU implementer\t: 0x41\nCPU part\t: 0xc07\n",
                                     kArmv7)}});
  EXPECT_THAT(old.clusters.at(0).cores, ElementsAre(0, 1));
  EXPECT_EQ(target_name_for(old), "cortex-a7");
  const char* x86 =
      "processor\t: 0\nmodel name\t: Some CPU\nflags\t\t: sse2 pni ssse3 fma sse4_1 sse4_2 avx f16c avx2 avx_vnni\n";
  EXPECT_EQ(target_name_for(detect(Arch::x86_64, {{"/proc/cpuinfo", x86}})), "x86-64-v3+avxvnni");
}

TEST(Detection, AgreesWithTheProcessor) {
  const Target host = codegen::resolve_target("host");
  const Target detected = codegen::resolve_target(target_name_for(detect(kHostArch, read_system_files())));
  EXPECT_EQ(detected.vectors.name, host.vectors.name);
}

}  // namespace
}  // namespace kiln::test
