#include "report/inspect.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "ir/dim.h"
#include "report/layers.h"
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

std::string format_entry(const Json& entry) {
  return fmt::format("inputs\n{}outputs\n{}", format_ports(entry["inputs"]), format_ports(entry["outputs"]));
}

/// Libraries of earlier versions list neither entries nor dimensions.
std::string format_interface(const Json& summary) {
  const Json entries = summary.value("entries", Json::array());
  const auto with_name = [](const Json& entry) {
    return fmt::format("signature {}\n{}", quote(entry["name"].get<std::string>()), format_entry(entry));
  };
  const std::string text = entries.size() > 1 ? join(entries, "", with_name) : format_entry(summary);
  std::vector<Row> rows;
  for (const Json& dim : summary.value("dims", Json::array())) {
    const auto low = dim["low"].get<int64_t>();
    const auto high = dim["high"].get<int64_t>();
    const std::string values = low == high
                                   ? std::to_string(low)
                                   : fmt::format("{}..{}", low, high == kLargestSymbol ? "" : std::to_string(high));
    rows.push_back({printable(dim["name"].get<std::string>()), low == 0 && high == kLargestSymbol ? "any" : values});
  }
  return rows.empty() ? text : text + "dimensions\n" + format_table(rows, "ll", "  ");
}

/// Operators of one kind that were left for one reason make a line.
std::string format_partitions(const Json& summary) {
  if (!summary.contains("partitions")) return "";
  const Json& partitions = summary["partitions"];
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> kinds;
  for (const Json& left : partitions["left"]) {
    const Json& node = summary["nodes"].at(left["node"].get<size_t>());
    kinds[{node["op"], left["reason"]}].push_back(node["index"].dump());
  }
  std::vector<Row> rows;
  for (const auto& [kind, nodes] : kinds) {
    rows.push_back({printable(kind.first),
                    "node " + nodes[0] + (nodes.size() > 1 ? fmt::format(" and {} more", nodes.size() - 1) : ""),
                    printable(kind.second)});
  }
  return fmt::format("\n{} for {}, with {}; {} left to Tensorkiln's kernels\n{}",
                     counted(partitions["count"], "partition"), printable(partitions["backend"].get<std::string>()),
                     counted(partitions["operators_offloaded"], "operator"), partitions["operators_left"].dump(),
                     format_table(rows, "lll", "  "));
}

/// Only where there is a device, and so a choice.
std::string format_placement(const Json& summary) {
  if (!summary.contains("uses_device")) return "";
  std::vector<Row> rows = {{"node", "operators", "on", "work", "result"}};
  const auto add = [&](const Json& layer, const std::string& place) {
    const LayerNames names = name_layer(layer["nodes"]);
    rows.push_back({names.node, names.operators, place, format_flops(layer["flops"]), names.result});
  };
  for (const Json& layer : layers_of(summary)) {
    if (!layer.contains("layers")) add(layer, "cpu");
    for (const Json& inner : layer.value("layers", Json::array()))
      add(inner, printable(summary["partitions"]["backend"].get<std::string>()));
  }
  return "\n" + format_table(rows, "rllrl");
}

std::string format_work(const Json& summary) {
  if (!summary.contains("uses_device"))
    return format_flops(summary["flops"]) + (summary.contains("partitions") ? ", besides what is offloaded" : "");
  const double offloaded = summary["partitions"]["flops"];
  const double all = offloaded + summary["flops"].get<double>();
  return fmt::format("{}, of which {:.1f}% on the device", format_flops(all), 100 * offloaded / std::max(all, 1.0));
}

}  // namespace

std::string format_target(const Json& summary) {
  if (summary.contains("variants")) {
    // A fallback has the target of the variant that it stands in for.
    std::vector<std::string> targets;
    for (const Json& variant : summary["variants"]) {
      if (std::string target = format_target(variant); std::ranges::count(targets, target) == 0)
        targets.push_back(std::move(target));
    }
    return join(targets, ", ");
  }
  const Json& target = summary["target"];
  return fmt::format("{} ({})", printable(target[target["name"] == "host" ? "cpu" : "name"].get<std::string>()),
                     target["vectors"].get<std::string>());
}

std::string format_summary(const Json& summary) {
  std::vector<Row> operators;
  for (const auto& [name, count] : summary["operators"].items()) operators.push_back({printable(name), count.dump()});
  const std::string text =
      fmt::format("{}operators\n{}\n", format_interface(summary), format_table(operators, "lr", "  "));
  if (!summary.contains("target")) return text + "This model does not compile; `kiln check` says why.\n";
  std::vector<Row> rows = {
      {"target", format_target(summary)},
      {"executor", summary.value("executor", "static")},
      {"work", format_work(summary)},
      {"weights", format_bytes(summary["weight_bytes"])},
      {"scratch", format_bytes(summary["scratch_bytes"])},
      {"state", format_bytes(summary["state_bytes"])},
      {"kernels", fmt::format("{}, in {} launches", summary["kernels"].dump(), summary["launches"].size())}};
  if (summary.contains("parameters")) rows.push_back({"parameters", summary["parameters"].dump()});
  return text + format_table(rows, "ll") + format_placement(summary) + format_partitions(summary);
}

Json describe_origin(const Library& library) {
  const Library::Parts& parts = library.parts();
  return {{"kernels", parts.code.kernel_objects.size()},
          {"kernels_generated", parts.origin.kernels_generated},
          {"cached", parts.origin.cached}};
}

}  // namespace kiln
