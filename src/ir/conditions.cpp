#include "ir/conditions.h"

#include <algorithm>

#include "ir/infer.h"
#include "support/text.h"

namespace kiln {
namespace {

Dim distance(Dim a, Dim b) { return max(a - b, b - a); }

class ConditionList {
 public:
  ConditionList(const Graph& graph, const Node& node) : graph_(graph), node_(node) {}

  std::vector<Condition> collect() && {
    switch (family_of(node_.op)) {
      case Family::elementwise:
        for (size_t i = 0; i < node_.inputs.size(); ++i) require_broadcast(operand(i), result().size());
        break;
      case Family::contraction:
      case Family::pool: node_.op == Op::matmul ? require_matrices() : require_window(); break;
      case Family::view: require_view(); break;
      default: require_others(); break;
    }
    for (const Value output : node_.outputs) {
      const Type& type = graph_.type(output);
      if (is_static(type.shape)) continue;
      add(type.shape, "the shape {} is negative", type.shape);
    }
    return std::move(conditions_);
  }

 private:
  const Shape& operand(size_t index) const { return graph_.type(node_.inputs[index]).shape; }
  const Shape& result() const { return graph_.type(node_.output()).shape; }

  void add(Shape values, const std::string& failure) {
    std::erase_if(values, [](Dim value) { return always_at_most(0, value); });
    if (!values.empty()) conditions_.push_back({std::move(values), failure});
  }

  template <class... Shapes>
  void add(Shape values, std::string_view format, const Shape& first, const Shapes&... rest) {
    if (std::ranges::all_of(values, [](Dim value) { return always_at_most(0, value); })) return;
    add(std::move(values), fmt::format(fmt::runtime(format), to_string(first), to_string(rest)...));
  }

  void require_broadcast(const Shape& from, size_t axes) {
    Shape values;
    for (size_t axis = 0; axis < axes; ++axis) {
      if (from[axis] != 1 && from[axis] != result()[axis])
        values.push_back(0 - min(distance(from[axis], 1), distance(from[axis], result()[axis])));
    }
    if (node_.op == Op::broadcast) {
      add(values, "the shape {} does not broadcast to {}", from, result());
      return;
    }
    // The result's shape means nothing when this fails.
    const auto shape_of = [&](Value input) { return to_string(graph_.type(input).shape); };
    if (!values.empty())
      add(values, fmt::format("the shapes {} do not broadcast", join(node_.inputs, " and ", shape_of)));
  }

  void require_matrices() {
    for (const size_t i : {0, 1}) require_broadcast(operand(i), result().size() - 2);
  }

  void require_window() {
    const auto& window = node_.attrs<WindowAttrs>();
    Shape values = window.pad_before;
    for (int axis = 0; axis < 2 && node_.op != Op::conv_transpose; ++axis) {
      values.push_back(window.pad_after[axis]);
      values.push_back(window.pad_before[axis] + operand(0)[axis + 1] + window.pad_after[axis] -
                       window_span(window, axis));
    }
    add(values, "a window of {} does not fit in the input {}", to_shape(window.size), operand(0));
  }

  void require_view() {
    Shape values;
    if (node_.op == Op::broadcast) {
      require_broadcast(operand(0), result().size());
    } else if (node_.op == Op::reshape) {
      const Dim excess = element_count(result()) - element_count(operand(0));
      add({excess, 0 - excess}, "cannot reshape {} to {}", operand(0), result());
    } else if (node_.op == Op::ensure_shape) {
      for (size_t axis = 0; axis < result().size(); ++axis)
        values.insert(values.end(), {result()[axis] - operand(0)[axis], operand(0)[axis] - result()[axis]});
      add(values, "the shapes {} and {} disagree", operand(0), result());
    } else if (node_.op == Op::slice) {
      const auto& [starts, sizes, steps] = node_.attrs<SliceAttrs>();
      for (size_t axis = 0; axis < sizes.size(); ++axis) {
        if (starts[axis] == 0 && steps[axis] == 1 && sizes[axis] == operand(0)[axis]) continue;
        const Dim is_used = min(sizes[axis], 1);
        for (const Dim end : {starts[axis], starts[axis] + (sizes[axis] - 1) * steps[axis]})
          values.insert(values.end(), {is_used * end, is_used * (operand(0)[axis] - 1 - end)});
      }
      add(values, "the slice of {} from {} leaves {}", sizes, starts, operand(0));
    }
  }

  void require_others() {
    if (node_.op == Op::pad) {
      const auto& pad = node_.attrs<PadAttrs>();
      for (const Shape& amounts : {pad.before, pad.after}) add(amounts, "the padding {} is negative", amounts);
    } else if (node_.op == Op::gather) {
      const Dim rows = operand(0)[node_.attrs<AxisAttrs>().axis];
      add({min(rows, 1) - min(element_count(result()), 1)}, "it gathers from an empty axis of {}", operand(0));
    } else if (node_.op == Op::top_k) {
      add({operand(0).back() - result().back(), INT32_MAX - operand(0).back()}, "cannot take the largest {} of {}",
          {result().back()}, operand(0));
    } else if (node_.op == Op::suppress_boxes) {
      add({INT32_MAX - operand(1).back(), INT32_MAX - result().back()}, "{} is too many boxes", operand(0));
    } else if (node_.op == Op::require_extents) {
      add(node_.attrs<RequireAttrs>().values, node_.attrs<RequireAttrs>().failure);
    }
  }

  const Graph& graph_;
  const Node& node_;
  std::vector<Condition> conditions_;
};

}  // namespace

std::vector<Condition> run_time_conditions(const Graph& graph, const Node& node) {
  return ConditionList(graph, node).collect();
}

}  // namespace kiln
