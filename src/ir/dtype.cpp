#include "ir/dtype.h"

#include <cmath>
#include <limits>

namespace kiln {
namespace {

struct Facts {
  std::string_view name;
  int size;
};

constexpr Facts kFacts[] = {
    {"bool", 1},  {"int8", 1},   {"uint8", 1},   {"int16", 2},    {"uint16", 2},  {"int32", 4},   {"uint32", 4},
    {"int64", 8}, {"uint64", 8}, {"float16", 2}, {"bfloat16", 2}, {"float32", 4}, {"float64", 8},
};

const Facts& facts(DType dtype) { return kFacts[static_cast<size_t>(dtype)]; }

}  // namespace

std::string_view name_of(DType dtype) { return facts(dtype).name; }
int64_t size_of(DType dtype) { return facts(dtype).size; }

std::optional<DType> parse_dtype(std::string_view name) {
  for (size_t i = 0; i < std::size(kFacts); ++i) {
    if (kFacts[i].name == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

double lowest_of(DType dtype) {
  if (is_float(dtype)) return -std::numeric_limits<double>::infinity();
  return is_signed_integer(dtype) ? -std::ldexp(1.0, 8 * facts(dtype).size - 1) : 0.0;
}

double highest_of(DType dtype) {
  if (is_float(dtype)) return std::numeric_limits<double>::infinity();
  if (dtype == DType::boolean) return 1;
  return std::ldexp(1.0, 8 * facts(dtype).size - (is_signed_integer(dtype) ? 1 : 0)) - 1;
}

}  // namespace kiln
