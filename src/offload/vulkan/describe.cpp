#include "offload/vulkan/describe.h"

#include <algorithm>
#include <cstring>

#include "offload/vulkan/extract.h"
#include "offload/vulkan/shaders.h"
#include "offload/vulkan/spirv.h"
#include "offload/vulkan/windows.h"
#include "plan/device_plan.h"
#include "support/parallel.h"

namespace kiln::vulkan {
namespace {

using runtime::vulkan::Dispatch;
using runtime::vulkan::Header;
using runtime::vulkan::Memory;
using runtime::vulkan::Range;

// Drivers reset a GPU whose submission takes too long, some after half a second.
constexpr int64_t kMostOperationsInBatch = 1'000'000'000;
constexpr int64_t kMostDispatchesInBatch = 256;

class DescriptionWriter {
 public:
  explicit DescriptionWriter(const Plan& plan) : plan_(plan), entry_(plan.entries.front()) {
    header_.arena_size = plan.scratch_size;
    header_.outputs = add_ports(entry_.outputs);
    header_.inputs = add_ports(entry_.inputs);
    for (const Launch& launch : entry_.launches) add_dispatch(launch);
  }

  std::string listing() const {
    std::string text = to_string(plan_);
    for (size_t i = 0; i < sources_.size(); ++i)
      text += fmt::format("\n// Shader {}, first for kernel {}\n{}", i, first_kernels_[i], *sources_[i]);
    return text + "\n";
  }

  Bytes finish() && {
    std::vector<std::vector<uint32_t>> codes(sources_.size());
    parallel_for(codes.size(), [&](size_t i) { codes[i] = compile_to_spirv(*sources_[i]); });
    const Bytes weights = pack_weights(plan_);

    auto size = static_cast<int64_t>(sizeof header_ + (codes.size() + ports_.size()) * sizeof(Range) +
                                     dispatches_.size() * sizeof(Dispatch));
    const auto reserve = [&](size_t bytes) {
      return Range{std::exchange(size, size + static_cast<int64_t>(bytes)), static_cast<int64_t>(bytes)};
    };
    std::vector<Range> shaders;
    for (const std::vector<uint32_t>& code : codes) shaders.push_back(reserve(code.size() * sizeof(uint32_t)));
    header_.weights = reserve(weights.size());
    header_.shader_count = static_cast<int32_t>(codes.size());
    header_.dispatch_count = static_cast<int32_t>(dispatches_.size());
    header_.output_count = static_cast<int32_t>(entry_.outputs.size());
    header_.input_count = static_cast<int32_t>(entry_.inputs.size());

    std::vector<std::byte> bytes;
    bytes.reserve(size);
    const auto append = [&](const auto& items) {
      const std::span<const std::byte> part = std::as_bytes(std::span(items));
      bytes.insert(bytes.end(), part.begin(), part.end());
    };
    append(std::span(&header_, 1));
    append(shaders);
    append(dispatches_);
    append(ports_);
    std::ranges::for_each(codes, append);
    append(weights.text());
    return Bytes(std::move(bytes));
  }

 private:
  Range add_ports(const std::vector<PlannedPort>& ports) {
    const int64_t start = header_.arena_size;
    for (const PlannedPort& port : ports) {
      ports_.push_back({header_.arena_size, port.type.byte_size()});
      header_.arena_size += round_up(port.type.byte_size(), kCacheLine);
    }
    return {start, header_.arena_size - start};
  }

  Window locate(const View& view) const {
    const Buffer& buffer = plan_.buffers[view.buffer];
    if (buffer.space == Space::output) return {Memory::arena, ports_[buffer.port]};
    if (buffer.space == Space::input) return {Memory::arena, ports_[entry_.outputs.size() + buffer.port]};
    return {buffer.space == Space::weights ? Memory::weights : Memory::arena, {buffer.offset, buffer.size}};
  }

  int32_t join_batch(int64_t operations) {
    if (header_.batch_count == 0 || batch_operations_ + operations > kMostOperationsInBatch ||
        batch_dispatches_ == kMostDispatchesInBatch) {
      ++header_.batch_count;
      batch_operations_ = batch_dispatches_ = 0;
    }
    batch_operations_ += operations;
    ++batch_dispatches_;
    return static_cast<int32_t>(header_.batch_count - 1);
  }

  void add_dispatch(const Launch& launch) {
    std::vector<Window> tensors;
    for (const View& view : launch.operands) tensors.push_back(locate(view));
    const std::vector<Window> windows = choose_windows(tensors);
    Dispatch& dispatch = dispatches_.emplace_back();
    for (size_t i = 0; i < std::size(dispatch.windows); ++i) {
      dispatch.windows[i] = windows[std::min(i, windows.size() - 1)];
      header_.widest_window = std::max(header_.widest_window, dispatch.windows[i].range.size);
    }

    std::vector<Place> places;
    for (size_t i = 0; i < tensors.size(); ++i) {
      const auto window = std::ranges::find_if(windows, [&](const Window& one) { return contains(one, tensors[i]); });
      const View& view = launch.operands[i];
      const int64_t offset =
          (tensors[i].range.offset - window->range.offset) / size_of(view.dtype) + view.offset.constant();
      // No device runs a window so wide that this would wrap.
      places.push_back({static_cast<int>(window - windows.begin()), static_cast<int32_t>(offset)});
      if (i < std::size(dispatch.offsets)) dispatch.offsets[i] = places.back().offset;
    }

    Shader shader = write_shader(plan_.kernels[launch.kernel].kernel, places);
    const int64_t rows = ceil_div(shader.groups, runtime::vulkan::kMostGroupsAlongAxis);
    dispatch.groups[0] = static_cast<uint32_t>(ceil_div(shader.groups, rows));
    dispatch.groups[1] = static_cast<uint32_t>(rows);
    const auto [known, is_new] = numbers_.try_emplace(std::move(shader.source), std::ssize(sources_));
    if (is_new) {
      sources_.push_back(&known->first);
      first_kernels_.push_back(launch.kernel);
    }
    dispatch.shader = static_cast<int32_t>(known->second);
    dispatch.batch = join_batch(launch.operations.constant());
  }

  const Plan& plan_;
  const Entry& entry_;
  Header header_{};
  std::vector<Range> ports_;
  std::vector<Dispatch> dispatches_;
  std::map<std::string, int64_t> numbers_;  // Of the shaders, by their text.
  std::vector<const std::string*> sources_;
  std::vector<int> first_kernels_;
  int64_t batch_operations_ = 0;
  int64_t batch_dispatches_ = 0;
};

std::vector<OffloadedLayer> layers_of(const Entry& entry) {
  std::vector<OffloadedLayer> layers;
  for (const Launch& launch : entry.launches) {
    if (layers.empty() || layers.back().nodes != launch.provenance) layers.push_back({launch.provenance});
    layers.back().operations += launch.operations.constant();
  }
  return layers;
}

}  // namespace

Described describe_partition(const Scene& scene, const Partition& partition) {
  const Plan plan = make_device_plan(extract(scene, partition));
  DescriptionWriter writer(plan);
  std::string listing = writer.listing();
  return {std::move(writer).finish(), layers_of(plan.entries.front()), std::move(listing)};
}

}  // namespace kiln::vulkan
