#include "plan/row_groups.h"

#include <algorithm>
#include <ranges>

#include "kernel/kernel.h"

namespace kiln {
namespace {

constexpr size_t kLargestGroup = 28;
/// Shorter rows leave most lanes empty, and do better with vectors across the rows.
constexpr double kShortestRow = 8;

bool folds_rows(const Graph& graph, const Node& node) {
  if (family_of(node.op) != Family::reduction) return false;
  Shape shape = graph.type(node.inputs[0]).shape;
  if (shape.empty() || typical(shape.back()) < kShortestRow) return false;
  shape.back() = 1;
  return shape == graph.type(node.output()).shape;
}

class Search {
 public:
  Search(const Graph& graph, const std::vector<const Node*>& anchors_behind)
      : graph_(graph), anchors_behind_(anchors_behind), uses_(graph.use_counts()), rows_behind_(graph.value_count()) {}

  std::map<const Node*, const Node*> run() && {
    for (const Node& node : graph_.nodes()) note_rows_behind(node);
    for (const Node& node : std::views::reverse(graph_.nodes())) {
      if (node.outputs.size() != 1 || rows_behind_[node.output().id] == nullptr || roots_.contains(&node)) continue;
      const std::vector<const Node*> members = grow(node, *rows_behind_[node.output().id]);
      if (!repays(members)) continue;
      for (const Node* member : members) roots_[member] = &node;
    }
    return std::move(roots_);
  }

 private:
  const Shape& shape(Value value) const { return graph_.type(value).shape; }

  bool fits(const Node& node, const Shape& rows) const {
    if (folds_rows(graph_, node)) return shape(node.inputs[0]) == rows;
    const Node* anchor = family_of(node.op) == Family::elementwise ? anchors_behind_[node.output().id] : &node;
    if (anchor != nullptr && family_of(anchor->op) != Family::reduction) return false;
    if (anchor != nullptr && !folds_rows(graph_, *anchor)) return false;
    Shape folded = rows;
    folded.back() = 1;
    return shape(node.output()) == rows || shape(node.output()) == folded;
  }

  void note_rows_behind(const Node& node) {
    if (folds_rows(graph_, node)) rows_behind_[node.output().id] = &shape(node.inputs[0]);
    if (family_of(node.op) != Family::elementwise) return;
    for (const Value input : node.inputs) {
      const Shape* rows = rows_behind_[input.id];
      if (rows != nullptr && fits(node, *rows)) rows_behind_[node.output().id] = rows;
    }
  }

  /// Going backwards, a node joins once all its readers have.
  std::vector<const Node*> grow(const Node& root, const Shape& rows) const {
    std::vector<const Node*> members = {&root};
    std::map<Value, int> reads;
    for (size_t next = 0; next < members.size(); ++next) {
      for (const Value input : members[next]->inputs) {
        const Node* producer = graph_.producer(input);
        const bool is_private = ++reads[input] == uses_[input.id];
        if (is_private && producer != nullptr && members.size() < kLargestGroup && fits(*producer, rows))
          members.push_back(producer);
      }
    }
    return members;
  }

  /// A plain reduction can do the work that follows it, as long as that stays as small as its result.
  bool repays(const std::vector<const Node*>& members) const {
    const auto fold = std::ranges::find_if(members, [&](const Node* node) { return folds_rows(graph_, *node); });
    return fold != members.end() && std::ranges::any_of(members, [&](const Node* node) {
             return shape(node->output()) == shape((*fold)->inputs[0]);
           });
  }

  const Graph& graph_;
  const std::vector<const Node*>& anchors_behind_;
  std::vector<int> uses_;
  std::vector<const Shape*> rows_behind_;  // By value id: the shape that a fold behind it reads.
  std::map<const Node*, const Node*> roots_;
};

}  // namespace

std::map<const Node*, const Node*> find_row_groups(const Graph& graph, const std::vector<const Node*>& anchors_behind) {
  return Search(graph, anchors_behind).run();
}

}  // namespace kiln
