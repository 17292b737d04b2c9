#pragma once

#include <atomic>
#include <mutex>
#include <thread>

#include "load/instance.h"

namespace kiln {

/// A model that any number of threads may run. Overlapping runs of a stateless model each get an instance of
/// their own; those of a stateful model take turns, as do those on a GPU, which then holds the weights once.
class Session {
 public:
  Session(std::shared_ptr<const LoadedModel> model, int threads);

  const LoadedModel& model() const { return *model_; }
  /// That of the first instance.
  const DeviceInUse& device() const { return device_; }
  /// As `Instance::run`.
  void run(const kiln_buffer* inputs, const kiln_buffer* outputs, int entry = 0, const OutputAllocator& allocate = {});
  void reset();

 private:
  /// Throws Error if this thread holds the lock already, and so would wait for ever.
  std::unique_lock<std::mutex> take_turn();

  std::shared_ptr<const LoadedModel> model_;
  InstanceOptions options_;
  DeviceInUse device_;
  std::mutex mutex_;
  std::atomic<std::thread::id> running_;  ///< The thread that holds the mutex for a whole run.
  std::vector<std::unique_ptr<Instance>> idle_;
};

}  // namespace kiln
