#pragma once

#include <optional>

#include "ir/element.h"
#include "ir/type.h"
#include "support/bytes.h"

namespace kiln {

/// An immutable row-major array. Its bytes may be a view into a mapped file, at any alignment.
class Tensor {
 public:
  Tensor() = default;
  Tensor(DType dtype, Ints extents, Bytes bytes);

  static Tensor of_reals(DType dtype, Ints extents, std::span<const double> values);
  static Tensor of_integers(DType dtype, Ints extents, std::span<const int64_t> values);
  static Tensor filled(DType dtype, Ints extents, double value);

  DType dtype() const { return dtype_; }
  const Ints& extents() const { return extents_; }
  Type type() const { return {dtype_, to_shape(extents_)}; }
  int64_t size() const { return product(extents_); }
  const Bytes& bytes() const { return bytes_; }

  const std::byte* element(int64_t index) const { return bytes_.data() + index * size_of(dtype_); }
  double real(int64_t index) const { return read_real(dtype_, element(index)); }
  int64_t integer(int64_t index) const { return read_integer(dtype_, element(index)); }
  std::vector<double> reals() const;
  Ints integers() const;

  /// The value that every element has, if there is one and a double holds it exactly.
  std::optional<double> uniform_value() const;

  Tensor reshaped(Ints extents) const { return {dtype_, std::move(extents), bytes_}; }

  /// Equal types and equal bits.
  bool operator==(const Tensor& other) const;

 private:
  DType dtype_ = DType::f32;
  Ints extents_ = {0};
  Bytes bytes_;
};

/// A tensor being filled in. It starts as zeros.
class TensorBuffer {
 public:
  TensorBuffer(DType dtype, Ints extents);

  DType dtype() const { return dtype_; }
  const Ints& extents() const { return extents_; }
  int64_t size() const { return product(extents_); }

  std::byte* element(int64_t index) { return storage_.data() + index * size_of(dtype_); }
  void set_real(int64_t index, double value) { write_real(dtype_, element(index), value); }
  void set_integer(int64_t index, int64_t value) { write_integer(dtype_, element(index), value); }
  /// Copies one element of this buffer's type.
  void set_element(int64_t index, const std::byte* source);

  Tensor finish() && { return {dtype_, std::move(extents_), Bytes(std::move(storage_))}; }

 private:
  DType dtype_;
  Ints extents_;
  std::vector<std::byte> storage_;
};

}  // namespace kiln
