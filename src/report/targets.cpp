#include "report/targets.h"

#include "codegen/resolve_target.h"
#include "offload/vulkan/devices.h"
#include "report/table.h"
#include "support/text.h"
#include "target/arm_cpus.h"

namespace kiln {
namespace {

Json describe_named(std::string_view name) {
  const Target target = codegen::resolve_target(name);
  Json features = Json::array();
  for (const Feature& feature : target.features) features.push_back(feature.name);
  return {{"name", name},
          {"arch", name_of(target.arch)},
          {"cpu", target.cpu},
          {"in_order", target.core.in_order},
          {"features", features}};
}

std::string words(const Json& list) { return join(list.get<std::vector<std::string>>(), " "); }

std::string format_cluster(const Json& cluster) {
  std::string text = printable(cluster["name"].get<std::string>());
  if (!cluster["cores"].empty()) text = fmt::format("{} x {}", cluster["cores"].size(), text);
  if (cluster["megahertz"] != 0) text += fmt::format(", {} MHz", cluster["megahertz"].dump());
  for (const int level : {1, 2}) {
    const int64_t bytes = cluster[fmt::format("level{}_bytes", level)];
    if (bytes != 0) text += fmt::format(", L{} {} KiB", level, bytes >> 10);
  }
  return text;
}

Json describe_devices() {
  Json devices = Json::array();
  for (const vulkan::DeviceFacts& device : vulkan::list_devices()) {
    devices.push_back({{"index", devices.size()},
                       {"name", device.name},
                       {"kind", device.kind},
                       {"vulkan", device.version},
                       {"usable", device.is_usable},
                       {"chosen", device.is_chosen}});
  }
  return devices;
}

std::string format_devices(const Json& report) {
  if (!report.contains("devices")) return "";
  std::vector<Row> rows;
  for (const Json& device : report["devices"]) {
    std::string use = device["chosen"] ? "--offload vulkan runs here"
                                       : "KILN_VISIBLE_DEVICES=" + device["index"].dump() + " chooses it";
    if (!device["usable"]) use = "it lacks Vulkan 1.1 or a compute queue";
    rows.push_back({device["index"].dump(), printable(device["name"].get<std::string>()), device["kind"],
                    "Vulkan " + device["vulkan"].get<std::string>(), use});
  }
  return "\nVulkan devices\n" + (rows.empty() ? "  none\n" : format_table(rows, "rllll", "  "));
}

}  // namespace

Json describe_targets(Place& place) {
  const DetectedCpu cpu = place.cpu();
  Json clusters = Json::array();
  for (const Cluster& cluster : cpu.clusters) {
    clusters.push_back({{"name", cluster.name},
                        {"cores", cluster.cores},
                        {"megahertz", cluster.kilohertz / 1000},
                        {"level1_bytes", cluster.caches.level1},
                        {"level2_bytes", cluster.caches.level2}});
  }
  Json cpus = Json::array();
  for (const char* level : {"x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4", "aarch64", "armv7"})
    cpus.push_back(describe_named(level));
  for (const ArmCpu& known : arm_cpus()) cpus.push_back(describe_named(known.name));
  Json known_boards = Json::array();
  for (const Board& board : boards()) {
    known_boards.push_back(describe_named(board.name));
    known_boards.back()["description"] = board.description;
  }
  const Json detected = {{"on", place.name()},        {"emulated", place.is_emulated()},
                         {"arch", name_of(cpu.arch)}, {"clusters", clusters},
                         {"features", cpu.features},  {"target", codegen::target_name_for(cpu)}};
  Json report = {{"detected", detected}, {"cpus", cpus}, {"boards", known_boards}};
  if (place.is_local()) report["devices"] = describe_devices();
  return report;
}

std::string format_targets(const Json& report) {
  const Json& detected = report["detected"];
  std::vector<Row> facts = {{"system", detected["arch"]}};
  const Json& clusters = detected["clusters"];
  for (size_t i = 0; i < clusters.size(); ++i) {
    const char* size = i == 0 ? "big cores" : i + 1 == clusters.size() ? "little cores" : "middle cores";
    facts.push_back({clusters.size() == 1 ? "cores" : size, format_cluster(clusters[i])});
  }
  facts.push_back(
      {"features", detected["features"].empty() ? "none that the kernels use" : words(detected["features"])});
  facts.push_back({"--target", detected["target"]});

  std::vector<Row> cpus;
  for (const Json& cpu : report["cpus"])
    cpus.push_back({cpu["name"], cpu["arch"], cpu["in_order"] ? "in order" : "", words(cpu["features"])});
  std::vector<Row> known_boards;
  for (const Json& board : report["boards"])
    known_boards.push_back({board["name"], board["arch"], board["cpu"], board["description"]});
  const std::string place = detected["on"] == "local" ? "this machine" : printable(detected["on"].get<std::string>());
  return fmt::format(
      "{}{}\n{}\nCPUs\n{}\nboards\n{}\nAdd {} to an Arm CPU or board for a 32-bit system. LLVM's other CPU names work "
      "too.\n",
      place, detected["emulated"] ? ", emulated" : "", format_table(facts, "ll", "  ") + format_devices(report),
      format_table(cpus, "llll", "  "), format_table(known_boards, "llll", "  "), kArmhfSuffix);
}

}  // namespace kiln
