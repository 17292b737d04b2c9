#include "driver/summary.h"

#include <set>

#include "support/json.h"

namespace kiln {
namespace {

Json describe_ports(const std::vector<Port>& ports, const std::vector<Type>& types) {
  Json list = Json::array();
  for (size_t i = 0; i < ports.size(); ++i) {
    Json shape = Json::array();
    for (const Dim& dim : types[i].shape)
      shape.push_back(dim.is_constant() ? Json(dim.constant()) : Json(dim.to_string()));
    list.push_back({{"name", ports[i].name},
                    {"alias", ports[i].alias},
                    {"dtype", name_of(types[i].dtype)},
                    {"shape", shape},
                    {"scale", ports[i].scale},
                    {"zero_point", ports[i].zero_point}});
  }
  return list;
}

Json describe_entry(const Function& entry) {
  return {{"name", entry.name},
          {"inputs", describe_ports(entry.inputs, entry.body.types(entry.body.inputs()))},
          {"outputs", describe_ports(entry.outputs, entry.body.types(entry.body.outputs()))}};
}

Json describe_layers(const std::vector<OffloadedLayer>& layers) {
  Json list = Json::array();
  for (const OffloadedLayer& layer : layers) list.push_back({{"flops", layer.operations}, {"nodes", layer.nodes}});
  return list;
}

void add_plan(Json& summary, const Plan& plan, const Partitioning& partitioning) {
  const Target& target = plan.target;
  Json features = Json::array();
  for (const Feature& feature : target.features) features.push_back(feature.name);
  summary["target"] = {{"name", target.name},
                       {"arch", name_of(target.arch)},
                       {"cpu", target.cpu},
                       {"vectors", target.vectors.name},
                       {"features", features}};

  Json launches = Json::array();
  int64_t flops = 0;
  size_t partitions = 0;
  for (const Launch& launch : plan.entries.front().launches) {
    if (launch.routine) {
      launches.push_back({{"kernel", name_of(launch.routine->op)}, {"flops", 0}, {"nodes", launch.provenance}});
      // The first entry's partitions come first, in this order.
      if (launch.routine->op == Op::offload)
        launches.back()["layers"] = describe_layers(partitioning.layers.at(partitions++));
      continue;
    }
    const Kernel& kernel = plan.kernels[launch.kernel].kernel;
    // Work that depends on run-time shapes is not counted.
    const int64_t operations = launch.operations.is_constant() ? launch.operations.constant() : 0;
    flops = checked_add(flops, operations);
    launches.push_back({{"kernel", family_name(kernel)}, {"flops", operations}, {"nodes", launch.provenance}});
  }
  summary["executor"] = plan.entries.front().dynamic ? "dynamic" : "static";
  summary["pool_blocks"] = plan.pool_blocks;
  summary["flops"] = flops;
  summary["weight_bytes"] = plan.weights_size;
  summary["scratch_bytes"] = plan.scratch_size;
  summary["thread_scratch_bytes"] = plan.thread_scratch_size;
  summary["live_bytes"] = plan.peak_live_size;
  summary["state_bytes"] = plan.state_size;
  summary["kernels"] = plan.kernels.size();
  summary["launches"] = launches;
}

int64_t offloaded_flops(const Json& launches) {
  int64_t flops = 0;
  for (const Json& launch : launches) {
    for (const Json& layer : launch.value("layers", Json::array())) flops = checked_add(flops, layer["flops"]);
  }
  return flops;
}

Json describe_partitions(const Partitioning& partitioning) {
  std::set<int64_t> offloaded;
  for (const Provenance& sources : partitioning.partitions) offloaded.insert(sources.begin(), sources.end());
  Json left = Json::array();
  for (const auto& [source, reason] : partitioning.left) {
    left.push_back(
        {{"node", source}, {"reason", offloaded.erase(source) > 0 ? "only a part of it is offloaded" : reason}});
  }
  return {{"backend", partitioning.backend},         {"count", partitioning.partitions.size()},
          {"operators_offloaded", offloaded.size()}, {"operators_left", left.size()},
          {"offloaded", partitioning.partitions},    {"left", left}};
}

}  // namespace

std::string summarize(const Imported& imported, std::span<const Plan> plans, const Partitioning& partitioning) {
  Json entries = Json::array();
  for (const Function& entry : imported.module.functions) entries.push_back(describe_entry(entry));
  Json dims = Json::array();
  for (const NamedDim& dim : imported.module.dims)
    dims.push_back({{"name", dim.name}, {"low", dim.low}, {"high", dim.high}});
  std::map<std::string, int> counts;
  Json nodes = Json::array();
  for (const Source& source : imported.module.sources) {
    ++counts[source.op];
    nodes.push_back({{"index", source.index}, {"op", source.op}, {"name", source.name}});
  }
  Json summary = {{"summary_version", kSummaryVersion},
                  {"tensorkiln", KILN_VERSION},
                  {"format", imported.format},
                  {"inputs", entries[0]["inputs"]},
                  {"outputs", entries[0]["outputs"]},
                  {"entries", entries},
                  {"dims", dims},
                  {"operators", Json::object_t(counts.begin(), counts.end())},
                  {"nodes", nodes}};
  if (imported.parameters) summary["parameters"] = *imported.parameters;
  if (!plans.empty()) add_plan(summary, plans.front(), partitioning);
  for (size_t i = 0; plans.size() > 1 && i < plans.size(); ++i)
    add_plan(summary["variants"][i], plans[i], partitioning);
  if (!partitioning.backend.empty()) summary["partitions"] = describe_partitions(partitioning);
  if (partitioning.uses_device && !partitioning.partitions.empty()) {
    summary["uses_device"] = true;
    summary["partitions"]["flops"] = offloaded_flops(summary["launches"]);
  }
  return to_text(summary);
}

std::string why_all_is_left(const std::string& summary) {
  const Json whole = Json::parse(summary);
  std::map<std::string, int> counts;
  std::string commonest;
  int most = 0;
  for (const Json& left : whole["partitions"]["left"]) {
    const int count = ++counts[left["reason"]];
    if (count <= most) continue;
    most = count;
    const Json& node = whole["nodes"][left["node"].get<size_t>()];
    commonest = fmt::format(": {} stays because {}", describe(Source{node["index"], node["op"], node["name"]}),
                            left["reason"].get<std::string>());
  }
  return commonest;
}

}  // namespace kiln
