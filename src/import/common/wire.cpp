#include "import/common/wire.h"

#include <bit>

namespace kiln {
namespace {

using Form = protozero::pbf_wire_type;

[[noreturn]] void fail_as_damaged() { fail("the file is damaged or cut short; download or export the model again"); }

}  // namespace

bool Fields::next() {
  try {
    if (!reader_.next()) return false;
    if (reader_.wire_type() == Form::length_delimited) {
      const protozero::data_view view = reader_.get_view();
      payload_ = {view.data(), view.size()};
    } else if (reader_.wire_type() == Form::varint) {
      scalar_ = reader_.get_uint64();
    } else {
      scalar_ = reader_.wire_type() == Form::fixed32 ? reader_.get_fixed32() : reader_.get_fixed64();
    }
    return true;
  } catch (const protozero::exception&) {
    fail_as_damaged();
  }
}

void Fields::expect(Form form) const {
  if (reader_.wire_type() != form) fail_as_damaged();
}

int64_t Fields::integer() const {
  expect(Form::varint);
  return static_cast<int64_t>(scalar_);
}

uint32_t Fields::fixed32() const {
  expect(Form::fixed32);
  return static_cast<uint32_t>(scalar_);
}

float Fields::real() const { return std::bit_cast<float>(fixed32()); }

Bytes Fields::bytes() const {
  expect(Form::length_delimited);
  return message_.slice(payload_.data() - message_.text().data(), payload_.size());
}

void Fields::append_integers(Ints& values) const {
  if (reader_.wire_type() != Form::length_delimited) {
    values.push_back(integer());
    return;
  }
  for (std::string_view rest = payload_; !rest.empty();) values.push_back(static_cast<int64_t>(take_varint(rest)));
}

void Fields::append_fixed(std::vector<std::byte>& values, size_t width) const {
  std::span<const std::byte> source = std::as_bytes(std::span(payload_));
  if (reader_.wire_type() != Form::length_delimited) {
    expect(width == 4 ? Form::fixed32 : Form::fixed64);
    source = std::as_bytes(std::span(&scalar_, 1)).first(width);
  }
  if (source.size() % width != 0) fail_as_damaged();
  values.insert(values.end(), source.begin(), source.end());
}

std::vector<Bytes> repeated_field(const Bytes& message, uint32_t number) {
  std::vector<Bytes> values;
  for (Fields field(message); field.next();) {
    if (field.number() == number) values.push_back(field.bytes());
  }
  return values;
}

Bytes bytes_field(const Bytes& message, uint32_t number) {
  Bytes value;
  for (Fields field(message); field.next();) {
    if (field.number() == number) value = field.bytes();
  }
  return value;
}

int64_t integer_field(const Bytes& message, uint32_t number) {
  int64_t value = 0;
  for (Fields field(message); field.next();) {
    if (field.number() == number) value = field.integer();
  }
  return value;
}

std::pair<std::string, Bytes> map_entry(const Bytes& entry) {
  return {std::string(bytes_field(entry, 1).text()), bytes_field(entry, 2)};
}

uint64_t take_varint(std::string_view& text) {
  try {
    const char* position = text.data();
    const uint64_t value = protozero::decode_varint(&position, position + text.size());
    text.remove_prefix(position - text.data());
    return value;
  } catch (const protozero::exception&) {
    fail_as_damaged();
  }
}

}  // namespace kiln
