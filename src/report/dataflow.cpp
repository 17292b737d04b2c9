#include "report/dataflow.h"

#include <algorithm>

namespace kiln {
namespace {

/// Work that depends on run-time shapes is not counted.
double count_of(const Shape& shape) {
  double count = 1;
  for (const Dim dim : shape) count *= dim.is_constant() ? static_cast<double>(dim.constant()) : 0;
  return count;
}

double work_of(const Graph& graph, const Node& node) {
  if (node.inputs.empty() || node.outputs.empty()) return 0;
  const Shape& operand = graph.type(node.inputs[0]).shape;
  const double results = count_of(graph.type(node.output()).shape);
  if (node.op == Op::matmul) return 2 * results * count_of({operand.back()});
  if (node.op == Op::conv || node.op == Op::conv_transpose) {
    const Shape& filter = graph.type(node.inputs[1]).shape;
    const Shape& image = node.op == Op::conv ? graph.type(node.output()).shape : operand;
    return 2 * count_of(filter) * count_of({image[0], image[1], image[2]});
  }
  if (const auto* window = std::get_if<WindowAttrs>(&node.attributes))
    return results * count_of(to_shape(window->size));
  const Family family = family_of(node.op);
  if (family == Family::reduction || family == Family::composite) return std::max(results, count_of(operand));
  return family == Family::elementwise ? results : 0;
}

/// What made a value: a source, an input of the first function, or neither.
struct Origin {
  int64_t source = -1;
  int64_t input = -1;
};

struct Facts {
  Json inputs = Json::array();
  Json outputs = Json::array();
  double contraction_work = 0;
  double other_work = 0;
  int64_t constant_bytes = 0;
  const Tensor* weights = nullptr;
  std::set<std::pair<const Graph*, Value>> seen{};
};

Json describe_tensor(const Graph& graph, Value value, Origin origin = {}) {
  Json shape = Json::array();
  for (const Dim dim : graph.type(value).shape)
    shape.push_back(dim.is_constant() ? Json(dim.constant()) : Json(dim.to_string()));
  Json tensor = {{"name", graph.name(value)}, {"dtype", name_of(graph.type(value).dtype)}, {"shape", shape}};
  if (origin.source >= 0) tensor["operator"] = origin.source;
  if (origin.input >= 0) tensor["input"] = origin.input;
  return tensor;
}

class Tracer {
 public:
  explicit Tracer(const Module& module) : module_(module), facts_(module.sources.size()) {}

  Dataflow run() && {
    Dataflow dataflow;
    for (const Function& function : module_.functions) {
      const Graph& graph = function.body;
      const bool is_first = &function == module_.functions.data();
      std::vector<Origin> origins(graph.value_count());
      for (int64_t i = 0; i < std::ssize(graph.inputs()) && is_first; ++i) origins[graph.inputs()[i].id].input = i;
      trace(graph, origins);
      if (!is_first) continue;
      for (const Value output : graph.outputs())
        dataflow.outputs.push_back(describe_tensor(graph, output, origins[output.id]));
    }
    for (Facts& facts : facts_) {
      const double work = facts.contraction_work > 0 ? facts.contraction_work : facts.other_work;
      Json& op = dataflow.operators.emplace_back(Json{{"inputs", std::move(facts.inputs)},
                                                      {"outputs", std::move(facts.outputs)},
                                                      {"flops", static_cast<int64_t>(std::min(work, 9e18))},
                                                      {"constant_bytes", facts.constant_bytes}});
      if (facts.weights != nullptr)
        op["weights"] = {{"dtype", name_of(facts.weights->dtype())}, {"shape", facts.weights->extents()}};
    }
    return dataflow;
  }

 private:
  void trace(const Graph& graph, std::vector<Origin>& origins) {
    for (const Node& node : graph.nodes()) {
      Origin origin = node.inputs.empty() ? Origin() : origins[node.inputs[0].id];
      if (!node.provenance.empty()) origin = visit(graph, node, origins);
      for (const Value output : node.outputs) origins[output.id] = origin;
      for (const Graph& region : node.regions) {
        std::vector<Origin> inner(region.value_count());
        for (const Value input : region.inputs()) inner[input.id] = origin;
        trace(region, inner);
      }
    }
    for (const Value output : graph.outputs()) add_result(graph, output, origins[output.id].source);
  }

  /// Gives the origin of the node's results.
  Origin visit(const Graph& graph, const Node& node, const std::vector<Origin>& origins) {
    const int64_t source = node.provenance.back();
    // A constant belongs to its readers, unless it is what a source comes to.
    if (node.op == Op::constant && graph.name(node.output()).empty()) return {};
    Facts& facts = facts_[source];
    (family_of(node.op) == Family::contraction ? facts.contraction_work : facts.other_work) += work_of(graph, node);
    for (const Value input : node.inputs) {
      const Origin origin = origins[input.id];
      if (origin.source == source || !facts.seen.emplace(&graph, input).second) continue;
      if (const Tensor* constant = graph.constant(input)) {
        facts.constant_bytes += static_cast<int64_t>(constant->bytes().size());
        if (constant->size() > (facts.weights != nullptr ? facts.weights->size() : 1)) facts.weights = constant;
        if (origin.source < 0) continue;
      }
      facts.inputs.push_back(describe_tensor(graph, input, origin));
      add_result(graph, input, origin.source);
    }
    for (const Value output : node.outputs) {
      if (!graph.name(output).empty()) add_result(graph, output, source);
    }
    return {source};
  }

  void add_result(const Graph& graph, Value value, int64_t source) {
    const Node* producer = graph.producer(value);
    if (source < 0 || producer == nullptr || producer->provenance.empty()) return;
    if (facts_[source].seen.emplace(&graph, value).second)
      facts_[source].outputs.push_back(describe_tensor(graph, value));
  }

  const Module& module_;
  std::vector<Facts> facts_;
};

}  // namespace

Dataflow trace_dataflow(const Module& module) { return Tracer(module).run(); }

}  // namespace kiln
