#include "plan/epilogue.h"

#include <algorithm>
#include <map>

#include "plan/value_range.h"

namespace kiln {
namespace {

/// One of a few bounds, so that layers whose shifts differ only in size still share a kernel.
int classify_shifts(const Tensor* shifts) {
  if (shifts == nullptr || shifts->size() == 0) return 30;
  const auto [lowest, highest] = std::ranges::minmax(shifts->integers());
  if (lowest < -31 || highest > 0) return 30;
  return static_cast<int>(std::max<int64_t>(highest, -2));
}

class EpilogueBuilder {
 public:
  EpilogueBuilder(const Graph& graph, const ViewOf& view_of, const View& output)
      : graph_(graph), view_of_(view_of), epilogue_{{{output}, {}}, {}} {}

  Epilogue build(const Group& group) && {
    const Node* bias_add = find_bias(group);
    for (const Node* node : group.nodes) {
      const DType dtype = graph_.type(node->output()).dtype;
      if (node == group.anchor) {
        steps_[node->output()] = add({Step::Kind::accumulator, dtype});
      } else if (family_of(node->op) == Family::reduction) {
        steps_[node->output()] = add({Step::Kind::fold, dtype, {step_of(node->inputs[0])}, combiner_of(node->op)});
      } else if (node == bias_add) {
        steps_[node->output()] = steps_.at(group.anchor->output());
      } else {
        steps_[node->output()] = node->op == Op::gather ? gather(*node, dtype) : apply(*node, dtype);
      }
    }
    return std::move(epilogue_);
  }

 private:
  const Node* find_bias(const Group& group) {
    if (group.anchor == nullptr || family_of(group.anchor->op) != Family::contraction) return nullptr;
    const Value sums = group.anchor->output();
    const auto reads_sums = [&](const Node* node) { return std::ranges::count(node->inputs, sums) > 0; };
    if (std::ranges::count_if(group.nodes, reads_sums) != 1) return nullptr;
    const Node* reader = *std::ranges::find_if(group.nodes, reads_sums);
    if (reader->op != Op::add) return nullptr;

    const Value addend = reader->inputs[reader->inputs[0] == sums ? 1 : 0];
    if (std::ranges::count(group.nodes, graph_.producer(addend)) > 0) return nullptr;
    const View view = view_of_(addend);
    if (std::ranges::any_of(std::span(view.extents).first(view.rank() - 1), [](Dim extent) { return extent != 1; }))
      return nullptr;
    epilogue_.bias = view.broadcast(extents());
    return reader;
  }

  const Shape& extents() const { return epilogue_.draft.extents(); }

  int add(Step step) {
    epilogue_.draft.steps.push_back(std::move(step));
    return static_cast<int>(epilogue_.draft.steps.size() - 1);
  }

  int operand(const View& view) {
    View full = view.broadcast(extents());
    epilogue_.draft.views.push_back(std::move(full));
    return static_cast<int>(epilogue_.draft.views.size() - 1);
  }

  int literal(DType dtype, double number) {
    return add({.kind = Step::Kind::literal, .dtype = dtype, .number = number});
  }
  int load(const View& view) { return add({.kind = Step::Kind::load, .dtype = view.dtype, .operand = operand(view)}); }

  int step_of(Value value) {
    if (const auto known = steps_.find(value); known != steps_.end()) return known->second;
    const Tensor* constant = graph_.constant(value);
    const std::optional<double> number = constant != nullptr ? constant->uniform_value() : std::nullopt;
    return steps_[value] = number ? literal(graph_.type(value).dtype, *number) : load(view_of_(value));
  }

  int apply(const Node& node, DType dtype) {
    Step step{.kind = Step::Kind::apply, .dtype = dtype, .op = node.op};
    for (const Value input : node.inputs) step.arguments.push_back(step_of(input));
    if (node.op == Op::rescale) {
      step.rounding = node.attrs<RescaleAttrs>().rounding;
      step.highest_shift = classify_shifts(graph_.constant(node.inputs[2]));
    }
    if (node.op == Op::cast) step.fits = always_fits(graph_, node.inputs[0], dtype);
    if (node.op == Op::clamp) {
      step.arguments.push_back(literal(dtype, node.attrs<ClampAttrs>().low));
      step.arguments.push_back(literal(dtype, node.attrs<ClampAttrs>().high));
    }
    return add(std::move(step));
  }

  int gather(const Node& node, DType dtype) {
    const int64_t axis = node.attrs<AxisAttrs>().axis;
    View data = view_of_(node.inputs[0]);
    View indices = view_of_(node.inputs[1]);
    Step step{
        .kind = Step::Kind::gather, .dtype = dtype, .stride = data.strides[axis], .index_limit = data.extents[axis]};
    const Interval limit = step.index_limit.range();
    require(limit.high > 0 || product(extents()).range().low <= 0, "it gathers from an empty axis");
    if (const Tensor* constant = graph_.constant(node.inputs[1]);
        constant != nullptr && step.index_limit.is_constant()) {
      for (const int64_t index : constant->integers()) {
        require(product(extents()) == 0 || (index >= 0 && index < step.index_limit.constant()),
                "the index {} is outside an axis of {}", index, step.index_limit.constant());
      }
      step.index_limit = 0;
    }

    data = data.without_axis(axis);
    for (int64_t i = 0; i < indices.rank(); ++i) data = data.with_axis(axis);
    for (int64_t i = 0; i < axis; ++i) indices = indices.with_axis(0);
    while (indices.rank() < data.rank()) indices = indices.with_axis(indices.rank());
    if (!is_signed_integer(indices.dtype) && highest_of(indices.dtype) < limit.low) step.index_limit = 0;
    step.arguments = {load(indices)};
    step.operand = operand(data);
    return add(std::move(step));
  }

  const Graph& graph_;
  const ViewOf& view_of_;
  Epilogue epilogue_;
  std::map<Value, int> steps_;
};

}  // namespace

Epilogue make_epilogue(const Graph& graph, const Group& group, const ViewOf& view_of, View output) {
  if (group.by_rows) {
    const auto is_fold = [](const Node* node) { return family_of(node->op) == Family::reduction; };
    Shape rows = output.extents;
    rows.back() = graph.type((*std::ranges::find_if(group.nodes, is_fold))->inputs[0]).shape.back();
    output = output.broadcast(rows);
  }
  return EpilogueBuilder(graph, view_of, output).build(group);
}

}  // namespace kiln
