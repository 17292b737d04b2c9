#include "import/tflite/tensor_content.h"

#include <algorithm>

#include "ir/infer.h"
#include "support/text.h"

namespace kiln::tflite {
namespace {

/// Signed values of fewer than 8 bits fill each byte from its lowest bits up. They come out as int8.
Bytes stored_values(const TensorInfo& tensor) {
  const int bits = tensor.packed_bits();
  if (bits == 0) return tensor.content;
  const size_t per_byte = 8 / bits;
  const int sign = 1 << (bits - 1);
  std::vector<std::byte> values(tensor.content.size() * per_byte);
  for (size_t i = 0; i < values.size(); ++i) {
    const int field = std::to_integer<int>(tensor.content.data()[i / per_byte] >> (i % per_byte * bits)) % (2 * sign);
    values[i] = static_cast<std::byte>((field ^ sign) - sign);
  }
  return Bytes(std::move(values));
}

/// The axes beyond the tensor's rank count positions within a block of one of `blocked_axes`. The stored values
/// are the leaves of a tree whose levels are those axes in the order of `traversal`.
class SparseDecoder {
 public:
  SparseDecoder(const TensorInfo& tensor, const Sparsity& sparsity)
      : sparsity_(sparsity),
        values_(stored_values(tensor)),
        extents_(tensor.extents),
        strides_(dense_strides(extents_)),
        dense_(tensor.dtype(), tensor.extents) {
    const auto rank = std::ssize(extents_);
    const auto levels = rank + std::ssize(sparsity.blocked_axes);
    require(std::ssize(sparsity.levels) == levels && levels <= 2 * rank &&
                std::ranges::is_permutation(sparsity.traversal, iota(levels)),
            "its sparse traversal {} does not visit each axis once", to_string(sparsity.traversal));
    for (const int64_t axis : sparsity.blocked_axes) {
      const auto level = std::ranges::find(sparsity.traversal, std::ssize(extents_)) - sparsity.traversal.begin();
      const int64_t block = sparsity.levels[level].dense_extent;
      require(axis >= 0 && axis < rank && block > 0 && extents_[axis] % block == 0,
              "its sparse blocks do not tile its shape");
      extents_.push_back(block);
      strides_.push_back(Ints::value_type{strides_[axis]});
      extents_[axis] /= block;
      strides_[axis] *= block;
    }
  }

  Tensor decode() && {
    visit(0, 0, 0);
    return std::move(dense_).finish();
  }

 private:
  /// `position` numbers the tree's nodes within their level.
  void visit(size_t depth, int64_t position, int64_t offset) {
    if (depth == sparsity_.levels.size()) {
      const int64_t size = size_of(dense_.dtype());
      require(values_.contains(position * size, size), "it has fewer values than its sparse indices name");
      dense_.set_element(offset, values_.data() + position * size);
      return;
    }
    const SparseLevel& level = sparsity_.levels[depth];
    const int64_t extent = extents_[sparsity_.traversal[depth]];
    const int64_t stride = strides_[sparsity_.traversal[depth]];
    if (!level.compressed) {
      require(level.dense_extent == extent, "a dense level of {} stands for an axis of {}", level.dense_extent, extent);
      for (int64_t i = 0; i < extent; ++i) visit(depth + 1, position * extent + i, offset + i * stride);
      return;
    }
    require(position + 1 < std::ssize(level.segments), "its sparse segments end too soon");
    const int64_t first = level.segments[position];
    const int64_t end = level.segments[position + 1];
    require(first >= 0 && first <= end && end <= std::ssize(level.indices) && end - first <= extent,
            "a sparse segment lies outside its indices");
    for (int64_t i = first; i < end; ++i) {
      require(level.indices[i] >= 0 && level.indices[i] < extent, "the sparse index {} is outside an axis of {}",
              level.indices[i], extent);
      visit(depth + 1, i, offset + level.indices[i] * stride);
    }
  }

  const Sparsity& sparsity_;
  Bytes values_;
  Ints extents_;
  Ints strides_;
  TensorBuffer dense_;
};

}  // namespace

Tensor read_content(const TensorInfo& tensor) {
  if (tensor.is_external)
    unsupported("tensor {} is stored in another file; export the model as one file", quote(tensor.name));
  const Type type = tensor.stored_type();
  return in_context([&] { return "tensor " + quote(tensor.name); },
                    [&] {
                      check_type(type);
                      if (tensor.sparsity) return SparseDecoder(tensor, *tensor.sparsity).decode();
                      // Like LiteRT, this takes a buffer that is longer than its tensor.
                      const Bytes values = stored_values(tensor);
                      return Tensor(type.dtype, type.extents(),
                                    values.slice(0, std::min<size_t>(values.size(), type.byte_size())));
                    });
}

}  // namespace kiln::tflite
