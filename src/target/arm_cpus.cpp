#include "target/arm_cpus.h"

#include <algorithm>

namespace kiln {
namespace {

constexpr uint32_t kArm = 0x41;
constexpr uint32_t kCavium = 0x43;
constexpr uint32_t kQualcomm = 0x51;

constexpr uint32_t id_of(uint32_t implementer, uint32_t part) { return implementer << 24U | part << 4U; }

constexpr CoreFacts in_order(uint32_t part, double multiply_adds, uint32_t implementer = kArm) {
  return {id_of(implementer, part), true, multiply_adds, 0.5, 8};
}

constexpr CoreFacts out_of_order(uint32_t part, double multiply_adds, double loads, double latency) {
  return {id_of(kArm, part), false, multiply_adds, loads, latency};
}

constexpr Caches kibibytes(int64_t level1, int64_t level2) { return {level1 << 10, level2 << 10}; }

constexpr ArmCpu kCpus[] = {
    {"cortex-a7", Arch::arm, in_order(0xc07, 0.25), kibibytes(32, 128)},
    {"cortex-a9", Arch::arm, in_order(0xc09, 0.5), kibibytes(32, 256)},
    {"cortex-a15", Arch::arm, out_of_order(0xc0f, 1, 1, 9), kibibytes(32, 512)},
    {"cortex-a35", Arch::aarch64, in_order(0xd04, 0.5), kibibytes(32, 128)},
    {"cortex-a53", Arch::aarch64, in_order(0xd03, 1), kibibytes(32, 256)},
    {"cortex-a55", Arch::aarch64, in_order(0xd05, 1), kibibytes(32, 128)},
    {"cortex-a510", Arch::aarch64, in_order(0xd46, 1), kibibytes(32, 128)},
    {"cortex-a57", Arch::aarch64, out_of_order(0xd07, 1, 1, 10), kibibytes(32, 512)},
    {"cortex-a72", Arch::aarch64, out_of_order(0xd08, 1, 1, 7), kibibytes(32, 512)},
    {"cortex-a73", Arch::aarch64, out_of_order(0xd09, 1, 1, 7), kibibytes(64, 512)},
    {"cortex-a75", Arch::aarch64, out_of_order(0xd0a, 1, 1, 5), kibibytes(64, 256)},
    {"cortex-a76", Arch::aarch64, out_of_order(0xd0b, 2, 2, 4), kibibytes(64, 512)},
    {"cortex-a77", Arch::aarch64, out_of_order(0xd0d, 2, 2, 4), kibibytes(64, 512)},
    {"cortex-a78", Arch::aarch64, out_of_order(0xd41, 2, 3, 4), kibibytes(64, 512)},
    {"cortex-a78ae", Arch::aarch64, out_of_order(0xd42, 2, 3, 4), kibibytes(64, 256)},
    {"cortex-a710", Arch::aarch64, out_of_order(0xd47, 2, 3, 4), kibibytes(64, 512)},
    {"cortex-x1", Arch::aarch64, out_of_order(0xd44, 4, 3, 4), kibibytes(64, 1024)},
    {"cortex-x2", Arch::aarch64, out_of_order(0xd48, 4, 3, 4), kibibytes(64, 1024)},
    {"neoverse-n1", Arch::aarch64, out_of_order(0xd0c, 2, 2, 4), kibibytes(64, 1024)},
    {"neoverse-n2", Arch::aarch64, out_of_order(0xd49, 2, 3, 4), kibibytes(64, 1024)},
    {"neoverse-v1", Arch::aarch64, out_of_order(0xd40, 4, 3, 4), kibibytes(64, 1024)},
    {"neoverse-v2", Arch::aarch64, out_of_order(0xd4f, 4, 3, 4), kibibytes(64, 2048)},
    {"thunderx", Arch::aarch64, in_order(0x0a0, 0.5, kCavium), kibibytes(32, 256)},
    {"thunderxt88", Arch::aarch64, in_order(0x0a1, 0.5, kCavium), kibibytes(32, 256)},
};

/// Qualcomm gives Arm's designs numbers of its own.
constexpr std::pair<uint32_t, std::string_view> kKryoParts[] = {
    {0x800, "cortex-a73"}, {0x801, "cortex-a53"}, {0x802, "cortex-a75"},
    {0x803, "cortex-a55"}, {0x804, "cortex-a76"}, {0x805, "cortex-a55"},
};

constexpr Board kBoards[] = {
    {"rpi2", "cortex-a7", "Raspberry Pi 2"},
    {"rpi3", "cortex-a53", "Raspberry Pi 3 and Zero 2"},
    {"rpi4", "cortex-a72", "Raspberry Pi 4"},
    {"rpi5", "cortex-a76", "Raspberry Pi 5"},
    {"rk3399", "cortex-a72", "Rockchip RK3399, which also has Cortex-A53 cores"},
    {"rk3588", "cortex-a76", "Rockchip RK3588, which also has Cortex-A55 cores"},
    {"jetson-orin", "cortex-a78ae", "NVIDIA Jetson Orin"},
    {"graviton2", "neoverse-n1", "AWS Graviton2"},
    {"graviton3", "neoverse-v1", "AWS Graviton3"},
    {"graviton4", "neoverse-v2", "AWS Graviton4"},
};

}  // namespace

std::span<const ArmCpu> arm_cpus() { return kCpus; }
std::span<const Board> boards() { return kBoards; }

const ArmCpu* find_arm_cpu(std::string_view name) {
  const auto* found = std::ranges::find(kCpus, name, &ArmCpu::name);
  return found != std::end(kCpus) ? found : nullptr;
}

const ArmCpu* find_arm_cpu(uint32_t implementer, uint32_t part) {
  for (const auto& [number, name] : kKryoParts) {
    if (implementer == kQualcomm && part == number) return find_arm_cpu(name);
  }
  const auto* found = std::ranges::find(kCpus, id_of(implementer, part), [](const ArmCpu& cpu) { return cpu.core.id; });
  return found != std::end(kCpus) ? found : nullptr;
}

}  // namespace kiln
