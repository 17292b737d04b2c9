#include "io/npy.h"

#include <algorithm>

#include "ir/infer.h"
#include "support/text.h"

namespace kiln {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::string_view kRemedy = "save the array again with numpy.save";

/// NumPy's kind and size, as in "f4". It has no bfloat16, which it stores as two opaque bytes.
std::string type_code(DType dtype) {
  if (dtype == DType::boolean) return "b1";
  if (dtype == DType::bf16) return "V2";
  const char integer_kind = is_signed_integer(dtype) ? 'i' : 'u';
  return fmt::format("{}{}", is_float(dtype) ? 'f' : integer_kind, size_of(dtype));
}

DType parse_type_code(std::string_view code) {
  for (int i = 0; i <= static_cast<int>(DType::f64); ++i) {
    if (type_code(static_cast<DType>(i)) == code) return static_cast<DType>(i);
  }
  fail("its element type {} is not a boolean, an integer or a float; convert the array with astype", quote(code));
}

/// The header is a Python dictionary with three keys. This gives one's value, from `open` up to `close`.
std::string_view header_value(std::string_view header, std::string_view key, std::string_view open,
                              std::string_view close) {
  const size_t start = header.find_first_of(open, header.find(':', header.find(key)));
  const size_t end = start == std::string_view::npos ? start : header.find_first_of(close, start + 1);
  require(end != std::string_view::npos, "its header has no {}; {}", key, kRemedy);
  return header.substr(start + 1, end - start - 1);
}

Ints parse_extents(std::string_view tuple) {
  Ints extents;
  for (const std::string& word : split(tuple, ", L")) {
    const std::optional<int64_t> extent = parse_integer(word);
    if (!extent) fail("its shape holds {}; {}", quote(word), kRemedy);
    extents.push_back(*extent);
  }
  return extents;
}

}  // namespace

bool is_npy(const Bytes& content) { return content.text().starts_with(kMagic); }

Tensor decode_npy(const Bytes& content) {
  constexpr size_t kLengthAt = 8;
  require(is_npy(content) && content.size() >= kLengthAt + 4, "this is not a NumPy array; {}", kRemedy);
  const auto version = static_cast<uint8_t>(content.text()[kMagic.size()]);
  require(version >= 1 && version <= 3, "it is in version {} of NumPy's format, not 1, 2 or 3; {}", version, kRemedy);
  const DType length_type = version == 1 ? DType::u16 : DType::u32;
  const size_t header_at = kLengthAt + size_of(length_type);
  const size_t header_size = read_integer(length_type, content.data() + kLengthAt);
  require(content.contains(header_at, header_size), "the file is truncated; {}", kRemedy);
  const std::string_view header = content.text().substr(header_at, header_size);

  const std::string_view description = header_value(header, "descr", "'\"", "'\"");
  const DType dtype = parse_type_code(description.substr(std::min<size_t>(1, description.size())));
  const Ints extents = parse_extents(header_value(header, "shape", "(", ")"));
  const Type type{dtype, to_shape(extents)};
  check_type(type);
  require(content.contains(header_at + header_size, type.byte_size()), "the file is too short for {}; {}",
          to_string(type), kRemedy);
  const Tensor stored(dtype, extents, content.slice(header_at + header_size, type.byte_size()));

  const bool by_columns = header_value(header, "fortran_order", "TF", "e") == "ru";
  const bool big_endian = description[0] == '>';
  // A copy all the same, since the data need not be aligned, and the file may be the one that results replace.
  if (!by_columns && !big_endian) return {dtype, extents, Bytes::copy_of(stored.bytes().text())};

  Ints strides = dense_strides(by_columns ? Ints(extents.rbegin(), extents.rend()) : extents);
  if (by_columns) std::ranges::reverse(strides);
  TensorBuffer result(dtype, extents);
  int64_t out = 0;
  for_each_index(extents, [&](const Ints& index) {
    result.set_element(out, stored.element(dot(index, strides)));
    if (big_endian) std::reverse(result.element(out), result.element(out + 1));
    ++out;
  });
  return std::move(result).finish();
}

std::string encode_npy(const Tensor& tensor) {
  constexpr int64_t kPreamble = 10;
  const std::string extents = join(tensor.extents(), " ", [](int64_t extent) { return fmt::format("{},", extent); });
  std::string header =
      fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}), }}", type_code(tensor.dtype()), extents);
  header.resize(round_up(kPreamble + std::ssize(header) + 1, 64) - kPreamble, ' ');
  header.back() = '\n';
  std::string file(kMagic);
  file += {1, 0, static_cast<char>(header.size() % 256), static_cast<char>(header.size() / 256)};
  return file.append(header).append(tensor.bytes().text());
}

}  // namespace kiln
