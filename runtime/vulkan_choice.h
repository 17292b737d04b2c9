// Which device runs a model. `kiln targets` asks the same code.
#pragma once

#include "vulkan_api.h"

namespace kiln::runtime::vulkan {

constexpr const char* kVisibleDevices = "KILN_VISIBLE_DEVICES";
constexpr uint32_t kMostDevices = 32;

struct Candidate {
  VkPhysicalDevice handle;
  VkPhysicalDeviceType type;
  int32_t queue_family;  ///< -1 if it cannot compute, or is older than Vulkan 1.1.
};

/// Reads the next index of a list such as "2, 0", and moves past its comma. Gives -1 for anything else.
inline int32_t take_index(const char*& list) {
  while (*list == ' ') ++list;
  int32_t index = -1;
  for (; *list >= '0' && *list <= '9' && index < int32_t{kMostDevices}; ++list)
    index = 10 * (index < 0 ? 0 : index) + (*list - '0');
  while (*list == ' ') ++list;
  if (*list == ',') {
    ++list;
    return index;
  }
  return *list == '\0' ? index : -1;
}

/// Whether the list ends before it names any of `count` devices.
inline bool hides_all(const char* visible, uint32_t count = kMostDevices) {
  return visible != nullptr && static_cast<uint32_t>(take_index(visible)) >= count;
}

/// In the loader's order, which gives them their indices.
struct Candidates {
  Candidate all[kMostDevices]{};
  uint32_t count = kMostDevices;

  explicit Candidates(const Api& api) {
    VkPhysicalDevice handles[kMostDevices];
    if (api.EnumeratePhysicalDevices(api.instance, &count, handles) < VK_SUCCESS) count = 0;
    for (uint32_t i = 0; i < count; ++i) {
      VkPhysicalDeviceProperties properties;
      api.GetPhysicalDeviceProperties(handles[i], &properties);
      all[i] = {handles[i], properties.deviceType,
                properties.apiVersion >= VK_API_VERSION_1_1 ? compute_family(api, handles[i]) : -1};
    }
  }

  /// The first that will do of those in `visible`, whose list ends at an index that is no device's. If it is null,
  /// a discrete GPU comes before any other, and software is passed over. -1 if there is none.
  int32_t choose(const char* visible) const {
    if (visible != nullptr) {
      for (int32_t index = take_index(visible); index >= 0 && index < static_cast<int32_t>(count);
           index = take_index(visible)) {
        if (all[index].queue_family >= 0) return index;
      }
      return -1;
    }
    int32_t chosen = -1;
    for (int32_t index = 0; index < static_cast<int32_t>(count); ++index) {
      if (all[index].queue_family < 0 || all[index].type == VK_PHYSICAL_DEVICE_TYPE_CPU) continue;
      if (all[index].type == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU) return index;
      if (chosen < 0) chosen = index;
    }
    return chosen;
  }

 private:
  static int32_t compute_family(const Api& api, VkPhysicalDevice device) {
    constexpr uint32_t kMostFamilies = 16;
    VkQueueFamilyProperties families[kMostFamilies];
    uint32_t family_count = kMostFamilies;
    api.GetPhysicalDeviceQueueFamilyProperties(device, &family_count, families);
    for (uint32_t i = 0; i < family_count; ++i) {
      if ((families[i].queueFlags & VK_QUEUE_COMPUTE_BIT) != 0) return static_cast<int32_t>(i);
    }
    return -1;
  }
};

}  // namespace kiln::runtime::vulkan
