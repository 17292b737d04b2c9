// What the runner and its host say to each other over the runner's standard input and output. Every number is a
// little-endian int64, and a block is its size and then its bytes. A host only ever starts its own release's runner.
#pragma once

#include <stdint.h>

namespace kiln::runtime {

/// Then the nanoseconds that opening the library took, and a block that says why it failed, or is empty.
constexpr int64_t kRunnerGreeting = 0x6e7572206e6c696b;

enum class RunnerCommand : uint8_t {
  /// With `number` threads, and `mode` a Watch. Answers with an outcome, the instance, the nanoseconds, the variant,
  /// the outcome that says why it fell back to the CPU, and a block of the device's name.
  create,
  /// Entry `number`, after which come each input's extents and a block of its elements. Answers with an outcome and, if
  /// that is success, each output in the same form.
  run,
  /// The same, `mode` times over. Answers with an outcome and a block of Laps.
  time,
  reset,  ///< Answers with an outcome.
  destroy,
  peak,  ///< With vectors of `number` bytes. Answers with the operations in a second.
};

struct RunnerRequest {
  int64_t command;
  int64_t instance;
  int64_t number;
  int64_t mode;
};

enum class Watch : uint8_t {
  nothing,
  times,
  /// Ahead of a run's outcome, sends kLaunchEnded and the number of each launch. The host then asks for parts of the
  /// launch's output, as an offset and a size, until a size is negative.
  results,
};

/// An outcome is a status and a block of its text. No status is negative.
constexpr int64_t kLaunchEnded = -1;

struct Lap {
  int64_t launch;  ///< kWholeRun after the launches of each run.
  int64_t nanoseconds;
};
constexpr int64_t kWholeRun = -1;

}  // namespace kiln::runtime
