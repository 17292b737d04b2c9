// The files beside a model that hold a part of it: external data and checkpoints.
#pragma once

#include <utility>

#include "ir/limits.h"
#include "support/files.h"

namespace kiln {

struct SideFile {
  Path path;  ///< As the model names it, with no link followed.
  Bytes content;
};

/// Lists the side files that this thread's importers read while it exists.
class SideFileLog {
 public:
  explicit SideFileLog(std::vector<SideFile>& files) : outer_(std::exchange(current(), &files)) {}
  SideFileLog(const SideFileLog&) = delete;
  SideFileLog& operator=(const SideFileLog&) = delete;
  ~SideFileLog() { current() = outer_; }

  /// An importer must call this for every file that it opens, or the cache would miss a change to it.
  static void note(const Path& path, const Bytes& content) {
    ConstantBudget::grant(content.size());
    if (current() != nullptr) current()->push_back({path, content});
  }

 private:
  static std::vector<SideFile>*& current() {
    thread_local std::vector<SideFile>* files = nullptr;
    return files;
  }

  std::vector<SideFile>* outer_;
};

}  // namespace kiln
