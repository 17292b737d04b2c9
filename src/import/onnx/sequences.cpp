#include "import/onnx/sequences.h"

#include "import/common/constants.h"
#include "import/common/dimensions.h"
#include "import/common/indexing.h"

namespace kiln::onnx {
namespace {

/// The position from the front, if it and the sequence's length are known. `spare` places past the end are valid.
std::optional<int64_t> known_place(Builder& b, const Item& item, Value position, int64_t spare) {
  const auto* sequence = std::get_if<Sequence>(&item);
  const std::optional<Tensor> known = sequence != nullptr ? evaluate_constant(b.graph(), position) : std::nullopt;
  if (!known) return std::nullopt;
  const int64_t given = known->integer(0);
  const int64_t length = std::ssize(sequence->elements);
  require(given >= -length && given < length + spare, "the position {} is outside its sequence of {}", given, length);
  return given < 0 ? given + length : given;
}

/// The same as an int32 scalar that the run checks.
Value checked_place(Builder& b, const List& list, Value position, int64_t spare) {
  const Dim length = list_length(b, list);
  const Value wrapped = b.apply(Op::add, {position, scalar_of(b, length, DType::i64)});
  return checked_indices(b, b.apply(Op::select, {b.apply(Op::less, position, 0), wrapped, position}), length + spare);
}

List rearranged(Builder& b, List list, Value order) {
  list.parts.back() = b.gather(list.parts.back(), order, 0);
  return list;
}

}  // namespace

Dim length_of(Builder& b, const Item& sequence) {
  const auto* known = std::get_if<Sequence>(&sequence);
  return known != nullptr ? Dim(std::ssize(known->elements)) : list_length(b, as_list(b, sequence));
}

Value element_at(Builder& b, const Item& sequence, Value position) {
  if (const std::optional<int64_t> place = known_place(b, sequence, position, 0))
    return std::get<Sequence>(sequence).elements[*place];
  const List list = as_list(b, sequence);
  return get_element(b, list, checked_place(b, list, position, 0));
}

Item appended(Builder& b, const Item& sequence, Value element) {
  const auto* known = std::get_if<Sequence>(&sequence);
  if (known == nullptr) return append_element(b, as_list(b, sequence), element);
  // Exporters do not always state the type of an empty sequence.
  require(known->elements.empty() || known->dtype == b.dtype(element), "a sequence of {} cannot take {}",
          name_of(known->dtype), name_of(b.dtype(element)));
  Sequence longer{b.dtype(element), known->elements};
  longer.elements.push_back(element);
  return longer;
}

Item inserted(Builder& b, const Item& sequence, Value element, Value position) {
  Item longer = appended(b, sequence, element);
  if (const std::optional<int64_t> place = known_place(b, sequence, position, 1)) {
    Values& elements = std::get<Sequence>(longer).elements;
    elements.insert(elements.begin() + *place, element);
    elements.pop_back();
    return longer;
  }
  const List list = as_list(b, sequence);
  const Dim length = list_length(b, list);
  const Value place = checked_place(b, list, position, 1);
  const Value all = positions(b, length + 1);
  const Value others = b.apply(Op::sub, {all, b.cast(b.apply(Op::less, {place, all}), DType::i32)});
  const Value order = b.apply(Op::select, {b.apply(Op::equal, {all, place}), scalar_of(b, length, DType::i32), others});
  return rearranged(b, as_list(b, longer), order);
}

Item erased(Builder& b, const Item& sequence, Value position) {
  if (const std::optional<int64_t> place = known_place(b, sequence, position, 0)) {
    Sequence shorter = std::get<Sequence>(sequence);
    shorter.elements.erase(shorter.elements.begin() + *place);
    return shorter;
  }
  const List list = as_list(b, sequence);
  const Value place = checked_place(b, list, position, 0);
  const Value kept = positions(b, max(list_length(b, list) - 1, 0));
  return rearranged(b, list, b.apply(Op::add, {kept, b.cast(b.apply(Op::less_equal, {place, kept}), DType::i32)}));
}

}  // namespace kiln::onnx
