#include "import/onnx/item.h"

#include <algorithm>

#include "import/common/movement.h"
#include "support/error.h"

namespace kiln::onnx {

bool any_missing(const Items& items) {
  return std::ranges::any_of(items, [](const Item& item) { return std::holds_alternative<Missing>(item); });
}

bool is_sequence(const Item& item) {
  return std::holds_alternative<Sequence>(item) || std::holds_alternative<List>(item);
}

Items joined(Items first, const Items& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Items take_first(Items& items, size_t count) {
  require(count <= items.size(), "it needs {} values where there are {}; export the model again", count, items.size());
  const auto end = items.begin() + static_cast<ptrdiff_t>(count);
  Items first(items.begin(), end);
  items.erase(items.begin(), end);
  return first;
}

Value as_tensor(const Item& item, std::string_view role) {
  if (const auto* value = std::get_if<Value>(&item)) return *value;
  fail("its {} must be a tensor, but is {}; export the model again", role, is_sequence(item) ? "a sequence" : "absent");
}

List as_list(Builder& b, const Item& item) {
  require(is_sequence(item), "it takes a sequence, but is given none; export the model again");
  if (const auto* list = std::get_if<List>(&item)) return *list;
  const auto& [dtype, elements] = std::get<Sequence>(item);
  const auto is_like_first = [&](Value element) { return b.shape(element) == b.shape(elements[0]); };
  if (!elements.empty() && std::ranges::all_of(elements, is_like_first)) return unstack_list(b, stack(b, elements, 0));
  List list = blank_list(b, dtype, 0);
  for (const Value element : elements) list = append_element(b, list, element);
  return list;
}

Values values_of(const Items& items) {
  Values values;
  const auto append = [&](const Values& more) { values.insert(values.end(), more.begin(), more.end()); };
  for (const Item& item : items) {
    if (const auto* value = std::get_if<Value>(&item)) values.push_back(*value);
    if (const auto* sequence = std::get_if<Sequence>(&item)) append(sequence->elements);
    if (const auto* list = std::get_if<List>(&item)) append(list->parts);
  }
  return values;
}

Items with_values(Items items, const Values& values) {
  size_t next = 0;
  const auto refill = [&](Values& held) {
    for (Value& value : held) value = values.at(next++);
  };
  for (Item& item : items) {
    if (auto* value = std::get_if<Value>(&item)) *value = values.at(next++);
    if (auto* sequence = std::get_if<Sequence>(&item)) refill(sequence->elements);
    if (auto* list = std::get_if<List>(&item)) {
      list->parts.resize(list->form.storage == ListStorage::ragged ? 2 : 1);
      refill(list->parts);
    }
  }
  return items;
}

}  // namespace kiln::onnx
