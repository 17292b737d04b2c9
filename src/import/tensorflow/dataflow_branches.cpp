#include <algorithm>
#include <numeric>

#include "import/tensorflow/dataflow.h"

namespace kiln::tensorflow {
namespace {

/// That the Switch nodes on a predicate take one of their ports.
using Outcome = std::pair<Edge, int64_t>;

/// What must all hold for a step to run.
using Guard = std::set<Outcome>;

class BranchFinder {
 public:
  BranchFinder(Body& body, int level)
      : body_(body),
        level_(level),
        guards_(body.steps.size()),
        costly_(body.steps.size()),
        leaders_(body.steps.size()) {
    std::iota(leaders_.begin(), leaders_.end(), 0);
    for (size_t step = 0; step < body.steps.size(); ++step) {
      guards_[step] = find_guard(body.steps[step]);
      group(step);
    }
  }

  void nest_outermost() {
    // Merges that share work become one branch step. Others stay apart, since one may feed another.
    std::map<std::pair<size_t, Edge>, std::vector<size_t>> conditionals;
    for (size_t index = 0; index < guards_.size(); ++index) {
      Step& step = body_.steps[index];
      if (!is_merge(step) || !guards_[index].empty()) continue;
      if (const std::optional<Edge> predicate = find_decider(step))
        conditionals[{leader(index), *predicate}].push_back(index);
    }
    std::vector<Step> nested;
    for (const auto& [key, merges] : conditionals) nested.push_back(nest(key.second, merges));
    auto next = nested.begin();
    for (const auto& [key, merges] : conditionals) {
      const size_t added = body_.add(std::move(*next++));
      for (int64_t i = 0; i < std::ssize(merges); ++i)
        body_.steps[merges[i]].forward({{added, 2 * i}, {added, 2 * i + 1}});
    }
  }

 private:
  Edge predicate_of(const Step& step) const { return body_.origin(step.inputs[1]); }

  Guard guard_of(Edge edge) const {
    Guard guard = guards_[edge.step];
    if (is_switch(body_.steps[edge.step])) guard.emplace(predicate_of(body_.steps[edge.step]), edge.port);
    return guard;
  }

  Guard find_guard(const Step& step) {
    Guard guard;
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      Guard own = guard_of(step.inputs[i]);
      if (is_merge(step) && i > 0) {
        std::erase_if(guard, [&](const Outcome& outcome) { return !own.contains(outcome); });
      } else {
        guard.merge(own);
      }
    }
    // A Merge runs even if what it comes after is dead.
    for (const size_t earlier : is_merge(step) ? std::vector<size_t>{} : step.after)
      guard.insert(guards_[earlier].begin(), guards_[earlier].end());
    if (is_switch(step)) switches_.emplace(predicate_of(step), step.node);
    return guard;
  }

  size_t leader(size_t step) {
    while (leaders_[step] != step) step = leaders_[step] = leaders_[leaders_[step]];
    return step;
  }

  /// Joins a step with the guarded work that it depends on. Pivots and constants can be copied, so they join nothing.
  void group(size_t index) {
    const Step& step = body_.steps[index];
    if (guards_[index].empty() && !is_merge(step)) return;
    costly_[index] = step.role != Role::forward && !is_switch(step) && !step.is("Const");
    for (const size_t earlier : step.predecessors()) {
      if (guards_[earlier].empty() || !costly_[earlier]) continue;
      costly_[index] = true;
      leaders_[leader(earlier)] = leader(index);
    }
  }

  int64_t port_count(Edge predicate) const {
    const auto* count = find_attribute<int64_t>(*switches_.at(predicate), "num_outs");
    return count != nullptr ? *count : 2;
  }

  /// The position of the Merge's one input that is alive on that outcome.
  std::optional<int64_t> live_input(const Step& merge, const Outcome& outcome) const {
    const auto is_live = [&](Edge input) { return guard_of(input).contains(outcome); };
    if (std::ranges::count_if(merge.inputs, is_live) != 1) return std::nullopt;
    return std::ranges::find_if(merge.inputs, is_live) - merge.inputs.begin();
  }

  /// The predicate of which each outcome leaves one input alive.
  std::optional<Edge> find_decider(const Step& merge) const {
    if (merge.inputs.empty()) return std::nullopt;
    for (const auto& [predicate, taken] : guard_of(merge.inputs[0])) {
      bool decides = port_count(predicate) == std::ssize(merge.inputs);
      for (int64_t port = 0; decides && port < port_count(predicate); ++port)
        decides = live_input(merge, {predicate, port}).has_value();
      if (decides) return predicate;
    }
    return std::nullopt;
  }

  /// Each Merge has two results: its value, and which input that was.
  Body extract_branch(const Outcome& outcome, const std::vector<size_t>& merges, Step& outer) const {
    const auto is_inside = [&](size_t step) { return guards_[step].contains(outcome); };
    const auto parameter_for = [&](Edge edge) -> std::optional<int64_t> {
      if (is_inside(edge.step)) return std::nullopt;
      const Step& step = body_.steps[edge.step];
      if (is_switch(step) && predicate_of(step) == outcome.first) {
        outer.after.insert(outer.after.end(), step.after.begin(), step.after.end());
        edge = step.inputs[0];
      }
      const int64_t position = std::find(outer.inputs.begin() + 1, outer.inputs.end(), edge) - outer.inputs.begin();
      if (position == std::ssize(outer.inputs)) outer.inputs.push_back(edge);
      return position - 1;
    };
    const auto leaves_out = [&](size_t step) {
      if (is_inside(step)) return false;
      const std::vector<size_t> earlier =
          is_switch(body_.steps[step]) ? body_.steps[step].predecessors() : std::vector{step};
      outer.after.insert(outer.after.end(), earlier.begin(), earlier.end());
      return true;
    };
    Ints positions;
    Edges values;
    for (const size_t merge : merges) {
      positions.push_back(*live_input(body_.steps[merge], outcome));
      values.push_back(body_.steps[merge].inputs[positions.back()]);
    }
    Body branch = extract(body_, values, {parameter_for, leaves_out});
    values = std::exchange(branch.results, {});
    for (size_t i = 0; i < merges.size(); ++i) {
      branch.results.push_back(values[i]);
      branch.results.push_back({branch.add({.node = outer.node, .role = Role::number, .number = positions[i]})});
    }
    return nest_dataflow(std::move(branch), level_ + 1);
  }

  Step nest(Edge predicate, const std::vector<size_t>& merges) const {
    const Step& first = body_.steps[merges[0]];
    const bool is_choice = switches_.at(predicate)->op == "_SwitchN";
    Step step{first.node, first.name, first.index, is_choice ? Role::choice : Role::branch, {predicate}};
    for (int64_t i = 0; i < port_count(predicate); ++i) {
      // The second port of a Switch is the true one.
      Body branch = extract_branch({predicate, is_choice ? i : 1 - i}, merges, step);
      step.bodies.push_back(std::make_shared<const Body>(std::move(branch)));
    }
    return step;
  }

  Body& body_;
  int level_;
  std::vector<Guard> guards_;
  std::vector<bool> costly_;
  std::vector<size_t> leaders_;              // A union-find forest.
  std::map<Edge, const NodeDef*> switches_;  // One for each predicate.
};

}  // namespace

void nest_branches(Body& body, int level) {
  if (std::ranges::any_of(body.steps, is_merge)) BranchFinder(body, level).nest_outermost();
}

}  // namespace kiln::tensorflow
