#pragma once

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "ir/ops.h"

namespace kiln {

/// An SSA value of one graph. Values are numbered from 0 in the order of their definition.
struct Value {
  uint32_t id = 0;
  auto operator<=>(const Value&) const = default;
};
using Values = std::vector<Value>;

/// Ascending indices into `Module::sources`.
using Provenance = std::vector<int64_t>;
Provenance merged(const Provenance& a, const Provenance& b);

class Graph;

struct Node {
  Op op = Op::constant;
  Values inputs{};
  Attributes attributes{};
  std::vector<Graph> regions;
  Provenance provenance{};
  Values outputs{};

  Value output() const { return outputs.front(); }

  template <class Attrs>
  const Attrs& attrs() const {
    return std::get<Attrs>(attributes);
  }
};

/// Nodes in an order that defines each value before its uses. A region is a graph too: it sees only its own
/// inputs. Graphs only grow, so references to nodes and types stay valid; a pass builds a new graph.
class Graph {
 public:
  /// A symbol that neither this graph nor any of its regions has handed out.
  Dim fresh_symbol() { return Dim::symbol("_" + std::to_string(++*symbol_count_)); }
  /// An empty graph that is to become a region within this one.
  Graph new_region() const;

  Value add_input(Type type);
  /// Infers the node's result types and appends it. Throws if the operands or attributes are invalid.
  const Node& add_node(Node node);
  void set_outputs(Values outputs) { outputs_ = std::move(outputs); }

  const Values& inputs() const { return inputs_; }
  const Values& outputs() const { return outputs_; }
  const std::deque<Node>& nodes() const { return nodes_; }
  size_t value_count() const { return values_.size(); }

  const Type& type(Value value) const { return values_.at(value.id).type; }
  std::vector<Type> types(const Values& values) const;

  /// The name of the source model's tensor that this value equals, or empty.
  const std::string& name(Value value) const { return values_.at(value.id).name; }
  void set_name(Value value, std::string name) { values_.at(value.id).name = std::move(name); }

  /// Null for an input.
  const Node* producer(Value value) const;
  /// Null unless the value comes from an `op` node.
  const Node* producer(Value value, Op op) const;
  /// Null unless the value comes from a `constant` node.
  const Tensor* constant(Value value) const;

  /// By value id: how many operands and outputs are that value.
  std::vector<int> use_counts() const;

 private:
  struct Definition {
    Type type;
    std::string name;
    int64_t node;  // -1 for an input.
  };

  Value define(Type type, int64_t node);

  std::deque<Definition> values_;
  std::deque<Node> nodes_;
  Values inputs_;
  Values outputs_;
  std::shared_ptr<int64_t> symbol_count_ = std::make_shared<int64_t>();
};

}  // namespace kiln
