// Protocol buffers in their binary form, with every access checked.
#pragma once

#include <protozero/pbf_reader.hpp>
#include <string>

#include "support/bytes.h"
#include "support/integers.h"

namespace kiln {

/// Walks the fields of one message. Malformed bytes, or a field of another form than is asked for, throw Error.
class Fields {
 public:
  explicit Fields(Bytes message)
      : message_(std::move(message)), reader_(reinterpret_cast<const char*>(message_.data()), message_.size()) {}

  /// Moves to the next field, whether or not this one was read.
  bool next();
  uint32_t number() const { return reader_.tag(); }

  int64_t integer() const;
  uint32_t fixed32() const;
  float real() const;
  /// A string or a nested message, as a view.
  Bytes bytes() const;
  std::string string() const { return std::string(bytes().text()); }

  /// For repeated fields, which may be packed or not.
  void append_integers(Ints& values) const;
  void append_fixed(std::vector<std::byte>& values, size_t width) const;

 private:
  void expect(protozero::pbf_wire_type form) const;

  Bytes message_;
  protozero::pbf_reader reader_;
  uint64_t scalar_ = 0;
  std::string_view payload_;
};

/// The last string or nested message with this number; empty if there is none.
Bytes bytes_field(const Bytes& message, uint32_t number);
int64_t integer_field(const Bytes& message, uint32_t number);
std::vector<Bytes> repeated_field(const Bytes& message, uint32_t number);

/// One entry of a map from strings to strings or messages.
std::pair<std::string, Bytes> map_entry(const Bytes& entry);

/// Removes a base-128 number from the front of `text`.
uint64_t take_varint(std::string_view& text);

}  // namespace kiln
