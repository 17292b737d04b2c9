// What a name stands for while a graph is translated.
#pragma once

#include <variant>

#include "import/common/lists.h"

namespace kiln::onnx {

/// An input that is left out, or an optional without a value. An optional with a value is that value.
struct Absent {};

/// The result of a node that cannot be compiled, or of one that depends on such a node.
struct Missing {};

/// A sequence whose length is known at compile time. Its tensors may differ in rank. Any other sequence is a `List`.
struct Sequence {
  DType dtype;
  Values elements{};
};

using Item = std::variant<Absent, Missing, Value, Sequence, List>;
using Items = std::vector<Item>;

bool any_missing(const Items& items);
bool is_sequence(const Item& item);
Items joined(Items first, const Items& second);
/// Removes the first `count` items, and gives them.
Items take_first(Items& items, size_t count);

/// Throws unless the item is a tensor. `role` names it in the message.
Value as_tensor(const Item& item, std::string_view role);
/// Throws unless the item is a sequence.
List as_list(Builder& b, const Item& item);

// Items cross into and out of regions as the values that they hold.

Values values_of(const Items& items);
/// Items of the same forms that hold `values` instead.
Items with_values(Items items, const Values& values);

}  // namespace kiln::onnx
