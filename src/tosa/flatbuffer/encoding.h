#pragma once

#include "tosa/graph.h"

// How the file format stores attributes and elements.

namespace kiln::tosa {

/// What a slot of an operator's table of attributes holds.
enum class Slot : uint8_t {
  axis,
  nan_mode,
  kernel,
  stride,
  dilation,
  pad,
  perms,
  acc_type,
  local_bound,
  inverse,
  round,
  min_val,
  max_val,
  mode,
  scale32,
  rounding_mode,
  per_channel,
  input_unsigned,
  output_unsigned,
  name,
  domain,
  implementation,
  first_region,
  second_region,
};

/// In the order of the table.
std::vector<Slot> slots_of(Opcode opcode);

/// The member that a slot stands for, or null if it is of another type.
Ints Attributes::* list_in(Slot slot);
bool Attributes::* flag_in(Slot slot);

/// The bytes that `count` elements take: an int4 is half of one, and an int48 is six.
int64_t packed_size(Element element, int64_t count);
/// `values` has the type that `storage_of` gives.
Bytes pack(Element element, const Tensor& values);
/// Bytes beyond `packed_size` are padding.
Tensor unpack(Element element, const Ints& extents, const Bytes& bytes);

/// One element of a numeric type, fp8 included, padded to 8 bytes.
Bytes pack_number(Element element, double value);
double unpack_number(Element element, const Bytes& bytes);

}  // namespace kiln::tosa
