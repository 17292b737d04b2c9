// One partition on a device. Creating it uploads the weights and records the commands, so a run only copies its
// operands and submits.
#pragma once

#include "vulkan_device.h"

namespace kiln::runtime::vulkan {

/// It starts zeroed, and can be destroyed however far `create` got.
class Partition {
 public:
  VkResult create(Device& device, const void* bytes) {
    device_ = &device;
    bytes_ = bytes;
    const Description description(bytes);
    const Header& header = *description.header;
    // The shaders count in 32-bit integers with a sign.
    if (header.widest_window > device.facts.properties.limits.maxStorageBufferRange || header.widest_window > INT32_MAX)
      return kBeyondLimits;
    KILN_TRY(weights_.create(device, header.weights.size, Buffer::Side::device));
    KILN_TRY(arena_.create(device, header.arena_size, Buffer::Side::device));
    const VkCommandBufferAllocateInfo wish{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                           .commandPool = device.commands,
                                           .commandBufferCount = static_cast<uint32_t>(header.batch_count)};
    batches_ = allocate_zeroed<VkCommandBuffer>(header.batch_count);
    if (batches_ == nullptr) return VK_ERROR_OUT_OF_HOST_MEMORY;
    KILN_TRY(api().AllocateCommandBuffers(device.handle, &wish, batches_));
    KILN_TRY(upload(description.at(header.weights), header.weights.size));
    KILN_TRY(staging_.create(device, header.arena_size - header.outputs.offset, Buffer::Side::host));
    KILN_TRY(make_pipelines(description));
    return record(description);
  }

  /// The operands are the outputs and then the inputs.
  bool run(void* const* operands) const {
    if (device_->is_lost || device_->is_inherited()) return false;
    const Description description(bytes_);
    const Header& header = *description.header;
    const auto staged = [&](int32_t i) {
      return staging_.mapped + (description.ports[i].offset - header.outputs.offset);
    };
    for (int32_t i = header.output_count; i < header.output_count + header.input_count; ++i)
      __builtin_memcpy(staged(i), operands[i], description.ports[i].size);
    if (device_->execute(batches_, header.batch_count) != VK_SUCCESS) return false;
    for (int32_t i = 0; i < header.output_count; ++i)
      __builtin_memcpy(operands[i], staged(i), description.ports[i].size);
    return true;
  }

  void destroy() {
    if (!device_->is_inherited()) {
      for (int32_t i = 0; pipelines_ != nullptr && i < Description(bytes_).header->shader_count; ++i)
        api().DestroyPipeline(device_->handle, pipelines_[i], nullptr);
      api().DestroyDescriptorPool(device_->handle, sets_, nullptr);
      staging_.destroy(*device_);
      arena_.destroy(*device_);
      weights_.destroy(*device_);
    }
    free(static_cast<void*>(pipelines_));
    free(static_cast<void*>(batches_));
  }

 private:
  struct Access {
    VkPipelineStageFlags stage;
    VkAccessFlags reads;
    VkAccessFlags writes;
  };
  static constexpr Access copies() {
    return {VK_PIPELINE_STAGE_TRANSFER_BIT, VK_ACCESS_TRANSFER_READ_BIT, VK_ACCESS_TRANSFER_WRITE_BIT};
  }
  static constexpr Access shaders() {
    return {VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_ACCESS_SHADER_READ_BIT, VK_ACCESS_SHADER_WRITE_BIT};
  }
  static constexpr Access host() { return {VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT, 0}; }

  const Api& api() const { return device_->api; }

  VkResult begin(int32_t batch) {
    commands_ = batches_[batch];
    const VkCommandBufferBeginInfo wish{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    return api().BeginCommandBuffer(commands_, &wish);
  }

  void order(Access before, Access after) const {
    const VkMemoryBarrier barrier{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, before.writes, after.reads | after.writes};
    api().CmdPipelineBarrier(commands_, before.stage, after.stage, 0, 1, &barrier, 0, nullptr, 0, nullptr);
  }

  void copy(const Buffer& from, int64_t from_offset, const Buffer& to, int64_t to_offset, int64_t size) const {
    const VkBufferCopy region{static_cast<VkDeviceSize>(from_offset), static_cast<VkDeviceSize>(to_offset),
                              static_cast<VkDeviceSize>(size)};
    if (size > 0) api().CmdCopyBuffer(commands_, from.handle, to.handle, 1, &region);
  }

  /// Piece by piece, so that the host does not hold the weights twice.
  VkResult upload(const char* weights, int64_t size) {
    constexpr int64_t kPiece = int64_t{16} << 20;
    KILN_TRY(staging_.create(*device_, size < kPiece ? size : kPiece, Buffer::Side::host));
    for (int64_t done = 0; done < size; done += kPiece) {
      const int64_t piece = size - done < kPiece ? size - done : kPiece;
      __builtin_memcpy(staging_.mapped, weights + done, piece);
      KILN_TRY(begin(0));
      copy(staging_, 0, weights_, done, piece);
      order(copies(), shaders());
      KILN_TRY(api().EndCommandBuffer(commands_));
      KILN_TRY(device_->execute(batches_, 1));
    }
    staging_.destroy(*device_);
    return VK_SUCCESS;
  }

  VkResult make_pipelines(const Description& description) {
    pipelines_ = allocate_zeroed<VkPipeline>(description.header->shader_count);
    if (pipelines_ == nullptr) return VK_ERROR_OUT_OF_HOST_MEMORY;
    for (int32_t i = 0; i < description.header->shader_count; ++i) {
      const Range& code = description.shaders[i];
      VkShaderModule module{};
      KILN_TRY(make(api().CreateShaderModule, device_->handle,
                    VkShaderModuleCreateInfo{.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                             .codeSize = static_cast<size_t>(code.size),
                                             .pCode = reinterpret_cast<const uint32_t*>(description.at(code))},
                    module));
      const VkComputePipelineCreateInfo wish{.sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
                                             .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                                                       .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                                                       .module = module,
                                                       .pName = "main"},
                                             .layout = device_->pipeline_layout};
      const VkResult made = api().CreateComputePipelines(device_->handle, {}, 1, &wish, nullptr, &pipelines_[i]);
      api().DestroyShaderModule(device_->handle, module, nullptr);
      KILN_TRY(made);
    }
    return VK_SUCCESS;
  }

  VkResult record_dispatch(const Dispatch& dispatch) const {
    const VkDescriptorSetAllocateInfo wish{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                           .descriptorPool = sets_,
                                           .descriptorSetCount = 1,
                                           .pSetLayouts = &device_->set_layout};
    VkDescriptorSet set{};
    KILN_TRY(api().AllocateDescriptorSets(device_->handle, &wish, &set));
    for (uint32_t i = 0; i < kBindings; ++i) {
      const auto& [memory, range] = dispatch.windows[i];
      const VkDescriptorBufferInfo window{memory == Memory::arena ? arena_.handle : weights_.handle,
                                          static_cast<VkDeviceSize>(range.offset),
                                          static_cast<VkDeviceSize>(range.size)};
      const VkWriteDescriptorSet write{.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                       .dstSet = set,
                                       .dstBinding = i,
                                       .descriptorCount = 1,
                                       .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                       .pBufferInfo = &window};
      api().UpdateDescriptorSets(device_->handle, 1, &write, 0, nullptr);
    }
    const VkPipelineLayout& layout = device_->pipeline_layout;
    api().CmdBindPipeline(commands_, VK_PIPELINE_BIND_POINT_COMPUTE, pipelines_[dispatch.shader]);
    api().CmdBindDescriptorSets(commands_, VK_PIPELINE_BIND_POINT_COMPUTE, layout, 0, 1, &set, 0, nullptr);
    api().CmdPushConstants(commands_, layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof dispatch.offsets,
                           dispatch.offsets);
    api().CmdDispatch(commands_, dispatch.groups[0], dispatch.groups[1], 1);
    return VK_SUCCESS;
  }

  VkResult record(const Description& description) {
    const Header& header = *description.header;
    const auto count = static_cast<uint32_t>(header.dispatch_count);
    const VkDescriptorPoolSize room{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, kBindings * count};
    KILN_TRY(make(api().CreateDescriptorPool, device_->handle,
                  VkDescriptorPoolCreateInfo{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                             .maxSets = count,
                                             .poolSizeCount = 1,
                                             .pPoolSizes = &room},
                  sets_));
    KILN_TRY(begin(0));
    order(copies(), copies());  // Those of the run before.
    copy(staging_, header.inputs.offset - header.outputs.offset, arena_, header.inputs.offset, header.inputs.size);
    order(copies(), shaders());
    for (uint32_t i = 0; i < count; ++i) {
      const Dispatch& dispatch = description.dispatches[i];
      if (batches_[dispatch.batch] != commands_) {
        KILN_TRY(api().EndCommandBuffer(commands_));
        KILN_TRY(begin(dispatch.batch));
      }
      KILN_TRY(record_dispatch(dispatch));
      order(shaders(), shaders());
    }
    order(shaders(), copies());
    copy(arena_, header.outputs.offset, staging_, 0, header.outputs.size);
    order(copies(), host());
    return api().EndCommandBuffer(commands_);
  }

  Device* device_;
  const void* bytes_;
  Buffer weights_;
  Buffer arena_;
  Buffer staging_;
  VkPipeline* pipelines_;
  VkDescriptorPool sets_;
  VkCommandBuffer* batches_;  // They go with the device's pool.
  VkCommandBuffer commands_;  // The one that is being recorded.
};

}  // namespace kiln::runtime::vulkan
