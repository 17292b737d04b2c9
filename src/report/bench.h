#pragma once

#include "load/instance.h"
#include "remote/place.h"
#include "support/json.h"

namespace kiln {

struct BenchOptions {
  int threads = 1;
  int runs = 0;  ///< 0 to run for `seconds`.
  double seconds = 1;
  bool profile = false;
  std::string signature{};  ///< Empty for the library's first.
};

/// Times a library from its file: opening it, the first run, later runs and, if asked, each layer.
/// `make_inputs` is called once the library is open, and is not timed.
Json benchmark(Place& place, const Path& library, const std::string& name, const BenchOptions& options,
               const std::function<std::vector<Tensor>(const LoadedModel&, int entry)>& make_inputs);

std::string format_benchmark(const Json& report);
/// A list of reports, one to a row.
std::string format_benchmarks(const Json& reports);
std::string format_benchmarks_as_csv(const Json& reports);

}  // namespace kiln
