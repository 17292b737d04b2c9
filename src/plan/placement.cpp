#include "plan/placement.h"

#include <algorithm>
#include <map>
#include <set>

#include "support/integers.h"

namespace kiln {
namespace {

/// Placing the largest first takes time with the square of their number.
constexpr size_t kMostPlacedBySize = 2048;

Ints largest_first(std::span<const Tenant> tenants) {
  Ints order = iota(std::ssize(tenants));
  std::ranges::stable_sort(order, std::greater(), [&](int64_t index) { return tenants[index].size; });
  return order;
}

/// Gives each tenant in turn the lowest offset that is free for its whole life.
Placement first_fit(std::span<const Tenant> tenants, const Ints& order) {
  Placement placement{Ints(tenants.size())};
  for (auto next = order.begin(); next != order.end(); ++next) {
    const Tenant& tenant = tenants[*next];
    std::vector<std::pair<int64_t, int64_t>> taken;
    for (const int64_t index : std::span(order.begin(), next)) {
      const Tenant& other = tenants[index];
      if (other.first <= tenant.last && tenant.first <= other.last)
        taken.emplace_back(placement.offsets[index], other.size);
    }
    std::ranges::sort(taken);
    int64_t& offset = placement.offsets[*next];
    for (const auto& [start, size] : taken) {
      if (start >= offset + tenant.size) break;
      offset = std::max(offset, start + size);
    }
    placement.total = std::max(placement.total, checked_add(offset, tenant.size));
  }
  return placement;
}

/// Hands out the smallest gap that fits, and joins gaps that touch. The last gap has no end.
class Gaps {
 public:
  Gaps() { add(0, INT64_MAX); }

  int64_t take(int64_t size) {
    const auto found = by_size_.lower_bound({size, 0});
    require(found != by_size_.end(), "its tensors add up to more than 64 bits can count");
    const auto [room, start] = *found;
    remove(start);
    add(start + size, room - size);
    return start;
  }

  void give_back(int64_t start, int64_t size) {
    if (size == 0) return;
    if (by_start_.contains(start + size)) size += remove(start + size);
    if (auto before = by_start_.lower_bound(start); before != by_start_.begin()) {
      const auto [earlier, length] = *--before;
      if (earlier + length == start) size += remove(start = earlier);
    }
    add(start, size);
  }

 private:
  void add(int64_t start, int64_t size) {
    if (size == 0) return;
    by_start_.emplace(start, size);
    by_size_.emplace(size, start);
  }

  int64_t remove(int64_t start) {
    const int64_t size = by_start_.extract(start).mapped();
    by_size_.erase({size, start});
    return size;
  }

  std::map<int64_t, int64_t> by_start_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
};

/// As an allocator would at run time.
Placement in_order_of_time(std::span<const Tenant> tenants, bool reuse) {
  Ints order = iota(std::ssize(tenants));
  std::ranges::stable_sort(order, {}, [&](int64_t index) { return tenants[index].first; });
  Placement placement{Ints(tenants.size())};
  Gaps gaps;
  std::multimap<int64_t, int64_t> living;  // By their last moment.
  for (const int64_t index : order) {
    const Tenant& tenant = tenants[index];
    while (reuse && !living.empty() && living.begin()->first < tenant.first) {
      const int64_t gone = living.extract(living.begin()).mapped();
      gaps.give_back(placement.offsets[gone], tenants[gone].size);
    }
    placement.offsets[index] = gaps.take(tenant.size);
    placement.total = std::max(placement.total, placement.offsets[index] + tenant.size);
    living.emplace(tenant.last, index);
  }
  return placement;
}

}  // namespace

int64_t peak_size(std::span<const Tenant> tenants) {
  std::map<int64_t, int64_t> changes;
  for (const Tenant& tenant : tenants) {
    changes[tenant.first] += tenant.size;
    changes[tenant.last + 1] -= tenant.size;
  }
  int64_t live = 0;
  int64_t peak = 0;
  for (const auto& [time, change] : changes) peak = std::max(peak, live += change);
  return peak;
}

/// Largest first is nearly always best. When it is not, placing the tenant that sticks out earlier usually is.
Placement place_in_arena(std::span<const Tenant> tenants, bool reuse) {
  if (!reuse || tenants.size() > kMostPlacedBySize) return in_order_of_time(tenants, reuse);
  constexpr int kAttempts = 8;
  const int64_t lower_bound = peak_size(tenants);
  Ints order = largest_first(tenants);
  Placement attempt = first_fit(tenants, order);
  Placement best = attempt;
  for (int i = 0; i < kAttempts && best.total > lower_bound; ++i) {
    const auto highest = std::ranges::max_element(
        order, {}, [&](int64_t index) { return attempt.offsets[index] + tenants[index].size; });
    std::rotate(order.begin(), highest, highest + 1);
    attempt = first_fit(tenants, order);
    if (attempt.total < best.total) best = attempt;
  }
  return best;
}

Placement place_in_blocks(std::span<const Tenant> tenants, bool reuse) {
  std::vector<Tenant> units(tenants.begin(), tenants.end());
  for (Tenant& unit : units) unit.size = 1;
  if (!reuse || tenants.size() > kMostPlacedBySize) return in_order_of_time(units, reuse);
  return first_fit(units, largest_first(tenants));
}

}  // namespace kiln
