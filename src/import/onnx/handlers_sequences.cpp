#include "import/common/constants.h"
#include "import/common/dimensions.h"
#include "import/common/geometry.h"
#include "import/common/movement.h"
#include "import/onnx/handlers.h"
#include "import/onnx/lowerings.h"
#include "import/onnx/sequences.h"

namespace kiln::onnx {
namespace {

/// More pieces than this are kept in one tensor, if they can be.
constexpr int64_t kMostSeparatePieces = 256;

Items translate_identity(Site& site) { return site.inputs; }

Items translate_optional(Site& site) {
  site.attributes.ignore({"type"});
  return {site.has_input(0) ? site.inputs[0] : Absent{}};
}

Items translate_has_element(Site& site) { return {site.scalar(DType::boolean, site.has_input(0) ? 1 : 0)}; }

Items translate_get_element(Site& site) {
  require(site.has_input(0), "its optional has no value");
  return site.inputs;
}

Items translate_empty(Site& site) { return {Sequence{site.attributes.type("dtype", DType::f32)}}; }

Items translate_construct(Site& site) {
  Item sequence = Sequence{DType::f32};
  for (const Item& input : site.inputs) sequence = appended(site, sequence, as_tensor(input, "input"));
  return {sequence};
}

Items translate_length(Site& site) { return {scalar_of(site, length_of(site, site.inputs[0]), DType::i64)}; }

Items translate_at(Site& site) { return {element_at(site, site.inputs[0], site.count(1, "position"))}; }

Items translate_insert(Site& site) {
  const Value element = site.tensor(1, "element");
  if (!site.has_input(2)) return {appended(site, site.inputs[0], element)};
  return {inserted(site, site.inputs[0], element, site.count(2, "position"))};
}

Items translate_erase(Site& site) {
  return {erased(site, site.inputs[0], site.has_input(1) ? site.count(1, "position") : site.scalar(DType::i64, -1))};
}

Sequence pieces_of(Builder& b, Value x, int64_t axis, const Shape& sizes) {
  Sequence pieces{b.dtype(x)};
  Dim start = 0;
  for (const Dim size : sizes) start = start + size;
  require_equal(b, {start}, {b.shape(x)[axis]}, "the sizes of its pieces do not add up to its input's");
  start = 0;
  for (const Dim size : sizes) {
    pieces.elements.push_back(b.slice(x, axis, start, size));
    start = start + size;
  }
  return pieces;
}

Item single_slices(Builder& b, Value x, int64_t axis, bool keeps_axis) {
  const Dim extent = b.shape(x)[axis];
  Shape element = without_axes(b.shape(x), {axis});
  if (keeps_axis) element = with_unit_axis(element, axis);
  if (extent.is_constant() && extent.constant() <= kMostSeparatePieces) {
    Sequence pieces = pieces_of(b, x, axis, Shape(extent.constant(), 1));
    for (Value& piece : pieces.elements) piece = b.reshape(piece, element);
    return pieces;
  }
  element.insert(element.begin(), extent);
  return unstack_list(b, b.reshape(move_axis(b, x, axis, 0), element));
}

Items translate_split(Site& site) {
  const Value x = site.tensor(0, "input");
  const int64_t axis = normalize_axis(site.attributes.integer("axis", 0), site.rank(x));
  const bool keeps_axis = site.attributes.flag("keepdims", true);
  if (!site.has_input(1)) return {single_slices(site, x, axis, keeps_axis)};
  const Value split = site.tensor(1, "split");
  if (site.rank(split) > 0) return {pieces_of(site, x, axis, to_dims(site, split))};

  const std::optional<Tensor> known = evaluate_constant(site.graph(), site.count(1, "split"));
  if (!known) unsupported("the size of its pieces must be known at compile time; bind it with --const");
  const int64_t size = known->integer(0);
  require(size > 0, "the size of its pieces must be positive, not {}", size);
  if (size == 1) return {single_slices(site, x, axis, true)};
  const Dim extent = site.shape(x)[axis];
  if (!extent.is_constant()) unsupported("the number of its pieces must be known at compile time; fix it with --shape");
  Shape sizes(extent.constant() / size, size);
  if (extent.constant() % size != 0) sizes.emplace_back(extent.constant() % size);
  return {pieces_of(site, x, axis, sizes)};
}

Value join_list(Builder& b, const List& list, int64_t given_axis, bool is_new_axis) {
  if (list.form.storage == ListStorage::ragged && !is_new_axis) {
    const int64_t axis = normalize_axis(given_axis, std::ssize(list.form.element));
    if (axis == 0) return concat_list(b, list).first;
    if (!list.form.element[axis]) {
      unsupported(
          "it joins a varying number of tensors of varying size along axis {}; fix their number with --shape or "
          "--const",
          axis);
    }
  }
  const Value stacked = stack_list(b, list);
  const int64_t axis = normalize_axis(given_axis, b.rank(stacked) - (is_new_axis ? 0 : 1));
  const Value placed = move_axis(b, stacked, 0, axis);
  if (is_new_axis) return placed;
  Shape shape = without_axes(b.shape(placed), {axis});
  shape[axis] = shape[axis] * b.shape(placed)[axis];
  return b.reshape(placed, shape);
}

Items translate_concat(Site& site) {
  const int64_t axis = site.attributes.integer("axis");
  const bool is_new_axis = site.attributes.flag("new_axis", false);
  const auto* sequence = std::get_if<Sequence>(site.inputs.data());
  if (sequence == nullptr) return {join_list(site, as_list(site, site.inputs[0]), axis, is_new_axis)};
  const Values& parts = sequence->elements;
  require(!parts.empty(), "its sequence is empty");
  if (is_new_axis) return {stack(site, parts, normalize_axis(axis, site.rank(parts[0]) + 1))};
  return {site.concat(parts, normalize_axis(axis, site.rank(parts[0])))};
}

constexpr Handler kHandlers[] = {
    {"ConcatFromSequence", 1, 1, translate_concat},
    {"Identity", 1, 1, translate_identity},
    {"Optional", 0, 1, translate_optional},
    {"OptionalGetElement", 1, 1, translate_get_element},
    {"OptionalHasElement", 0, 1, translate_has_element},
    {"SequenceAt", 2, 2, translate_at},
    {"SequenceConstruct", 1, kAnyNumber, translate_construct},
    {"SequenceEmpty", 0, 0, translate_empty},
    {"SequenceErase", 1, 2, translate_erase},
    {"SequenceInsert", 2, 3, translate_insert},
    {"SequenceLength", 1, 1, translate_length},
    {"SplitToSequence", 1, 2, translate_split},
};

}  // namespace

std::span<const Handler> sequence_handlers() { return kHandlers; }

}  // namespace kiln::onnx
