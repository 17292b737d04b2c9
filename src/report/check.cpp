#include "report/check.h"

#include <algorithm>

#include "driver/summary.h"
#include "report/dataflow.h"
#include "report/table.h"
#include "report/tosa.h"
#include "support/text.h"

namespace kiln {
namespace {

constexpr size_t kMostLines = 8;
constexpr size_t kWidestTranslation = 48;

/// The nodes of one operator.
struct Tally {
  int total = 0;
  int blocked = 0;
  int not_tosa = 0;
  int unexamined = 0;
  int inexact = 0;
  std::vector<std::string> becomes;

  void add(const Json& op) {
    const Json& tosa = op["tosa"];
    ++total;
    blocked += op["compiles"] ? 0 : 1;
    not_tosa += tosa["compatible"] ? 0 : 1;
    unexamined += tosa.value("examined", true) ? 0 : 1;
    inexact += tosa.contains("inexact") ? 1 : 0;
    for (const Json& item : tosa["operators"]) {
      const auto name = item.get<std::string>();
      if (std::ranges::count(becomes, name) == 0) becomes.push_back(name);
    }
  }

  std::string answer(int failed) const {
    if (failed == 0) return "yes";
    return failed == total ? "no" : fmt::format("not {} of them", failed);
  }

  std::string tosa_answer() const {
    if (not_tosa > 0) return answer(not_tosa);
    if (unexamined > 0) return "unknown";
    return inexact > 0 ? "inexact" : "yes";
  }

  std::string translation() const {
    std::string text;
    for (size_t i = 0; i < becomes.size(); ++i) {
      if (text.size() + becomes[i].size() > kWidestTranslation) return fmt::format("{} +{}", text, becomes.size() - i);
      text += (i == 0 ? "" : " ") + becomes[i];
    }
    return text;
  }
};

std::string format_lines(const std::vector<std::string>& lines) {
  std::string text;
  for (size_t i = 0; i < std::min(lines.size(), kMostLines); ++i) text += fmt::format("  {}\n", lines[i]);
  if (lines.size() > kMostLines)
    text += fmt::format("  and {} more, which --json and --html list\n", lines.size() - kMostLines);
  return text;
}

std::string format_tosa(const Json& report) {
  const Json& tosa = report["tosa"];
  const auto name = report["model"].get<std::string>();
  if (tosa["compatible"]) {
    return fmt::format("{} is TOSA 1.0, and needs {}.\n{}", name, format_tosa_needs(tosa),
                       format_lines(format_tosa_warnings(tosa)));
  }
  const bool only_device = std::ranges::all_of(tosa["problems"], [](const Json& problem) {
    return problem["kind"] == "profile" || problem["kind"] == "extension" || problem["kind"] == "level";
  });
  return fmt::format("{} is not TOSA 1.0{}:\n{}", name,
                     only_device ? " for this device; it needs " + format_tosa_needs(tosa) : "",
                     format_lines(format_tosa_problems(tosa)));
}

}  // namespace

Json check_verdicts(Compilation& compilation, const tosa::Device& device) {
  const Imported& imported = compilation.imported();
  const std::vector<Source>& sources = imported.module.sources;
  Json operators = Json::array();
  for (const Source& source : sources) {
    operators.push_back({{"index", source.index}, {"op", source.op}, {"name", source.name}, {"compiles", true}});
  }
  for (const Blocker& blocker : imported.blockers)
    operators[blocker.source].update({{"compiles", false}, {"reason", blocker.reason}});

  Json report = {{"model", compilation.name()}, {"compiles", true}};
  try {
    compilation.plan();
  } catch (const Unsupported& refusal) {
    report.update({{"compiles", false}, {"reason", refusal.what()}});
  }

  const TosaVerdict verdict = judge_tosa(compilation, device);
  std::vector<Json> translations = describe_tosa_operators(verdict, sources.size());
  for (size_t i = 0; i < sources.size(); ++i) operators[i]["tosa"] = std::move(translations[i]);
  report["tosa"] = describe_tosa(verdict, sources, device);
  report["operators"] = std::move(operators);
  return report;
}

Json check_model(Compilation& compilation, const tosa::Device& device) {
  Json report = check_verdicts(compilation, device);
  const Imported& imported = compilation.imported();
  // An object that grows copies its members, so the longest is set aside meanwhile.
  Json operators = std::move(report["operators"]);
  const Dataflow dataflow = trace_dataflow(imported.module);
  for (size_t i = 0; i < operators.size(); ++i) operators[i].update(dataflow.operators[i]);

  // Only the ports are wanted, and a long list of nodes is slow to print and parse.
  const Json summary =
      Json::parse(summarize({imported.format, {{}, {}, imported.module.functions, imported.module.dims}}));
  report.update({{"inputs", summary["inputs"]}, {"outputs", summary["outputs"]}});
  for (size_t i = 0; i < dataflow.outputs.size(); ++i) {
    for (const char* key : {"operator", "input"}) {
      if (dataflow.outputs[i].contains(key)) report["outputs"][i][key] = dataflow.outputs[i][key];
    }
  }
  report["operators"] = std::move(operators);
  return report;
}

std::string format_check(const Json& report) {
  std::map<std::string, Tally> tallies;
  for (const Json& op : report["operators"]) tallies[printable(op["op"].get<std::string>())].add(op);
  std::vector<Row> rows = {{"operator", "nodes", "compiles", "TOSA", "becomes"}};
  for (const auto& [op, tally] : tallies)
    rows.push_back(
        {op, std::to_string(tally.total), tally.answer(tally.blocked), tally.tosa_answer(), tally.translation()});
  const std::string verdict =
      report["compiles"] ? report["model"].get<std::string>() + " compiles." : report["reason"].get<std::string>();
  return fmt::format("{}\n{}{}\n", format_table(rows, "lrlll"), format_tosa(report), verdict);
}

}  // namespace kiln
