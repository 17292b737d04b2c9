#pragma once

#include <string>
#include <vector>

namespace kiln::vulkan {

struct DeviceFacts {
  std::string name;
  std::string kind;     ///< "discrete", "integrated", "virtual", "software" or "other".
  std::string version;  ///< Of Vulkan.
  bool is_usable;
  bool is_chosen;  ///< A library would run on it, under this process's KILN_VISIBLE_DEVICES.
};

/// This machine's, in the order of their indices. None if there is no loader.
std::vector<DeviceFacts> list_devices();

}  // namespace kiln::vulkan
