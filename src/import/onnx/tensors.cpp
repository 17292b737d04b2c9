#include "import/onnx/tensors.h"

#include <algorithm>

#include "import/common/wire.h"
#include "import/onnx/data_files.h"
#include "import/onnx/element_types.h"
#include "import/onnx/field_numbers.h"
#include "support/text.h"

namespace kiln::onnx {
namespace {

/// A few bytes of a file can claim any size for a sparse tensor.
constexpr int64_t kLargestSparseTensor = int64_t{1} << 32;

struct Packing {
  int64_t bits;
  DType wide;
};

std::optional<Packing> packing_of(int64_t element_type) {
  const std::string name = element_type_name(element_type);
  if (name != "int4" && name != "uint4" && name != "int2" && name != "uint2") return std::nullopt;
  return Packing{name.back() - '0', name.starts_with('u') ? DType::u8 : DType::i8};
}

/// The field that lists the elements of a type, when they are not given as raw bytes.
uint32_t listing_field(DType dtype) {
  switch (dtype) {
    case DType::f32: return fields::tensor::floats;
    case DType::f64: return fields::tensor::doubles;
    case DType::i64: return fields::tensor::int64s;
    case DType::u32:
    case DType::u64: return fields::tensor::uint64s;
    default: return fields::tensor::int32s;
  }
}

Bytes listed_elements(const Bytes& message, DType dtype) {
  const size_t width = size_of(dtype);
  std::vector<std::byte> elements;
  Ints integers;  // 16-bit floats are listed as their bits.
  for (Fields field(message); field.next();) {
    if (field.number() != listing_field(dtype)) continue;
    is_float(dtype) && width >= 4 ? field.append_fixed(elements, width) : field.append_integers(integers);
  }
  for (const int64_t& value : integers) {
    const std::span low = std::as_bytes(std::span(&value, 1)).first(width);
    elements.insert(elements.end(), low.begin(), low.end());
  }
  return Bytes(std::move(elements));
}

Bytes external_elements(const TensorProto& tensor, int64_t size) {
  std::map<std::string, std::string> entries;
  for (const Bytes& entry : repeated_field(tensor.message, fields::tensor::external)) {
    const auto [key, value] = map_entry(entry);
    entries[key] = value.text();
  }
  const auto number = [&](const std::string& key, int64_t fallback) {
    const int64_t value = entries.contains(key) ? parse_integer(entries[key]).value_or(-1) : fallback;
    require(value >= 0, "its data has the {} {}; export the model again", key, quote(entries[key]));
    return value;
  };
  const int64_t offset = number("offset", 0);
  const int64_t length = number("length", size);
  const Bytes& file = tensor.files->open(entries["location"]);
  require(file.contains(offset, length),
          "its data is {} bytes from byte {} of {}, which has only {}; download or export the model again", length,
          offset, quote(entries["location"]), file.size());
  return file.slice(offset, length);
}

/// `count` elements of `dtype`, wherever they are kept.
Bytes stored_elements(const TensorProto& tensor, DType dtype, int64_t count) {
  if (!repeated_field(tensor.message, fields::tensor::segment).empty())
    unsupported("it is stored in segments; export the model with whole tensors");
  const int64_t size = checked_mul(count, size_of(dtype));
  const bool is_external = integer_field(tensor.message, fields::tensor::location) != 0;
  Bytes elements = is_external ? external_elements(tensor, size) : bytes_field(tensor.message, fields::tensor::raw);
  if (elements.size() == 0) elements = listed_elements(tensor.message, dtype);
  require(std::cmp_equal(elements.size(), size), "{}{} needs {} bytes of data, but has {}; export the model again",
          element_type_name(tensor.element_type), to_string(tensor.dims), size, elements.size());
  return elements;
}

int64_t count_elements(const TensorProto& tensor) {
  require(std::ranges::none_of(tensor.dims, [](int64_t extent) { return extent < 0; }),
          "its shape {} is negative; export the model again", to_string(tensor.dims));
  return product(tensor.dims);
}

/// Generated code takes a boolean to be 0 or 1.
Bytes as_zeros_and_ones(const Bytes& booleans) {
  std::vector<std::byte> result;
  for (const char value : booleans.text()) result.push_back(static_cast<std::byte>(value != 0));
  return Bytes(std::move(result));
}

Tensor densify(const TensorProto& sparse, DType dtype) {
  const int64_t size = count_elements(sparse);
  if (checked_mul(size, size_of(dtype)) > kLargestSparseTensor)
    unsupported("it is sparse, and too large to expand to {}; store it dense", to_string(sparse.dims));
  const Tensor indices = load_tensor(*sparse.indices);
  const Ints& layout = indices.extents();
  const bool is_flat = layout.size() == 1;
  require(indices.dtype() == DType::i64 && (is_flat || (layout.size() == 2 && layout[1] == std::ssize(sparse.dims))),
          "its indices cannot be {}; export the model again", to_string(indices.type()));
  const Tensor values = load_tensor({"", sparse.element_type, {layout[0]}, sparse.message, nullptr, sparse.files});

  TensorBuffer dense(dtype, sparse.dims);
  const Ints extents = is_flat ? Ints{size} : sparse.dims;
  for (int64_t i = 0, next = 0; i < layout[0]; ++i) {
    int64_t position = 0;
    for (const int64_t extent : extents) {
      const int64_t index = indices.integer(next++);
      require(index >= 0 && index < extent, "its index {} is outside {}; export the model again", index,
              to_string(sparse.dims));
      position = position * extent + index;
    }
    dense.set_element(position, values.element(i));
  }
  return std::move(dense).finish();
}

}  // namespace

Tensor load_tensor(const TensorProto& tensor) {
  const DType dtype = to_dtype(tensor.element_type);
  if (tensor.indices) return densify(tensor, dtype);
  const Bytes elements = stored_elements(tensor, dtype, count_elements(tensor));
  return {dtype, tensor.dims, dtype == DType::boolean ? as_zeros_and_ones(elements) : elements};
}

bool is_packed(const TensorProto& tensor) { return !tensor.indices && packing_of(tensor.element_type); }

Tensor load_packed_tensor(const TensorProto& tensor) {
  const std::optional<Packing> packing = packing_of(tensor.element_type);
  if (!packing) internal_error("a tensor is not packed");
  const auto [bits, wide] = *packing;
  const int64_t count = count_elements(tensor);
  const int64_t per_byte = 8 / bits;
  const Bytes bytes = stored_elements(tensor, DType::u8, ceil_div(count, per_byte));
  const int64_t sign = wide == DType::i8 ? int64_t{1} << (bits - 1) : 0;
  TensorBuffer result(wide, tensor.dims);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t code = std::to_integer<int64_t>(bytes.data()[i / per_byte]) >> (i % per_byte * bits);
    result.set_integer(i, ((code & ((int64_t{1} << bits) - 1)) ^ sign) - sign);
  }
  return std::move(result).finish();
}

}  // namespace kiln::onnx
