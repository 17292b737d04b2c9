#include "offload/vulkan/devices.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <cstdlib>

#include "runtime/vulkan_choice.h"

namespace kiln::vulkan {
namespace {

const char* kind_of(VkPhysicalDeviceType type) {
  switch (type) {
    case VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU: return "discrete";
    case VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU: return "integrated";
    case VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU: return "virtual";
    case VK_PHYSICAL_DEVICE_TYPE_CPU: return "software";
    default: return "other";
  }
}

}  // namespace

std::vector<DeviceFacts> list_devices() {
  // The loader stays open, since drivers keep threads.
  void* loader = dlopen(runtime::vulkan::kLoader, RTLD_NOW);
  void* entry_point = loader != nullptr ? dlsym(loader, "vkGetInstanceProcAddr") : nullptr;
  runtime::vulkan::Api api{};
  std::vector<DeviceFacts> devices;
  if (entry_point != nullptr && api.start(entry_point)) {
    const runtime::vulkan::Candidates candidates(api);
    const int32_t chosen = candidates.choose(secure_getenv(runtime::vulkan::kVisibleDevices));
    for (int32_t i = 0; i < static_cast<int32_t>(candidates.count); ++i) {
      VkPhysicalDeviceProperties properties;
      api.GetPhysicalDeviceProperties(candidates.all[i].handle, &properties);
      devices.push_back({properties.deviceName, kind_of(properties.deviceType),
                         fmt::format("{}.{}", VK_API_VERSION_MAJOR(properties.apiVersion),
                                     VK_API_VERSION_MINOR(properties.apiVersion)),
                         candidates.all[i].queue_family >= 0, i == chosen});
    }
  }
  api.stop();
  return devices;
}

}  // namespace kiln::vulkan
