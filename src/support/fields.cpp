#include "support/fields.h"

#include <cstdint>
#include <cstring>

#include "support/error.h"

namespace kiln {

std::vector<Bytes> join_fields(std::vector<Bytes> fields) {
  std::vector<uint64_t> numbers = {fields.size()};
  for (const Bytes& field : fields) numbers.push_back(field.size());
  fields.insert(fields.begin(), Bytes::copy_of(numbers.data(), numbers.size() * sizeof numbers[0]));
  return fields;
}

std::vector<Bytes> split_fields(const Bytes& whole) {
  size_t position = 0;
  const auto take = [&](uint64_t size) {
    require(whole.contains(position, size), "it is cut short");
    return whole.slice(std::exchange(position, position + size), size);
  };
  const auto take_number = [&] {
    uint64_t number = 0;
    std::memcpy(&number, take(sizeof number).data(), sizeof number);
    return number;
  };
  std::vector<uint64_t> sizes;
  for (const uint64_t count = take_number(); sizes.size() < count;) sizes.push_back(take_number());
  std::vector<Bytes> fields;
  for (const uint64_t size : sizes) fields.push_back(take(size));
  require(position == whole.size(), "it goes on after its end");
  return fields;
}

}  // namespace kiln
