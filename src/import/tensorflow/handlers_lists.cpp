// Tensor lists, and TensorFlow 1's tensor arrays, whose contents are taken to travel with their flow.
#include "import/common/dimensions.h"
#include "import/tensorflow/handlers.h"
#include "interpret/symbolic.h"

namespace kiln::tensorflow {
namespace {

using Hint = std::optional<ShapePattern>;

Hint with_parts(Hint pattern, bool is_complex) {
  if (pattern && is_complex) pattern->emplace_back(2);
  return pattern;
}

/// What an `element_shape` input is known to say. A scalar means an unknown rank, and -1 an unknown extent.
Hint shape_input(Site& site, size_t index, bool is_complex) {
  site.attributes.ignore({"element_dtype", "shape_type"});
  const Value shape = site.tensor(index);
  if (site.rank(shape) != 1 || !SymbolicEvaluator::follows(site.type(shape))) return std::nullopt;
  ShapePattern pattern = SymbolicEvaluator(site.graph()).elements(shape);
  for (std::optional<Dim>& dim : pattern) {
    if (dim && dim->is_constant() && dim->constant() < 0) dim.reset();
  }
  return with_parts(pattern, is_complex);
}

Hint shape_attribute(Site& site, std::string_view name, bool is_complex) {
  const PartialShape shape = site.attributes.shape(name, PartialShape{});
  if (!shape.has_rank) return std::nullopt;
  ShapePattern pattern;
  for (const int64_t extent : shape.extents) pattern.push_back(extent < 0 ? std::nullopt : std::optional<Dim>(extent));
  return with_parts(pattern, is_complex);
}

DataType element_type(Site& site, std::string_view attribute) {
  const DataType type = site.attributes.type(attribute);
  if (!storage_of(type)) unsupported("a compiled model cannot hold lists of {} values", name_of(type));
  return type;
}

Dim size_input(Site& site, size_t index) { return to_dims(site, site.reshape(site.tensor(index), {}))[0]; }

TensorList with_list(TensorList old, List list) {
  old.list = std::move(list);
  return old;
}

/// The list, lengthened until it has all the indices.
List reaching(Site& site, const List& list, Value indices) {
  const Value flat = site.reshape(indices, {element_count(site.shape(indices))});
  const Value highest = site.apply(Op::max, site.reduce(Op::reduce_max, flat, {0}), -1);
  const Dim length = list_length(site, list);
  return resize_list(site, list, max(length, to_dims(site, site.apply(Op::add, highest, 1))[0]));
}

TensorList new_list(Site& site, Dim length, size_t shape_index) {
  const DataType type = element_type(site, "element_dtype");
  return {blank_list(site, *storage_of(type), length, shape_input(site, shape_index, is_complex(type))),
          is_complex(type)};
}

/// The first input, for the operators that all repeat its type.
const TensorList& own_list(Site& site) {
  site.attributes.ignore({"element_dtype"});
  return site.list(0);
}

Items reserve(Site& site) { return {new_list(site, size_input(site, 1), 0)}; }

Items empty(Site& site) { return {new_list(site, 0, 0)}; }

Items from_tensor(Site& site) {
  const Operand x = site.operand(0);
  List list = unstack_list(site, x.value);
  list.form.promised = shape_input(site, 1, x.is_complex);
  list.parts = {stack_list(site, list, list.form.promised)};
  return {TensorList{list, x.is_complex}};
}

Items split(Site& site) {
  const Operand x = site.operand(0);
  List list = split_list(site, x.value, site.tensor(2));
  list.form.promised = shape_input(site, 1, x.is_complex);
  return {TensorList{list, x.is_complex}};
}

Items scatter(Site& site) {
  const Dim length = site.inputs.size() > 3 ? max(to_signed_dims(site, site.reshape(site.tensor(3), {}))[0], 0) : 0;
  const TensorList list = new_list(site, length, 2);
  const Value indices = site.tensor(1);
  return {with_list(list, scatter_list(site, reaching(site, list.list, indices), indices, site.operand(0).value))};
}

Items scatter_into(Site& site) {
  const TensorList& list = own_list(site);
  const Value indices = site.tensor(2);
  return {with_list(list, scatter_list(site, reaching(site, list.list, indices), indices, site.operand(1).value))};
}

Items set_item(Site& site) {
  const TensorList& list = own_list(site);
  const Value index = site.tensor(1);
  const bool grows = site.attributes.flag("resize_if_index_out_of_bounds", false);
  return {with_list(
      list, set_element(site, grows ? reaching(site, list.list, index) : list.list, index, site.operand(2).value))};
}

Items get_item(Site& site) {
  const auto& [list, is_complex, grows] = own_list(site);
  return {Operand{get_element(site, list, site.tensor(1), shape_input(site, 2, is_complex)), is_complex}};
}

Items gather(Site& site) {
  const auto& [list, is_complex, grows] = own_list(site);
  return {Operand{gather_list(site, list, site.tensor(1), shape_input(site, 2, is_complex)), is_complex}};
}

Items stack(Site& site) {
  const auto& [list, is_complex, grows] = own_list(site);
  const Value stacked = stack_list(site, list, shape_input(site, 1, is_complex));
  Shape shape = site.shape(stacked);
  if (const int64_t count = site.attributes.integer("num_elements", -1); count >= 0) shape[0] = count;
  return {Operand{site.ensure_shape(stacked, shape), is_complex}};
}

Items concatenated(Site& site, const TensorList& list, const Hint& expected) {
  const auto [joined, lengths] = concat_list(site, list.list, expected);
  return {Operand{joined, list.is_complex}, Operand{lengths}};
}

Items concat(Site& site) {
  const TensorList& list = own_list(site);
  const bool has_inputs = site.inputs.size() > 1;
  if (has_inputs && element_count(site.shape(site.tensor(2))) != 0)
    unsupported("it gives sizes to elements that were never set; set every element instead");
  Hint expected =
      has_inputs ? shape_input(site, 1, list.is_complex) : shape_attribute(site, "element_shape", list.is_complex);
  // TensorFlow pays no heed to the first extent.
  if (expected && !expected->empty()) expected->front().reset();
  return concatenated(site, list, expected);
}

Items push_back(Site& site) {
  const TensorList& list = own_list(site);
  return {with_list(list, append_element(site, list.list, site.operand(1).value))};
}

Items pop_back(Site& site) {
  const TensorList& list = own_list(site);
  const Dim last = list_length(site, list.list) - 1;
  require_not_negative(site, {last}, "an element is taken from an empty list");
  const Value element =
      get_element(site, list.list, scalar_of(site, last, DType::i32), shape_input(site, 1, list.is_complex));
  return {with_list(list, resize_list(site, list.list, last)), Operand{element, list.is_complex}};
}

Items resize(Site& site) {
  return {with_list(site.list(0), resize_list(site, site.list(0).list, size_input(site, 1)))};
}

/// For both kinds, the list is the last input.
Items length(Site& site) {
  return {Operand{scalar_of(site, list_length(site, site.list(site.inputs.size() - 1).list), DType::i32)}};
}

Items element_shape(Site& site) {
  const DType dtype = site.attributes.type("shape_type") == DataType::int64 ? DType::i64 : DType::i32;
  const Hint& promised = site.list(0).list.form.promised;
  if (!promised) return {Operand{site.scalar(dtype, -1)}};
  Shape extents;
  for (const std::optional<Dim>& dim : *promised) extents.push_back(dim.value_or(-1));
  if (site.list(0).is_complex) extents.pop_back();
  return {Operand{vector_of(site, extents, dtype)}};
}

Items new_array(Site& site) {
  site.attributes.ignore({"clear_after_read", "identical_element_shapes", "tensor_array_name"});
  const DataType type = element_type(site, "dtype");
  const Hint promised = shape_attribute(site, "element_shape", is_complex(type));
  const TensorList array{blank_list(site, *storage_of(type), size_input(site, 0), promised), is_complex(type),
                         site.attributes.flag("dynamic_size", false)};
  return {array, array};
}

template <List (*kSet)(Builder&, List, Value, Value)>
Items write_array(Site& site) {
  const TensorList& array = site.list(3);
  const Value indices = site.tensor(1);
  const List room = array.grows ? reaching(site, array.list, indices) : array.list;
  return {with_list(array, kSet(site, room, indices, site.operand(2).value))};
}

template <Value (*kGet)(Builder&, const List&, Value, const Hint&)>
Items read_array(Site& site) {
  site.attributes.ignore({"dtype"});
  const auto& [list, is_complex, grows] = site.list(2);
  return {Operand{kGet(site, list, site.tensor(1), shape_attribute(site, "element_shape", is_complex)), is_complex}};
}

Items concat_array(Site& site) {
  site.attributes.ignore({"dtype"});
  Hint expected = shape_attribute(site, "element_shape_except0", site.list(1).is_complex);
  if (expected) expected->emplace(expected->begin());
  return concatenated(site, site.list(1), expected);
}

Items split_array(Site& site) {
  const TensorList& array = site.list(3);
  const List pieces = split_list(site, site.operand(1).value, site.tensor(2));
  const Dim excess = list_length(site, pieces) - list_length(site, array.list);
  require_not_negative(site, {excess, array.grows ? 0 : 0 - excess}, "the pieces are not as many as the array holds");
  return {with_list(array, pieces)};
}

constexpr Handler kHandlers[] = {
    {"EmptyTensorList", 2, empty},
    {"TensorListReserve", 2, reserve},
    {"TensorListFromTensor", 2, from_tensor},
    {"TensorListSplit", 3, split},
    {"TensorListScatter", 3, scatter},
    {"TensorListScatterV2", 4, scatter},
    {"TensorListScatterIntoExistingList", 3, scatter_into},
    {"TensorListSetItem", 3, set_item},
    {"TensorListGetItem", 3, get_item},
    {"TensorListGather", 3, gather},
    {"TensorListStack", 2, stack},
    {"TensorListConcat", 1, concat},
    {"TensorListConcatV2", 3, concat},
    {"TensorListPushBack", 2, push_back},
    {"TensorListPopBack", 2, pop_back},
    {"TensorListResize", 2, resize},
    {"TensorListLength", 1, length},
    {"TensorListElementShape", 1, element_shape},
    {"TensorArrayV3", 1, new_array},
    {"TensorArrayWriteV3", 4, write_array<set_element>, FirstInput::unused},
    {"TensorArrayScatterV3", 4, write_array<scatter_list>, FirstInput::unused},
    {"TensorArrayReadV3", 3, read_array<get_element>, FirstInput::unused},
    {"TensorArrayGatherV3", 3, read_array<gather_list>, FirstInput::unused},
    {"TensorArrayConcatV3", 2, concat_array, FirstInput::unused},
    {"TensorArraySplitV3", 4, split_array, FirstInput::unused},
    {"TensorArraySizeV3", 2, length, FirstInput::unused},
};

}  // namespace

Handlers list_handlers() { return kHandlers; }

}  // namespace kiln::tensorflow
