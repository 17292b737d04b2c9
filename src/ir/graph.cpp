#include "ir/graph.h"

#include <algorithm>

#include "ir/infer.h"
#include "ir/limits.h"
#include "support/interrupt.h"

namespace kiln {

Provenance merged(const Provenance& a, const Provenance& b) {
  Provenance result;
  std::ranges::set_union(a, b, std::back_inserter(result));
  return result;
}

Value Graph::define(Type type, int64_t node) {
  values_.push_back({std::move(type), {}, node});
  return {static_cast<uint32_t>(values_.size() - 1)};
}

Graph Graph::new_region() const {
  Graph region;
  region.symbol_count_ = symbol_count_;
  return region;
}

Value Graph::add_input(Type type) {
  check_type(type);
  return inputs_.emplace_back(define(std::move(type), -1));
}

const Node& Graph::add_node(Node node) {
  check_interrupt();  // Every importer and pass comes through here.
  require(nodes_.size() < kMaxNodes, "the model grows past the limit of {} steps; compile it in parts", kMaxNodes);
  node.outputs.clear();
  for (Type& type : infer_types(node, types(node.inputs))) {
    node.outputs.push_back(define(std::move(type), std::ssize(nodes_)));
  }
  return nodes_.emplace_back(std::move(node));
}

std::vector<Type> Graph::types(const Values& values) const {
  std::vector<Type> result;
  for (const Value value : values) {
    require(value.id < value_count(), "%{} is used before it is defined", value.id);
    result.push_back(type(value));
  }
  return result;
}

const Node* Graph::producer(Value value) const {
  const int64_t node = values_.at(value.id).node;
  return node < 0 ? nullptr : &nodes_[node];
}

const Node* Graph::producer(Value value, Op op) const {
  const Node* node = producer(value);
  return node != nullptr && node->op == op ? node : nullptr;
}

const Tensor* Graph::constant(Value value) const {
  const Node* node = producer(value, Op::constant);
  return node != nullptr ? &node->attrs<ConstantAttrs>().value : nullptr;
}

std::vector<int> Graph::use_counts() const {
  std::vector<int> counts(value_count());
  for (const Node& node : nodes_) {
    for (const Value input : node.inputs) ++counts[input.id];
  }
  for (const Value output : outputs_) ++counts[output.id];
  return counts;
}

}  // namespace kiln
