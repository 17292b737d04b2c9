#include "import/tensorflow/item.h"

#include <algorithm>

#include "support/error.h"

namespace kiln::tensorflow {
namespace {

Item common_item(Item a, const Item& b) {
  if (std::holds_alternative<Missing>(a) || std::holds_alternative<Missing>(b)) return Missing{causes_of({a, b})};
  if (a.index() != b.index()) unsupported("one of its values is a tensor, a list or a variable by turns");
  if (auto* list = std::get_if<TensorList>(&a)) {
    list->list.form = common_form(list->list.form, std::get<TensorList>(b).list.form);
  } else if (const auto* handle = std::get_if<Handle>(&a)) {
    if (handle->variable != std::get<Handle>(b).variable)
      unsupported("it chooses between variables at run time; choose between their values instead");
  } else {
    require(std::get<Operand>(a).is_complex == std::get<Operand>(b).is_complex,
            "one of its values is both real and complex");
  }
  return a;
}

}  // namespace

Causes causes_of(const Items& items) {
  Causes causes;
  for (const Item& item : items) {
    if (const auto* missing = std::get_if<Missing>(&item)) causes.add(missing->causes);
  }
  return causes;
}

Values values_of(const Items& items) {
  Values values;
  for (const Item& item : items) {
    if (const auto* operand = std::get_if<Operand>(&item)) values.push_back(operand->value);
    if (const auto* list = std::get_if<TensorList>(&item)) std::ranges::copy(list->list.parts, back_inserter(values));
  }
  return values;
}

Items with_values(Items items, const Values& values) {
  size_t next = 0;
  for (Item& item : items) {
    if (auto* missing = std::get_if<Missing>(&item)) missing->stand_in.reset();
    if (auto* operand = std::get_if<Operand>(&item)) operand->value = values.at(next++);
    if (auto* list = std::get_if<TensorList>(&item)) {
      list->list.parts.resize(list->list.form.storage == ListStorage::ragged ? 2 : 1);
      for (Value& part : list->list.parts) part = values.at(next++);
    }
  }
  return items;
}

Items forms_without(const Builder& b, Items items, const Symbols& hidden) {
  for (Item& item : items) {
    if (auto* list = std::get_if<TensorList>(&item)) list->list.form = form_without(b, list->list, hidden);
  }
  return items;
}

Items common_forms(Items a, const Items& b) {
  for (size_t i = 0; i < a.size(); ++i) a[i] = common_item(a[i], b.at(i));
  return a;
}

bool have_forms(const Items& forms, const Items& common) {
  return std::ranges::equal(forms, common, [](const Item& form, const Item& wanted) {
    if (form.index() != wanted.index() || causes_of({form}) != causes_of({wanted})) return false;
    const auto* list = std::get_if<TensorList>(&form);
    return list == nullptr || has_form(list->list.form, std::get<TensorList>(wanted).list.form);
  });
}

Items convert_items(Builder& b, Items items, const Items& common) {
  for (size_t i = 0; i < items.size(); ++i) {
    if (std::holds_alternative<Missing>(common.at(i))) items[i] = common[i];
    if (auto* list = std::get_if<TensorList>(&items[i]))
      list->list = convert_list(b, list->list, std::get<TensorList>(common[i]).list.form);
  }
  return items;
}

}  // namespace kiln::tensorflow
