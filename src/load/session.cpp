#include "load/session.h"

namespace kiln {

Session::Session(std::shared_ptr<const LoadedModel> model, int threads)
    : model_(std::move(model)), options_(with_threads(threads)) {
  device_ = idle_.emplace_back(std::make_unique<Instance>(model_, options_))->device();
}

void Session::run(const kiln_buffer* inputs, const kiln_buffer* outputs, int entry, const OutputAllocator& allocate) {
  std::unique_lock lock(mutex_);
  if (model_->descriptor().state_size > 0 || device_.name != "cpu") {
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
  } catch (const Error&) {
    failure = std::current_exception();
  }
  lock.lock();
  idle_.push_back(std::move(instance));
  if (failure) std::rethrow_exception(failure);
}

void Session::reset() {
  const std::scoped_lock lock(mutex_);
  for (const std::unique_ptr<Instance>& instance : idle_) instance->reset();
}

}  // namespace kiln
