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
    {"avx512f", 7, 0, kEbx, 16, kZmmState},
    {"avx512dq", 7, 0, kEbx, 17, kZmmState},
    {"avx512bw", 7, 0, kEbx, 30, kZmmState},
    {"avx512vl", 7, 0, kEbx, 31, kZmmState},
    {"avx512vbmi", 7, 0, kEcx, 1, kZmmState},
    {"avx512vnni", 7, 0, kEcx, 11, kZmmState},
    {"amx-tile", 7, 0, kEdx, 24, kTileState},
    {"amx-int8", 7, 0, kEdx, 25, kTileState},
    {"amx-bf16", 7, 0, kEdx, 22, kTileState},
    {"avx512bf16", 7, 1, kEax, 5, kZmmState},
    {"avx2", 7, 0, kEbx, 5, kYmmState},
    {"avxvnni", 7, 1, kEax, 4, kYmmState},
    {"fma", 1, 0, kEcx, 12, kYmmState},
    {"avx", 1, 0, kEcx, 28, kYmmState},
    {"f16c", 1, 0, kEcx, 29, kYmmState},
    {"sse4.2", 1, 0, kEcx, 20, 0},
    {"sse4.1", 1, 0, kEcx, 19, 0},
    {"ssse3", 1, 0, kEcx, 9, 0},
    {"sse3", 1, 0, kEcx, 0, 0},
};

constexpr Feature kAArch64Features[] = {
    {"dotprod", AT_HWCAP, 0, 0, 20, 0},
};

}  // namespace

std::string_view name_of(Arch arch) { return arch == Arch::x86_64 ? "x86_64" : "aarch64"; }

std::string_view triple_of(Arch arch) {
  return arch == Arch::x86_64 ? "x86_64-unknown-linux-gnu" : "aarch64-unknown-linux-gnu";
}

uint16_t elf_machine_of(Arch arch) { return arch == Arch::x86_64 ? EM_X86_64 : EM_AARCH64; }

std::span<const Feature> usable_features(Arch arch) {
  if (arch == Arch::x86_64) return kX86Features;
  return kAArch64Features;
}

}  // namespace kiln
