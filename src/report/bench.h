#pragma once

#include "load/loaded_model.h"
#include "support/json.h"

namespace kiln {

struct BenchOptions {
  int threads = 1;
  int runs = 0;  ///< 0 to run for `seconds`.
  double seconds = 1;
  bool profile = false;
};

/// Times a library from its file: opening it, the first run, later runs and, if asked, each layer.
/// `make_inputs` is called once the library is open, and is not timed.
Json benchmark(const Path& library, const std::string& name, const BenchOptions& options,
               const std::function<std::vector<Tensor>(const LoadedModel&)>& make_inputs);

std::string format_benchmark(const Json& report);

}  // namespace kiln
