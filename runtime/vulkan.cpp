// The Vulkan back end as the executor sees it. This file is built to bitcode like the executor, and only a library
// that has partitions for Vulkan takes it.
#include "program.h"
#include "vulkan_partition.h"

namespace kiln::runtime::vulkan {
namespace {

kiln_status status_of(const Backend& backend, Failure failure) { return backend.failures[static_cast<int>(failure)]; }

kiln_status status_of(const Backend& backend, VkResult result) {
  switch (result) {
    case VK_SUCCESS: return KILN_OK;
    case VK_ERROR_OUT_OF_HOST_MEMORY:
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
    case VK_ERROR_OUT_OF_POOL_MEMORY:
    case VK_ERROR_MEMORY_MAP_FAILED:
    case VK_ERROR_TOO_MANY_OBJECTS: return status_of(backend, Failure::out_of_memory);
    case kBeyondLimits: return status_of(backend, Failure::beyond_limits);
    default: return status_of(backend, Failure::refused);
  }
}

kiln_status create_partition(const Backend& backend, void* device, const void* description, int64_t /*size*/,
                             int32_t /*threads*/, void** result) {
  auto* partition = allocate_zeroed<Partition>(1);
  *result = partition;
  if (partition == nullptr) return KILN_OUT_OF_MEMORY;
  return status_of(backend, partition->create(*static_cast<Device*>(device), description));
}

int run_partition(void* partition, void* const* operands) {
  return static_cast<Partition*>(partition)->run(operands) ? 0 : 1;
}

void destroy_partition(void* partition) {
  static_cast<Partition*>(partition)->destroy();
  free(partition);
}

void close_device(void* device) {
  if (!static_cast<Device*>(device)->is_inherited()) static_cast<Device*>(device)->close();
  free(device);
}

}  // namespace

/// The loader stays open, since drivers keep threads.
extern "C" kiln_status kiln_routine_open_vulkan(const Backend* backend, BackendFunctions* functions) {
  const char* visible = getenv(kVisibleDevices);  // NOLINT(concurrency-mt-unsafe): nothing here sets a variable.
  if (hides_all(visible)) return status_of(*backend, Failure::hidden);
  void* loader = dlopen(kLoader, kBindNow);
  void* entry_point = loader != nullptr ? dlsym(loader, "vkGetInstanceProcAddr") : nullptr;
  if (entry_point == nullptr) return status_of(*backend, Failure::no_loader);

  auto* device = allocate_zeroed<Device>(1);
  if (device == nullptr) return KILN_OUT_OF_MEMORY;
  device->process = getpid();
  *functions = {
      device, create_partition, run_partition, destroy_partition, close_device, device->facts.properties.deviceName};
  if (!device->api.start(entry_point)) return status_of(*backend, Failure::no_device);
  const Candidates candidates(device->api);
  if (candidates.count > 0 && hides_all(visible, candidates.count)) return status_of(*backend, Failure::hidden);
  const int32_t chosen = candidates.choose(visible);
  if (chosen < 0) return status_of(*backend, Failure::no_device);
  return status_of(*backend, device->open(candidates.all[chosen]));
}

}  // namespace kiln::runtime::vulkan
