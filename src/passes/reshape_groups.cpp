#include "passes/reshape_groups.h"

#include <algorithm>
#include <utility>

namespace kiln {

Ints long_axes(const Shape& shape) {
  Ints axes = iota(std::ssize(shape));
  std::erase_if(axes, [&](int64_t axis) { return shape[axis] == 1; });
  return axes;
}

std::optional<std::vector<ReshapeGroup>> reshape_groups(const Shape& from, const Shape& to) {
  if (element_count(from) != element_count(to) || element_count(from) == 0) return std::nullopt;
  const Ints new_axes = long_axes(to);
  Shape new_products;
  for (const int64_t axis : new_axes)
    new_products.push_back(to[axis] * (new_products.empty() ? 1 : new_products.back()));

  std::vector<ReshapeGroup> groups;
  Ints pending;
  Dim product = 1;
  auto next = new_products.begin();
  for (const int64_t axis : long_axes(from)) {
    pending.push_back(axis);
    product = product * from[axis];
    const auto last = std::find(next, new_products.end(), product);
    if (last == new_products.end()) continue;
    const auto first_axis = new_axes.begin() + (next - new_products.begin());
    groups.push_back({std::exchange(pending, {}), Ints(first_axis, first_axis + (last - next) + 1)});
    next = last + 1;
  }
  if (!pending.empty() || next != new_products.end()) return std::nullopt;
  return groups;
}

}  // namespace kiln
