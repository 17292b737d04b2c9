#include "driver/pass_log.h"

#include "support/error.h"

namespace kiln {

PassLog::PassLog(Path folder) : folder_(std::move(folder)) {
  std::error_code error;
  if (!folder_.empty()) std::filesystem::create_directories(folder_, error);
  require(!error, "{}: cannot create this folder: {}; name one that you can write to", folder_.string(),
          error.message());
}

void PassLog::finished(std::string_view name, std::string_view extension, const std::function<std::string()>& text) {
  if (folder_.empty()) return;
  const double milliseconds = 1e3 * stopwatch_.seconds();
  std::string note;
  if (text) {
    const Path file = folder_ / fmt::format("{:02}-{}.{}", stages_++, name, extension);
    std::string current = text();
    write_file(file, current);
    note = "  " + file.string() + (current == previous_text_ ? " (no change)" : "");
    previous_text_ = std::move(current);
  }
  fmt::print(stderr, "{:<22}{:8.1f} ms{}\n", name, milliseconds, note);
  stopwatch_.lap();
}

}  // namespace kiln
