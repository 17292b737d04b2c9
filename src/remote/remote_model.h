#pragma once

#include "remote/library_facts.h"
#include "remote/process.h"

namespace kiln {

/// A started runtime/runner.cpp.
struct RunningRunner {
  std::unique_ptr<Process> process;
  std::string place;
  bool is_emulated;
};

/// The model that a runner has been told to open. Its instances take turns on the one connection.
std::shared_ptr<const LoadedModel> load_through(RunningRunner runner, std::unique_ptr<const LibraryFacts> library);

}  // namespace kiln
