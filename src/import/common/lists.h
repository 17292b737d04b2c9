// Lists of tensors, kept in plain tensors. A list is a value: each change gives a new one.
// The elements have one type and one rank. One that was never set reads as zeros. A bad index fails the run.
#pragma once

#include "ir/builder.h"
#include "ir/symbols.h"

namespace kiln {

/// A shape of which some extents are not known.
using ShapePattern = std::vector<std::optional<Dim>>;

/// A list moves on to a later one of these when it has to.
enum class ListStorage : uint8_t {
  blank,   ///< Nothing has been set, and the elements' shape is open. The one part is [length, 0].
  dense,   ///< The elements have one shape. The one part is [length, element...].
  ragged,  ///< The parts are all elements end to end, and an int32 row for each: its offset or -1, and its extents.
};

/// What is known of a list at compile time.
struct ListForm {
  DType dtype = DType::f32;
  /// What the model says of every element. Writes are checked against it.
  std::optional<ShapePattern> promised{};
  ListStorage storage = ListStorage::blank;
  /// What the elements that are set have in common.
  ShapePattern element{};
};

struct List {
  ListForm form;
  Values parts;
};

/// `length` elements, none of them set.
List blank_list(Builder& b, DType dtype, Dim length, std::optional<ShapePattern> promised = {});
/// The slices of `x` along its first axis.
List unstack_list(Builder& b, Value x);
/// The pieces of `x` along its first axis, of the sizes in the vector `lengths`.
List split_list(Builder& b, Value x, Value lengths);

Dim list_length(const Builder& b, const List& list);
/// Drops elements from the end, or adds unset ones.
List resize_list(Builder& b, List list, Dim length);
/// Sets the element at each of the vector `indices` to a slice of `values`.
List scatter_list(Builder& b, List list, Value indices, Value values);
List set_element(Builder& b, List list, Value index, Value element);
List append_element(Builder& b, List list, Value element);

// `expected` is what the reader knows of the elements' shape.

/// The elements at the vector `indices`, stacked. The run fails unless they have one shape.
Value gather_list(Builder& b, const List& list, Value indices, const std::optional<ShapePattern>& expected = {});
Value get_element(Builder& b, const List& list, Value index, const std::optional<ShapePattern>& expected = {});
Value stack_list(Builder& b, const List& list, const std::optional<ShapePattern>& expected = {});
/// The elements joined along their first axis, and the int64 extent of each along it.
std::pair<Value, Value> concat_list(Builder& b, const List& list, const std::optional<ShapePattern>& expected = {});

// A list crosses into and out of a region as its parts. Where two paths meet, both need the same form.

/// The list's form as seen from where the symbols `hidden` are not known.
ListForm form_without(const Builder& b, const List& list, const Symbols& hidden);
/// The first form that can hold lists of both.
ListForm common_form(const ListForm& a, const ListForm& b);
/// Whether a list of `form` can stand for one of `common` as it is.
bool has_form(const ListForm& form, const ListForm& common);
List convert_list(Builder& b, List list, const ListForm& common);

}  // namespace kiln
