// The tables that the compiler writes into a library and the runtime walks. src/codegen/descriptor.cpp builds
// them field by field. Both sides are in the same library, so the layout may change between releases.
#pragma once

#include <stdint.h>

#include "kiln_runtime.h"

namespace kiln::runtime {

/// Runs tasks [begin, end). Returns nonzero if it failed.
using KernelFunction = int32_t (*)(void* const* operands, const int64_t* extents, void* thread_scratch, int64_t begin,
                                   int64_t end);

constexpr int32_t kMaxOperands = 64;

enum class Base : int32_t { weights, scratch, state, input, output };

struct Address {
  int64_t offset;
  Base base;
  int32_t port;
};

struct Launch {
  KernelFunction kernel;
  const Address* operands;
  const int64_t* extents;  ///< Null for generated kernels, whose extents are in their code.
  int64_t task_count;
  int32_t operand_count;
  int32_t parallel;
  const char* failure_text;  ///< Null if the kernel cannot fail.
  kiln_status failure_code;
};

/// See `Update` in src/ir/attributes.h.
enum class Update : int32_t { replace, add, mul, max, min };

struct UserCall {
  kiln_custom_function* function;
  kiln_custom_node node;
};

struct EntryProgram {
  const Launch* launches;
  int32_t launch_count;
};

/// See `Feature` in src/target/features.h.
struct RequiredFeature {
  const char* missing_text;
  uint32_t leaf;
  uint32_t subleaf;
  uint32_t word;
  uint32_t bit;
  uint32_t saved_state;
};

struct Program {
  const char* weights;
  const EntryProgram* entries;
  const RequiredFeature* features;
  int32_t feature_count;
};

}  // namespace kiln::runtime
