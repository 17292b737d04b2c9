#pragma once

#include <functional>
#include <string>
#include <vector>

#include "target/features.h"

namespace kiln {

/// An instruction that sums four products of an input byte and a weight byte into each 32-bit lane.
enum class ByteDot : uint8_t { none, unsigned_by_signed, signed_by_signed };

/// What the schedules and the generators know about an instruction set.
struct VectorUnit {
  std::string_view name;
  int bytes;
  int registers;
  bool fused_multiply_add = true;
  bool multiply_by_lane = false;  ///< One factor of a multiply-add may be a single lane of a register.
  bool masked_memory = false;     ///< Loads and stores of the first few lanes cost no more than whole ones.

  int word_group = 2;  ///< How many products of int16 one instruction sums into a lane.
  ByteDot byte_dot = ByteDot::none;
  bool bfloat16_dot = false;  ///< One instruction sums two products of bfloat16 into each float32 lane.
  bool matrix_unit = false;   ///< AMX, which does the same for 16 vectors and 16 steps at once.

  bool byte_matrix = false;  ///< One instruction multiplies two pixels of eight bytes by two channels.
  bool half_floats = false;  ///< Multiply-adds of float16, in twice the lanes.

  int lanes() const { return bytes / 4; }
};

constexpr VectorUnit kSse{.name = "sse", .bytes = 16, .registers = 16, .fused_multiply_add = false};
constexpr VectorUnit kAvx{.name = "avx", .bytes = 32, .registers = 16, .fused_multiply_add = false};
constexpr VectorUnit kAvx2{.name = "avx2", .bytes = 32, .registers = 16};
constexpr VectorUnit kAvx512{.name = "avx512", .bytes = 64, .registers = 32, .masked_memory = true};
constexpr VectorUnit kNeon{.name = "neon", .bytes = 16, .registers = 32, .multiply_by_lane = true, .word_group = 1};
/// Its multiply-add by a lane rounds twice.
constexpr VectorUnit kNeon32{.name = "neon",
                             .bytes = 16,
                             .registers = 16,
                             .fused_multiply_add = false,
                             .multiply_by_lane = true,
                             .word_group = 1};

constexpr int64_t kCacheLine = 64;

/// Data cache bytes of one core.
struct Caches {
  int64_t level1;
  int64_t level2;
};

/// How a core gets through whole vectors. The defaults are those of a common out-of-order core.
struct CoreFacts {
  uint32_t id = 0;  ///< Arm: the implementer and the part, in their places in MIDR.
  bool in_order = false;
  double multiply_adds_per_cycle = 2;
  double loads_per_cycle = 2;
  double multiply_add_latency = 4;
};

struct Target {
  Arch arch;
  std::string name;  ///< As the user wrote it.
  std::string cpu;   ///< The LLVM CPU that instructions are ordered for.
  std::vector<Feature> features;
  VectorUnit vectors;
  Caches caches;
  CoreFacts core{};

  bool has(std::string_view feature) const;
};

/// The target for a CPU with the features that `cpu_has` accepts, and caches typical of its kind.
Target make_target(Arch arch, std::string name, std::string cpu, const std::function<bool(std::string_view)>& cpu_has);

/// Everything about a target that can change generated code.
std::string to_string(const Target& target);

}  // namespace kiln
