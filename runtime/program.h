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

struct Work {
  KernelFunction kernel;
  const int64_t* extents;  ///< Null for a kernel whose extents are all in its code.
  int64_t task_count;
};

struct Launch {
  Work work;
  const Address* operands;
  int32_t operand_count;
  int32_t parallel;
  kiln_status failure;
};

/// See `Update` in src/ir/attributes.h.
enum class Update : int32_t { replace, add, mul, max, min };

struct UserCall {
  kiln_custom_function* function;
  kiln_custom_node node;
};

struct Block;

/// The dynamic executor. `output_data` says where each output is written.
using EntryFunction = kiln_status (*)(kiln_instance* instance, void* scratch, void* state, Block* blocks,
                                      const kiln_buffer* inputs, const kiln_buffer* outputs, void** output_data);

/// Either a function, or a table for the static executor to walk.
struct EntryProgram {
  EntryFunction function;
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
  const char* const* failure_texts;  ///< By a status's detail, less 1.
  int32_t feature_count;
  int32_t failure_count;
  int32_t block_count;   ///< For scratch. One for each output follows them.
  int32_t output_count;  ///< Of the entry that has most.
};

/// A status holds its detail above its code.
constexpr int32_t kDetailShift = 8;

}  // namespace kiln::runtime
