#include "cli/results.h"

#include <algorithm>
#include <cmath>

#include "cli/detections.h"
#include "import/archive/archive.h"
#include "io/labels.h"
#include "io/metadata.h"
#include "report/table.h"
#include "support/text.h"

namespace kiln::cli {
namespace {

constexpr size_t kMostValuesShown = 16;

Tensor dequantized(const Tensor& output, const kiln_port& port) {
  if (port.scale == 0) return output;
  std::vector<double> values = output.reals();
  for (double& value : values) value = port.scale * (value - static_cast<double>(port.zero_point));
  return Tensor::of_reals(DType::f64, output.extents(), values);
}

LabelFile read_labels(const std::string& path) {
  const Bytes content = archive::read_file_or_member(path);
  LabelFile labels = in_context([&] { return path; }, [&] { return parse_labels(content.text()); });
  require(labels.count() > 0, "{}: it has no labels; write one a line", path);
  return labels;
}

bool is_score_vector(const Tensor& output) { return output.size() > 1 && output.size() == output.extents().back(); }

Json best_classes(const std::vector<double>& scores, const std::optional<Labels>& labels, int count) {
  Ints order = iota(std::ssize(scores));
  std::ranges::stable_sort(order, std::greater(),
                           [&](int64_t i) { return std::isnan(scores[i]) ? -HUGE_VAL : scores[i]; });
  order.resize(std::min<size_t>(count, order.size()));
  Json best = Json::array();
  for (const int64_t index : order) {
    best.push_back({{"index", index}, {"score", scores[index]}});
    if (labels && !(*labels)[index].empty()) best.back()["label"] = (*labels)[index];
  }
  return best;
}

Json describe_output(const kiln_port& port, const Tensor& stored, const std::vector<double>& values) {
  Json result = {{"name", port.name}, {"dtype", name_of(stored.dtype())}, {"shape", stored.extents()}};
  if (port.scale != 0) result.update({{"scale", port.scale}, {"zero_point", port.zero_point}});
  if (values.size() <= kMostValuesShown) {
    result["values"] = values;
    if (port.scale != 0) result["stored"] = stored.integers();
  }
  if (!values.empty()) result.update({{"min", std::ranges::min(values)}, {"max", std::ranges::max(values)}});
  return result;
}

Json describe_detections(const std::vector<Detection>& detections, const Labels& labels) {
  Json described = Json::array();
  for (const auto& [box, index, score] : detections) {
    Json& entry = described.emplace_back(Json{{"index", index}, {"score", score}});
    if (index < std::ssize(labels) && !labels[index].empty()) entry["label"] = labels[index];
    entry.update({{"left", box.left}, {"top", box.top}, {"right", box.right}, {"bottom", box.bottom}});
  }
  return described;
}

std::string format_number(const Json& number) { return fmt::format("{:.6g}", number.get<double>()); }
std::string format_score(const Json& entry) { return fmt::format("{:.4f}", entry["score"].get<double>()); }

std::string class_name(const Json& entry) {
  return entry.contains("label") ? printable(entry["label"].get<std::string>()) : "class " + entry["index"].dump();
}

std::string format_output(const Json& output) {
  std::string text = fmt::format("{}  {}{}", printable(output["name"].get<std::string>()),
                                 output["dtype"].get<std::string>(), to_string(output["shape"].get<Ints>()));
  if (output.contains("scale")) {
    const auto zero_point = output["zero_point"].get<int64_t>();
    text += fmt::format(", as {} * (stored {} {})", format_number(output["scale"]), zero_point < 0 ? '+' : '-',
                        std::abs(zero_point));
  }
  text += "\n";
  const auto has_label = [](const Json& entry) { return entry.contains("label"); };
  if (output.contains("top") && (std::ranges::any_of(output["top"], has_label) || !output.contains("values"))) {
    std::vector<Row> rows;
    for (const Json& entry : output["top"]) rows.push_back({format_score(entry), class_name(entry)});
    return text + format_table(rows, "rl", "  ");
  }
  if (output.contains("values")) return text + "  " + join(output["values"], " ", format_number) + "\n";
  return text + fmt::format("  from {} to {}\n", format_number(output["min"]), format_number(output["max"]));
}

std::string format_detections(const Json& detections, const Json& threshold) {
  if (detections.empty())
    return fmt::format("no box scores {} or more; try a lower --threshold\n", format_number(threshold));
  std::vector<Row> rows = {{"score", "label", "left", "top", "right", "bottom"}};
  for (const Json& entry : detections) {
    const auto edge = [&](const char* name) { return fmt::format("{:.3f}", entry[name].get<double>()); };
    rows.push_back({format_score(entry), class_name(entry), edge("left"), edge("top"), edge("right"), edge("bottom")});
  }
  return format_table(rows, "rlrrrr");
}

}  // namespace

Json describe_results(const ModelFile& file, std::span<const kiln_port> ports, const std::vector<Tensor>& outputs,
                      const Arguments& arguments) {
  const auto types = [&] { return join(outputs, ", ", [](const Tensor& output) { return to_string(output.type()); }); };
  std::vector<Tensor> reals;
  Json described = Json::array();
  for (size_t i = 0; i < outputs.size(); ++i) {
    reals.push_back(dequantized(outputs[i], ports[i]));
    described.push_back(describe_output(ports[i], outputs[i], reals[i].reals()));
  }

  const LabelFile given = arguments.labels.empty() ? LabelFile{} : read_labels(arguments.labels);
  const auto labels_of = [&](size_t output) {
    const auto packed = [&] { return packed_labels(file.content, ports[output].name); };
    return arguments.labels.empty() ? in_context([&] { return file.name; }, packed) : given;
  };
  if (const std::optional<DetectorOutputs> roles = find_detector_outputs(reals)) {
    const std::vector<Detection> detections = read_detections(reals, *roles, arguments.threshold);
    return {{"outputs", described},
            {"threshold", arguments.threshold},
            {"detections", describe_detections(detections, labels_of(roles->classes).for_detector())}};
  }
  require(arguments.draw.empty(),
          "{}: --draw needs a detector's boxes [1, n, 4], classes [1, n], scores [1, n] and count [1], but the model "
          "gives {}",
          file.name, types());

  bool labels_used = false;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!is_score_vector(outputs[i])) continue;
    const std::optional<Labels> fitted = labels_of(i).for_classifier(outputs[i].size());
    labels_used = labels_used || fitted;
    described[i]["top"] = best_classes(reals[i].reals(), fitted, arguments.top);
  }
  require(arguments.labels.empty() || labels_used,
          "{}: it has {}, but no output is a list of that many scores: the model gives {}; use the model's own labels",
          arguments.labels, counted(given.count(), "label"), types());
  return {{"outputs", described}};
}

std::string format_results(const Json& results) {
  if (results.contains("detections")) return format_detections(results["detections"], results["threshold"]);
  return join(results["outputs"], "", format_output);
}

std::string draw_results(const Json& results, const Bytes& picture) {
  std::vector<CaptionedBox> boxes;
  for (const Json& entry : results["detections"]) {
    const std::string caption = fmt::format("{} {:.2f}", class_name(entry), entry["score"].get<double>());
    boxes.push_back({{entry["left"], entry["top"], entry["right"], entry["bottom"]}, caption, entry["index"]});
  }
  return draw_boxes(picture, boxes);
}

}  // namespace kiln::cli
