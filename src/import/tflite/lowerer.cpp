#include "import/tflite/lowerer.h"

#include <algorithm>

#include "import/tflite/lowerings.h"
#include "import/tflite/ordering.h"
#include "import/tflite/quantization.h"
#include "support/text.h"

namespace kiln::tflite {
namespace {

// Inlining and unrolling multiply: these bound the work that a small file can ask for.
constexpr size_t kDeepestNesting = 32;
constexpr size_t kMostInlinedItems = size_t{1} << 20;

Takes classify_tensors(const OperatorInfo& info, const TensorValues& tensors) {
  Takes takes = Takes::plain;
  for (const std::vector<int>* list : {&info.inputs, &info.outputs}) {
    for (const int tensor : *list) {
      if (tensor == kAbsent) continue;
      const TensorInfo& stored = tensors.info(tensor);
      if (stored.is_complex()) return Takes::complex;
      if (!stored.is_quantized()) continue;
      check_quantization(stored);
      takes = Takes::quantized;
    }
  }
  return takes;
}

void lower_by_table(Operator& op, Takes takes) {
  const OperatorInfo& info = op.info();
  const Lowering lowering = find_lowering(info, takes);
  require(info.inputs.size() <= lowering.most_inputs, "it has {} inputs, but takes {}", info.inputs.size(),
          lowering.most_inputs);
  const bool expected_options =
      lowering.options == OptionsKind::none || info.options_kind == static_cast<int>(lowering.options);
  require(expected_options || info.options.empty(), "its options are those of another operator");
  lowering.lower(op);
}

/// Gives a blocked operator's result its stored type, so that the operators after it can still be checked.
void add_stand_in(TensorValues& tensors, int tensor) {
  const TensorInfo& info = tensors.info(tensor);
  Ints extents = info.extents;
  for (int64_t& extent : extents) extent = std::max<int64_t>(extent, 0);
  const DType dtype = info.has_dtype() ? info.dtype() : DType::i32;
  tensors.define(tensor, tensors.builder().emit(Op::read_state, {}, StateAttrs{info.name, {dtype, to_shape(extents)}}));
}

/// Stand-ins read nothing, so this is all that tells a report where a blocked operator sits in the graph.
void touch_operands(TensorValues& tensors, const OperatorInfo& info) {
  Builder& b = tensors.builder();
  for (const int tensor : info.inputs) {
    if (tensor == kAbsent || !tensors.is_defined(tensor)) continue;
    const Value operand = tensors.get(tensor);
    b.emit(Op::ensure_shape, {operand}, ShapeAttrs{b.shape(operand)});
  }
}

void define_parameters(TensorValues& tensors, const Values& arguments) {
  const std::vector<int>& parameters = tensors.subgraph().inputs;
  require(arguments.size() == parameters.size(), "it takes {}, but is given {}", counted(parameters.size(), "input"),
          arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    const TensorInfo& parameter = tensors.info(parameters[i]);
    const DType given = tensors.builder().dtype(arguments[i]);
    require(parameter.can_hold(given), "its input {} is {}, but is given {}", quote(parameter.name),
            parameter.type_name(), name_of(given));
    tensors.define(parameters[i], arguments[i]);
  }
}

}  // namespace

const Subgraph& Lowerer::subgraph(int64_t index) const {
  require(index >= 0 && index < std::ssize(model_.subgraphs), "it refers to subgraph {}, but there are {}", index,
          model_.subgraphs.size());
  return model_.subgraphs[index];
}

void Lowerer::lower(const OperatorInfo& info, TensorValues& tensors) {
  Operator op(info, tensors, *this);
  if (info.is_custom && options_.custom_functions.contains(info.name)) {
    lower_user_operator(op, options_.custom_functions.at(info.name));
  } else {
    lower_by_table(op, classify_tensors(info, tensors));
  }
  op.options.require_all_read();
  for (const int tensor : info.outputs) require(tensors.is_defined(tensor), "it has too many outputs");
}

int64_t Lowerer::source_number(const Subgraph& subgraph, int index) {
  std::vector<Source>& sources = result_.module.sources;
  const auto [entry, is_new] = sources_.try_emplace(&subgraph.operators[index], std::ssize(sources));
  if (is_new) sources.push_back(source_of(subgraph, index));
  return entry->second;
}

void Lowerer::lower_or_block(int index, TensorValues& tensors, std::vector<bool>& doubtful) {
  const OperatorInfo& info = tensors.subgraph().operators[index];
  const int64_t source = source_number(tensors.subgraph(), index);
  std::string place = describe(result_.module.sources[source]);
  tensors.builder().set_provenance({source});

  const size_t earlier_refusals = refusals_;
  const auto is_doubtful = [&] {
    return refusals_ > earlier_refusals ||
           std::ranges::any_of(info.inputs, [&](int tensor) { return tensor != kAbsent && doubtful[tensor]; });
  };
  try {
    lower(info, tensors);
  } catch (const Unsupported& reason) {
    ++refusals_;
    if (blocked_.insert(source).second) result_.blockers.push_back({source, reason.what()});
  } catch (const Error& error) {
    // A stand-in's stored shape may be stale, so what follows from it is not held against the model.
    const bool is_outermost = tensors.role() == Role::entry;
    if (!is_doubtful())
      fail("{}: {}{}", place, error.what(),
           is_outermost ? "; check any shapes that you gave, or else export the model again" : "");
  }
  if (!std::ranges::all_of(info.outputs, [&](int tensor) { return tensors.is_defined(tensor); }))
    touch_operands(tensors, info);
  for (const int tensor : info.outputs) {
    doubtful[tensor] = is_doubtful();
    if (!tensors.is_defined(tensor)) in_context([&] { return place; }, [&] { add_stand_in(tensors, tensor); });
  }
}

void Lowerer::lower_operators(TensorValues& tensors, const std::vector<int>& order) {
  const Subgraph& lowered = tensors.subgraph();
  std::vector<bool> doubtful(lowered.tensors.size());
  callers_.push_back(&lowered);
  try {
    for (const int index : order) {
      if (tensors.role() == Role::composite) {
        in_context([&] { return describe(source_of(lowered, index)); },
                   [&] { lower(lowered.operators[index], tensors); });
      } else {
        lower_or_block(index, tensors, doubtful);
      }
    }
  } catch (const Error&) {
    callers_.pop_back();  // The import goes on after a blocker.
    throw;
  }
  callers_.pop_back();
}

Values Lowerer::call(const Builder& caller, int64_t index, const Values& arguments, Role role) {
  const Subgraph& callee = subgraph(index);
  require(std::ranges::count(callers_, &callee) == 0,
          "it calls subgraph {}, which it is part of, and recursion cannot be compiled", index);
  inlined_items_ += 1 + callee.tensors.size() + callee.operators.size();
  if (callers_.size() > kDeepestNesting || inlined_items_ > kMostInlinedItems) {
    unsupported(
        "its subgraphs nest more than {} deep or expand to more than {} tensors and operators; export the model {}",
        kDeepestNesting, kMostInlinedItems, role == Role::composite ? "without composites" : "with less nesting");
  }
  return in_context([&] { return fmt::format("in subgraph {}", index); },
                    [&] {
                      Builder b = caller;
                      TensorValues tensors(callee, role, b, variables_);
                      define_parameters(tensors, arguments);
                      if (!orders_.contains(index))
                        orders_.emplace(index, order_operators(model_, callee, {callee.inputs, callee.outputs}));
                      lower_operators(tensors, orders_.at(index));
                      Values results;
                      for (const int tensor : callee.outputs) results.push_back(tensors.get(tensor));
                      return results;
                    });
}

}  // namespace kiln::tflite
