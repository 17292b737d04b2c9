#include "report/layers.h"

#include "report/table.h"
#include "support/text.h"

namespace kiln {

Json layers_of(const Json& summary) {
  const auto nodes_of = [&](const Json& launch) {
    Json nodes = Json::array();
    for (const size_t source : launch["nodes"]) nodes.push_back(summary["nodes"].at(source));
    return nodes;
  };
  const Json& launches = summary["launches"];
  Json layers = Json::array();
  for (size_t i = 0; i < launches.size(); ++i) {
    const Json& launch = launches[i];
    if (i == 0 || launch["nodes"] != launches[i - 1]["nodes"] || launch.contains("layers") ||
        launches[i - 1].contains("layers"))
      layers.push_back({{"nodes", nodes_of(launch)}, {"flops", 0}});
    Json& layer = layers.back();
    layer["launches"].push_back(i);
    layer["flops"] = layer["flops"].get<double>() + launch["flops"].get<double>();
    for (const Json& inner : launch.value("layers", Json::array()))
      layer["layers"].push_back({{"nodes", nodes_of(inner)}, {"flops", inner["flops"]}});
  }
  return layers;
}

LayerNames name_layer(const Json& nodes) {
  constexpr size_t kNameWidth = 48;
  if (nodes.empty()) return {"", "(unnamed)", ""};
  const std::string operators =
      join(nodes, "+", [](const Json& node) { return printable(node["op"].get<std::string>()); });
  return {nodes.back()["index"].dump(), shortened(operators, kNameWidth),
          shortened(printable(nodes.back()["name"].get<std::string>()), kNameWidth)};
}

}  // namespace kiln
