// An 8-bit tensor can be held in whichever form its reader multiplies best. These are the terms that
// `lower_integer_contractions` and `store_in_readers_form` share.
#pragma once

#include <optional>

#include "ir/builder.h"

namespace kiln {

/// Holds `value - offset` as `dtype`.
struct Form {
  DType dtype;
  int64_t offset;

  bool operator==(const Form&) const = default;
};

/// Turns a value that is held in the form `from` into the form `to`. The numbers must fit.
Value change_form(Builder& b, Value x, Form from, Form to);

struct FormChange {
  Value source;  ///< 8 bits wide.
  Form form;
};

/// Recognises the end of a `change_form` from plain 8-bit values.
std::optional<FormChange> match_form_change(const Graph& graph, const Node& node);

/// A value's name when it holds the source tensor `name` less `offset`, and the way back.
std::string offset_name(const std::string& name, int64_t offset);
std::pair<std::string, int64_t> split_offset_name(const std::string& name);

}  // namespace kiln
