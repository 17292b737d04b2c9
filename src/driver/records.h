// Tuning records: one JSON object a line, only ever appended. docs/tuning.md defines the format.
#pragma once

#include "plan/chooser.h"
#include "support/files.h"
#include "target/target.h"

namespace kiln {

/// One choice that was measured.
struct Record {
  std::string cpu;
  int threads = 1;
  std::string decision{};
  std::string choice{};
  bool kept = false;
  double speedup = 0;  ///< Of the layers that it changes; 0 if their results were off.
};

/// What `Record::cpu` is for a target.
std::string cpu_in_records(const Target& target);

/// `name` stands for the text in errors. A last line that a crash has cut short is left out.
std::vector<Record> parse_records(std::string_view text, const std::string& name);
/// Creates the file if it is absent. If this throws, the file holds the records that it held.
void append_records(const Path& path, std::span<const Record> records);
std::vector<Record> read_records(const Path& path);

/// A line for each CPU that the records of the file `name` are for, other than `cpus`.
std::vector<std::string> foreign_records_notices(const std::string& name, std::span<const Record> records,
                                                 std::span<const std::string> cpus);

/// The last choice that was kept for each decision.
Choices choices_for(const Target& target, std::span<const Record> records);

}  // namespace kiln
