// A partition for Vulkan, as src/offload/vulkan/describe.cpp writes it: a Header, its shaders, dispatches and ports,
// and then the bytes that those point to. Both sides are in one library, so the layout may change between releases.
#pragma once

#include <stdint.h>

namespace kiln::runtime::vulkan {

// What Vulkan 1.1 promises of every device.
constexpr uint32_t kBindings = 4;
constexpr uint32_t kPushedOffsets = 32;
constexpr int64_t kPromisedWindow = int64_t{1} << 27;
constexpr int64_t kWindowAlignment = 256;
constexpr int64_t kMostGroupsAlongAxis = 65535;

/// In bytes.
struct Range {
  int64_t offset;
  int64_t size;
};

struct Header {
  int32_t shader_count;
  int32_t dispatch_count;
  int32_t output_count;
  int32_t input_count;
  Range weights;  ///< Within the description.
  int64_t arena_size;
  /// The outputs and then the inputs lie side by side at the end of the arena.
  Range outputs;
  Range inputs;
  int64_t widest_window;
  int64_t batch_count;  ///< Each is submitted by itself.
};

enum class Memory : int64_t { arena, weights };

/// What one binding shows of a buffer.
struct Window {
  Memory memory;
  Range range;
};

struct Dispatch {
  Window windows[kBindings];
  int32_t offsets[kPushedOffsets];  ///< Where each operand starts in its window, in elements.
  uint32_t groups[2];
  int32_t shader;
  int32_t batch;  ///< That of the dispatch before, or the next.
};

struct Description {
  const Header* header;
  const Range* shaders;  ///< SPIR-V, within the description.
  const Dispatch* dispatches;
  const Range* ports;  ///< Within the arena, in the order of the partition's operands.

  explicit Description(const void* bytes)
      : header(static_cast<const Header*>(bytes)),
        shaders(reinterpret_cast<const Range*>(header + 1)),
        dispatches(reinterpret_cast<const Dispatch*>(shaders + header->shader_count)),
        ports(reinterpret_cast<const Range*>(dispatches + header->dispatch_count)) {}

  const char* at(const Range& range) const { return reinterpret_cast<const char*>(header) + range.offset; }
};

/// Why the partitions cannot run on a device. Indices into `Backend::failures`.
enum class Failure : uint8_t { hidden, no_loader, no_device, out_of_memory, beyond_limits, refused };

}  // namespace kiln::runtime::vulkan
