#include "io/constant.h"

#include <algorithm>
#include <charconv>

#include "io/npy.h"
#include "ir/infer.h"
#include "support/text.h"

namespace kiln {
namespace {

constexpr std::string_view kForms = "give a number, a list of numbers or a .npy file";

Tensor from_file(const std::string& path) {
  const Bytes content = read_file(path);
  return in_context([&] { return path; }, [&] { return decode_npy(content); });
}

Tensor from_lists(const Json& value) {
  Ints extents;
  std::vector<const Json*> level = {&value};
  while (!level.empty() && level[0]->is_array()) {
    extents.push_back(std::ssize(*level[0]));
    std::vector<const Json*> next;
    for (const Json* list : level) {
      require(list->is_array() && std::ssize(*list) == extents.back(), "its lists differ in length; make them equal");
      for (const Json& item : *list) next.push_back(&item);
    }
    level = std::move(next);
  }

  DType dtype = DType::i64;
  for (const Json* item : level) {
    require(item->is_number() || item->is_boolean(), "it holds {} among its numbers; {}",
            item->is_primitive() ? to_text(*item) : item->type_name(), kForms);
    if (item->is_number_float() || (item->is_number_unsigned() && item->get<uint64_t>() > INT64_MAX))
      dtype = DType::f64;
  }
  TensorBuffer result(dtype, extents);
  for (int64_t i = 0; const Json* item : level) {
    if (item->is_boolean()) {
      result.set_integer(i++, item->get<bool>() ? 1 : 0);
    } else if (dtype == DType::f64) {
      result.set_real(i++, item->get<double>());
    } else {
      result.set_integer(i++, item->get<int64_t>());
    }
  }
  return std::move(result).finish();
}

Tensor from_bytes(const Json& array) {
  const auto member = [&](const char* key) { return array.value(key, Json()); };
  require(member("dtype").is_string() && member("hex").is_string() && member("shape").is_array() &&
              std::ranges::all_of(member("shape"), &Json::is_number_unsigned),
          "an array needs a dtype, a shape and its bytes as hex");
  const std::optional<DType> dtype = parse_dtype(array["dtype"].get<std::string>());
  if (!dtype)
    fail("its type {} is not a boolean, an integer or a float; convert it with astype", to_text(array["dtype"]));
  const Type type{*dtype, to_shape(array["shape"].get<Ints>())};
  check_type(type);
  const auto& hex = array["hex"].get_ref<const std::string&>();
  require(std::ssize(hex) == checked_mul(2, type.byte_size()), "{} digits do not make {}; give two for each byte",
          hex.size(), to_string(type));

  std::vector<uint8_t> bytes(hex.size() / 2);
  for (size_t i = 0; i < bytes.size(); ++i) {
    const char* digits = &hex[2 * i];
    require(std::from_chars(digits, digits + 2, bytes[i], 16).ptr == digits + 2, "its bytes are not hexadecimal");
  }
  return {*dtype, type.extents(), Bytes::copy_of(bytes.data(), bytes.size())};
}

}  // namespace

Tensor constant_from_json(const Json& value) {
  if (value.is_string()) return from_file(value.get<std::string>());
  return value.is_object() ? from_bytes(value) : from_lists(value);
}

Tensor constant_from_text(const std::string& text) {
  require(!text.empty(), "it has no value; {}", kForms);
  for (const std::string& spelling : {to_lower(text), "[" + to_lower(text) + "]"}) {
    if (Json::accept(spelling)) return from_lists(Json::parse(spelling));
  }
  // JSON lacks "inf", "nan" and ".5".
  double number = 0;
  const char* end = text.data() + text.size();
  if (const auto [stop, error] = std::from_chars(text.data(), end, number); stop == end && error == std::errc())
    return Tensor::filled(DType::f64, {}, number);
  std::error_code absent;
  require(to_lower(text).ends_with(".npy") || std::filesystem::exists(text, absent), "{} is not a value; {}",
          quote(text), kForms);
  return from_file(text);
}

}  // namespace kiln
