#include "report/table.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>

namespace kiln {
namespace {

std::string with_unit(double value, std::span<const std::string_view> units, bool whole_at_first) {
  size_t unit = 0;
  for (; value >= 999.5 && unit + 1 < units.size(); ++unit) value /= 1000;
  const int decimals = whole_at_first && unit == 0 ? 0 : int{value < 99.95} + int{value < 9.995};
  return fmt::format("{:.{}f} {}", value, decimals, units[unit]);
}

}  // namespace

std::string format_table(const std::vector<Row>& rows, std::string_view alignment, std::string_view indent) {
  std::vector<size_t> widths(alignment.size());
  for (const Row& row : rows) {
    for (size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], row[column].size());
  }
  std::string text;
  for (const Row& row : rows) {
    std::string line(indent);
    for (size_t column = 0; column < row.size(); ++column) {
      const std::string padding(widths[column] - row[column].size(), ' ');
      line += (alignment[column] == 'r' ? padding + row[column] : row[column] + padding) + "  ";
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return text;
}

std::string format_bytes(double bytes) {
  constexpr std::string_view kUnits[] = {"B", "KB", "MB", "GB"};
  return with_unit(bytes, kUnits, true);
}

std::string format_seconds(double seconds) {
  constexpr std::string_view kUnits[] = {"ns", "us", "ms", "s"};
  return with_unit(seconds * 1e9, kUnits, true);
}

std::string format_flops(double flops) {
  constexpr std::string_view kUnits[] = {"FLOP", "KFLOP", "MFLOP", "GFLOP", "TFLOP"};
  return with_unit(flops, kUnits, true);
}

std::string shortened(const std::string& name, size_t width) {
  if (name.size() <= width) return name;
  size_t start = name.size() - width + 3;
  while (start < name.size() && (static_cast<unsigned char>(name[start]) & 0xc0U) == 0x80) ++start;
  return "..." + name.substr(start);
}

}  // namespace kiln
