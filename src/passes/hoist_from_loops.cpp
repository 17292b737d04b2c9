#include <algorithm>

#include "ir/conditions.h"
#include "ir/symbols.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace kiln {
namespace {

/// Builds a loop's body again, with the nodes that give the same in every pass in front of the loop.
class Hoister {
 public:
  Hoister(Rewriter& outer, const Node& loop)
      : outer_(outer),
        loop_(loop),
        old_(loop.regions[1]),
        inner_(body_),
        inside_(old_.value_count()),
        outside_(old_.value_count()) {}

  Values run() {
    for (size_t i = 0; i < old_.inputs().size(); ++i) {
      const Value input = old_.inputs()[i];
      inside_[input.id] = body_.add_input(old_.type(input));
      if (old_.outputs()[i] == input && old_.type(input) == outer_.type(loop_.inputs[i]))
        outside_[input.id] = loop_.inputs[i];
    }
    for (const BoundAxis& axis : bound_axes(outer_.old_graph(), outer_.old_node())) changing_.insert(axis.symbol);
    for (const Node& node : old_.nodes()) {
      changing_.merge(symbols_bound_by(old_, node));
      outer_.set_provenance(node.provenance);
      inner_.set_provenance(node.provenance);
      if (!hoist(node) && !multiply_all_steps(node)) keep(node);
    }
    return finish();
  }

 private:
  Value outside(Value value) {
    const Tensor* constant = old_.constant(value);
    return constant != nullptr ? outer_.constant(*constant) : outside_[value.id].value_or(Value{});
  }

  Value hand_in(Value value) {
    operands_.push_back(value);
    return handed_in_.emplace_back(body_.add_input(outer_.type(value)));
  }

  void keep(Node node) {
    const Values old_outputs = node.outputs;
    for (Value& input : node.inputs) input = inside_[input.id];
    const Values outputs = body_.add_node(std::move(node)).outputs;
    for (size_t i = 0; i < outputs.size(); ++i) {
      inside_[old_outputs[i].id] = outputs[i];
      body_.set_name(outputs[i], old_.name(old_outputs[i]));
    }
  }

  /// The loop may make no pass at all, so nothing that could fail is moved.
  bool hoist(const Node& node) {
    constexpr Family kSafe[] = {Family::elementwise, Family::contraction, Family::pool,
                                Family::reduction,   Family::view,        Family::assembly};
    const auto is_fixed = [&](Value input) { return outside_[input.id].has_value(); };
    const auto is_available = [&](Value input) { return is_fixed(input) || old_.constant(input) != nullptr; };
    const bool is_invariant = std::ranges::count(kSafe, family_of(node.op)) > 0 &&
                              std::ranges::any_of(node.inputs, is_fixed) &&
                              std::ranges::all_of(node.inputs, is_available);
    if (!is_invariant && node.op != Op::extents) return false;
    Symbols symbols;
    collect_symbols(old_, node, symbols);
    if (std::ranges::any_of(symbols, [&](const std::string& symbol) { return changing_.contains(symbol); }) ||
        !run_time_conditions(old_, node).empty()) {
      return false;
    }
    Values inputs;
    for (const Value input : node.inputs) inputs.push_back(outside(input));
    const Value result = outer_.emit(node.op, inputs, node.attributes);
    outside_[node.output().id] = result;
    inside_[node.output().id] = hand_in(result);
    return true;
  }

  Value before_reshapes(Value value) const {
    while (const Node* reshape = old_.producer(value, Op::reshape)) value = reshape->inputs[0];
    return value;
  }

  /// A recurrent layer multiplies one step of its input by a matrix in each pass. Doing all steps at once reads the
  /// matrix once, and leaves the cache to the other one.
  bool multiply_all_steps(const Node& node) {
    if (node.op != Op::matmul) return false;
    const Node* step = old_.producer(before_reshapes(node.inputs[0]), Op::gather);
    const Tensor* weights = old_.constant(node.inputs[1]);
    if (step == nullptr || weights == nullptr || !outside_[step->inputs[0].id]) return false;
    const Shape& sequence = old_.type(step->inputs[0]).shape;
    const Shape& rows = old_.type(node.inputs[0]).shape;
    const Shape& result = old_.type(node.output()).shape;
    const Ints matrix(weights->extents().end() - 2, weights->extents().end());
    const int64_t axis = step->attrs<AxisAttrs>().axis;
    // With any other index than a counter, the data may be a large table of which few rows are read.
    const bool is_counted = old_.producer(before_reshapes(step->inputs[1])) == nullptr &&
                            element_count(old_.type(step->inputs[1]).shape) == 1;
    if (!is_counted || axis + 1 == std::ssize(sequence) || sequence.back() != rows.back() ||
        product(matrix) != weights->size() || element_count(rows) != element_count(old_.type(step->output()).shape)) {
      return false;
    }
    const Value factor = outer_.with_rank(outer_.constant(weights->reshaped(matrix)), std::ssize(sequence));
    const Value products = outer_.emit(Op::matmul, {outside(step->inputs[0]), factor}, node.attributes);
    inside_[node.output().id] =
        inner_.reshape(inner_.gather(hand_in(products), inside_[step->inputs[1].id], axis), result);
    return true;
  }

  Values finish() {
    Values outputs;
    for (const Value output : old_.outputs()) outputs.push_back(inside_[output.id]);
    outputs.insert(outputs.end(), handed_in_.begin(), handed_in_.end());
    body_.set_outputs(outputs);
    Graph condition = loop_.regions[0];
    for (const Value operand : operands_) condition.add_input(outer_.type(operand));
    operands_.insert(operands_.begin(), loop_.inputs.begin(), loop_.inputs.end());
    outer_.set_provenance(loop_.provenance);
    Values results = outer_.emit_all(Op::while_loop, operands_, {}, {std::move(condition), std::move(body_)});
    results.resize(loop_.inputs.size());
    return results;
  }

  Rewriter& outer_;
  const Node& loop_;
  const Graph& old_;
  Graph body_;
  Builder inner_;
  // By the old body's value ids.
  Values inside_;
  std::vector<std::optional<Value>> outside_;
  Symbols changing_;
  Values operands_;   // The loop's new ones.
  Values handed_in_;  // The same, as the body's inputs.
};

}  // namespace

Graph hoist_from_loops(const Graph& graph) {
  return rewrite(graph, {}, [](Rewriter& rewriter, const Node& node) {
    return node.op == Op::while_loop ? std::optional(Hoister(rewriter, node).run()) : std::nullopt;
  });
}

}  // namespace kiln
