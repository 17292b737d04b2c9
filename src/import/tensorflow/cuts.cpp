#include "import/tensorflow/cuts.h"

#include <algorithm>

namespace kiln::tensorflow {
namespace {

bool works_on_strings(const Step& step) {
  const auto* type = find_attribute<DataType>(*step.node, "T");
  return step.role == Role::operation && type != nullptr && *type == DataType::string;
}

}  // namespace

std::vector<std::string> find_cut(Translator& translator, const Selection& selection, const Body& body,
                                  const std::set<int64_t>& blocked) {
  const auto is_blocked = [&](Edge edge) {
    return translator.is_behind(body.steps[edge.step], blocked) || works_on_strings(body.steps[edge.step]);
  };
  if (std::ranges::any_of(body.results, [&](Edge edge) { return is_blocked(body.origin(edge)); })) return {};
  std::map<size_t, Ports> needed_inputs;
  for (const Task& task : translator.demands().of(body, body.all_results()).tasks)
    needed_inputs[task.step] = task.inputs;
  std::map<Edge, std::string> cut;
  bool avoids_any = false;
  Edges pending = body.results;
  for (std::set<Edge> seen; !pending.empty();) {
    const Edge edge = pending.back();
    pending.pop_back();
    if (!seen.insert(edge).second) continue;
    const Step& step = body.steps[edge.step];
    // TensorFlow 1's conditional has no name of its own, so the cut goes just after it.
    const Edge last = step.role == Role::forward && body.steps[step.inputs[edge.port].step].role == Role::branch
                          ? step.inputs[edge.port]
                          : edge;
    if (step.role == Role::parameter) {
      cut[edge] = selection.inputs[step.number].port.name;
    } else if (is_blocked(last)) {
      // Weights are no inputs, and a loop's results may be lists.
      if (is_variable(*step.node) || step.role == Role::loop) return {};
      cut[edge] = body.name_of(edge);
      avoids_any = true;
    } else {
      for (const int64_t input : step.role == Role::forward ? Ports{edge.port} : needed_inputs.at(edge.step))
        pending.push_back(step.inputs[input]);
    }
  }
  std::vector<std::string> names;
  for (const auto& [edge, name] : cut) names.push_back(name);
  return avoids_any ? names : std::vector<std::string>{};
}

}  // namespace kiln::tensorflow
