#include "import/tensorflow/restore.h"

#include <algorithm>
#include <set>

#include "import/tensorflow/checkpoint.h"
#include "support/text.h"

namespace kiln::tensorflow {
namespace {

using Values = std::map<std::string, TensorValue, std::less<>>;

template <class T>
const T* find_attribute(const NodeDef& node, std::string_view name) {
  const auto found = node.attributes.find(name);
  return found == node.attributes.end() ? nullptr : std::get_if<T>(&found->second);
}

bool is_variable(const NodeDef& node) {
  return node.op == "VarHandleOp" || node.op == "VariableV2" || node.op == "Variable";
}

std::string_view node_name(std::string_view input) {
  if (input.starts_with('^')) input.remove_prefix(1);
  return input.substr(0, input.find(':'));
}

struct Origin {
  const NodeDef* node = nullptr;
  size_t result = 0;
};

/// The main graph, or one call of a function.
class Scope {
 public:
  explicit Scope(const std::vector<NodeDef>& nodes) {
    for (const NodeDef& node : nodes) nodes_[node.name] = &node;
  }

  void bind(std::string_view argument, Origin origin) { arguments_[argument] = origin; }

  const NodeDef* find(std::string_view input) const {
    const auto found = nodes_.find(node_name(input));
    return found == nodes_.end() ? nullptr : found->second;
  }

  /// Where an input of `user` comes from, past any Identity.
  Origin origin(const NodeDef& user, size_t index) const {
    constexpr int kLongestChain = 64;
    const NodeDef* node = &user;
    for (int step = 0; step < kLongestChain && index < node->inputs.size(); ++step, index = 0) {
      const std::string_view input = node->inputs[index];
      if (const auto bound = arguments_.find(input); bound != arguments_.end()) return bound->second;
      node = find(input);
      if (node == nullptr) break;
      if (node->op == "Identity") continue;
      const size_t colon = input.rfind(':');
      return {node, colon == std::string_view::npos
                        ? 0
                        : static_cast<size_t>(parse_integer(input.substr(colon + 1)).value_or(0))};
    }
    return {};
  }

 private:
  std::map<std::string_view, const NodeDef*> nodes_;
  std::map<std::string_view, Origin> arguments_;
};

class Restorer {
 public:
  Restorer(const GraphDef& graph, const Path& prefix) : graph_(graph), prefix_(prefix) {}

  Values run(const std::string& restore_op) {
    const Scope main(graph_.nodes);
    std::set<const NodeDef*> seen{nullptr};
    for (std::vector<const NodeDef*> pending{main.find(restore_op)}; !pending.empty();) {
      const NodeDef* node = pending.back();
      pending.pop_back();
      if (!seen.insert(node).second) continue;
      visit(main, *node);
      for (const std::string& input : node->inputs) pending.push_back(main.find(input));
    }
    while (!calls_.empty()) {
      const auto [function, scope] = std::move(calls_.back());
      calls_.pop_back();
      for (const NodeDef& node : function->nodes) visit(scope, node);
    }
    share_by_name();
    return std::move(values_);
  }

 private:
  void visit(const Scope& scope, const NodeDef& node) {
    if (node.op == "Assign" || node.op == "AssignVariableOp") return assign(scope, node);
    const auto* named = find_attribute<FunctionName>(node, "f");
    const auto callee = graph_.functions.find(named != nullptr ? named->name : node.op);
    if (callee == graph_.functions.end() || !called_.insert(callee->first).second) return;
    const FunctionDef& function = callee->second;
    Scope inner(function.nodes);
    for (size_t i = 0; i < function.arguments.size(); ++i)
      inner.bind(function.arguments[i].name, scope.origin(node, i));
    calls_.emplace_back(&function, std::move(inner));
  }

  void assign(const Scope& scope, const NodeDef& node) {
    const NodeDef* variable = scope.origin(node, 0).node;
    const Origin source = scope.origin(node, 1);
    if (variable == nullptr || !is_variable(*variable) || source.node == nullptr) return;
    if (const auto* value = find_attribute<TensorValue>(*source.node, "value");
        value != nullptr && source.node->op == "Const") {
      values_[variable->name] = *value;
    } else if (source.node->op == "RestoreV2") {
      require(!prefix_.empty(), "the model's variables are missing; give the path of its folder, not its bytes");
      if (!checkpoint_) checkpoint_.emplace(prefix_);
      values_[variable->name] = in_context([&] { return "variable " + quote(variable->name); },
                                           [&] { return read(scope, source, *variable); });
    } else if (source.node->op == "Restore" || source.node->op == "RestoreSlice") {
      unsupported("the checkpoint has the format of TensorFlow 0.11 and before; load it and save it again");
    }
  }

  TensorValue read(const Scope& scope, Origin restore, const NodeDef& variable) {
    const auto string_operand = [&](size_t index) {
      const NodeDef* constant = scope.origin(*restore.node, index).node;
      const auto* list = constant != nullptr ? find_attribute<TensorValue>(*constant, "value") : nullptr;
      require(list != nullptr, "the name under which it is saved is not a constant; export the model again");
      return list->strings.empty() ? std::string() : list->strings[std::min(restore.result, list->strings.size() - 1)];
    };
    TensorValue value = checkpoint_->read(string_operand(1), string_operand(2));

    const auto* type = find_attribute<DataType>(variable, "dtype");
    const auto* shape = find_attribute<PartialShape>(variable, "shape");
    // Old graphs write an unknown shape as a scalar's.
    const bool fits =
        shape == nullptr || shape->extents.empty() ||
        std::ranges::equal(shape->extents, value.extents, [](int64_t a, int64_t b) { return a < 0 || a == b; });
    require(fits && (type == nullptr || *type == value.type),
            "it is saved as {}{}, which is not what the graph declares; the variables belong to another model",
            name_of(value.type), to_string(value.extents));
    return value;
  }

  /// Nodes with one shared name are one variable, of which only one node is restored.
  void share_by_name() {
    constexpr std::string_view kAnonymous = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";
    std::map<std::pair<std::string, std::string>, std::vector<std::string>> groups;
    for (const NodeDef& node : graph_.nodes) {
      const auto* name = find_attribute<std::string>(node, "shared_name");
      const auto* container = find_attribute<std::string>(node, "container");
      if (!is_variable(node) || name == nullptr || name->empty() || *name == kAnonymous) continue;
      groups[{container != nullptr ? *container : "", *name}].push_back(node.name);
    }
    for (const auto& [shared, nodes] : groups) {
      const auto restored =
          std::ranges::find_if(nodes, [&](const std::string& node) { return values_.contains(node); });
      if (restored == nodes.end()) continue;
      for (const std::string& node : nodes) values_.try_emplace(node, values_.at(*restored));
    }
  }

  const GraphDef& graph_;
  const Path& prefix_;
  std::optional<Checkpoint> checkpoint_;
  std::set<std::string_view> called_;
  std::vector<std::pair<const FunctionDef*, Scope>> calls_;
  Values values_;
};

}  // namespace

Values restore_variables(const GraphDef& graph, const std::string& restore_op, const Path& checkpoint_prefix) {
  return restore_op.empty() ? Values() : Restorer(graph, checkpoint_prefix).run(restore_op);
}

}  // namespace kiln::tensorflow
