// The custom operators that the converter makes of tensor lists when it is asked to keep them. The elements of a list
// must have one shape, so that its value is the tensor [length, element...].
#include <algorithm>

#include "import/common/dimensions.h"
#include "import/common/geometry.h"
#include "import/common/lists.h"
#include "import/tflite/lowerings.h"
#include "support/text.h"

namespace kiln::tflite {
namespace {

constexpr std::string_view kRemedy = "give the list its elements' whole shape in the model";

List list_input(Operator& op) {
  require(op.input_info(0).is_list(), "tensor {} is not a list", quote(op.input_info(0).name));
  return unstack_list(op, op.input());
}

void set_list(Operator& op, const List& list) {
  require(op.output_info().is_list(), "tensor {} is not a list", quote(op.output_info().name));
  if (list.form.storage != ListStorage::dense) unsupported("its elements may differ in shape; {}", kRemedy);
  op.set_output(list.parts[0]);
}

Shape element_shape(Operator& op) { return without_axes(op.shape(list_input(op).parts[0]), {0}); }

Value element_input(Operator& op, size_t index) {
  const Shape shape = element_shape(op);
  const Value element = op.input(index);
  require_equal(
      op, op.shape(element), shape,
      fmt::format("its list holds elements of shape {}, not {}", to_string(shape), to_string(op.shape(element))));
  return op.reshape(element, shape);
}

/// Its one byte of options is the elements' type.
void reserve(Operator& op) {
  const Bytes& options = op.info().custom_options;
  require(options.size() == 1, "its options must be 1 byte, not {}", options.size());
  const TensorInfo element{op.output_info().name, static_cast<int>(options.data()[0]), {}};
  if (element.is_complex()) unsupported("its elements are complex; keep their two parts in two lists");
  const Shape shape = op.sizes(0, "element shape");
  if (op.rank(op.input()) != 1 || std::ranges::count(shape, Dim(-1)) > 0)
    unsupported("its elements' shape is open; {}", kRemedy);
  set_list(op, blank_list(op, element.dtype(), op.size(1, "length"), ShapePattern(shape.begin(), shape.end())));
}

/// An index past the end makes the list longer.
void set_item(Operator& op) {
  const Value element = element_input(op, 2);
  List list = list_input(op);
  list = resize_list(op, list, max(list_length(op, list), op.size(1, "index") + 1));
  set_list(op, set_element(op, list, op.input(1), element));
}

void pop_back(Operator& op) {
  const List list = list_input(op);
  const Dim last = list_length(op, list) - 1;
  require_not_negative(op, {last}, "its list is empty");
  op.set_output(get_element(op, list, scalar_of(op, last, DType::i32)), 1);
  set_list(op, resize_list(op, list, last));
}

using enum OptionsKind;

// The inputs that repeat the elements' shape tell nothing new.
constexpr Lowering kLowerings[] = {
    {"TensorListElementShape", 1, none,
     [](Operator& op) { op.set_output(vector_of(op, element_shape(op), DType::i32)); }},
    {"TensorListFromTensor", 2, none, [](Operator& op) { set_list(op, unstack_list(op, op.input())); }},
    {"TensorListGetItem", 3, none, [](Operator& op) { op.set_output(get_element(op, list_input(op), op.input(1))); }},
    {"TensorListLength", 1, none,
     [](Operator& op) { op.set_output(scalar_of(op, list_length(op, list_input(op)), DType::i32)); }},
    {"TensorListPopBack", 2, none, pop_back},
    {"TensorListPushBack", 2, none,
     [](Operator& op) { set_list(op, append_element(op, list_input(op), element_input(op, 1))); }},
    {"TensorListReserve", 2, none, reserve},
    {"TensorListSetItem", 3, none, set_item},
    {"TensorListStack", 2, none, [](Operator& op) { op.set_output(stack_list(op, list_input(op))); }},
};

}  // namespace

Lowerings list_lowerings() { return kLowerings; }

}  // namespace kiln::tflite
