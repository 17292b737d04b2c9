// The device that one instance's partitions share, and its memory. Each class starts zeroed, and can be destroyed
// however far it got.
#pragma once

#include "system.h"
#include "vulkan_choice.h"
#include "vulkan_description.h"

/// Passes on any result but success.
#define KILN_TRY(call)                                                     \
  do {                                                                     \
    if (const VkResult result = call; result != VK_SUCCESS) return result; \
  } while (false)

namespace kiln::runtime::vulkan {

/// Stands for a size that the device does not allow.
constexpr VkResult kBeyondLimits = VK_ERROR_FEATURE_NOT_PRESENT;

/// A failed call may leave anything in its result, so only a good one is kept.
template <class Create, class Wish, class Handle>
VkResult make(Create create, VkDevice device, const Wish& wish, Handle& handle) {
  Handle made{};
  KILN_TRY(create(device, &wish, nullptr, &made));
  handle = made;
  return VK_SUCCESS;
}

struct Device {
  Api api;
  VkDevice handle;
  VkQueue queue;
  VkFence fence;
  VkCommandPool commands;
  VkDescriptorSetLayout set_layout;
  VkPipelineLayout pipeline_layout;
  VkPhysicalDeviceProperties2 facts;
  VkPhysicalDeviceMaintenance3Properties more_facts;
  VkPhysicalDeviceMemoryProperties memories;
  int process;  ///< A driver's threads and files do not follow a fork.
  bool is_lost;

  VkResult open(const Candidate& candidate) {
    more_facts.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES;
    facts = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, .pNext = &more_facts};
    api.GetPhysicalDeviceProperties2(candidate.handle, &facts);
    api.GetPhysicalDeviceMemoryProperties(candidate.handle, &memories);

    const auto family = static_cast<uint32_t>(candidate.queue_family);
    const float priority = 1;
    const VkDeviceQueueCreateInfo queues{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                         .queueFamilyIndex = family,
                                         .queueCount = 1,
                                         .pQueuePriorities = &priority};
    const VkDeviceCreateInfo wish{
        .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, .queueCreateInfoCount = 1, .pQueueCreateInfos = &queues};
    VkDevice made = nullptr;
    KILN_TRY(api.CreateDevice(candidate.handle, &wish, nullptr, &made));
    handle = made;
    api.GetDeviceQueue(handle, family, 0, &queue);
    KILN_TRY(make(api.CreateFence, handle, VkFenceCreateInfo{.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO}, fence));
    KILN_TRY(make(api.CreateCommandPool, handle,
                  VkCommandPoolCreateInfo{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                          .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                          .queueFamilyIndex = family},
                  commands));
    return make_layouts();
  }

  bool is_inherited() const { return process != getpid(); }

  /// Submits each batch by itself, and returns when all have run.
  VkResult execute(const VkCommandBuffer* batches, int64_t count) {
    VkResult result = VK_SUCCESS;
    for (int64_t i = 0; i < count && result == VK_SUCCESS; ++i) {
      const VkSubmitInfo work{
          .sType = VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &batches[i]};
      result = api.QueueSubmit(queue, 1, &work, i + 1 == count ? fence : VkFence{});
    }
    if (result == VK_SUCCESS) result = api.WaitForFences(handle, 1, &fence, VK_TRUE, UINT64_MAX);
    if (result == VK_SUCCESS) result = api.ResetFences(handle, 1, &fence);
    if (result != VK_SUCCESS) {
      is_lost = true;
      // Nothing may be freed while the work could still be running.
      api.DeviceWaitIdle(handle);
    }
    return result;
  }

  void close() const {
    if (handle != nullptr) {
      api.DestroyPipelineLayout(handle, pipeline_layout, nullptr);
      api.DestroyDescriptorSetLayout(handle, set_layout, nullptr);
      api.DestroyCommandPool(handle, commands, nullptr);
      api.DestroyFence(handle, fence, nullptr);
      api.DestroyDevice(handle, nullptr);
    }
    api.stop();
  }

 private:
  VkResult make_layouts() {
    VkDescriptorSetLayoutBinding bindings[kBindings];
    for (uint32_t i = 0; i < kBindings; ++i)
      bindings[i] = {i, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, VK_SHADER_STAGE_COMPUTE_BIT, nullptr};
    KILN_TRY(make(api.CreateDescriptorSetLayout, handle,
                  VkDescriptorSetLayoutCreateInfo{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                                  .bindingCount = kBindings,
                                                  .pBindings = bindings},
                  set_layout));
    const VkPushConstantRange offsets{VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(Dispatch::offsets)};
    return make(api.CreatePipelineLayout, handle,
                VkPipelineLayoutCreateInfo{.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                           .setLayoutCount = 1,
                                           .pSetLayouts = &set_layout,
                                           .pushConstantRangeCount = 1,
                                           .pPushConstantRanges = &offsets},
                pipeline_layout);
  }
};

struct Buffer {
  enum class Side : uint8_t { device, host };

  VkBuffer handle;
  VkDeviceMemory memory;
  char* mapped;  ///< On the host's side.

  VkResult create(const Device& device, int64_t size, Side side) {
    const Api& api = device.api;
    // A window may reach to the next boundary, even from an empty tensor at the very end.
    const auto room = static_cast<VkDeviceSize>(size / kWindowAlignment + 1) * kWindowAlignment;
    if (room > device.more_facts.maxMemoryAllocationSize) return kBeyondLimits;
    KILN_TRY(make(api.CreateBuffer, device.handle,
                  VkBufferCreateInfo{.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                     .size = room,
                                     .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                              VK_BUFFER_USAGE_TRANSFER_DST_BIT},
                  handle));
    VkMemoryRequirements needs;
    api.GetBufferMemoryRequirements(device.handle, handle, &needs);
    constexpr VkMemoryPropertyFlags kShared =
        VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    if (side == Side::device) {
      KILN_TRY(allocate(device, needs, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT));
    } else if (allocate(device, needs, kShared | VK_MEMORY_PROPERTY_HOST_CACHED_BIT) != VK_SUCCESS) {
      KILN_TRY(allocate(device, needs, kShared));
    }
    KILN_TRY(api.BindBufferMemory(device.handle, handle, memory, 0));
    if (side == Side::device) return VK_SUCCESS;
    return api.MapMemory(device.handle, memory, 0, VK_WHOLE_SIZE, 0, reinterpret_cast<void**>(&mapped));
  }

  void destroy(const Device& device) {
    device.api.DestroyBuffer(device.handle, handle, nullptr);
    device.api.FreeMemory(device.handle, memory, nullptr);
    *this = {};
  }

 private:
  /// Drivers list the types from the best to the worst.
  VkResult allocate(const Device& device, const VkMemoryRequirements& needs, VkMemoryPropertyFlags wanted) {
    for (uint32_t i = 0; i < device.memories.memoryTypeCount; ++i) {
      const VkMemoryType& type = device.memories.memoryTypes[i];
      if ((needs.memoryTypeBits >> i & 1U) == 0 || (type.propertyFlags & wanted) != wanted ||
          needs.size > device.memories.memoryHeaps[type.heapIndex].size)
        continue;
      return make(device.api.AllocateMemory, device.handle,
                  VkMemoryAllocateInfo{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, nullptr, needs.size, i}, memory);
    }
    return VK_ERROR_OUT_OF_DEVICE_MEMORY;
  }
};

}  // namespace kiln::runtime::vulkan
