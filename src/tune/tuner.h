#pragma once

#include "driver/pipeline.h"
#include "support/json.h"

namespace kiln::tune {

struct Progress {
  double seconds = 0;  ///< Spent so far.
  int candidates = 0;
  int kept = 0;
};

struct TuneOptions {
  /// At least one round of candidates is measured, unless this is 0. Then the records are only put to the final test.
  double seconds = 120;
  int threads = 1;
  /// Read if it is there, and appended to after each round. Other processes may share it.
  Path records{};
  /// Given the model without any choices. If empty, the inputs are noise.
  std::function<std::vector<Tensor>(const LoadedModel&)> make_inputs{};
  /// The layers are dealt out among `shares` tuners, of which this is one.
  int share = 0;
  int shares = 1;
  /// Called after each round. It may throw to stop.
  std::function<void(const Progress&)> on_progress{};
};

/// Measures other ways for the layers that take the most time, until the budget is spent or none is left. Gives the
/// JSON of `kiln tune --json`. The compilation's own records count for nothing.
Json tune_model(Compilation& compilation, Place& place, const TuneOptions& options);

std::string format_tuning(const Json& report);

}  // namespace kiln::tune
