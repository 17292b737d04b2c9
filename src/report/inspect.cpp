#include "report/inspect.h"

#include <fmt/core.h>

#include "report/table.h"
#include "support/text.h"

namespace kiln {
namespace {

std::string format_ports(const Json& ports) {
  std::vector<Row> rows;
  for (const Json& port : ports) {
    const std::string shape = join(
        port["shape"], ", ", [](const Json& dim) { return dim.is_string() ? dim.get<std::string>() : dim.dump(); });
    Row row = {printable(port["name"].get<std::string>()),
               fmt::format("{}[{}]", port["dtype"].get<std::string>(), shape), "", ""};
    if (!port["alias"].get<std::string>().empty()) row[2] = "also " + quote(port["alias"].get<std::string>());
    if (port["scale"] != 0)
      row[3] = fmt::format("scale {:.6g}, zero point {}", port["scale"].get<double>(), port["zero_point"].dump());
    rows.push_back(std::move(row));
  }
  return format_table(rows, "llll", "  ");
}

}  // namespace

std::string format_target(const Json& summary) {
  const Json& target = summary["target"];
  return fmt::format("{} ({})", printable(target[target["name"] == "host" ? "cpu" : "name"].get<std::string>()),
                     target["vectors"].get<std::string>());
}

std::string format_summary(const Json& summary) {
  std::vector<Row> operators;
  for (const auto& [name, count] : summary["operators"].items()) operators.push_back({printable(name), count.dump()});
  const std::string text = fmt::format("inputs\n{}outputs\n{}operators\n{}\n", format_ports(summary["inputs"]),
                                       format_ports(summary["outputs"]), format_table(operators, "lr", "  "));
  if (!summary.contains("target")) return text + "This model does not compile; `kiln check` says why.\n";
  return text +
         format_table(
             {{"target", format_target(summary)},
              {"work", format_flops(summary["flops"])},
              {"weights", format_bytes(summary["weight_bytes"])},
              {"scratch", format_bytes(summary["scratch_bytes"])},
              {"state", format_bytes(summary["state_bytes"])},
              {"kernels", fmt::format("{}, in {} launches", summary["kernels"].dump(), summary["launches"].size())}},
             "ll");
}

}  // namespace kiln
