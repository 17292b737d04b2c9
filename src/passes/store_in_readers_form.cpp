#include <algorithm>
#include <map>
#include <ranges>

#include "passes/integer_forms.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace kiln {
namespace {

using Forms = std::vector<std::optional<Form>>;

/// Whether the node does the same to every form of its operands.
bool ignores_form(const Node& node) {
  return family_of(node.op) == Family::view || family_of(node.op) == Family::assembly || node.op == Op::max_pool;
}

/// By value id: the form that some reader of an 8-bit value wants, there or after it has been moved about.
Forms find_wanted_forms(const Graph& graph) {
  Forms wanted(graph.value_count());
  const auto want = [&](Value value, Form form) {
    if (!wanted[value.id] && graph.constant(value) == nullptr) wanted[value.id] = form;
  };
  for (const Node& node : std::views::reverse(graph.nodes())) {
    if (const std::optional<FormChange> change = match_form_change(graph, node)) {
      want(change->source, change->form);
    } else if (ignores_form(node) && wanted[node.output().id]) {
      for (const Value input : node.inputs) want(input, *wanted[node.output().id]);
    }
  }
  return wanted;
}

/// Every wanted value gets a carrier in its form. The value itself is then defined from the carrier, for the
/// readers that are left.
class FormKeeper {
 public:
  explicit FormKeeper(const Graph& graph) : old_(graph), wanted_(find_wanted_forms(graph)) {}

  std::optional<Value> operator()(Rewriter& r, const Node& node) {
    if (&r.old_graph() != &old_) return std::nullopt;
    const Node& old = r.old_node();
    if (const std::optional<FormChange> change = match_form_change(old_, old)) {
      return in_form(r, r.replacement(change->source), change->form);
    }
    if (const std::optional<Form>& form = wanted_[old.output().id]) return define_by_carrier(r, node, *form);
    if (node.op == Op::cast && carriers_.contains(node.inputs[0])) {
      // Each such reader decodes for itself, so that only the carrier is ever in memory.
      return r.cast(in_form(r, node.inputs[0], {DType::i32, 0}), r.result_type().dtype);
    }
    return std::nullopt;
  }

 private:
  struct Carrier {
    Value value;
    Form form;
  };

  Value in_form(Rewriter& r, Value plain, Form form) {
    const auto known = carriers_.find(plain);
    if (known != carriers_.end()) return change_form(r, known->second.value, known->second.form, form);
    const Value changed = change_form(r, plain, {r.dtype(plain), 0}, form);
    if (form.dtype != DType::i32) carriers_[plain] = {changed, form};
    return changed;
  }

  /// For cast(add(clamp(x), offset)), the end of a quantised operator, this skips the 8-bit value altogether.
  static std::optional<Value> from_clamp(Rewriter& r, const Node& node, Form form) {
    if (node.op != Op::cast || r.dtype(node.inputs[0]) != DType::i32) return std::nullopt;
    Value clamped = node.inputs[0];
    int64_t offset = 0;
    if (const Node* add = r.graph().producer(clamped, Op::add)) {
      const Tensor* addend = r.graph().constant(add->inputs[1]);
      if (addend == nullptr || addend->size() != 1) return std::nullopt;
      clamped = add->inputs[0];
      offset = addend->integer(0);
    }
    const Node* clamp = r.graph().producer(clamped, Op::clamp);
    if (clamp == nullptr) return std::nullopt;
    const auto [low, high] = clamp->attrs<ClampAttrs>();
    const DType dtype = r.result_type().dtype;
    const auto shift = static_cast<double>(offset);
    if (low + shift < lowest_of(dtype) || high + shift > highest_of(dtype) || std::abs(offset) > 255)
      return std::nullopt;
    return change_form(r, r.cast(clamped, DType::i16), {DType::i16, offset}, form);
  }

  Value make_carrier(Rewriter& r, Node node, Form form) {
    if (!ignores_form(node)) {
      if (const std::optional<Value> direct = from_clamp(r, node, form)) return *direct;
      return change_form(r, r.emit(node.op, node.inputs, node.attributes), {r.result_type().dtype, 0}, form);
    }
    for (Value& input : node.inputs) input = in_form(r, input, form);
    if (auto* pad = std::get_if<PadAttrs>(&node.attributes)) {
      pad->value = Tensor::filled(r.result_type().dtype, {}, pad->value).real(0) - static_cast<double>(form.offset);
    }
    return r.emit(node.op, node.inputs, node.attributes);
  }

  std::optional<Value> define_by_carrier(Rewriter& r, const Node& node, Form form) {
    if (!node.regions.empty()) return std::nullopt;
    const Value carrier = make_carrier(r, node, form);
    r.graph().set_name(carrier, offset_name(old_.name(r.old_node().output()), form.offset));
    const Value plain = change_form(r, carrier, form, {r.result_type().dtype, 0});
    carriers_[plain] = {carrier, form};
    return plain;
  }

  const Graph& old_;
  Forms wanted_;
  std::map<Value, Carrier> carriers_;  // By plain value of the new graph.
};

}  // namespace

Graph store_in_readers_form(const Graph& graph) { return rewrite(graph, FormKeeper(graph)); }

}  // namespace kiln
