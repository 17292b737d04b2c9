#include "import/tensorflow/translator.h"

#include <algorithm>

#include "import/common/constants.h"
#include "import/tensorflow/dataflow.h"
#include "import/tensorflow/hints.h"
#include "import/tensorflow/lowerings.h"
#include "support/text.h"

namespace kiln::tensorflow {
namespace {

/// A loop's body is traced a few times, and so nesting multiplies. This bounds the work.
constexpr size_t kMostTranslatedSteps = size_t{1} << 23;
/// How long a chain of variables can be, each initialised from the one before.
constexpr int kDeepestInitializers = 16;

Causes joined(Causes a, const Causes& b) {
  a.add(b);
  return a;
}

/// As many results as the task can be asked for.
Items missing_results(const Task& task, const Causes& causes) {
  constexpr int64_t kMostResults = 1 << 16;
  return Items(task.results.empty() ? 0 : std::min(*task.results.rbegin(), kMostResults) + 1, Missing{causes});
}

void name_values(Builder& b, const Step& step, const Items& results) {
  // The results of TensorFlow 1's conditionals and loops get their names from the steps after them.
  if (!step.bodies.empty() && is_one_of(step.node->op, {"Merge", "RefMerge", "LoopCond"})) return;
  for (size_t port = 0; port < results.size(); ++port) {
    const auto* operand = std::get_if<Operand>(&results[port]);
    if (operand == nullptr || !b.graph().name(operand->value).empty()) continue;
    b.graph().set_name(operand->value, printable(port == 0 ? step.name : fmt::format("{}:{}", step.name, port)));
  }
}

}  // namespace

Items Translator::run(Builder& b, const Body& body, const Items& arguments, const Ports& wanted) {
  std::vector<Items> results(body.steps.size());
  const auto fetch = [&](const Edges& edges, const Ports& positions) {
    Items items(edges.size());
    for (const int64_t position : positions) {
      if (position >= std::ssize(edges)) continue;
      const auto [step, port] = edges[position];
      if (port >= std::ssize(results[step]))
        fail("{}: it has no result {}", describe(source_of(body.steps[step])), port);
      items[position] = results[step][port];
    }
    return items;
  };
  for (const Task& task : demands_.of(body, wanted).tasks) {
    const Step& step = body.steps[task.step];
    require(++step_count_ <= kMostTranslatedSteps, "the model's loops and calls nest too much; compile it in parts");
    Items inputs = step.role == Role::parameter ? Items{arguments.at(step.number)} : fetch(step.inputs, task.inputs);
    results[task.step] = in_context([&] { return describe(source_of(step)); },
                                    [&] { return translate(b, step, task, std::move(inputs)); });
    if (&body == outermost_) name_values(b, step, results[task.step]);
  }
  return fetch(body.results, wanted);
}

Items Translator::run_outermost(Builder& b, const Body& body, const Items& arguments) {
  outermost_ = &body;
  return read_references(b, run(b, body, arguments, body.all_results()));
}

Items Translator::translate(Builder& b, const Step& step, const Task& task, Items inputs) {
  if (step.role == Role::parameter || step.role == Role::forward) return inputs;
  if (step.role == Role::number) return {Operand{b.scalar(DType::i32, static_cast<double>(step.number))}};
  if (step.role == Role::damaged) throw Error(step.fault);
  Site site(b, *this, step, task, std::move(inputs));
  const bool is_data = step.is("Const") || step.is("ReadVariableOp") || is_variable(*step.node);
  site.set_provenance(is_data ? Provenance{} : Provenance{source_number(step)});
  try {
    if (step.role == Role::loop) return translate_loop(site);
    return step.role == Role::operation ? translate_operation(site) : translate_branches(site);
  } catch (const Unsupported& reason) {
    const Causes causes = block(step, reason.what());
    return step.role == Role::operation ? skip(site, causes) : run_blind(site, causes);
  }
}

Items Translator::translate_operation(Site& site) {
  const Handler* handler = find_handler(site.op());
  if (handler == nullptr && !has_lowering(site.op())) refuse_operation(site.op());
  const bool takes_variable = handler != nullptr && handler->first >= FirstInput::read && !site.inputs.empty();
  const Item first = takes_variable ? site.inputs[0] : Item();
  site.inputs = read_references(site, site.inputs);
  if (takes_variable) site.inputs[0] = first;
  if (handler == nullptr) return translate_plain(site);

  require(handler->input_count == kAnyNumber || handler->input_count == site.inputs.size(), "it has {}, but takes {}",
          counted(site.inputs.size(), "input"), handler->input_count);
  const auto* handle = std::get_if<Handle>(&first);
  const bool has_effect = handler->first == FirstInput::written || site.step.is("Assert");
  if (!causes_of(site.inputs).empty() || (handle != nullptr && !variables_.causes(*handle).empty()) ||
      (has_effect && !blind_.empty()))
    return skip(site, {});
  Items results = handler->translate(site);
  site.attributes.check_all_read();
  return results;
}

Items Translator::translate_plain(Site& site) {
  const Causes causes = causes_of(site.inputs);
  Operands operands;
  for (size_t i = 0; i < site.inputs.size(); ++i) {
    const auto* missing = std::get_if<Missing>(&site.inputs[i]);
    if (missing != nullptr && !missing->stand_in) return skip(site, {});
    operands.push_back(missing != nullptr ? *missing->stand_in : site.operand(i));
  }
  Items results;
  try {
    for (const Operand& result : lower_operation(site, *site.step.node, operands))
      results.push_back(causes.empty() ? Item(result) : Missing{causes, result});
  } catch (const Unsupported&) {
    throw;
  } catch (const Error&) {
    if (causes.empty()) throw;
    return skip(site, {});  // A stand-in's shape is a guess, so what follows from it is not held against the model.
  }
  return results;
}

Items Translator::skip(Site& site, const Causes& own) {
  const Causes inherited = joined(causes_of(site.inputs), blind_);
  Causes causes = joined(own, inherited);
  const Handler* handler = find_handler(site.op());
  const auto* handle = site.inputs.empty() ? nullptr : std::get_if<Handle>(site.inputs.data());
  const bool is_unknown = handler == nullptr && !has_lowering(site.op());
  const bool writes = handler != nullptr && handler->first == FirstInput::written;
  if (handle != nullptr && (writes || (is_unknown && !site.step.has_users))) variables_.spoil(*handle, causes);
  if (handle != nullptr) causes = joined(causes, variables_.causes(*handle));
  const bool is_effect = site.task.results.empty() && !writes;
  if (is_effect && (inherited.empty() || !drops_missing_checks)) blocked_effects_.add(causes);

  Items results = missing_results(site.task, causes);
  for (int64_t port = 0; uses_stand_ins && port < std::ssize(results); ++port)
    std::get<Missing>(results[port]).stand_in = stand_in_for(site, *site.step.node, port);
  return results;
}

Items Translator::run_blind(Site& site, Causes causes) {
  Items arguments(site.inputs.begin() + (site.step.role == Role::loop ? 0 : 1), site.inputs.end());
  causes = joined(causes, causes_of(arguments));
  for (Item& argument : arguments) {
    if (!std::holds_alternative<Handle>(argument)) argument = Missing{causes};
  }
  Graph scratch = site.graph().new_region();
  Builder b(scratch);
  const Causes outer = std::exchange(blind_, joined(blind_, causes));
  try {
    for (const auto& body : site.step.bodies) {
      const bool is_condition = site.step.role == Role::loop && &body == &site.step.bodies.front();
      causes = joined(causes, causes_of(run(b, *body, arguments, is_condition ? Ports{0} : site.task.results)));
    }
  } catch (const Error&) {
    blind_ = outer;
    throw;
  }
  blind_ = outer;
  return missing_results(site.task, causes);
}

Items Translator::read_references(Builder& b, Items items) {
  for (Item& item : items) {
    if (const auto* handle = std::get_if<Handle>(&item); handle != nullptr && handle->is_reference)
      item = variables_.read(b, *handle);
  }
  return items;
}

std::optional<Tensor> Translator::evaluate(Edge edge) const {
  if (level_ >= kDeepestInitializers) return std::nullopt;
  const Body body = upstream_of(whole_, edge);
  Translator inner(model_, whole_, level_ + 1);
  variables_.share_index_with(inner.variables_);
  Graph graph;
  Builder b(graph);
  const Item item = inner.run_outermost(b, body, {})[0];
  const auto* operand = std::get_if<Operand>(&item);
  return operand != nullptr ? evaluate_constant(graph, operand->value) : std::nullopt;
}

int64_t Translator::source_number(const Step& step) {
  const auto [entry, is_new] = source_numbers_.try_emplace({step.node, step.name}, std::ssize(sources_));
  if (is_new) sources_.push_back(source_of(step));
  return entry->second;
}

Causes Translator::block(const Step& step, const std::string& reason) {
  const int64_t source = source_number(step);
  reasons_.try_emplace(source, reason);
  return Causes(source);
}

bool Translator::is_behind(const Step& step, const std::set<int64_t>& blocked) const {
  const auto source = source_numbers_.find({step.node, step.name});
  if (step.role != Role::forward && step.role != Role::parameter && source != source_numbers_.end() &&
      blocked.contains(source->second))
    return true;
  return std::ranges::any_of(step.bodies, [&](const auto& body) {
    return std::ranges::any_of(body->steps, [&](const Step& inner) { return is_behind(inner, blocked); });
  });
}

Body upstream_of(const Body& whole, Edge edge) {
  return nest_dataflow(extract(whole, {edge}, {[](Edge) { return std::nullopt; }, [](size_t) { return false; }}));
}

}  // namespace kiln::tensorflow
