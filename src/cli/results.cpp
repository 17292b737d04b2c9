#include "cli/results.h"

#include <algorithm>
#include <cmath>

#include "io/labels.h"
#include "report/table.h"
#include "support/text.h"

namespace kiln::cli {
namespace {

constexpr size_t kMostValuesShown = 16;

bool is_score_vector(const Tensor& output) { return output.size() > 1 && output.size() == output.extents().back(); }

/// ImageNet's lists come with and without a first "background" class, and so do its models.
std::optional<std::vector<std::string>> labels_for(std::vector<std::string> labels, size_t classes) {
  if (labels.empty()) return std::nullopt;
  if (labels.size() == classes + 1 && to_lower(labels[0]).find("background") != std::string::npos)
    labels.erase(labels.begin());
  if (labels.size() == 1000 && classes == 1001) labels.insert(labels.begin(), "background");
  return labels.size() == classes ? std::optional(labels) : std::nullopt;
}

Json best_classes(const std::vector<double>& scores, const std::optional<std::vector<std::string>>& labels, int count) {
  Ints order = iota(std::ssize(scores));
  std::ranges::stable_sort(order, std::greater(),
                           [&](int64_t i) { return std::isnan(scores[i]) ? -HUGE_VAL : scores[i]; });
  order.resize(std::min<size_t>(count, order.size()));
  Json best = Json::array();
  for (const int64_t index : order) {
    best.push_back({{"index", index}, {"score", scores[index]}});
    if (labels) best.back()["label"] = (*labels)[index];
  }
  return best;
}

std::string format_number(const Json& number) { return fmt::format("{:.6g}", number.get<double>()); }

}  // namespace

Json describe_results(const LoadedModel& model, const std::vector<Tensor>& outputs, const Arguments& arguments) {
  const std::vector<std::string> labels =
      arguments.labels.empty() ? std::vector<std::string>{} : parse_labels(read_file(arguments.labels).text());
  bool labels_used = false;
  Json described = Json::array();
  for (const Tensor& output : outputs) {
    const std::vector<double> values = output.reals();
    Json result = {{"name", model.outputs()[described.size()].name},
                   {"dtype", name_of(output.dtype())},
                   {"shape", output.extents()}};
    if (values.size() <= kMostValuesShown) result["values"] = values;
    if (!values.empty()) result.update({{"min", std::ranges::min(values)}, {"max", std::ranges::max(values)}});
    if (is_score_vector(output)) {
      const auto fitted = labels_for(labels, values.size());
      labels_used = labels_used || fitted;
      result["top"] = best_classes(values, fitted, arguments.top);
    }
    described.push_back(std::move(result));
  }
  require(arguments.labels.empty() || labels_used,
          "{}: it has {}, but no output is a list of that many scores: the model gives {}; use the model's own labels",
          arguments.labels, counted(labels.size(), "label"),
          join(outputs, ", ", [](const Tensor& output) { return to_string(output.type()); }));
  return {{"outputs", described}};
}

std::string format_results(const Json& results) {
  std::string text;
  for (const Json& output : results["outputs"]) {
    text += fmt::format("{}  {}{}\n", printable(output["name"].get<std::string>()), output["dtype"].get<std::string>(),
                        to_string(output["shape"].get<Ints>()));
    const bool ranked = output.contains("top") && (output["top"][0].contains("label") || !output.contains("values"));
    if (ranked) {
      std::vector<Row> rows;
      for (const Json& entry : output["top"]) {
        const std::string index = entry["index"].dump();
        rows.push_back({fmt::format("{:.4f}", entry["score"].get<double>()),
                        entry.contains("label") ? printable(entry["label"].get<std::string>()) : "class " + index});
      }
      text += format_table(rows, "rl", "  ");
    } else if (output.contains("values")) {
      text += "  " + join(output["values"], " ", format_number) + "\n";
    } else {
      text += fmt::format("  from {} to {}\n", format_number(output["min"]), format_number(output["max"]));
    }
  }
  return text;
}

}  // namespace kiln::cli
