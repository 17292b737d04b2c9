#include "load/made_up_inputs.h"

namespace kiln {
namespace {

Ints usual_extents(const InputShapes& shapes, size_t input) {
  constexpr int64_t kUsualExtent = 64;
  const Shape& shape = shapes.type(input).shape;
  const bool is_one_picture = shape.size() == 3 && shape.back() == 3;
  Ints extents;
  for (const Dim& dim : shape) {
    const int64_t high = dim.is_constant() ? dim.constant() : shapes.bounds(*dim.as_symbol()).high;
    const bool is_batch = extents.empty() && shape.size() > 1 && !is_one_picture;
    extents.push_back(high < kLargestSymbol ? high : is_batch ? 1 : kUsualExtent);
  }
  return extents;
}

}  // namespace

Tensor make_up_input(InputShapes& shapes, size_t input, std::mt19937& random) {
  const Type type = shapes.settle(input, usual_extents(shapes, input));
  TensorBuffer buffer(type.dtype, type.extents());
  for (int64_t i = 0, count = buffer.size(); i < count; ++i) {
    if (is_float(type.dtype)) {
      buffer.set_real(i, static_cast<double>(random()) * 0x1p-32);
    } else {
      // Wide integers are often indices, for which only small values are valid.
      const bool any_value = is_integer(type.dtype) && size_of(type.dtype) <= 2;
      buffer.set_integer(i, static_cast<int64_t>(any_value ? random() : random() % 2));
    }
  }
  return std::move(buffer).finish();
}

}  // namespace kiln
