#include "target/detect.h"

#include <fmt/core.h>
#include <glob.h>

#include <algorithm>
#include <fstream>
#include <sstream>

#include "support/text.h"
#include "target/arm_cpus.h"

namespace kiln {
namespace {

using Fields = std::map<std::string, std::string>;
using Reader = std::function<std::string(const std::string& path)>;

std::string read_text(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

/// Decimal or hexadecimal, and 0 if there is none.
int64_t leading_number(const std::string& text) { return std::strtoll(text.c_str(), nullptr, 0); }

std::string core_folder(int64_t core) { return fmt::format("/sys/devices/system/cpu/cpu{}/", core); }

Caches read_caches(const Reader& read, int64_t core, Caches caches) {
  for (int index = 0; index < 4; ++index) {
    const std::string folder = fmt::format("{}cache/index{}/", core_folder(core), index);
    const int64_t level = leading_number(read(folder + "level"));
    const int64_t kibibytes = std::min<int64_t>(leading_number(read(folder + "size")), INT32_MAX);
    if (kibibytes <= 0 || read(folder + "type").starts_with("Instruction")) continue;
    if (level == 1) caches.level1 = kibibytes << 10;
    if (level == 2) caches.level2 = kibibytes << 10;
  }
  return caches;
}

/// The fields of each processor. Old Arm kernels list the processors first, and then one set of fields for all.
std::vector<Fields> parse_cpuinfo(const std::string& text) {
  std::vector<Fields> processors;
  for (const std::string& line : split(text, "\n")) {
    const size_t colon = line.find(':');
    if (colon == std::string::npos) continue;
    const std::string key = join(split(line.substr(0, colon), " \t"), " ");
    if (key == "processor") processors.emplace_back();
    if (!processors.empty()) processors.back().emplace(key, join(split(line.substr(colon + 1), " \t\r"), " "));
  }
  for (Fields& fields : processors) fields.insert(processors.back().begin(), processors.back().end());
  return processors;
}

bool lists(Fields fields, const Feature& feature) {
  const std::vector<std::string> flags = split(fields["flags"] + " " + fields["Features"], " ");
  // A 64-bit kernel uses its own names even to a 32-bit program.
  return std::ranges::count(flags, feature.linux_name) > 0 ||
         (feature.name == "neon" && std::ranges::count(flags, "asimd") > 0);
}

Cluster identify(Fields fields) {
  if (!fields.contains("CPU part")) return {fields["model name"], ""};
  const ArmCpu* known = find_arm_cpu(static_cast<uint32_t>(leading_number(fields["CPU implementer"])),
                                     static_cast<uint32_t>(leading_number(fields["CPU part"])));
  if (known != nullptr) return {std::string(known->name), std::string(known->name)};
  return {fmt::format("part {} of implementer {}", fields["CPU part"], fields["CPU implementer"]), ""};
}

/// For a system that tells neither capacities nor clocks.
std::pair<bool, double> strength_by_name(const Cluster& cluster) {
  const ArmCpu* known = find_arm_cpu(cluster.cpu);
  const CoreFacts core = known != nullptr ? known->core : CoreFacts();
  return {!core.in_order, core.multiply_adds_per_cycle};
}

}  // namespace

DetectedCpu detect(Arch arch, const SystemFiles& files) {
  const Reader read = [&](const std::string& path) { return files.contains(path) ? files.at(path) : ""; };
  const std::vector<Fields> processors = parse_cpuinfo(read("/proc/cpuinfo"));
  DetectedCpu cpu{arch, {}, {}};
  for (const Feature& feature : usable_features(arch)) {
    const auto has = [&](const Fields& fields) { return lists(fields, feature); };
    if (!processors.empty() && std::ranges::all_of(processors, has)) cpu.features.emplace_back(feature.name);
  }
  for (const Fields& fields : processors) {
    const int64_t core = leading_number(fields.at("processor"));
    Cluster own = identify(fields);
    own.kilohertz = leading_number(read(core_folder(core) + "cpufreq/cpuinfo_max_freq"));
    own.capacity = leading_number(read(core_folder(core) + "cpu_capacity"));
    own.caches = read_caches(read, core, {});
    auto cluster = std::ranges::find_if(cpu.clusters, [&](const Cluster& other) {
      return other.name == own.name && other.caches.level2 == own.caches.level2;
    });
    if (cluster == cpu.clusters.end()) cluster = cpu.clusters.insert(cluster, own);
    cluster->cores.push_back(core);
    cluster->kilohertz = std::max(cluster->kilohertz, own.kilohertz);
  }
  std::ranges::stable_sort(cpu.clusters, std::greater(), [](const Cluster& cluster) {
    return std::tuple(cluster.capacity, strength_by_name(cluster), cluster.kilohertz);
  });
  return cpu;
}

SystemFiles read_system_files() {
  SystemFiles files;
  for (const char* pattern : kSystemFilePatterns) {
    glob_t paths{};
    glob(pattern, 0, nullptr, &paths);  // NOLINT(concurrency-mt-unsafe): only for ~, which no pattern has.
    for (const char* path : std::span(paths.gl_pathv, paths.gl_pathc)) files[path] = read_text(path);
    globfree(&paths);
  }
  return files;
}

Caches host_caches(int64_t core, Caches fallback) { return read_caches(read_text, core, fallback); }

}  // namespace kiln
