#include "import/tensorflow/body.h"

#include <algorithm>
#include <queue>

#include "support/error.h"
#include "support/text.h"

namespace kiln::tensorflow {
namespace {

std::vector<size_t> order_steps(const Body& body) {
  const std::vector<bool> reached = body.reachable();
  std::vector<size_t> waiting(body.steps.size());
  std::vector<std::vector<size_t>> users(body.steps.size());
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
  for (size_t step = 0; step < body.steps.size(); ++step) {
    if (!reached[step]) continue;
    for (const size_t earlier : body.steps[step].predecessors()) {
      users[earlier].push_back(step);
      ++waiting[step];
    }
    if (waiting[step] == 0) ready.push(step);
  }
  std::vector<size_t> order;
  while (!ready.empty()) {
    const size_t step = order.emplace_back(ready.top());
    ready.pop();
    for (const size_t user : users[step]) {
      if (--waiting[user] == 0) ready.push(user);
    }
  }
  const auto stuck = std::ranges::find_if(waiting, [](size_t count) { return count > 0; });
  if (stuck == waiting.end()) return order;
  size_t on_cycle = stuck - waiting.begin();
  for (std::set<size_t> seen; seen.insert(on_cycle).second;) {
    const std::vector<size_t> earlier = body.steps[on_cycle].predecessors();
    on_cycle = *std::ranges::find_if(earlier, [&](size_t step) { return waiting[step] > 0; });
  }
  fail("{}: it depends on its own result, so the graph has a cycle; the model is damaged, so export it again",
       describe(source_of(body.steps[on_cycle])));
}

}  // namespace

void Step::forward(Edges values) {
  role = Role::forward;
  inputs = std::move(values);
}

std::vector<size_t> Step::predecessors() const {
  std::vector<size_t> steps = after;
  for (const Edge input : inputs) steps.push_back(input.step);
  return steps;
}

size_t Body::add(Step step) {
  for (const auto& inner : step.bodies) depth = std::max(depth, inner->depth + 1);
  steps.push_back(std::move(step));
  return steps.size() - 1;
}

Edge Body::origin(Edge edge) const {
  // The count ends a cycle.
  for (size_t count = 0; count < steps.size(); ++count) {
    const Step& step = steps[edge.step];
    if (step.role != Role::forward || edge.port >= std::ssize(step.inputs)) break;
    edge = step.inputs[edge.port];
  }
  return edge;
}

std::string Body::name_of(Edge edge) const {
  const std::string name = printable(steps[edge.step].name);
  return edge.port == 0 ? name : fmt::format("{}:{}", name, edge.port);
}

Ports Body::all_results() const {
  const Ints positions = iota(std::ssize(results));
  return {positions.begin(), positions.end()};
}

std::vector<bool> Body::reachable() const {
  std::vector<bool> reached(steps.size());
  std::vector<size_t> pending = effects;
  for (const Edge result : results) pending.push_back(result.step);
  while (!pending.empty()) {
    const size_t step = pending.back();
    pending.pop_back();
    if (reached[step]) continue;
    reached[step] = true;
    for (const size_t earlier : steps[step].predecessors()) pending.push_back(earlier);
  }
  return reached;
}

Body extract(const Body& body, const Edges& results, const Boundary& boundary) {
  std::map<size_t, size_t> copies;
  std::map<Edge, int64_t> parameters;
  std::vector<size_t> pending;
  const auto follow = [&](Edge edge) {
    if (const std::optional<int64_t> parameter = boundary.parameter_for(edge)) {
      parameters.emplace(edge, *parameter);
    } else {
      pending.push_back(edge.step);
    }
  };
  std::ranges::for_each(results, follow);
  while (!pending.empty()) {
    const size_t step = pending.back();
    pending.pop_back();
    if (!copies.emplace(step, 0).second) continue;
    std::ranges::for_each(body.steps[step].inputs, follow);
    std::ranges::remove_copy_if(body.steps[step].after, std::back_inserter(pending), boundary.leaves_out);
  }

  Body part;
  std::map<int64_t, size_t> parameter_steps;
  for (const auto& [edge, number] : parameters) {
    if (parameter_steps.contains(number)) continue;
    const Step& outer = body.steps[edge.step];
    parameter_steps[number] =
        part.add({.node = outer.node, .name = outer.name, .role = Role::parameter, .number = number});
  }
  for (auto& [step, copy] : copies) copy = part.add(body.steps[step]);
  const auto renumber = [&](Edge& edge) {
    const auto parameter = parameters.find(edge);
    edge = parameter != parameters.end() ? Edge{parameter_steps.at(parameter->second)}
                                         : Edge{copies.at(edge.step), edge.port};
  };
  for (const auto& [step, copy] : copies) {
    Step& inner = part.steps[copy];
    std::ranges::for_each(inner.inputs, renumber);
    std::erase_if(inner.after, boundary.leaves_out);
    for (size_t& earlier : inner.after) earlier = copies.at(earlier);
  }
  part.results = results;
  std::ranges::for_each(part.results, renumber);
  return part;
}

Body sorted(Body body) {
  Body result{{}, body.results, body.effects};
  std::vector<size_t> places(body.steps.size());
  for (const size_t step : order_steps(body)) places[step] = result.add(std::move(body.steps[step]));
  for (Step& step : result.steps) {
    for (Edge& input : step.inputs) input.step = places[input.step];
    for (size_t& earlier : step.after) earlier = places[earlier];
  }
  for (Edge& edge : result.results) edge.step = places[edge.step];
  for (size_t& step : result.effects) step = places[step];
  return result;
}

std::string_view short_name(const Step& step) {
  std::string_view name = step.name;
  while (name.starts_with("PartitionedCall/") || name.starts_with("StatefulPartitionedCall/")) {
    const std::string_view rest = name.substr(name.find('/') + 1);
    if (rest.size() < step.node->name.size()) break;
    name = rest;
  }
  return name;
}

Source source_of(const Step& step) { return {step.index, printable(step.node->op), printable(short_name(step))}; }

}  // namespace kiln::tensorflow
