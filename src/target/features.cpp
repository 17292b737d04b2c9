#include "target/features.h"

#include <elf.h>

namespace kiln {
namespace {

constexpr uint32_t kEax = 0;
constexpr uint32_t kEbx = 1;
constexpr uint32_t kEcx = 2;
constexpr uint32_t kEdx = 3;
constexpr uint32_t kTileState = 0x60000;
constexpr uint32_t kYmmState = 0x06;
constexpr uint32_t kZmmState = 0xe6;

// Widest first: a CPU that lacks several is told about the one that the user will recognise.
constexpr Feature kX86Features[] = {
    {"avx512f", "avx512f", 7, 0, kEbx, 16, kZmmState},
    {"avx512dq", "avx512dq", 7, 0, kEbx, 17, kZmmState},
    {"avx512bw", "avx512bw", 7, 0, kEbx, 30, kZmmState},
    {"avx512vl", "avx512vl", 7, 0, kEbx, 31, kZmmState},
    {"avx512vbmi", "avx512vbmi", 7, 0, kEcx, 1, kZmmState},
    {"avx512vnni", "avx512_vnni", 7, 0, kEcx, 11, kZmmState},
    {"amx-tile", "amx_tile", 7, 0, kEdx, 24, kTileState},
    {"amx-int8", "amx_int8", 7, 0, kEdx, 25, kTileState},
    {"amx-bf16", "amx_bf16", 7, 0, kEdx, 22, kTileState},
    {"avx512bf16", "avx512_bf16", 7, 1, kEax, 5, kZmmState},
    {"avx2", "avx2", 7, 0, kEbx, 5, kYmmState},
    {"avxvnni", "avx_vnni", 7, 1, kEax, 4, kYmmState},
    {"fma", "fma", 1, 0, kEcx, 12, kYmmState},
    {"avx", "avx", 1, 0, kEcx, 28, kYmmState},
    {"f16c", "f16c", 1, 0, kEcx, 29, kYmmState},
    {"sse4.2", "sse4_2", 1, 0, kEcx, 20, 0},
    {"sse4.1", "sse4_1", 1, 0, kEcx, 19, 0},
    {"ssse3", "ssse3", 1, 0, kEcx, 9, 0},
    {"sse3", "pni", 1, 0, kEcx, 0, 0},
};

constexpr Feature kAArch64Features[] = {
    {"dotprod", "asimddp", AT_HWCAP, 0, 0, 20, 0},
    {"i8mm", "i8mm", AT_HWCAP2, 0, 0, 13, 0},
    {"fullfp16", "asimdhp", AT_HWCAP, 0, 0, 10, 0},
};

constexpr Feature kArmFeatures[] = {
    {"neon", "neon", AT_HWCAP, 0, 0, 12, 0},
};

struct ArchFacts {
  std::string_view name;
  std::string_view triple;
  std::string_view plainest_cpu;
  uint16_t elf_machine;
  std::span<const Feature> features;
};

constexpr ArchFacts kFacts[] = {
    {"x86_64", "x86_64-unknown-linux-gnu", "x86-64", EM_X86_64, kX86Features},
    {"aarch64", "aarch64-unknown-linux-gnu", "generic", EM_AARCH64, kAArch64Features},
    {"armv7", "armv7a-unknown-linux-gnueabihf", "generic", EM_ARM, kArmFeatures},
};

const ArchFacts& facts_of(Arch arch) { return kFacts[static_cast<size_t>(arch)]; }

}  // namespace

std::string_view name_of(Arch arch) { return facts_of(arch).name; }
std::string_view triple_of(Arch arch) { return facts_of(arch).triple; }
std::string_view plainest_cpu(Arch arch) { return facts_of(arch).plainest_cpu; }
uint16_t elf_machine_of(Arch arch) { return facts_of(arch).elf_machine; }
std::span<const Feature> usable_features(Arch arch) { return facts_of(arch).features; }

std::optional<Arch> arch_of_elf(std::string_view header) {
  constexpr size_t kMachineAt = offsetof(Elf32_Ehdr, e_machine);
  if (!header.starts_with(ELFMAG) || header.size() < kMachineAt + 2) return std::nullopt;
  for (const Arch arch : kArchs) {
    const bool matches =
        static_cast<uint8_t>(header[kMachineAt]) == elf_machine_of(arch) && header[kMachineAt + 1] == 0;
    if (matches && header[EI_CLASS] == (arch == Arch::arm ? ELFCLASS32 : ELFCLASS64)) return arch;
  }
  return std::nullopt;
}

}  // namespace kiln
