#pragma once

#include "tosa/graph.h"

namespace kiln::tosa {

struct AttributeTable {
  Attributes attributes{};
  std::vector<std::string> region_names{};
};

/// Checks and reads the table at `position` in the file, which is 0 if there is none. `element` is the type of the
/// operator's first operand. A slot or an enumerator that version 1.0 lacks is Unsupported.
AttributeTable read_attribute_table(const Bytes& file, size_t position, Opcode opcode, Element element);

}  // namespace kiln::tosa
