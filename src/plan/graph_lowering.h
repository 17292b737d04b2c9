#pragma once

#include <set>

#include "ir/conditions.h"
#include "plan/binding_order.h"
#include "plan/fuse.h"
#include "plan/launcher.h"

namespace kiln {

using StateViews = std::map<std::string, View>;

/// Turns one graph, a function's or a region, into instructions. Its control nodes are in control.cpp.
class GraphLowering {
 public:
  /// The graph may overwrite the buffers that it makes, and those that are `lent` to it.
  GraphLowering(const Graph& graph, Launcher& launcher, const StateViews& state, std::set<int> lent = {});

  /// Returns where the results are. Those that can be written straight to `destinations` are.
  std::vector<View> run(const std::vector<View>& inputs, const std::vector<View>& destinations = {});

 private:
  struct PendingCheck {
    const Node* node;
    Condition condition;
  };

  void find_last_reads(const std::vector<Group>& groups);
  void define(Value value, View view);
  std::vector<View> views_of(const Values& values) const;
  /// Decides where a result is written.
  View place(Value value);
  /// Whether the operand lies densely at the start of a buffer that nothing needs after this node.
  bool may_overwrite(const Node& node, size_t operand) const;
  bool is_owned(const View& view) const;
  bool is_spent(const View& view) const { return is_owned(view) && last_reads_of_buffers_.at(view.buffer) <= now_; }
  /// Notes that the value is checked from here on, and says whether that is news.
  bool is_first_check(Dim value);
  void emit_checks(const std::vector<PendingCheck>& checks);
  void note_result(Value value);

  void lower(const Group& group);
  View view_through(const Node& node);
  View reshape(const Node& node, const View& view);
  void lower_assembly(const Node& node);
  void lower_routine(const Node& node);
  void lower_dimension(const Node& node);
  void lower_computation(const Group& group);
  void lower_reduction(const Node& node, View input, Draft draft);

  void lower_branch(const Node& node);
  void lower_loop(const Node& node);
  std::vector<View> lower_region(const Node& node, size_t region, const std::vector<View>& inputs, std::set<int> lent);

  const Graph& graph_;
  Launcher& launcher_;
  const StateViews& state_;
  std::set<int> lent_;
  int first_own_buffer_;
  BindingOrder order_;
  std::vector<View> views_;  // By value id; unset for values that never leave their kernel.
  std::vector<std::optional<View>> homes_;
  const GraphLowering* outer_ = nullptr;  // Of a region. What it has checked holds here too.
  std::set<std::string> checked_;

  // Times count groups.
  size_t now_ = 0;
  std::vector<size_t> last_reads_;  // By value id.
  std::map<int, size_t> last_reads_of_buffers_;
};

}  // namespace kiln
