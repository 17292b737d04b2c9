#include "tosa/mlir/literals.h"

#include <cmath>
#include <cstring>

#include "support/text.h"

namespace kiln::tosa::mlir {
namespace {

constexpr int64_t kLongestPlainList = 16;

void append_hex(std::string& text, std::byte byte) {
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  text += kDigits[std::to_integer<size_t>(byte) >> 4];
  text += kDigits[std::to_integer<size_t>(byte) & 15];
}

std::string tensor_type(const Ints& shape, Element element) {
  std::string text = "tensor<";
  for (const int64_t extent : shape) text += fmt::format("{}x", extent);
  return fmt::format("{}{}>", text, type_of(element));
}

std::string element_literal(Element element, const Tensor& data, int64_t index) {
  if (element == Element::boolean) return data.integer(index) != 0 ? "true" : "false";
  if (!is_float(element)) return std::to_string(data.integer(index));
  if (is_float(data.dtype()) && std::isfinite(data.real(index))) {
    // Nine digits tell all floats apart, and MLIR wants a point among them.
    std::string text = fmt::format("{:.9g}", data.real(index));
    if (text.find('.') == std::string::npos) text.insert(std::min(text.find('e'), text.size()), ".0");
    return text;
  }
  std::string bits = "0x";
  for (int64_t byte = size_of(data.dtype()); byte-- > 0;) append_hex(bits, data.element(index)[byte]);
  return bits;
}

bool is_uniform(const Tensor& data) {
  const size_t width = size_of(data.dtype());
  const Bytes& bytes = data.bytes();
  return bytes.size() > 0 && std::memcmp(bytes.data(), bytes.data() + width, bytes.size() - width) == 0;
}

void append_nested_lists(std::string& text, Element element, const Tensor& data) {
  const Ints strides = dense_strides(data.extents());
  // How many lists start at an element, which is also how many end before it.
  const auto lists_at = [&](int64_t index) {
    size_t count = 0;
    for (size_t axis = 0; axis < strides.size(); ++axis)
      count += index % (strides[axis] * data.extents()[axis]) == 0 ? 1 : 0;
    return count;
  };
  for (int64_t i = 0, count = data.size(); i < count; ++i) {
    if (i > 0) text += ", ";
    text.append(lists_at(i), '[').append(element_literal(element, data, i)).append(lists_at(i + 1), ']');
  }
}

void append_raw_bytes(std::string& text, Element element, const Tensor& data) {
  const size_t stored = size_of(data.dtype());
  const size_t written = element == Element::int48 ? 6 : stored;
  const std::byte mask{element == Element::int4 ? uint8_t{0x0F} : uint8_t{0xFF}};
  const Bytes& bytes = data.bytes();
  text += "\"0x";
  for (size_t first = 0; first < bytes.size(); first += stored) {
    for (size_t i = 0; i < written; ++i) append_hex(text, bytes.data()[first + i] & mask);
  }
  text += '"';
}

}  // namespace

std::string_view type_of(Element element) {
  static constexpr std::string_view kNames[] = {"i1",  "i4",  "i8",   "i16",   "i32",      "i48",
                                                "f32", "f16", "bf16", "index", "f8E4M3FN", "f8E5M2"};
  return kNames[static_cast<size_t>(element) - 1];
}

std::string type_of(const TensorInfo& tensor) {
  if (tensor.element == Element::shape) return fmt::format("!tosa.shape<{}>", product(tensor.shape));
  return tensor_type(tensor.shape, tensor.element);
}

std::string string_literal(std::string_view text) {
  std::string result = "\"";
  for (const char c : text) {
    if (c >= ' ' && c <= '~' && c != '"' && c != '\\') {
      result += c;
    } else {
      append_hex(result += '\\', static_cast<std::byte>(c));
    }
  }
  return result + '"';
}

std::string number_literal(Element element, double value) {
  return fmt::format("{} : {}", element_literal(element, Tensor::filled(storage_of(element), {}, value), 0),
                     type_of(element));
}

std::string array_literal(std::string_view type, const Ints& values) {
  return fmt::format("array<{}{}{}>", type, values.empty() ? "" : ": ",
                     join(values, ", ", [](int64_t value) { return std::to_string(value); }));
}

void append_values(std::string& text, const TensorInfo& tensor, bool elide) {
  const Tensor& data = *tensor.data;
  const Element element = tensor.element;
  const bool is_long = data.size() > kLongestPlainList && element != Element::shape;
  if (is_long && elide) {
    text += "dense_resource<__elided__";
  } else if (text += "dense<"; is_uniform(data)) {
    text += element_literal(element, data, 0);
  } else if (is_long && element != Element::boolean) {  // LLVM's releases differ on how raw booleans are packed.
    append_raw_bytes(text, element, data);
  } else {
    append_nested_lists(text, element, data);
  }
  text += "> : " + tensor_type(tensor.shape, element);
}

}  // namespace kiln::tosa::mlir
