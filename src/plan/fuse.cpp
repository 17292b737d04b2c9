#include "plan/fuse.h"

#include <algorithm>
#include <ranges>

namespace kiln {
namespace {

/// Bounds a kernel's code, and its operands to fewer than the runtime's table holds.
constexpr size_t kLargestGroup = 24;

constexpr int kUnused = -1;
constexpr int kInMemory = -2;

bool is_anchor(const Node& node) {
  const Family family = family_of(node.op);
  return family == Family::contraction || family == Family::pool || family == Family::reduction;
}

bool can_join(const Graph& graph, const Node& node, const Group& group) {
  // A smaller result would be computed again for every position that it is broadcast to.
  const bool same_shape = graph.type(node.output()).shape == graph.type(group.nodes.front()->output()).shape;
  return same_shape && group.nodes.size() < kLargestGroup && (group.anchor == nullptr || !is_anchor(node));
}

}  // namespace

bool is_computed(const Node& node) {
  return is_anchor(node) || family_of(node.op) == Family::elementwise || family_of(node.op) == Family::lookup;
}

std::vector<Group> fuse(const Graph& graph, bool enabled) {
  // Going backwards, a node joins the group that holds all of its uses, if they are all elementwise.
  std::vector<int> reader(graph.value_count(), kUnused);
  for (const Value output : graph.outputs()) reader[output.id] = kInMemory;

  std::vector<Group> groups;
  for (const Node& node : std::views::reverse(graph.nodes())) {
    int index = enabled && is_computed(node) ? reader[node.output().id] : kInMemory;
    if (index < 0 || !can_join(graph, node, groups[index])) {
      index = static_cast<int>(groups.size());
      groups.emplace_back();
    }
    groups[index].nodes.push_back(&node);
    if (is_anchor(node)) groups[index].anchor = &node;

    const bool elementwise = family_of(node.op) == Family::elementwise;
    for (const Value input : node.inputs) {
      int& only = reader[input.id];
      only = elementwise && (only == kUnused || only == index) ? index : kInMemory;
    }
  }
  for (Group& group : groups) std::ranges::reverse(group.nodes);
  std::ranges::reverse(groups);
  return groups;
}

}  // namespace kiln
