#include "offload/vulkan/windows.h"

#include <algorithm>

#include "support/integers.h"

namespace kiln::vulkan {
namespace {

using runtime::vulkan::kWindowAlignment;
using Cluster = std::vector<Window>;

int64_t end_of(const Window& window) { return window.range.offset + window.range.size; }

Window cover(std::span<const Window> cluster) {
  const int64_t start = cluster.front().range.offset / kWindowAlignment * kWindowAlignment;
  int64_t end = start + 1;
  for (const Window& tensor : cluster) end = std::max(end, end_of(tensor));
  return {cluster.front().memory, {start, round_up(end, kWindowAlignment) - start}};
}

int64_t width_of(std::span<const Window> cluster) { return cover(cluster).range.size; }

/// Where to cut a cluster so that the wider part is as narrow as can be.
size_t best_cut(std::span<const Window> cluster) {
  const auto wider = [&](size_t cut) { return std::max(width_of(cluster.first(cut)), width_of(cluster.subspan(cut))); };
  size_t best = 1;
  for (size_t cut = 2; cut < cluster.size(); ++cut) best = wider(cut) < wider(best) ? cut : best;
  return best;
}

}  // namespace

std::vector<Window> choose_windows(std::span<const Window> tensors) {
  Cluster sorted(tensors.begin(), tensors.end());
  std::ranges::sort(sorted, {}, [](const Window& tensor) { return std::pair(tensor.memory, tensor.range.offset); });
  std::vector<Cluster> clusters;
  for (const Window& tensor : sorted) {
    if (clusters.empty() || clusters.back()[0].memory != tensor.memory) clusters.emplace_back();
    clusters.back().push_back(tensor);
  }
  while (clusters.size() < runtime::vulkan::kBindings) {
    const auto widest = std::ranges::max_element(clusters, {}, width_of);
    if (width_of(*widest) <= runtime::vulkan::kPromisedWindow || widest->size() == 1) break;
    const auto cut = widest->begin() + static_cast<ptrdiff_t>(best_cut(*widest));
    Cluster rest(cut, widest->end());
    widest->erase(cut, widest->end());
    clusters.insert(widest + 1, std::move(rest));
  }
  std::vector<Window> windows;
  for (const Cluster& cluster : clusters) windows.push_back(cover(cluster));
  return windows;
}

bool contains(const Window& window, const Window& tensor) {
  return window.memory == tensor.memory && window.range.offset <= tensor.range.offset &&
         end_of(tensor) <= end_of(window);
}

}  // namespace kiln::vulkan
