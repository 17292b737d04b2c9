#include "report/tosa.h"

#include <algorithm>

#include "support/text.h"

namespace kiln {
namespace {

Json describe_device(const tosa::Device& device) {
  Json result = {{"profiles", Json::array()}, {"extensions", Json::array()}, {"level", name_of(device.level)}};
  for (const tosa::Profile profile : device.profiles) result["profiles"].push_back(name_of(profile));
  for (const tosa::Extension extension : device.extensions) result["extensions"].push_back(name_of(extension));
  return result;
}

Json describe_place(const std::vector<Source>& sources, std::optional<int64_t> position) {
  if (!position) return {{"operator", nullptr}};
  const Source& source = sources[*position];
  return {{"operator", *position}, {"index", source.index}, {"op", source.op}, {"name", source.name}};
}

void list_operators(const tosa::Block& block, std::vector<Json>& operators) {
  for (const tosa::Operator& op : block.operators) {
    using enum tosa::Opcode;
    if (op.opcode != constant && op.opcode != const_shape && op.opcode != stand_in) {
      const Json name = name_of(op.opcode);
      for (const int64_t source : op.provenance) {
        Json& names = operators[source]["operators"];
        if (std::ranges::find(names, name) == names.end()) names.push_back(name);
      }
    }
    for (const tosa::Block& region : op.regions) list_operators(region, operators);
  }
}

template <class Explain>
std::vector<std::string> format_grouped(const Json& findings, const Explain& explain) {
  struct Group {
    const Json* first;
    size_t others;
  };
  std::vector<Group> groups;
  std::map<std::pair<std::string, std::string>, size_t> positions;
  for (const Json& finding : findings) {
    const auto [entry, is_new] = positions.try_emplace({finding.value("op", ""), explain(finding)}, groups.size());
    if (is_new) {
      groups.push_back({&finding, 0});
    } else {
      ++groups[entry->second].others;
    }
  }
  std::vector<std::string> lines;
  for (const Group& group : groups) {
    const Json& first = *group.first;
    std::string place;
    if (!first["operator"].is_null()) {
      place = fmt::format("{}{}: ", describe(Source{first["index"], first["op"], first["name"]}),
                          group.others > 0 ? fmt::format(" and {} more like it", group.others) : "");
    }
    lines.push_back(place + explain(first));
  }
  return lines;
}

}  // namespace

Json describe_tosa(const TosaVerdict& verdict, const std::vector<Source>& sources, const tosa::Device& device) {
  Json problems = Json::array();
  for (const TosaProblem& problem : verdict.problems) {
    problems.push_back(describe_place(sources, problem.source));
    problems.back().update({{"kind", problem.kind}, {"reason", problem.reason}, {"remedy", problem.remedy}});
  }
  Json inexact = Json::array();
  for (const auto& [provenance, steps, reason] : verdict.inexact) {
    inexact.push_back(describe_place(sources, provenance.empty() ? std::nullopt : std::optional(provenance.back())));
    inexact.back().update({{"steps", steps}, {"reason", reason}});
  }
  Json result = {{"compatible", verdict.problems.empty()}, {"version", "1.0"}};
  result.update(describe_device(verdict.needs));
  result.update(
      {{"device", describe_device(device)}, {"problems", problems}, {"inexact", inexact}, {"notes", verdict.notes}});
  return result;
}

std::vector<Json> describe_tosa_operators(const TosaVerdict& verdict, size_t source_count) {
  std::vector<Json> operators(source_count, {{"compatible", true}, {"operators", Json::array()}});
  for (const tosa::Graph& graph : verdict.graphs) list_operators(graph.main, operators);
  for (const TosaProblem& problem : verdict.problems) {
    if (!problem.source || !operators[*problem.source]["compatible"]) continue;
    Json& op = operators[*problem.source];
    op.update({{"compatible", false}, {"kind", problem.kind}, {"reason", problem.reason}, {"remedy", problem.remedy}});
    // Part of a translation is no translation.
    if (problem.kind == "custom" || problem.kind == "import" || problem.kind == "inexpressible")
      op["operators"].clear();
  }
  for (const auto& [provenance, steps, reason] : verdict.inexact) {
    if (!provenance.empty()) operators[provenance.back()]["inexact"] = {{"steps", steps}, {"reason", reason}};
  }
  for (const int64_t source : verdict.unexamined) operators[source]["examined"] = false;
  return operators;
}

std::string format_tosa_needs(const Json& tosa) {
  const std::string profiles = join(tosa["profiles"].get<std::vector<std::string>>(), " and ");
  const std::string extensions = join(tosa["extensions"].get<std::vector<std::string>>(), ", ");
  return fmt::format("{}{}{}, at level {}", profiles.empty() ? "either profile" : profiles,
                     extensions.empty() ? "" : " with ", extensions, tosa["level"].get<std::string>());
}

std::vector<std::string> format_tosa_problems(const Json& tosa) {
  return format_grouped(tosa["problems"], [](const Json& problem) {
    const auto remedy = problem["remedy"].get<std::string>();
    return problem["reason"].get<std::string>() + (remedy.empty() ? "" : "; " + remedy);
  });
}

std::vector<std::string> format_tosa_warnings(const Json& tosa) {
  std::vector<std::string> lines = format_grouped(tosa["inexact"], [](const Json& inexact) {
    return fmt::format("inexact by up to {}: {}", counted(inexact["steps"], "step"),
                       inexact["reason"].get<std::string>());
  });
  for (const Json& note : tosa["notes"]) lines.push_back(note.get<std::string>());
  return lines;
}

}  // namespace kiln
