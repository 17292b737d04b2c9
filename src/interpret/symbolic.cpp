#include "interpret/symbolic.h"

#include <algorithm>
#include <utility>

#include "interpret/interpreter.h"
#include "interpret/primitives.h"
#include "ir/symbols.h"

namespace kiln {
namespace {

constexpr int64_t kMostElements = 64;
constexpr size_t kFreeVisits = 64;

using Known = std::optional<Dim>;

Known truth(bool always, bool never) {
  if (always || never) return always ? 1 : 0;
  return std::nullopt;
}

/// Newest first, since those are the likeliest to matter if the budget ends the search.
Shape find_guarded_extents(const Graph& graph) {
  Shape extents;
  for (size_t visits = 0; visits < graph.value_count(); ++visits) {
    const Shape& shape = graph.type({static_cast<uint32_t>(graph.value_count() - 1 - visits)}).shape;
    if (!SymbolicBudget::try_to_compare(visits, 1 + (is_static(shape) ? 0 : extents.size()))) break;
    for (const Dim extent : shape) {
      if (!extent.is_constant() && std::ranges::count(extents, extent) == 0) extents.push_back(extent);
    }
  }
  std::erase_if(extents, [](Dim extent) { return always_at_most(0, extent); });
  return extents;
}

Dim clamped(Dim x, const ClampAttrs& clamp, DType dtype) {
  const auto bound = [&](double value) { return Tensor::filled(dtype, {}, value).integer(0); };
  if (clamp.low > x.range().low || x.is_constant()) x = max(x, bound(clamp.low));
  return clamp.high < x.range().high || x.is_constant() ? min(x, bound(clamp.high)) : x;
}

/// The element of an operand that an index of the broadcast result reads.
int64_t place_in(const Type& type, const Ints& index) { return dot(index, broadcast_strides(type.extents())); }

SymbolicBudget*& current_budget() {
  thread_local SymbolicBudget* budget = nullptr;
  return budget;
}

}  // namespace

SymbolicBudget::SymbolicBudget() : outer_(std::exchange(current_budget(), this)) {}
SymbolicBudget::~SymbolicBudget() { current_budget() = outer_; }

bool SymbolicBudget::try_to_visit(size_t visits) {
  return visits < kFreeVisits || current_budget() == nullptr || current_budget()->remaining_-- > 0;
}

bool SymbolicBudget::try_to_compare(size_t visits, size_t comparisons) {
  if (visits < kFreeVisits || current_budget() == nullptr) return true;
  return (current_budget()->remaining_comparisons_ -= static_cast<int64_t>(comparisons)) >= 0;
}

bool SymbolicEvaluator::follows(const Type& type) {
  const bool counts = type.dtype == DType::i32 || type.dtype == DType::i64 || type.dtype == DType::boolean;
  return counts && !type.is_list && is_static(type.shape) && product(type.extents()) <= kMostElements;
}

const SymbolicEvaluator::Elements& SymbolicEvaluator::elements(Value value) {
  for (Values pending = {value}; !pending.empty();) {
    const Value next = pending.back();
    if (known_.contains(next)) {
      pending.pop_back();
      continue;
    }
    const Node* node = graph_.producer(next);
    const auto is_followed = [&](Value input) { return follows(graph_.type(input)); };
    bool opaque = node == nullptr || node->outputs.size() != 1 || !std::ranges::all_of(node->inputs, is_followed);
    if (!opaque) {
      const auto missing = std::ranges::find_if(node->inputs, [&](Value input) { return !known_.contains(input); });
      opaque = missing != node->inputs.end();
      if (opaque && SymbolicBudget::try_to_visit(visits_++)) {
        pending.push_back(*missing);
        continue;
      }
    }
    pending.pop_back();
    Elements result;
    try {
      if (!opaque) result = compute(*node);
    } catch (const Error&) {
      result.clear();  // An overflow or a bad index, which the run deals with.
    }
    const Type& type = graph_.type(next);
    result.resize(product(type.extents()));
    for (Known& element : result) {
      if (element && element->is_constant() && type.dtype == DType::i32)
        element = static_cast<int32_t>(element->constant());
    }
    known_[next] = std::move(result);
  }
  return known_.at(value);
}

std::optional<Shape> SymbolicEvaluator::all_elements(Value value) {
  if (!follows(graph_.type(value))) return std::nullopt;
  Shape all;
  for (const Known& element : elements(value)) {
    if (!element) return std::nullopt;
    all.push_back(*element);
  }
  return all;
}

/// Knows, beyond `always_at_most`, that a run fails if an extent is negative, as h - 2 may be after a convolution.
bool SymbolicEvaluator::at_most(Dim a, Dim b) const {
  if (a.is_constant() && b.is_constant()) return a.constant() <= b.constant();
  const Dim room = b - a;
  if (always_at_most(0, room)) return true;
  if (always_at_most(room, -1)) return false;
  if (!guarded_extents_) guarded_extents_ = find_guarded_extents(graph_);
  return std::ranges::any_of(*guarded_extents_, [&](Dim extent) { return always_at_most(extent, room); });
}

Known SymbolicEvaluator::apply(Op op, Dim a, Dim b) const {
  switch (op) {
    case Op::cast: return a;
    case Op::neg: return 0 - a;
    case Op::abs: return apply(Op::max, a, 0 - a);
    case Op::add: return a + b;
    case Op::sub: return a - b;
    case Op::mul: return a * b;
    case Op::max:
    case Op::min:
      if (at_most(b, a)) return op == Op::max ? a : b;
      if (at_most(a, b)) return op == Op::max ? b : a;
      return op == Op::max ? max(a, b) : min(a, b);
    case Op::div:
      if (b == 0 || !at_most(0, b)) return std::nullopt;
      return at_most(0, a) ? floor_div(a, b) : floor_div(max(a, 0), b) - floor_div(max(0 - a, 0), b);
    case Op::equal: return truth(a == b, at_most(a + 1, b) || at_most(b + 1, a));
    case Op::less: return truth(at_most(a + 1, b), at_most(b, a));
    case Op::less_equal: return truth(at_most(a, b), at_most(b + 1, a));
    default: return std::nullopt;
  }
}

SymbolicEvaluator::Elements SymbolicEvaluator::compute(const Node& node) const {
  if (node.op == Op::constant || node.op == Op::extents) {
    const Shape all = node.op == Op::extents ? node.attrs<ShapeAttrs>().shape
                                             : to_shape(node.attrs<ConstantAttrs>().value.integers());
    return {all.begin(), all.end()};
  }
  Symbols in_attributes;
  collect_symbols(graph_, node, in_attributes);
  if (!in_attributes.empty() || node.op == Op::pad) return {};
  switch (family_of(node.op)) {
    case Family::view:
    case Family::assembly:
    case Family::lookup: return rearranged(node);
    case Family::elementwise: return combined(node);
    case Family::reduction: return reduced(node);
    default: return {};
  }
}

/// Runs the node on the elements' serial numbers.
SymbolicEvaluator::Elements SymbolicEvaluator::rearranged(const Node& node) const {
  Elements all;
  Tensors operands;
  for (const Value input : node.inputs) {
    const bool is_index = node.op == Op::gather && !operands.empty();
    Ints numbers;
    for (const Known& element : known_.at(input)) {
      if (is_index && (!element || !element->is_constant())) return {};
      numbers.push_back(is_index ? element->constant() : std::ssize(all));
      all.push_back(element);
    }
    operands.push_back(Tensor::of_integers(DType::i64, graph_.type(input).extents(), numbers));
  }
  Elements result;
  const Tensor numbers = evaluate_node(node, operands)[0];
  for (const int64_t number : numbers.integers()) result.push_back(all[number]);
  return result;
}

SymbolicEvaluator::Elements SymbolicEvaluator::combined(const Node& node) const {
  const Type& type = graph_.type(node.output());
  Elements result;
  for_each_index(type.extents(), [&](const Ints& index) {
    Elements operands;
    for (const Value input : node.inputs) operands.push_back(known_.at(input)[place_in(graph_.type(input), index)]);
    const Known first = operands.front();
    const Known last = operands.back();
    Known& element = result.emplace_back();
    if (node.op == Op::select) {
      if (operands[1] == last) element = last;
      if (first && first->is_constant()) element = operands[*first != 0 ? 1 : 2];
    } else if (!first || !last) {
      return;
    } else if (node.op == Op::cast && type.dtype == DType::boolean) {
      if (const Known is_zero = apply(Op::equal, *first, 0)) element = 1 - *is_zero;
    } else if (node.op == Op::clamp) {
      element = clamped(*first, node.attrs<ClampAttrs>(), type.dtype);
    } else {
      element = apply(node.op, *first, *last);
    }
  });
  return result;
}

SymbolicEvaluator::Elements SymbolicEvaluator::reduced(const Node& node) const {
  const Type& type = graph_.type(node.output());
  const Elements& input = known_.at(node.inputs[0]);
  const Op combiner = combiner_of(node.op);
  if (input.empty() && combiner != Op::add && combiner != Op::mul) return {};
  Elements result(product(type.extents()), Dim(combiner == Op::mul ? 1 : 0));
  std::vector<bool> started(result.size());
  size_t next = 0;
  for_each_index(graph_.type(node.inputs[0]).extents(), [&](const Ints& index) {
    const int64_t place = place_in(type, index);
    const Known element = input[next++];
    const Known total = result[place];
    if (!started[place] || !element) {
      result[place] = element;
    } else if (total) {
      result[place] = apply(combiner, *total, *element);
    }
    started[place] = true;
  });
  return result;
}

}  // namespace kiln
