#include "ir/tensor.h"

#include <cmath>
#include <cstring>

#include "ir/limits.h"
#include "support/text.h"

namespace kiln {
namespace {

void check_extents(const Ints& extents) {
  for (const int64_t extent : extents) {
    if (extent < 0) fail("the shape {} is negative", to_string(extents));
  }
}

}  // namespace

Tensor::Tensor(DType dtype, Ints extents, Bytes bytes)
    : dtype_(dtype), extents_(std::move(extents)), bytes_(std::move(bytes)) {
  check_extents(extents_);
  const int64_t needed = checked_mul(size(), size_of(dtype));
  if (std::cmp_not_equal(bytes_.size(), needed)) {
    fail("{} needs {} bytes of data, but has {}", to_string(type()), needed, bytes_.size());
  }
}

Tensor Tensor::of_reals(DType dtype, Ints extents, std::span<const double> values) {
  TensorBuffer buffer(dtype, std::move(extents));
  if (buffer.size() != std::ssize(values)) internal_error("a constant has the wrong number of values");
  for (int64_t i = 0; i < std::ssize(values); ++i) buffer.set_real(i, values[i]);
  return std::move(buffer).finish();
}

Tensor Tensor::of_integers(DType dtype, Ints extents, std::span<const int64_t> values) {
  TensorBuffer buffer(dtype, std::move(extents));
  if (buffer.size() != std::ssize(values)) internal_error("a constant has the wrong number of values");
  for (int64_t i = 0; i < std::ssize(values); ++i) buffer.set_integer(i, values[i]);
  return std::move(buffer).finish();
}

Tensor Tensor::filled(DType dtype, Ints extents, double value) {
  TensorBuffer buffer(dtype, std::move(extents));
  for (int64_t i = 0, count = buffer.size(); i < count; ++i) buffer.set_real(i, value);
  return std::move(buffer).finish();
}

std::vector<double> Tensor::reals() const {
  std::vector<double> values(size());
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = real(i);
  return values;
}

Ints Tensor::integers() const {
  Ints values(size());
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = integer(i);
  return values;
}

std::optional<double> Tensor::uniform_value() const {
  if (size() == 0 || std::memcmp(element(0), element(1), bytes_.size() - size_of(dtype_)) != 0) return std::nullopt;
  const double value = real(0);
  if (std::isnan(value) || (!is_float(dtype_) && std::abs(value) >= 0x1p53)) return std::nullopt;
  return value;
}

bool Tensor::operator==(const Tensor& other) const {
  return dtype_ == other.dtype_ && extents_ == other.extents_ && bytes_.text() == other.bytes_.text();
}

TensorBuffer::TensorBuffer(DType dtype, Ints extents) : dtype_(dtype), extents_(std::move(extents)) {
  check_extents(extents_);
  ConstantBudget::spend(static_cast<double>(size()));
  storage_.resize(checked_mul(size(), size_of(dtype)));
}

void TensorBuffer::set_element(int64_t index, const std::byte* source) {
  std::memcpy(element(index), source, size_of(dtype_));
}

}  // namespace kiln
