// The functions behind every library's kiln_model. This file is built to bitcode for each architecture's plainest
// CPU, and linked into each compiled model with its symbols made local.
#include "cpu.h"
#include "kiln_runtime.h"
#include "program.h"
#include "system.h"
#include "thread_pool.h"

struct kiln_instance {
  const kiln_model* model;
  kiln_options options;  // With the scratch and state in use, whoever owns them.
  void* own_scratch;
  void* own_state;
  kiln::runtime::ThreadPool pool;
};

namespace kiln::runtime {
namespace {

constexpr size_t kPage = 4096;
constexpr size_t kHugePage = size_t{2} << 20U;
constexpr int32_t kDetailShift = 8;

const Program& program_of(const kiln_model* model) { return *static_cast<const Program*>(model->program); }

bool is_aligned(const void* block) { return reinterpret_cast<uintptr_t>(block) % KILN_ALIGNMENT == 0; }

/// Large blocks ask for huge pages, which spare the TLB and spread evenly over the caches' sets.
void* allocate_block(size_t size) {
  const bool huge = size >= kHugePage / 2;
  const size_t alignment = huge ? kHugePage : KILN_ALIGNMENT;
  const size_t rounded = (size / alignment + (size % alignment != 0 || size == 0 ? 1 : 0)) * alignment;
  void* block = nullptr;
  if (posix_memalign(&block, alignment, rounded) != 0) return nullptr;
  if (huge) madvise(block, rounded, kAdviseHugePages);
  return block;
}

void touch_pages(const kiln_instance& instance, size_t scratch_size) {
  const volatile char* weights = program_of(instance.model).weights;
  for (size_t i = 0; i < static_cast<size_t>(instance.model->weights_size); i += kPage) (void)weights[i];
  // A lent block may be in use by another instance, so it is left alone.
  if (instance.own_scratch != nullptr) __builtin_memset(instance.own_scratch, 0, scratch_size);
}

kiln_status acquire_resources(kiln_instance& instance) {
  const kiln_model& model = *instance.model;
  kiln_options& options = instance.options;
  const size_t scratch_size = model.scratch_size + options.threads * model.thread_scratch_size;
  if (options.scratch == nullptr) options.scratch = instance.own_scratch = allocate_block(scratch_size);
  if (options.state == nullptr) options.state = instance.own_state = allocate_block(model.state_size);
  if (options.scratch == nullptr || options.state == nullptr) return KILN_OUT_OF_MEMORY;
  if ((options.flags & KILN_TOUCH_PAGES) != 0) touch_pages(instance, scratch_size);
  if (options.threads == 1) return KILN_OK;
  return instance.pool.start(options, static_cast<char*>(options.scratch) + model.scratch_size,
                             model.thread_scratch_size);
}

kiln_status check_buffers(const kiln_port* ports, const kiln_buffer* buffers, int32_t count, bool are_inputs) {
  if (count > 0 && buffers == nullptr) return KILN_INVALID_ARGUMENT;
  for (int32_t i = 0; i < count; ++i) {
    const kiln_port& port = ports[i];
    const kiln_buffer& buffer = buffers[i];
    if (buffer.data == nullptr && port.byte_size > 0) return KILN_INVALID_ARGUMENT;
    if (buffer.byte_size < port.byte_size) return KILN_BAD_SHAPE;
    for (int32_t axis = 0; buffer.shape != nullptr && axis < port.rank; ++axis) {
      if (!are_inputs) buffer.shape[axis] = port.shape[axis];
      if (buffer.shape[axis] != port.shape[axis]) return KILN_BAD_SHAPE;
    }
  }
  return KILN_OK;
}

kiln_status run_launches(kiln_instance& instance, int32_t entry, const kiln_buffer* inputs,
                         const kiln_buffer* outputs) {
  const kiln_options& options = instance.options;
  const Program& program = program_of(instance.model);
  void* const blocks[] = {const_cast<char*>(program.weights), options.scratch, options.state};
  void* thread_scratch = static_cast<char*>(options.scratch) + instance.model->scratch_size;

  const KernelFloatScope float_scope;
  for (int32_t index = 0; index < program.entries[entry].launch_count; ++index) {
    const Launch& launch = program.entries[entry].launches[index];
    void* operands[kMaxOperands];
    for (int32_t i = 0; i < launch.operand_count; ++i) {
      const Address& address = launch.operands[i];
      const kiln_buffer* buffers = address.base == Base::input ? inputs : outputs;
      void* base = address.base < Base::input ? blocks[static_cast<int32_t>(address.base)] : buffers[address.port].data;
      operands[i] = static_cast<char*>(base) + address.offset;
    }
    const int32_t failed = options.threads > 1 && launch.parallel != 0
                               ? instance.pool.run(launch, operands)
                               : launch.kernel(operands, launch.extents, thread_scratch, 0, launch.task_count);
    if (failed != 0) return launch.failure_code | (index * instance.model->entry_count + entry) << kDetailShift;
    if (options.observer != nullptr) options.observer(options.observer_context, index, operands);
  }
  return KILN_OK;
}

const char* failure_text(const kiln_model* model, int32_t detail) {
  const EntryProgram& entry = program_of(model).entries[detail % model->entry_count];
  const int32_t launch = detail / model->entry_count;
  const char* text = launch < entry.launch_count ? entry.launches[launch].failure_text : nullptr;
  return text != nullptr ? text : "unknown status";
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
  const int32_t missing = first_missing(program_of(model).features, program_of(model).feature_count);
  if (missing >= 0) return KILN_UNSUPPORTED_CPU | missing << kDetailShift;

  auto* instance = allocate_zeroed<kiln_instance>(1);
  if (instance == nullptr) return KILN_OUT_OF_MEMORY;
  instance->model = model;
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
  return status == KILN_OK ? run_launches(*instance, entry, inputs, outputs) : status;
}

const char* kiln_runtime_status_text(const kiln_model* model, kiln_status status) {
  const Program& program = program_of(model);
  const int32_t detail = status >> kDetailShift;
  switch (status < 0 ? -1 : KILN_STATUS_CODE(status)) {
    case KILN_OK: return "success";
    case KILN_INVALID_ARGUMENT:
      return "an argument is null, misaligned or out of range; options start from KILN_OPTIONS_INIT, and threads "
             "run from 1 to 1024";
    case KILN_OUT_OF_MEMORY: return "out of memory";
    case KILN_UNSUPPORTED_CPU:
      return detail < program.feature_count ? program.features[detail].missing_text : "this CPU lacks a feature";
    case KILN_NO_THREADS: return "the system refused to start a thread; ask for fewer";
    case KILN_BAD_INDEX:
    case KILN_CUSTOM_FAILED: return failure_text(model, detail);
    case KILN_BAD_SHAPE: return "a buffer does not have the shape or size of its input or output";
    default: return "unknown status";
  }
}

}  // extern "C"
}  // namespace kiln::runtime
