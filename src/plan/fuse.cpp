#include "plan/fuse.h"

#include "plan/row_groups.h"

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

/// By value id: the anchor that the value comes from through a chain of elementwise nodes that nothing else reads.
std::vector<const Node*> find_anchors_behind(const Graph& graph) {
  const std::vector<int> uses = graph.use_counts();
  std::vector<const Node*> behind(graph.value_count());
  for (const Node& node : graph.nodes()) {
    if (is_anchor(node)) behind[node.output().id] = &node;
    if (family_of(node.op) != Family::elementwise) continue;
    // If the chain has to pass through memory, it had best do so while it is narrow.
    if (node.op == Op::cast &&
        size_of(graph.type(node.inputs[0]).dtype) < std::min<int64_t>(size_of(graph.type(node.output()).dtype), 4))
      continue;
    const Node*& latest = behind[node.output().id];
    for (const Value input : node.inputs) {
      const Node* anchor = behind[input.id];
      const bool chained =
          anchor != nullptr && uses[input.id] == 1 && graph.type(input).shape == graph.type(node.output()).shape;
      if (chained && (latest == nullptr || latest->output() < anchor->output())) latest = anchor;
    }
  }
  return behind;
}

/// `anchor` is the one behind the node. Where two chains meet, each stays with its own anchor up to the meeting.
bool can_join(const Graph& graph, const Node& node, const Node* anchor, const Group& group) {
  // A smaller result would be computed again for every position that it is broadcast to.
  const bool same_shape = graph.type(node.output()).shape == graph.type(group.nodes.front()->output()).shape;
  const bool same_anchor = anchor == nullptr || group.anchor == nullptr || anchor == group.anchor;
  return same_shape && same_anchor && group.nodes.size() < kLargestGroup;
}

}  // namespace

bool is_computed(const Node& node) {
  return is_anchor(node) || family_of(node.op) == Family::elementwise || family_of(node.op) == Family::lookup;
}

std::vector<Group> fuse(const Graph& graph, bool enabled) {
  // Going backwards, a node joins the group that holds all of its uses, if they are all elementwise.
  std::vector<int> reader(graph.value_count(), kUnused);
  for (const Value output : graph.outputs()) reader[output.id] = kInMemory;

  const std::vector<const Node*> anchors_behind = find_anchors_behind(graph);
  const auto row_roots = enabled ? find_row_groups(graph, anchors_behind) : std::map<const Node*, const Node*>{};
  std::map<const Node*, size_t> row_groups;
  std::vector<Group> groups;
  for (const Node& node : std::views::reverse(graph.nodes())) {
    if (const auto root = row_roots.find(&node); root != row_roots.end()) {
      const auto [group, is_new] = row_groups.try_emplace(root->second, groups.size());
      if (is_new) groups.push_back({.by_rows = true});
      groups[group->second].nodes.push_back(&node);
      for (const Value input : node.inputs) reader[input.id] = kInMemory;
      continue;
    }
    const Node* anchor = is_computed(node) ? anchors_behind[node.output().id] : nullptr;
    int index = enabled && is_computed(node) ? reader[node.output().id] : kInMemory;
    if (index < 0 || !can_join(graph, node, anchor, groups[index])) {
      index = static_cast<int>(groups.size());
      groups.emplace_back();
    }
    groups[index].nodes.push_back(&node);
    if (anchor != nullptr) groups[index].anchor = anchor;

    const bool elementwise = family_of(node.op) == Family::elementwise;
    for (const Value input : node.inputs) {
      int& only = reader[input.id];
      only = elementwise && (only == kUnused || only == index) ? index : kInMemory;
    }
  }
  for (Group& group : groups) {
    // A group may have filled up before it reached its anchor.
    if (std::ranges::count(group.nodes, group.anchor) == 0) group.anchor = nullptr;
    std::ranges::reverse(group.nodes);
  }
  std::ranges::reverse(groups);
  return groups;
}

}  // namespace kiln
