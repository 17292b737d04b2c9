#include "import/onnx/translator.h"

#include <algorithm>

#include "import/onnx/element_types.h"
#include "import/onnx/handlers.h"
#include "import/onnx/linking.h"
#include "import/onnx/lowerings.h"
#include "import/onnx/refusals.h"
#include "import/onnx/tensors.h"
#include "ir/limits.h"
#include "support/interrupt.h"
#include "support/text.h"

namespace kiln::onnx {
namespace {

/// A subgraph is traced a few times, and so nesting multiplies. This bounds the work.
constexpr int kDeepestCalls = 32;

/// The node with the call's attributes in place of references to them. One that the call does not give is dropped.
NodeProto with_arguments(NodeProto node, const Call& call) {
  AttributeMap attributes;
  for (const auto& [name, attribute] : node.attributes) {
    const auto* reference = std::get_if<AttributeReference>(&attribute);
    if (reference == nullptr) {
      attributes.emplace(name, attribute);
    } else if (const auto given = call.attributes.find(reference->name); given != call.attributes.end()) {
      attributes.emplace(name, given->second);
    }
  }
  node.attributes = std::move(attributes);
  return node;
}

/// A value of the type that the file states, so that the nodes after a blocker can still be checked.
Item stand_in_for(Builder& b, const DeclaredTypes& declared, const std::string& name) {
  const TypeProto* type = declared.find(name);
  if (type == nullptr || type->is_sequence || !type->shape) return Missing{};
  const std::optional<DType> dtype = find_dtype(type->element_type);
  if (!dtype) return Missing{};
  Shape shape;
  for (const DeclaredAxis& axis : *type->shape)
    shape.push_back(axis.extent < 0 ? b.graph().fresh_symbol() : axis.extent);
  return b.emit(Op::read_state, {}, StateAttrs{printable(name), {*dtype, shape}});
}

Items lower_plain(Builder& b, const Lowering& lowering, const NodeProto& node, bool static_only, const Items& inputs) {
  Slots slots;
  for (const Item& input : inputs) {
    slots.emplace_back();
    if (!std::holds_alternative<Absent>(input)) slots.back() = as_tensor(input, "input");
  }
  Items results;
  for (const std::optional<Value>& result : lower_operation(b, lowering, node, {node.opset, static_only}, slots))
    results.push_back(result ? Item(*result) : Absent{});
  return results;
}

}  // namespace

/// The names of one graph during one run. Initialisers are loaded when they are first read.
struct Translator::Frame {
  const GraphProto& graph;
  const Call& call;
  Scope scope;
  std::map<std::string_view, const TensorProto*> initializers{};
  DeclaredTypes declared{graph};

  Items fetch(Builder& b, const Names& names, bool unpacks = false) {
    Items items;
    for (const std::string& name : names) items.push_back(name.empty() ? Absent{} : fetch_one(b, name, unpacks));
    return items;
  }

  Item fetch_one(Builder& b, const std::string& name, bool unpacks) {
    if (const auto known = scope.find(name); known != scope.end()) return known->second;
    const auto found = initializers.find(name);
    require(found != initializers.end(), "nothing defines {}; export the model again", quote(name));
    const bool is_unpacked = unpacks && is_packed(*found->second);
    const Value value =
        b.constant(in_context([&] { return "its initialiser " + quote(name); },
                              [&] { return (is_unpacked ? load_packed_tensor : load_tensor)(*found->second); }));
    if (is_unpacked) return value;
    b.graph().set_name(value, printable(name));
    return scope[name] = value;
  }
};

Translator::Translator(const ModelProto& model, bool static_only) : model_(model), static_only_(static_only) {
  for (const FunctionProto& function : model.functions)
    functions_.try_emplace({function.domain, function.name, function.overload}, &function);
}

Items Translator::run(Builder& b, const GraphProto& graph, Scope scope, const Names& outputs, const Call& call) {
  Names given;
  for (const auto& [name, item] : scope) given.push_back(name);
  Frame frame{graph, call, std::move(scope)};
  for (const TensorProto& tensor : graph.initializers) frame.initializers[tensor.name] = &tensor;

  const std::vector<const NodeProto*> nodes = schedule(graph, outputs, given).nodes;
  std::map<std::string, const NodeProto*> readers;
  // A sequence that each node adds to would otherwise be held at every length.
  const auto forget_spent_sequences = [&](const NodeProto* node) {
    for (const std::string& name : node->inputs) {
      const auto held = frame.scope.find(name);
      if (held == frame.scope.end() || !std::holds_alternative<Sequence>(held->second)) continue;
      if (readers.empty()) readers = last_readers(nodes, outputs);
      if (readers[name] == node) frame.scope.erase(held);
    }
  };

  for (const NodeProto* node : nodes) {
    require(++node_count_ <= kMaxNodes, "the model's loops and calls expand to over {} nodes; compile it in parts",
            kMaxNodes);
    check_interrupt();
    const Source source{node->index, node->op, node->name.empty() ? "" : call.prefix + node->name};
    const Items results =
        in_context([&] { return describe(source); }, [&] { return translate(b, frame, *node, source); });
    forget_spent_sequences(node);
    for (size_t i = 0; i < results.size(); ++i) {
      if (node->outputs[i].empty()) continue;
      frame.scope.emplace(node->outputs[i], results[i]);
      const auto* value = std::get_if<Value>(&results[i]);
      if (value != nullptr && &graph == &model_.graph && b.graph().name(*value).empty())
        b.graph().set_name(*value, printable(node->outputs[i]));
    }
  }
  return frame.fetch(b, outputs);
}

Items Translator::translate(Builder& b, Frame& frame, const NodeProto& node, const Source& source) {
  Builder own = b;
  const bool is_data = node.op == "Constant" && node.domain.empty();
  if (!is_data && find_function(node) == nullptr) own.set_provenance({source_number(node, source)});
  Items results(node.outputs.size(), Missing{});
  const bool follows_blocker = !blockers.empty();
  try {
    results =
        frame.call.depth > 0 ? dispatch(own, frame, with_arguments(node, frame.call)) : dispatch(own, frame, node);
  } catch (const Unsupported& reason) {
    blockers.add(source_number(node, source), reason.what());
  } catch (const Error&) {
    // A stand-in's shape is only what the file claims, so what follows from it is not held against the model.
    if (!follows_blocker) throw;
  }
  if (blockers.empty()) {
    require(results.size() >= node.outputs.size(), "it has {}, but gives {}; export the model again",
            counted(node.outputs.size(), "output"), results.size());
  }
  results.resize(node.outputs.size(), Missing{});
  for (size_t i = 0; i < results.size(); ++i) {
    if (std::holds_alternative<Missing>(results[i])) results[i] = stand_in_for(b, frame.declared, node.outputs[i]);
  }
  return results;
}

Items Translator::dispatch(Builder& b, Frame& frame, const NodeProto& node) {
  if (const FunctionProto* function = find_function(node))
    return inline_call(b, frame.call, node, *function, frame.fetch(b, node.inputs));
  const Lowering* lowering = find_lowering(node.domain, node.op);
  const Handler* handler = node.domain.empty() ? find_handler(node.op) : nullptr;
  if (lowering == nullptr && handler == nullptr) refuse_operator(node.domain, node.op);
  check_opset(node.domain, node.opset);

  const Items inputs = frame.fetch(b, node.inputs, node.op == "DequantizeLinear");
  const Names captured_names = captures_of(node);
  const Items captured = frame.fetch(b, captured_names);
  if (any_missing(inputs) || any_missing(captured)) {
    examine_subgraphs(b, frame.call, node);
    return {};
  }
  if (lowering != nullptr) return lower_plain(b, *lowering, node, static_only_, inputs);
  check_input_count(inputs.size(), handler->fewest_inputs, handler->most_inputs);
  Site site(b, *this, frame.call, node, inputs, {captured_names, captured});
  Items results = handler->translate(site);
  site.attributes.check_all_read();
  return results;
}

Items Translator::inline_call(Builder& b, const Call& caller, const NodeProto& node, const FunctionProto& function,
                              Items inputs) {
  require(caller.depth < kDeepestCalls, "its function calls itself, or calls nest too deep; export the model again");
  check_input_count(inputs.size(), 0, function.body.inputs.size());
  Call call{
      fmt::format("{}{}/", caller.prefix, node.name.empty() ? fmt::format("{}_{}", node.op, node.index) : node.name),
      node.attributes, caller.depth + 1};
  for (const auto& [name, attribute] : node.attributes) {
    if (!function.defaults.contains(name) && std::ranges::count(function.attributes, name) == 0)
      unsupported("its attribute {} is not one of its function's; export the model without it", quote(name));
  }
  call.attributes.insert(function.defaults.begin(), function.defaults.end());

  inputs.resize(function.body.inputs.size());
  Scope scope;
  for (size_t i = 0; i < inputs.size(); ++i) scope[function.body.inputs[i].name] = inputs[i];
  Names outputs = names_of(function.body.outputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (i >= node.outputs.size() || node.outputs[i].empty()) outputs[i].clear();
  }
  return run(b, function.body, std::move(scope), outputs, call);
}

void Translator::examine_subgraphs(Builder& b, const Call& call, const NodeProto& node) {
  Graph scratch = b.graph().new_region();
  Builder inner(scratch);
  for (const GraphProto* graph : subgraphs_of(node)) {
    const Names outputs = names_of(graph->outputs);
    Scope scope;
    for (const std::string& name : schedule(*graph, outputs, {}).free_names) scope[name] = Missing{};
    run(inner, *graph, std::move(scope), outputs, call);
  }
}

const FunctionProto* Translator::find_function(const NodeProto& node) const {
  const auto found = functions_.find({node.domain, node.op, node.overload});
  return found == functions_.end() ? nullptr : found->second;
}

int64_t Translator::source_number(const NodeProto& node, const Source& source) {
  const auto [entry, is_new] = source_numbers_.try_emplace({&node, source.name}, std::ssize(sources_));
  if (is_new) sources_.push_back(source);
  return entry->second;
}

}  // namespace kiln::onnx
