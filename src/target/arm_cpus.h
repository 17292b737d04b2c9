// The Arm cores and boards that are known by name.
#pragma once

#include "target/target.h"

namespace kiln {

struct ArmCpu {
  std::string_view name;  ///< As LLVM spells it.
  Arch arch;              ///< The widest that it runs.
  CoreFacts core;
  Caches caches;  ///< A shared level counts as one core's share.
};

struct Board {
  std::string_view name;
  std::string_view cpu;  ///< Its big core, if it has two kinds.
  std::string_view description;
};

/// After the name of a CPU or a board, asks for a 32-bit system.
constexpr std::string_view kArmhfSuffix = "-armhf";

std::span<const ArmCpu> arm_cpus();
std::span<const Board> boards();

/// Null if it is not known.
const ArmCpu* find_arm_cpu(std::string_view name);
const ArmCpu* find_arm_cpu(uint32_t implementer, uint32_t part);

}  // namespace kiln
