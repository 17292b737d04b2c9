#include "import/common/lists.h"

#include <algorithm>

#include "import/common/dimensions.h"
#include "import/common/ragged.h"
#include "support/text.h"

namespace kiln {
namespace {

using Hint = std::optional<ShapePattern>;

Shape rest_of(const Shape& shape) { return {shape.begin() + 1, shape.end()}; }

Shape with_first(Dim first, Shape rest) {
  rest.insert(rest.begin(), first);
  return rest;
}

ShapePattern pattern_of(const Shape& shape) { return {shape.begin(), shape.end()}; }

std::optional<Shape> if_complete(const Hint& pattern) {
  if (!pattern || std::ranges::count(*pattern, std::optional<Dim>()) > 0) return std::nullopt;
  Shape shape;
  for (const std::optional<Dim>& dim : *pattern) shape.push_back(*dim);
  return shape;
}

/// What tensors of either pattern have in common.
ShapePattern loosened(ShapePattern a, const ShapePattern& b) {
  if (a.size() != b.size()) {
    unsupported("a list holds tensors of {} and of {} axes, but ranks must be fixed; reshape them to one rank",
                a.size(), b.size());
  }
  for (size_t axis = 0; axis < a.size(); ++axis) {
    if (a[axis] != b[axis]) a[axis].reset();
  }
  return a;
}

/// What is known of a tensor that fits both.
Hint tightened(Hint a, const Hint& b) {
  if (!a || !b) return a ? a : b;
  require(a->size() == b->size(), "the list's elements have {} axes, not {}", a->size(), b->size());
  for (size_t axis = 0; axis < a->size(); ++axis) {
    if (!(*a)[axis]) (*a)[axis] = (*b)[axis];
  }
  return a;
}

/// `stacked` with the extents that are known of its elements, which the run checks.
Value ensure_elements(Builder& b, Value stacked, const Hint& pattern) {
  if (!pattern) return stacked;
  const Shape& shape = b.shape(stacked);
  return b.ensure_shape(stacked, with_first(shape[0], *if_complete(tightened(pattern, pattern_of(rest_of(shape))))));
}

Value index_vector(Builder& b, Value indices) {
  require(is_integer(b.dtype(indices)) && b.rank(indices) == 1, "a list's indices must be a vector of integers, not {}",
          to_string(b.type(indices)));
  return b.cast(size_of(b.dtype(indices)) > 4 ? b.clamp(indices, -1, INT32_MAX) : indices, DType::i32);
}

/// Whether `indices` are known to be all of the list's, in order.
bool covers(Builder& b, const List& list, Value indices) {
  const Dim length = list_length(b, list);
  if (!length.is_constant() || b.shape(indices)[0] != length) return false;
  const std::optional<Shape> known = known_dims(b.graph(), indices);
  return known && *known == to_shape(iota(length.constant()));
}

/// Sets rows of a tensor of any rank.
Value set_rows(Builder& b, Value data, Value indices, Value rows) {
  const Shape& shape = b.shape(data);
  const Dim width = element_count(rest_of(shape));
  const Values operands = {b.reshape(data, {shape[0], width}), indices, b.reshape(rows, {b.shape(rows)[0], width})};
  return b.reshape(b.emit(Op::scatter, operands, ScatterAttrs{}), shape);
}

/// A blank list is read as zeros, whose shape must be known by then.
List readable(Builder& b, List list, const Hint& expected) {
  const Hint known = tightened(list.form.promised, expected);
  if (list.form.storage == ListStorage::ragged) list.form.element = *tightened(list.form.element, known);
  if (list.form.storage != ListStorage::blank) return list;
  if (!if_complete(known))
    unsupported("it reads a list in which nothing is set, whose elements' shape is unknown; give it an element_shape");
  return convert_list(b, list, {list.form.dtype, known, ListStorage::dense, *known});
}

}  // namespace

List blank_list(Builder& b, DType dtype, Dim length, std::optional<ShapePattern> promised) {
  require_not_negative(b, {length}, "a list's length is negative");
  List list{{dtype, std::move(promised)}, {b.filled(DType::f32, {length, 0}, 0)}};
  return if_complete(list.form.promised) ? readable(b, list, {}) : list;
}

List unstack_list(Builder& b, Value x) {
  require(b.rank(x) > 0, "a scalar cannot be taken apart into a list");
  return {{b.dtype(x), {}, ListStorage::dense}, {x}};
}

List split_list(Builder& b, Value x, Value lengths) {
  require(b.rank(x) > 0, "a scalar cannot be taken apart into a list");
  lengths = index_vector(b, lengths);
  const Shape rest = rest_of(b.shape(x));
  const std::optional<Shape> known = known_dims(b.graph(), lengths);
  if (known && !known->empty() && std::ranges::count(*known, known->front()) == std::ssize(*known))
    return unstack_list(b, b.reshape(x, with_first(std::ssize(*known), with_first(known->front(), rest))));
  ShapePattern element = pattern_of(b.shape(x));
  element[0].reset();
  const auto [data, table] = split_ragged(b, x, lengths);
  return {{b.dtype(x), {}, ListStorage::ragged, element}, {data, table}};
}

Dim list_length(const Builder& b, const List& list) { return b.shape(list.parts.back())[0]; }

List resize_list(Builder& b, List list, Dim length) {
  require_not_negative(b, {length}, "a list's length is negative");
  if (list.form.storage == ListStorage::blank) return {list.form, {b.filled(DType::f32, {length, 0}, 0)}};
  const Dim old = list_length(b, list);
  Value& rows = list.parts.back();
  if (!always_at_most(length, old)) {
    PadAttrs pad{Shape(b.rank(rows), 0), Shape(b.rank(rows), 0), list.form.storage == ListStorage::ragged ? -1.0 : 0.0};
    pad.after[0] = max(length, old) - old;
    rows = b.emit(Op::pad, {rows}, pad);
  }
  rows = b.slice(rows, 0, 0, length);
  return list;
}

List scatter_list(Builder& b, List list, Value indices, Value values) {
  require(b.dtype(values) == list.form.dtype, "a list of {} cannot take {}", name_of(list.form.dtype),
          name_of(b.dtype(values)));
  require(b.rank(values) > 0, "a scalar cannot be taken apart into a list");
  indices = index_vector(b, indices);
  values = ensure_elements(b, values, list.form.promised);
  const Shape element = rest_of(b.shape(values));
  const ListForm dense{list.form.dtype, list.form.promised, ListStorage::dense, pattern_of(element)};
  if (b.shape(values)[0] == b.shape(indices)[0] && covers(b, list, indices)) return {dense, {values}};

  ListForm form = common_form(form_without(b, list, {}), dense);
  if (!if_complete(form.element)) form.storage = ListStorage::ragged;
  list = convert_list(b, list, form);
  if (form.storage == ListStorage::dense) return {form, {set_rows(b, list.parts[0], indices, values)}};
  const Value rows = regular_table(b, b.shape(list.parts[0])[0], b.shape(values)[0], element);
  const Value flat = b.reshape(values, {element_count(b.shape(values))});
  return {form, {b.concat({list.parts[0], flat}, 0), set_rows(b, list.parts[1], indices, rows)}};
}

List set_element(Builder& b, List list, Value index, Value element) {
  return scatter_list(b, std::move(list), b.reshape(index, {1}), b.with_rank(element, b.rank(element) + 1));
}

List append_element(Builder& b, List list, Value element) {
  const Dim length = list_length(b, list);
  return set_element(b, resize_list(b, std::move(list), length + 1), scalar_of(b, length, DType::i32), element);
}

Value gather_list(Builder& b, const List& list, Value indices, const Hint& expected) {
  indices = index_vector(b, indices);
  List part = readable(b, list, expected);
  if (!covers(b, part, indices)) part.parts.back() = b.gather(part.parts.back(), indices, 0);
  return stack_list(b, part, expected);
}

Value get_element(Builder& b, const List& list, Value index, const Hint& expected) {
  const Value stacked = gather_list(b, list, b.reshape(index, {1}), expected);
  return b.reshape(stacked, rest_of(b.shape(stacked)));
}

Value stack_list(Builder& b, const List& list, const Hint& expected) {
  const auto [form, parts] = readable(b, list, expected);
  const bool is_dense = form.storage == ListStorage::dense;
  return ensure_elements(b, is_dense ? parts[0] : stack_ragged(b, {parts[0], parts[1]}, form.element), expected);
}

std::pair<Value, Value> concat_list(Builder& b, const List& list, const Hint& expected) {
  Hint known = tightened(list.form.promised, expected);
  if (list.form.storage == ListStorage::blank && list_length(b, list) == 0 && known && !known->empty())
    known->front() = known->front().value_or(0);
  const auto [form, parts] = readable(b, list, known);
  const bool is_dense = form.storage == ListStorage::dense;
  require(is_dense ? b.rank(parts[0]) > 1 : !form.element.empty(), "scalars cannot be concatenated; stack them");
  if (!is_dense) return concat_ragged(b, {parts[0], parts[1]}, form.element);
  const Shape& shape = b.shape(parts[0]);
  return {b.reshape(parts[0], with_first(shape[0] * shape[1], rest_of(rest_of(shape)))),
          b.broadcast(scalar_of(b, shape[1], DType::i64), {shape[0]})};
}

ListForm form_without(const Builder& b, const List& list, const Symbols& hidden) {
  ListForm form = list.form;
  if (form.storage == ListStorage::dense) form.element = pattern_of(rest_of(b.shape(list.parts[0])));
  const auto hide = [&](std::optional<Dim>& dim) {
    Symbols used;
    if (dim) dim->collect_symbols(used);
    if (std::ranges::any_of(used, [&](const std::string& symbol) { return hidden.contains(symbol); })) dim.reset();
  };
  std::ranges::for_each(form.element, hide);
  if (form.promised) std::ranges::for_each(*form.promised, hide);
  return form;
}

ListForm common_form(const ListForm& a, const ListForm& b) {
  require(a.dtype == b.dtype, "a list holds both {} and {}", name_of(a.dtype), name_of(b.dtype));
  if (a.storage < b.storage) return common_form(b, a);
  ListForm form = a;
  form.promised = a.promised && b.promised ? Hint(loosened(*a.promised, *b.promised)) : std::nullopt;
  if (b.storage != ListStorage::blank) {
    form.element = loosened(a.element, b.element);
  } else if (!if_complete(a.element)) {
    form.storage = ListStorage::ragged;
  }
  return form;
}

bool has_form(const ListForm& form, const ListForm& common) {
  return form.storage == common.storage && form.promised == common.promised &&
         (form.storage != ListStorage::ragged || form.element == common.element);
}

List convert_list(Builder& b, List list, const ListForm& common) {
  const ListStorage from = std::exchange(list.form, common).storage;
  if (from == common.storage) return list;
  const Dim length = list_length(b, list);
  if (common.storage == ListStorage::dense) {
    list.parts = {b.filled(common.dtype, with_first(length, *if_complete(common.element)), 0)};
  } else if (from == ListStorage::blank) {
    list.parts = {b.filled(common.dtype, {0}, 0), b.filled(DType::i32, {length, std::ssize(common.element) + 1}, -1)};
  } else {
    const Shape& shape = b.shape(list.parts[0]);
    list.parts = {b.reshape(list.parts[0], {element_count(shape)}), regular_table(b, 0, length, rest_of(shape))};
  }
  return list;
}

}  // namespace kiln
