#include "driver/tosa_verdict.h"

#include <algorithm>

#include "import/tflite/import.h"
#include "import/tflite/listing.h"
#include "import/tosa/import.h"
#include "support/text.h"
#include "tosa/flatbuffer.h"
#include "tosa/validate.h"

namespace kiln {
namespace {

constexpr const char* kCutRemedy = "run it outside the device: cut the model around it with --inputs and --outputs";

std::optional<int64_t> culprit(const Provenance& provenance) {
  return provenance.empty() ? std::nullopt : std::optional(provenance.back());
}

/// Importers and the legaliser write "REASON; REMEDY".
TosaProblem split_problem(std::optional<int64_t> source, std::string kind, const std::string& text) {
  const size_t end = text.find("; ");
  return {source, std::move(kind), text.substr(0, end), end == std::string::npos ? kCutRemedy : text.substr(end + 2)};
}

TosaProblem custom_problem(int64_t source) {
  return {source, "custom", "it is a custom operator, and needs the device's own implementation", kCutRemedy};
}

/// What the module's nodes say about their sources.
struct Census {
  std::set<int64_t> present;
  std::set<int64_t> stood_in_for;
  std::set<int64_t> custom;

  void take(const Module& module) {
    std::set<std::string_view> variables;
    for (const StateVariable& variable : module.state) variables.insert(variable.name);
    for (const Function& function : module.functions) take(function.body, variables);
  }

  void take(const Graph& graph, const std::set<std::string_view>& variables) {
    for (const Node& node : graph.nodes()) {
      present.insert(node.provenance.begin(), node.provenance.end());
      // An importer's stand-in reads a variable that does not exist.
      const bool is_stand_in = node.op == Op::read_state && !variables.contains(node.attrs<StateAttrs>().name);
      if (is_stand_in) stood_in_for.insert(node.provenance.begin(), node.provenance.end());
      if (node.op == Op::custom) custom.insert(node.provenance.begin(), node.provenance.end());
      for (const Graph& region : node.regions) take(region, variables);
    }
  }
};

class Judge {
 public:
  Judge(Compilation& compilation, const tosa::Device& device)
      : compilation_(compilation), module_(compilation.imported().module), device_(device) {}

  TosaVerdict run() && {
    tosa::is_flatbuffer(compilation_.file().content) ? judge_as_stored() : judge_module();
    explain_custom_operators();
    std::ranges::stable_sort(verdict_.problems, {}, &TosaProblem::source);
    const auto words = [](const TosaProblem& problem) { return std::tie(problem.source, problem.reason); };
    verdict_.problems.erase(std::ranges::unique(verdict_.problems, {}, words).begin(), verdict_.problems.end());
    return std::move(verdict_);
  }

 private:
  bool is_tflite() const { return tflite::is_model(compilation_.file().content); }

  /// A model that is TOSA already needs what its own operators do, whether or not they import.
  void judge_as_stored() {
    std::vector<Source> sources;
    tosa::Graph graph = tosa::read_selection(compilation_.file().content, compilation_.options().selection, sources);
    add_foreign_operators(graph.main);
    add({std::move(graph)});
  }

  void add_foreign_operators(const tosa::Block& block) {
    for (const tosa::Operator& op : block.operators) {
      if (op.opcode == tosa::Opcode::custom) verdict_.problems.push_back(custom_problem(op.provenance.back()));
      if (op.opcode == tosa::Opcode::stand_in)
        verdict_.problems.push_back(split_problem(op.provenance.back(), "import", op.attributes.implementation));
      for (const tosa::Block& region : op.regions) add_foreign_operators(region);
    }
  }

  void judge_module() {
    census_.take(module_);
    add_importers_blockers();
    for (const Function& function : module_.functions) judge(function);
  }

  void add_importers_blockers() {
    for (const Blocker& blocker : compilation_.importers_blockers()) {
      missing_.insert(blocker.source);
      verdict_.problems.push_back(split_problem(blocker.source, "import", blocker.reason));
    }
    if (missing_.empty()) return;
    // TFLite stores every tensor's type. Other importers pass over a node whose operands' types are lost.
    for (int64_t source = 0; source < std::ssize(module_.sources); ++source) {
      const bool is_absent =
          census_.stood_in_for.contains(source) || !(census_.present.contains(source) || is_tflite());
      if (is_absent && missing_.insert(source).second) verdict_.unexamined.insert(source);
    }
  }

  void judge(const Function& function) {
    try {
      add(&function == module_.functions.data()
              ? tosa::legalize(module_, missing_)
              : tosa::legalize({module_.sources, module_.state, {function}, module_.dims}, missing_));
    } catch (const Error& error) {
      // The model imported, so this must not take away the answer to whether it compiles.
      verdict_.problems.push_back({std::nullopt, "inexpressible", fmt::format("legalising failed: {}", error.what()),
                                   "check it in parts with --inputs and --outputs"});
    }
  }

  void add(tosa::Legalized legalized) {
    for (const tosa::Obstacle& obstacle : legalized.obstacles)
      verdict_.problems.push_back(split_problem(culprit(obstacle.provenance), "inexpressible", obstacle.reason));
    const tosa::Validation validation = tosa::validate(legalized.graph, device_);
    for (const tosa::Fault& fault : validation.faults)
      verdict_.problems.push_back(
          {culprit(fault.provenance), std::string(name_of(fault.kind)), fault.reason, fault.remedy});
    verdict_.needs.profiles.insert(validation.needs.profiles.begin(), validation.needs.profiles.end());
    verdict_.needs.extensions.insert(validation.needs.extensions.begin(), validation.needs.extensions.end());
    verdict_.needs.level = std::max(verdict_.needs.level, validation.needs.level);
    std::ranges::move(legalized.inexact, std::back_inserter(verdict_.inexact));
    std::ranges::move(legalized.notes, std::back_inserter(verdict_.notes));
    verdict_.graphs.push_back(std::move(legalized.graph));
  }

  /// Why a custom operator did not become TOSA is of no use to whoever must supply it.
  void explain_custom_operators() {
    if (verdict_.problems.empty()) return;
    const std::set<std::string> names =
        is_tflite() ? tflite::custom_operator_names(compilation_.file().content) : std::set<std::string>();
    for (TosaProblem& problem : verdict_.problems) {
      if (!problem.source || (problem.kind != "import" && problem.kind != "inexpressible")) continue;
      const int64_t source = *problem.source;
      if (census_.custom.contains(source) || names.contains(module_.sources[source].op))
        problem = custom_problem(source);
    }
  }

  Compilation& compilation_;
  const Module& module_;
  const tosa::Device& device_;
  Census census_;
  std::set<int64_t> missing_;
  TosaVerdict verdict_;
};

}  // namespace

TosaVerdict judge_tosa(Compilation& compilation, const tosa::Device& device) {
  return Judge(compilation, device).run();
}

}  // namespace kiln
