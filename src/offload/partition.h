#pragma once

#include <map>

#include "offload/backend.h"

namespace kiln {

/// Where a module's operators went, by their indices among its sources.
struct Partitioning {
  std::string backend;
  bool uses_device = false;
  std::vector<Provenance> partitions{};
  std::vector<std::vector<OffloadedLayer>> layers{};  ///< Of each partition.
  std::string listing{};                              ///< Of all.
  /// Those that Tensorkiln's own kernels run, wholly or in part, and why.
  std::map<int64_t, std::string> left{};
};

/// Replaces what the back end takes by as few `offload` nodes as can be had without a cycle, and adds to `account`.
Graph partition(const Scene& scene, const Backend& backend, Partitioning& account);

}  // namespace kiln
