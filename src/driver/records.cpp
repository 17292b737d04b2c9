#include "driver/records.h"

#include <algorithm>
#include <cmath>

#include "support/locked_file.h"
#include "support/parse_json.h"
#include "support/text.h"

namespace kiln {
namespace {

constexpr int kRecordsVersion = 1;
constexpr const char* kVersionKey = "kiln_records";
constexpr double kSecondsToWaitForLock = 60;

/// The length of `text` without a last line that starts as a record does, or is the zeros of a crash, but has no end.
size_t whole_length(std::string_view text) {
  const size_t start = text.rfind('\n') + 1;
  const std::string_view last = text.substr(start, std::max(text.find_last_not_of('\0') + 1, start) - start);
  const std::string opening = fmt::format("{{\"{}\":", kVersionKey);
  const bool is_ours = last.starts_with(opening) || (opening.starts_with(last) && (start > 0 || !last.empty()));
  return is_ours && !Json::accept(text.substr(start)) ? start : text.size();
}

Record parse_record(std::string_view line) {
  const Json json = parse_json(line);
  require(json.is_object() && json.contains(kVersionKey) && json[kVersionKey].is_number(),
          "this is not a tuning record; name a file that `kiln tune` wrote, or remove the line");
  require(json[kVersionKey] == kRecordsVersion, "the record is of version {}, and this release reads {}; upgrade it",
          to_text(json[kVersionKey]), kRecordsVersion);
  const auto member = [&](const char* key, bool (Json::*is_right)() const noexcept) -> const Json& {
    require(json.contains(key) && (json[key].*is_right)(), "the record's {} is missing or damaged; remove the line",
            quote(key));
    return json[key];
  };
  return {member("cpu", &Json::is_string),      member("threads", &Json::is_number_unsigned),
          member("decision", &Json::is_string), member("choice", &Json::is_string),
          member("kept", &Json::is_boolean),    member("speedup", &Json::is_number)};
}

std::string to_line(const Record& record) {
  return to_text({{kVersionKey, kRecordsVersion},
                  {"cpu", record.cpu},
                  {"threads", record.threads},
                  {"decision", record.decision},
                  {"choice", record.choice},
                  {"kept", record.kept},
                  {"speedup", std::round(1e3 * record.speedup) / 1e3}}) +
         "\n";
}

}  // namespace

std::string cpu_in_records(const Target& target) {
  const VectorUnit& unit = target.vectors;
  return fmt::format("{} {} {}{}{}{}{}{}", name_of(target.arch), target.cpu, unit.name,
                     unit.byte_dot != ByteDot::none ? "+dot" : "", unit.byte_matrix ? "+i8mm" : "",
                     unit.half_floats ? "+fp16" : "", unit.bfloat16_dot ? "+bf16" : "", unit.matrix_unit ? "+amx" : "");
}

std::vector<Record> parse_records(std::string_view text, const std::string& name) {
  std::vector<Record> records;
  text = text.substr(0, whole_length(text));
  for (int number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (line.find_first_not_of(" \t\r") == std::string_view::npos) continue;
    records.push_back(
        in_context([&] { return fmt::format("{}, line {}", name, number); }, [&] { return parse_record(line); }));
  }
  return records;
}

std::vector<Record> read_records(const Path& path) {
  return parse_records(copy_file_contents(path).text(), path.string());
}

void append_records(const Path& path, std::span<const Record> records) {
  const LockedFile file(path, kSecondsToWaitForLock);
  const std::string text = file.read();
  // Nothing is ever added to a file of another kind.
  parse_records(text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1), path.string());
  const size_t end = whole_length(text);
  file.replace_from(end, (end > 0 && text[end - 1] != '\n' ? "\n" : "") + join(records, "", to_line));
}

std::vector<std::string> foreign_records_notices(const std::string& name, std::span<const Record> records,
                                                 std::span<const std::string> cpus) {
  std::map<std::string, size_t> counts;
  for (const Record& record : records) {
    if (std::ranges::count(cpus, record.cpu) == 0) ++counts[record.cpu];
  }
  std::vector<std::string> notices;
  for (const auto& [cpu, count] : counts) {
    notices.push_back(fmt::format("{}: ignoring {} for another CPU, {}; this is for {}", name, counted(count, "record"),
                                  quote(cpu), join(cpus, " and ", quote)));
  }
  return notices;
}

Choices choices_for(const Target& target, std::span<const Record> records) {
  const std::string cpu = cpu_in_records(target);
  Choices choices;
  for (const Record& record : records) {
    if (record.kept && record.cpu == cpu) choices[record.decision] = record.choice;
  }
  std::erase_if(choices, [](const auto& entry) { return entry.second == kUsualChoice; });
  return choices;
}

}  // namespace kiln
