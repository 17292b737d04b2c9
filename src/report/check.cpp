#include "report/check.h"

#include "driver/summary.h"
#include "report/table.h"
#include "support/text.h"

namespace kiln {

Json check_model(Compilation& compilation) {
  const Imported& imported = compilation.imported();
  Json operators = Json::array();
  for (const Source& source : imported.module.sources) {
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
  report["operators"] = operators;
  const Json summary = Json::parse(summarize(imported, nullptr));
  report.update({{"inputs", summary["inputs"]}, {"outputs", summary["outputs"]}});
  return report;
}

std::string format_check(const Json& report) {
  std::map<std::string, std::pair<int, int>> total_and_blocked;
  for (const Json& op : report["operators"]) {
    auto& [total, blocked] = total_and_blocked[printable(op["op"].get<std::string>())];
    ++total;
    blocked += op["compiles"] ? 0 : 1;
  }
  std::vector<Row> rows = {{"operator", "nodes", "compiles"}};
  for (const auto& [op, counts] : total_and_blocked) {
    const auto [total, blocked] = counts;
    const std::string refusal = blocked == total ? "no" : fmt::format("not {} of them", blocked);
    rows.push_back({op, std::to_string(total), blocked == 0 ? "yes" : refusal});
  }
  const std::string verdict =
      report["compiles"] ? report["model"].get<std::string>() + " compiles." : report["reason"].get<std::string>();
  return format_table(rows, "lrl") + "\n" + verdict + "\n";
}

}  // namespace kiln
