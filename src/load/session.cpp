#include "load/session.h"

#include "support/error.h"

namespace kiln {
namespace {

class RunningMark {
 public:
  explicit RunningMark(std::atomic<std::thread::id>& running) : running_(running) {
    running_.store(std::this_thread::get_id(), std::memory_order_relaxed);
  }
  RunningMark(const RunningMark&) = delete;
  RunningMark& operator=(const RunningMark&) = delete;
  ~RunningMark() { running_.store({}, std::memory_order_relaxed); }

 private:
  std::atomic<std::thread::id>& running_;
};

}  // namespace

Session::Session(std::shared_ptr<const LoadedModel> model, int threads)
    : model_(std::move(model)), options_(with_threads(threads)) {
  device_ = idle_.emplace_back(std::make_unique<Instance>(model_, options_))->device();
}

std::unique_lock<std::mutex> Session::take_turn() {
  require(running_.load(std::memory_order_relaxed) != std::this_thread::get_id(),
          "{}: a signal handler or a callback used the session during its run; give it a session of its own",
          model_->name());
  return std::unique_lock(mutex_);
}

void Session::run(const kiln_buffer* inputs, const kiln_buffer* outputs, int entry, const OutputAllocator& allocate) {
  std::unique_lock lock = take_turn();
  if (model_->descriptor().state_size > 0 || device_.name != "cpu") {
    const RunningMark mark(running_);
    idle_.front()->run(inputs, outputs, entry, allocate);
    return;
  }
  std::unique_ptr<Instance> instance;
  if (!idle_.empty()) {
    instance = std::move(idle_.back());
    idle_.pop_back();
  }
  lock.unlock();
  if (instance == nullptr) instance = std::make_unique<Instance>(model_, options_);
  std::exception_ptr failure;
  try {
    instance->run(inputs, outputs, entry, allocate);
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  lock.lock();
  idle_.push_back(std::move(instance));
  if (failure) std::rethrow_exception(failure);
}

void Session::reset() {
  const std::unique_lock lock = take_turn();
  for (const std::unique_ptr<Instance>& instance : idle_) instance->reset();
}

}  // namespace kiln
