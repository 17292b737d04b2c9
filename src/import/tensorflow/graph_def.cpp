#include "import/tensorflow/graph_def.h"

#include <algorithm>
#include <cstring>

#include "ir/limits.h"
#include "support/text.h"

namespace kiln::tensorflow {
namespace {

/// A few bytes of a file can ask for a fill of any size.
constexpr int64_t kLargestFill = int64_t{1} << 30;

}  // namespace

std::string name_of(DataType type) {
  constexpr std::string_view kNames[] = {"invalid",    "float32", "float64",   "int32",   "uint8",   "int16",
                                         "int8",       "string",  "complex64", "int64",   "bool",    "qint8",
                                         "quint8",     "qint32",  "bfloat16",  "qint16",  "quint16", "uint16",
                                         "complex128", "float16", "resource",  "variant", "uint32",  "uint64"};
  const auto number = static_cast<uint32_t>(type);
  return number < std::size(kNames) ? std::string(kNames[number]) : fmt::format("type {}", number);
}

std::optional<DType> storage_of(DataType type) {
  if (is_complex(type)) return type == DataType::complex64 ? DType::f32 : DType::f64;
  const std::string name = name_of(type);
  return parse_dtype(name.starts_with('q') ? name.substr(1) : name);
}

Tensor TensorValue::to_tensor() const {
  const std::optional<DType> dtype = storage_of(type);
  if (!dtype) unsupported("tensors of {} cannot be compiled; cut the graph with --inputs or --outputs", name_of(type));
  Ints shape = extents;
  if (is_complex(type)) shape.push_back(2);
  const int64_t element_size = size_of(*dtype) * (is_complex(type) ? 2 : 1);
  const int64_t size = checked_mul(product(extents), element_size);
  const auto given = static_cast<int64_t>(elements.size());
  if (given == size && *dtype != DType::boolean) return {*dtype, shape, elements};

  require(given <= size && given % element_size == 0,
          "a tensor of the shape {} holds {} bytes of {}; export the model again", to_string(extents), given,
          name_of(type));
  if (size - given > kLargestFill) {
    unsupported("a constant of the shape {} is too large to fill in; make it with tf.fill", to_string(extents));
  }
  ConstantBudget::spend(static_cast<double>(product(extents)));
  std::vector<std::byte> filled(size);
  std::copy_n(elements.data(), given, filled.begin());
  for (int64_t at = given; given > 0 && at < size; ++at) filled[at] = filled[at - element_size];
  if (*dtype == DType::boolean) {
    for (std::byte& flag : filled) flag = static_cast<std::byte>(flag != std::byte{0});
  }
  return {*dtype, shape, Bytes(std::move(filled))};
}

}  // namespace kiln::tensorflow
