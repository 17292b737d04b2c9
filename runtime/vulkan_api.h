// Vulkan's functions, found through a loader that is opened at run time.
#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

namespace kiln::runtime::vulkan {

constexpr const char* kLoader = "libvulkan.so.1";

// clang-format off
#define KILN_VULKAN_FUNCTIONS(X)                                                                                   \
  X(DestroyInstance) X(EnumeratePhysicalDevices) X(GetPhysicalDeviceProperties) X(GetPhysicalDeviceProperties2)    \
  X(GetPhysicalDeviceQueueFamilyProperties) X(GetPhysicalDeviceMemoryProperties)                                   \
  X(CreateDevice) X(DestroyDevice) X(GetDeviceQueue) X(QueueSubmit) X(DeviceWaitIdle)                              \
  X(CreateFence) X(DestroyFence) X(ResetFences) X(WaitForFences)                                                   \
  X(CreateBuffer) X(DestroyBuffer) X(GetBufferMemoryRequirements) X(BindBufferMemory)                              \
  X(AllocateMemory) X(FreeMemory) X(MapMemory)                                                                     \
  X(CreateShaderModule) X(DestroyShaderModule) X(CreateComputePipelines) X(DestroyPipeline)                        \
  X(CreatePipelineLayout) X(DestroyPipelineLayout) X(CreateDescriptorSetLayout) X(DestroyDescriptorSetLayout)      \
  X(CreateDescriptorPool) X(DestroyDescriptorPool) X(AllocateDescriptorSets) X(UpdateDescriptorSets)               \
  X(CreateCommandPool) X(DestroyCommandPool) X(AllocateCommandBuffers) X(BeginCommandBuffer) X(EndCommandBuffer)   \
  X(CmdBindPipeline) X(CmdBindDescriptorSets) X(CmdPushConstants) X(CmdDispatch) X(CmdCopyBuffer)                  \
  X(CmdPipelineBarrier)
// clang-format on

/// An instance of Vulkan 1.1. It starts zeroed.
struct Api {
  VkInstance instance;
#define KILN_MEMBER(name) PFN_vk##name name;
  KILN_VULKAN_FUNCTIONS(KILN_MEMBER)
#undef KILN_MEMBER

  /// Takes the loader's vkGetInstanceProcAddr. Fails if there is no driver.
  bool start(void* entry_point) {
    const auto find = reinterpret_cast<PFN_vkGetInstanceProcAddr>(entry_point);
    const auto create = reinterpret_cast<PFN_vkCreateInstance>(find(nullptr, "vkCreateInstance"));
    const VkApplicationInfo application{
        .sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .pEngineName = "Tensorkiln", .apiVersion = VK_API_VERSION_1_1};
    const VkInstanceCreateInfo wish{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application};
    VkInstance made = nullptr;
    if (create == nullptr || create(&wish, nullptr, &made) != VK_SUCCESS) return false;
    instance = made;
    int missing = 0;
#define KILN_FIND(name)                                              \
  name = reinterpret_cast<PFN_vk##name>(find(instance, "vk" #name)); \
  missing += static_cast<int>((name) == nullptr);
    KILN_VULKAN_FUNCTIONS(KILN_FIND)
#undef KILN_FIND
    return missing == 0;
  }

  void stop() const {
    if (instance != nullptr && DestroyInstance != nullptr) DestroyInstance(instance, nullptr);
  }
};

}  // namespace kiln::runtime::vulkan
