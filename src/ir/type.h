#pragma once

#include <string>
#include <vector>

#include "ir/dim.h"
#include "ir/dtype.h"
#include "support/integers.h"

namespace kiln {

using Shape = std::vector<Dim>;

Shape to_shape(std::span<const int64_t> extents);
/// Throws Unsupported unless every dimension is constant.
Ints to_extents(const Shape& shape);
bool is_static(const Shape& shape);
Dim element_count(const Shape& shape);
std::string to_string(const Shape& shape);

/// A tensor of static rank, or a list of any number of such tensors.
struct Type {
  DType dtype = DType::f32;
  Shape shape{};
  bool is_list = false;

  int64_t rank() const { return std::ssize(shape); }
  Ints extents() const { return to_extents(shape); }
  int64_t byte_size() const { return checked_mul(element_count(shape).constant(), size_of(dtype)); }

  bool operator==(const Type&) const = default;
};

/// "float32[1, h, 3]" or "list<float32[4]>".
std::string to_string(const Type& type);

}  // namespace kiln
