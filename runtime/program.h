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
  KernelFunction kernel;   ///< Null for a partition, whose number is then the one extent.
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

/// A part of the model that a back end runs. Its description lies among the weights.
struct Partition {
  int64_t offset;
  int64_t size;
};

/// What the model is for one target.
struct Variant {
  const EntryProgram* entries;
  const RequiredFeature* features;
  const Partition* partitions;
  int32_t feature_count;
  int32_t partition_count;
  uint32_t core_id;     ///< See `CoreFacts` in src/target/target.h.
  int32_t block_count;  ///< For scratch. One for each output follows them.
  int32_t fallback;     ///< The variant that runs instead if the partitions cannot; or -1.
};

struct Backend;

/// A back end that is open for one instance.
struct BackendFunctions {
  void* context;
  /// Even if it fails, a partition that it leaves is destroyed.
  kiln_status (*create)(const Backend& backend, void* context, const void* description, int64_t size, int32_t threads,
                        void** partition);
  int (*run)(void* partition, void* const* operands);  ///< Returns 0 for success.
  void (*destroy)(void* partition);
  void (*close)(void* context);  ///< May be null.
  const char* device;            ///< Its name, or null for the CPU.
};

/// See `BackendLink` in src/codegen/descriptor.h.
struct Backend {
  /// Through a pointer, so that a library that offloads nothing does not need libdl. Even if it fails, the functions
  /// that it leaves are closed.
  kiln_status (*open)(const Backend* backend, BackendFunctions* functions);
  const char* shim;
  const char* dependency;
  const kiln_status* failures;
};

struct Program {
  const char* weights;
  const Variant* variants;
  const Backend* backend;            ///< Null if nothing is offloaded.
  const char* const* failure_texts;  ///< By a status's detail, less 1.
  int32_t variant_count;
  int32_t failure_count;
  int32_t output_count;  ///< Of the entry that has most.
};

/// The detail of KILN_UNSUPPORTED_CPU is a variant's number times this, plus that of a feature.
constexpr int32_t kMostFeatures = 64;

/// A status holds its detail above its code.
constexpr int32_t kDetailShift = 8;

}  // namespace kiln::runtime
