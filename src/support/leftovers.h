// Temporary files that a signal would leave behind, since it runs no destructor.
#pragma once

#include <string>

namespace kiln {

/// While it exists, SIGINT, SIGTERM and SIGHUP remove the noted paths before they end the process. A signal that the
/// process ignores or handles is left alone. It is for the command: a library must not take its owner's signals.
class CleanUpOnSignals {
 public:
  CleanUpOnSignals();
  CleanUpOnSignals(const CleanUpOnSignals&) = delete;
  CleanUpOnSignals& operator=(const CleanUpOnSignals&) = delete;
  ~CleanUpOnSignals();
};

/// `path` is a file, or a folder with all that it holds. An owner has one at a time.
void note_leftover(const void* owner, const std::string& path);
void forget_leftover(const void* owner);

}  // namespace kiln
