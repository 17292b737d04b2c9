#include "ir/type.h"

#include <algorithm>

#include "support/text.h"

namespace kiln {

Shape to_shape(std::span<const int64_t> extents) { return {extents.begin(), extents.end()}; }

Ints to_extents(const Shape& shape) {
  Ints extents;
  for (const Dim& dim : shape) extents.push_back(dim.constant());
  return extents;
}

bool is_static(const Shape& shape) { return std::ranges::all_of(shape, &Dim::is_constant); }

Dim element_count(const Shape& shape) {
  Dim count = 1;
  for (const Dim& dim : shape) count = count * dim;
  return count;
}

std::string to_string(const Shape& shape) {
  return "[" + join(shape, ", ", [](const Dim& dim) { return dim.to_string(); }) + "]";
}

std::string to_string(const Type& type) {
  const std::string tensor = std::string(name_of(type.dtype)) + to_string(type.shape);
  return type.is_list ? "list<" + tensor + ">" : tensor;
}

}  // namespace kiln
