// The functions behind every library's kiln_model. This file is built to bitcode for each architecture's plainest
// CPU, and linked into each compiled model with its symbols made local.
#include "cpu.h"
#include "kiln_runtime.h"
#include "pool.h"
#include "program.h"
#include "system.h"
#include "thread_pool.h"

struct kiln_instance {
  const kiln_model* model;
  const kiln::runtime::Variant* variant;
  kiln::runtime::BackendFunctions backend;
  void** partitions;
  kiln_status why_on_cpu;  // What the partitions failed with, if this is their fallback.
  kiln_options options;    // With the scratch and state in use, whoever owns them.
  void* own_scratch;
  void* own_state;
  kiln::runtime::Block* blocks;
  void** output_data;  // Of the last run of the dynamic executor.
  kiln::runtime::ThreadScratch thread_scratch;
  kiln::runtime::Block thread_block;  // Takes over from the planned scratch of the threads once a run needs more.
  kiln::runtime::ThreadPool pool;
};

namespace kiln::runtime {
namespace {

constexpr size_t kPage = 4096;

const Program& program_of(const kiln_model* model) { return *static_cast<const Program*>(model->program); }

bool is_aligned(const void* block) { return reinterpret_cast<uintptr_t>(block) % KILN_ALIGNMENT == 0; }

void touch_pages(const kiln_instance& instance, size_t scratch_size) {
  const volatile char* weights = program_of(instance.model).weights;
  for (size_t i = 0; i < static_cast<size_t>(instance.model->weights_size); i += kPage) (void)weights[i];
  // A lent block may be in use by another instance, so it is left alone.
  if (instance.own_scratch != nullptr) __builtin_memset(instance.own_scratch, 0, scratch_size);
}

/// Of the variants that this CPU can run, the first made for its very core, or else the first with most features. If
/// there is none, the status names what the least demanding one lacks.
kiln_status choose_variant(const Program& program, const Variant*& chosen) {
  const uint32_t core = program.variant_count > 1 ? core_id() : 0;
  int32_t best_score = -1;
  int32_t fewest_features = kMostFeatures;
  int32_t detail = 0;
  for (int32_t i = 0; i < program.variant_count; ++i) {
    const Variant& variant = program.variants[i];
    const int32_t missing = first_missing(variant.features, variant.feature_count);
    const int32_t score = variant.feature_count + (core != 0 && variant.core_id == core ? kMostFeatures : 0);
    if (missing < 0 && score > best_score) {
      best_score = score;
      chosen = &variant;
    } else if (missing >= 0 && variant.feature_count < fewest_features) {
      fewest_features = variant.feature_count;
      detail = i * kMostFeatures + missing;
    }
  }
  return best_score >= 0 ? KILN_OK : KILN_UNSUPPORTED_CPU | detail << kDetailShift;
}

kiln_status create_partitions(kiln_instance& instance) {
  const Program& program = program_of(instance.model);
  const Variant& variant = *instance.variant;
  if (variant.partition_count == 0) return KILN_OK;
  if (const kiln_status status = program.backend->open(program.backend, &instance.backend); status != KILN_OK)
    return status;
  instance.partitions = allocate_zeroed<void*>(variant.partition_count);
  if (instance.partitions == nullptr) return KILN_OUT_OF_MEMORY;
  for (int32_t i = 0; i < variant.partition_count; ++i) {
    const auto [offset, size] = variant.partitions[i];
    const kiln_status status =
        instance.backend.create(*program.backend, instance.backend.context, program.weights + offset, size,
                                usable_cpus(instance.options.threads), &instance.partitions[i]);
    if (status != KILN_OK) return status;
  }
  return KILN_OK;
}

void destroy_partitions(kiln_instance& instance) {
  for (int32_t i = 0; instance.partitions != nullptr && i < instance.variant->partition_count; ++i) {
    if (instance.partitions[i] != nullptr) instance.backend.destroy(instance.partitions[i]);
  }
  free(static_cast<void*>(instance.partitions));
  instance.partitions = nullptr;
  if (instance.backend.close != nullptr) instance.backend.close(instance.backend.context);
  instance.backend = {};
}

kiln_status offload_or_fall_back(kiln_instance& instance) {
  const kiln_status status = create_partitions(instance);
  if (status == KILN_OK || instance.variant->fallback < 0) return status;
  destroy_partitions(instance);
  instance.why_on_cpu = status;
  instance.variant = &program_of(instance.model).variants[instance.variant->fallback];
  return KILN_OK;
}

kiln_status acquire_resources(kiln_instance& instance) {
  if (const kiln_status status = offload_or_fall_back(instance); status != KILN_OK) return status;
  const kiln_model& model = *instance.model;
  kiln_options& options = instance.options;
  const size_t scratch_size = model.scratch_size + options.threads * model.thread_scratch_size;
  if (options.scratch == nullptr) options.scratch = instance.own_scratch = allocate_block(scratch_size);
  if (options.state == nullptr) options.state = instance.own_state = allocate_block(model.state_size);
  const Program& program = program_of(&model);
  instance.blocks = allocate_zeroed<Block>(instance.variant->block_count + program.output_count + 1);
  instance.output_data = allocate_zeroed<void*>(program.output_count + 1);
  if (options.scratch == nullptr || options.state == nullptr || instance.blocks == nullptr ||
      instance.output_data == nullptr)
    return KILN_OUT_OF_MEMORY;
  if ((options.flags & KILN_TOUCH_PAGES) != 0) touch_pages(instance, scratch_size);
  instance.thread_scratch = {static_cast<char*>(options.scratch) + model.scratch_size, model.thread_scratch_size};
  return options.threads == 1 ? KILN_OK : instance.pool.start(options);
}

kiln_status check_buffer(const kiln_port& port, const kiln_buffer& buffer, bool is_input) {
  if (port.byte_size < 0 && buffer.shape == nullptr) return KILN_INVALID_ARGUMENT;
  // A double holds the size of any real array exactly, and cannot wrap.
  double bytes = element_size(port);
  for (int32_t axis = 0; buffer.shape != nullptr && axis < port.rank; ++axis) {
    int64_t& extent = buffer.shape[axis];
    if (!is_input) extent = port.shape[axis] < 0 ? 0 : port.shape[axis];
    if (port.shape[axis] < 0 ? extent < 0 || extent > INT32_MAX : extent != port.shape[axis]) return KILN_BAD_SHAPE;
    bytes *= static_cast<double>(extent);
  }
  if (port.byte_size >= 0) bytes = static_cast<double>(port.byte_size);
  if (buffer.data == nullptr && bytes > 0) return KILN_INVALID_ARGUMENT;
  return static_cast<double>(buffer.byte_size) < bytes ? KILN_BAD_SHAPE : KILN_OK;
}

kiln_status check_buffers(const kiln_port* ports, const kiln_buffer* buffers, int32_t count, bool are_inputs) {
  if (count > 0 && buffers == nullptr) return KILN_INVALID_ARGUMENT;
  for (int32_t i = 0; i < count; ++i) {
    if (const kiln_status status = check_buffer(ports[i], buffers[i], are_inputs); status != KILN_OK) return status;
  }
  return KILN_OK;
}

/// Returns nonzero if the work failed. Without scratch of its own, it gets the thread's.
int32_t launch(kiln_instance& instance, int32_t index, const Work& work, void* const* operands, bool parallel,
               void* scratch = nullptr) {
  const kiln_options& options = instance.options;
  if (scratch == nullptr) scratch = instance.thread_scratch.first;
  int32_t failed = 0;
  if (work.kernel == nullptr) {
    failed = instance.backend.run(instance.partitions[work.extents[0]], operands);
  } else if (parallel && options.threads > 1 && work.task_count > 1) {
    failed = instance.pool.run(work, operands, instance.thread_scratch);
  } else if (work.task_count > 0) {
    failed = work.kernel(operands, work.extents, scratch, 0, work.task_count);
  }
  if (failed == 0 && options.observer != nullptr) options.observer(options.observer_context, index, operands);
  return failed;
}

kiln_status run_launches(kiln_instance& instance, int32_t entry, const kiln_buffer* inputs,
                         const kiln_buffer* outputs) {
  const kiln_options& options = instance.options;
  const Program& program = program_of(instance.model);
  void* const blocks[] = {const_cast<char*>(program.weights), options.scratch, options.state};

  const EntryProgram& table = instance.variant->entries[entry];
  for (int32_t index = 0; index < table.launch_count; ++index) {
    const Launch& next = table.launches[index];
    void* operands[kMaxOperands];
    for (int32_t i = 0; i < next.operand_count; ++i) {
      const Address& address = next.operands[i];
      const kiln_buffer* buffers = address.base == Base::input ? inputs : outputs;
      void* base = address.base < Base::input ? blocks[static_cast<int32_t>(address.base)] : buffers[address.port].data;
      operands[i] = static_cast<char*>(base) + address.offset;
    }
    if (launch(instance, index, next.work, operands, next.parallel != 0) != 0) return next.failure;
  }
  return KILN_OK;
}

kiln_status run_entry(kiln_instance& instance, int32_t entry, const kiln_buffer* inputs, const kiln_buffer* outputs) {
  const KernelFloatScope float_scope;
  for (int32_t i = 0; i < instance.model->entries[entry].output_count; ++i) instance.output_data[i] = outputs[i].data;
  const EntryFunction function = instance.variant->entries[entry].function;
  if (function == nullptr) return run_launches(instance, entry, inputs, outputs);
  return function(&instance, instance.options.scratch, instance.options.state, instance.blocks, inputs, outputs,
                  instance.output_data);
}

}  // namespace

extern "C" {

kiln_status kiln_runtime_reset(kiln_instance* instance) {
  if (instance == nullptr) return KILN_INVALID_ARGUMENT;
  __builtin_memcpy(instance->options.state, program_of(instance->model).weights, instance->model->state_size);
  return KILN_OK;
}

void kiln_runtime_destroy(kiln_instance* instance) {
  if (instance == nullptr) return;
  instance->pool.stop();
  free(instance->own_scratch);
  free(instance->own_state);
  free(instance->thread_block.data);
  destroy_partitions(*instance);
  const int32_t blocks = instance->variant->block_count + program_of(instance->model).output_count;
  for (int32_t i = 0; instance->blocks != nullptr && i < blocks; ++i) free(instance->blocks[i].data);
  free(instance->blocks);
  free(static_cast<void*>(instance->output_data));
  free(instance);
}

kiln_status kiln_runtime_create(const kiln_model* model, const kiln_options* given, kiln_instance** result) {
  if (model == nullptr || result == nullptr) return KILN_INVALID_ARGUMENT;
  *result = nullptr;
  kiln_options options = KILN_OPTIONS_INIT;
  if (given != nullptr) {
    // A caller built against another version has a shorter or a longer struct.
    __builtin_memcpy(&options, given, given->struct_size < sizeof options ? given->struct_size : sizeof options);
    if (given->struct_size == 0) return KILN_INVALID_ARGUMENT;
  }
  if (options.threads < 1 || options.threads > KILN_MAX_THREADS || !is_aligned(options.scratch) ||
      !is_aligned(options.state)) {
    return KILN_INVALID_ARGUMENT;
  }
  const Variant* variant = nullptr;
  if (const kiln_status status = choose_variant(program_of(model), variant); status != KILN_OK) return status;

  auto* instance = allocate_zeroed<kiln_instance>(1);
  if (instance == nullptr) return KILN_OUT_OF_MEMORY;
  instance->model = model;
  instance->variant = variant;
  instance->options = options;
  if (const kiln_status status = acquire_resources(*instance); status != KILN_OK) {
    kiln_runtime_destroy(instance);
    return status;
  }
  *result = instance;
  return kiln_runtime_reset(instance);
}

kiln_status kiln_runtime_run(kiln_instance* instance, int32_t entry, const kiln_buffer* inputs,
                             const kiln_buffer* outputs) {
  if (instance == nullptr || entry < 0 || entry >= instance->model->entry_count) return KILN_INVALID_ARGUMENT;
  const kiln_entry& ports = instance->model->entries[entry];
  kiln_status status = check_buffers(ports.inputs, inputs, ports.input_count, true);
  if (status == KILN_OK) status = check_buffers(ports.outputs, outputs, ports.output_count, false);
  return status == KILN_OK ? run_entry(*instance, entry, inputs, outputs) : status;
}

const void* kiln_runtime_output(const kiln_instance* instance, int32_t index) {
  const bool exists = instance != nullptr && index >= 0 && index < program_of(instance->model).output_count;
  return exists ? instance->output_data[index] : nullptr;
}

int32_t kiln_runtime_variant(const kiln_instance* instance) {
  return instance != nullptr ? static_cast<int32_t>(instance->variant - program_of(instance->model).variants) : -1;
}

kiln_status kiln_runtime_device(const kiln_instance* instance, const char** name) {
  if (instance == nullptr || name == nullptr) return KILN_INVALID_ARGUMENT;
  *name = instance->backend.device != nullptr ? instance->backend.device : "cpu";
  return instance->why_on_cpu;
}

// The next five serve the generated code of the dynamic executor.

int32_t kiln_runtime_launch(kiln_instance* instance, int32_t index, KernelFunction kernel, void* const* operands,
                            const int64_t* extents, int64_t task_count, int64_t parallel_gain, void* scratch) {
  return launch(*instance, index, {kernel, extents, task_count}, operands, parallel_gain > 0, scratch);
}

int32_t kiln_runtime_should_stop(kiln_instance* instance) {
  const kiln_options& options = instance->options;
  return options.should_stop != nullptr ? options.should_stop(options.stop_context) : 0;
}

kiln_status kiln_runtime_reserve(kiln_instance* instance, int32_t block, int64_t bytes) {
  return instance->blocks[block].reserve(bytes) ? KILN_OK : KILN_OUT_OF_MEMORY;
}

kiln_status kiln_runtime_reserve_for_threads(kiln_instance* instance, int64_t bytes) {
  if (bytes <= instance->thread_scratch.size) return KILN_OK;
  int64_t total = 0;
  if (__builtin_mul_overflow(bytes, instance->options.threads, &total) || !instance->thread_block.reserve(total))
    return KILN_OUT_OF_MEMORY;
  instance->thread_scratch = {static_cast<char*>(instance->thread_block.data), bytes};
  return KILN_OK;
}

kiln_status kiln_runtime_reserve_output(kiln_instance* instance, const kiln_buffer* outputs, int32_t port,
                                        int64_t bytes) {
  if (outputs[port].data != nullptr) return bytes <= outputs[port].byte_size ? KILN_OK : KILN_BAD_SHAPE;
  Block& block = instance->blocks[instance->variant->block_count + port];
  if (!block.reserve(bytes)) return KILN_OUT_OF_MEMORY;
  instance->output_data[port] = block.data;
  return KILN_OK;
}

const char* kiln_runtime_status_text(const kiln_model* model, kiln_status status) {
  const Program& program = program_of(model);
  const int32_t detail = status >> kDetailShift;
  if (KILN_STATUS_CODE(status) >= KILN_BAD_INDEX && detail > 0 && detail <= program.failure_count)
    return program.failure_texts[detail - 1];
  switch (status < 0 ? -1 : KILN_STATUS_CODE(status)) {
    case KILN_OK: return "success";
    case KILN_INVALID_ARGUMENT:
      return "an argument is null, misaligned or out of range; options start from KILN_OPTIONS_INIT, threads "
             "run from 1 to 1024, and a port with run-time extents needs its buffer's shape";
    case KILN_OUT_OF_MEMORY: return "out of memory";
    case KILN_UNSUPPORTED_CPU: {
      const Variant* variant =
          detail / kMostFeatures < program.variant_count ? &program.variants[detail / kMostFeatures] : nullptr;
      const bool is_known = variant != nullptr && detail % kMostFeatures < variant->feature_count;
      return is_known ? variant->features[detail % kMostFeatures].missing_text : "this CPU lacks a feature";
    }
    case KILN_NO_THREADS: return "the system refused to start a thread; ask for fewer";
    case KILN_STOPPED: return "the caller stopped the run";
    case KILN_BAD_SHAPE: return "a buffer does not have the shape or size of its input or output";
    default: return "unknown status";
  }
}

}  // extern "C"
}  // namespace kiln::runtime
