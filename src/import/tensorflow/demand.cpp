#include "import/tensorflow/demand.h"

#include <algorithm>

#include "import/tensorflow/handlers.h"
#include "import/tensorflow/lowerings.h"

namespace kiln::tensorflow {

const Demand& Demands::of(const Body& body, const Ports& results) {
  if (const auto known = known_.find({&body, results}); known != known_.end()) return known->second;
  std::vector<Ports> wanted(body.steps.size());
  const auto want = [&](const Edges& edges, const Ports& positions) {
    for (const int64_t position : positions) {
      if (position < std::ssize(edges)) wanted[edges[position].step].insert(edges[position].port);
    }
  };
  want(body.results, results);
  Demand demand;
  for (size_t index = body.steps.size(); index-- > 0;) {
    const Step& step = body.steps[index];
    if (wanted[index].empty() && !has_effect(step)) continue;
    if (step.role == Role::parameter) demand.parameters.insert(step.number);
    want(step.inputs, demand.tasks.emplace_back(plan(step, index, wanted[index])).inputs);
  }
  std::ranges::reverse(demand.tasks);
  return known_[{&body, results}] = std::move(demand);
}

Task Demands::plan(const Step& step, size_t index, Ports results) {
  Ports inputs;
  if (step.role == Role::forward) {
    inputs = results;
  } else if (step.role == Role::branch || step.role == Role::choice) {
    inputs = {0};
    for (const auto& body : step.bodies) {
      for (const int64_t parameter : of(*body, results).parameters) inputs.insert(parameter + 1);
    }
  } else if (step.role == Role::loop) {
    results.merge(Ports(of(*step.bodies[0], {0}).parameters));
    while (inputs != results || inputs.empty()) {
      inputs = results;
      results.merge(Ports(of(*step.bodies[1], inputs).parameters));
      if (results.empty()) break;
    }
  } else if (step.role == Role::operation) {
    const Handler* handler = find_handler(step.node->op);
    for (int64_t input = 0; input < std::ssize(step.inputs); ++input) inputs.insert(input);
    if (step.is("Assert")) inputs = {0};
    if (handler != nullptr && handler->first == FirstInput::unused) inputs.erase(0);
  }
  std::erase_if(inputs, [&](int64_t input) { return input >= std::ssize(step.inputs); });
  return {index, std::move(results), std::move(inputs)};
}

bool Demands::has_effect(const Step& step) {
  if (step.role == Role::damaged) return true;
  if (step.role != Role::operation)
    return std::ranges::any_of(step.bodies, [&](const auto& body) { return !of(*body, {}).tasks.empty(); });
  if (step.is("Assert") || step.is("CheckNumerics")) return true;
  if (const Handler* handler = find_handler(step.node->op)) return handler->first == FirstInput::written;
  // An unknown operator that something waits for, though nothing reads it, is there for its effect.
  return !step.has_users && !has_lowering(step.node->op);
}

bool is_invariant(const Step& loop, int64_t position) {
  const Body& body = *loop.bodies[1];
  if (position >= std::ssize(body.results)) return false;
  Edge edge = body.origin(body.results[position]);
  while (body.steps[edge.step].role == Role::loop && edge.port < std::ssize(body.steps[edge.step].inputs) &&
         is_invariant(body.steps[edge.step], edge.port)) {
    edge = body.origin(body.steps[edge.step].inputs[edge.port]);
  }
  return body.steps[edge.step].role == Role::parameter && body.steps[edge.step].number == position;
}

}  // namespace kiln::tensorflow
