#include "plan/variants.h"

#include <algorithm>

#include "support/hash.h"

namespace kiln {

Bytes merge_plans(std::span<Plan> plans) {
  if (plans.size() == 1) return pack_weights(plans[0]);
  std::vector<std::byte> merged;
  std::map<std::string, int64_t> offsets;
  int64_t scratch_size = 0;
  int64_t thread_scratch_size = 0;
  for (Plan& plan : plans) {
    const Bytes own = pack_weights(plan);
    if (merged.empty()) merged.assign(own.data(), own.data() + plan.state_size);
    // They stay in the order of their use, for prefetching.
    std::vector<Buffer*> buffers;
    for (Buffer& buffer : plan.buffers) {
      if (buffer.space == Space::weights && buffer.write) buffers.push_back(&buffer);
    }
    std::ranges::sort(buffers, {}, &Buffer::offset);
    for (Buffer* buffer : buffers) {
      const Bytes content = own.slice(buffer->offset, round_up(buffer->size, kCacheLine));
      const auto [place, is_new] = offsets.try_emplace(fingerprint(content.text()), std::ssize(merged));
      if (is_new) merged.insert(merged.end(), content.data(), content.data() + content.size());
      buffer->offset = place->second;
    }
    scratch_size = std::max(scratch_size, plan.scratch_size);
    thread_scratch_size = std::max(thread_scratch_size, plan.thread_scratch_size);
  }
  for (Plan& plan : plans) {
    plan.weights_size = std::ssize(merged);
    plan.scratch_size = scratch_size;
    plan.thread_scratch_size = thread_scratch_size;
  }
  return Bytes(std::move(merged));
}

}  // namespace kiln
