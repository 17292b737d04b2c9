#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace kiln {

/// `arm` is ARMv7-A with the hard-float ABI.
enum class Arch : uint8_t { x86_64, aarch64, arm };
constexpr std::array kArchs = {Arch::x86_64, Arch::aarch64, Arch::arm};

#ifdef __aarch64__
constexpr Arch kHostArch = Arch::aarch64;
#else
constexpr Arch kHostArch = Arch::x86_64;
#endif

std::string_view name_of(Arch arch);
std::string_view triple_of(Arch arch);
/// The `e_machine` of the architecture's ELF files.
uint16_t elf_machine_of(Arch arch);
/// From the first 20 bytes of a file.
std::optional<Arch> arch_of_elf(std::string_view header);
/// LLVM's name for the CPU that has no extensions.
std::string_view plainest_cpu(Arch arch);

/// An optional extension, and how a running program finds out whether it has it.
struct Feature {
  std::string_view name;        ///< As LLVM spells it.
  std::string_view linux_name;  ///< As /proc/cpuinfo does.
  uint32_t leaf;                ///< x86: the CPUID leaf. Arm: the key for getauxval.
  uint32_t subleaf;
  uint32_t word;  ///< x86: 0 to 3 for EAX, EBX, ECX, EDX.
  uint32_t bit;
  uint32_t saved_state;  ///< x86: the XCR0 bits that the operating system must have set.
};

/// The only extensions that generated code may use, so that checking for them is complete.
std::span<const Feature> usable_features(Arch arch);

}  // namespace kiln
