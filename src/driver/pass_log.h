#pragma once

#include <functional>

#include "support/files.h"
#include "support/stopwatch.h"

namespace kiln {

/// Times the stages of a compilation on standard error, and writes what each made into a folder.
class PassLog {
 public:
  /// Does nothing if `folder` is empty.
  explicit PassLog(Path folder);

  /// Ends the stage `name`. `text`, if given, goes into a numbered file.
  void finished(std::string_view name, std::string_view extension = {}, const std::function<std::string()>& text = {});

 private:
  Path folder_;
  Stopwatch stopwatch_;
  int stages_ = 0;
  std::string previous_text_;
};

}  // namespace kiln
