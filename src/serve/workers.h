#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <vector>

#include "serve/job_id.h"
#include "support/files.h"

namespace kiln::serve {

/// A forked process for each job, so that a crash or a hang costs only that job. The caller must have one thread.
class Workers {
 public:
  /// Runs in the worker, and returns its report. `scratch` is an empty folder of its own, or an empty path.
  using Task = std::function<std::string(const Path& scratch)>;

  struct Ended {
    JobId id;
    std::string report;
    std::string failure;  ///< Why there is no report, if there is none.
  };

  /// Workers get none of `private_descriptors`.
  Workers(double timeout_seconds, std::vector<int> private_descriptors);
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  ~Workers() { stop_all(); }

  size_t count() const { return running_.size(); }

  /// Unless `scratch_parent` is empty, the worker gets a folder there, which goes when it ends.
  void start(JobId id, const Path& scratch_parent, const Task& task);

  /// Sleeps until a worker needs attention or `descriptor`, unless it is -1, can be read. Returns whether it can.
  bool wait(int descriptor) const;
  /// Those that have finished, died or run out of time. It does not block.
  std::vector<Ended> collect();
  void stop_all();

 private:
  using Clock = std::chrono::steady_clock;

  struct Worker {
    JobId id;
    pid_t process;
    int pipe;
    Clock::time_point deadline;
    Path scratch;
    std::string report{};
  };

  [[noreturn]] void become_worker(pid_t server, int pipe, const Path& scratch, const Task& task) const;
  /// Returns whether the worker has said all that it will.
  static bool read_report(Worker& worker);
  /// Returns its wait status.
  static int bury(const Worker& worker);

  double timeout_seconds_;
  std::vector<int> private_descriptors_;
  std::vector<Worker> running_;
  uint64_t started_ = 0;
};

}  // namespace kiln::serve
