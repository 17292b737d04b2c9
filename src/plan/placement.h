// Places for things that each live for a while, so that no two share a place at one time.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace kiln {

struct Tenant {
  int64_t size;
  int64_t first;  ///< The first and the last moment of its life.
  int64_t last;
};

struct Placement {
  std::vector<int64_t> offsets;  ///< In the tenants' order.
  int64_t total = 0;
};

/// The most that lives at one moment, which no placement can go below.
int64_t peak_size(std::span<const Tenant> tenants);

/// Offsets within one arena.
Placement place_in_arena(std::span<const Tenant> tenants, bool reuse);

/// Numbers of blocks, each of which grows to hold any tenant. Sizes are only a guide.
Placement place_in_blocks(std::span<const Tenant> tenants, bool reuse);

}  // namespace kiln
