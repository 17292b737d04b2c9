#include "load/native_model.h"

#include <dlfcn.h>

#include <atomic>

#include "load/library_file.h"
#include "support/interrupt.h"
#include "support/stopwatch.h"
#include "support/text.h"
#include "target/peak.h"

namespace kiln {
namespace {

/// dlopen hands back a loaded library of the same path even after the file has been replaced. A path that it
/// has never seen makes it look at the file, so each load spells the path in a new way.
std::string fresh_spelling(const Path& path) {
  static std::atomic<uint64_t> loads = 0;
  std::string spelling = "/.";
  for (uint64_t bits = ++loads; bits != 0; bits >>= 1U) spelling += (bits & 1U) != 0 ? "/." : "//.";
  return spelling + std::filesystem::absolute(path).string();
}

class NativeWorker final : public Worker {
 public:
  NativeWorker(const LoadedModel& model, const InstanceOptions& given)
      : model_(model.descriptor()), observer_(given.observer) {
    kiln_options options = KILN_OPTIONS_INIT;
    options.threads = given.threads;
    options.should_stop = [](void* /*context*/) -> int32_t { return interrupt_is_wanted() ? 1 : 0; };
    options.observer_context = this;
    if (given.times_launches) options.observer = time_launch;
    if (given.observer) options.observer = show_result;
    model.check(outcome_of(model_.create(&model_, &options, &instance_)));
    start_up_seconds = stopwatch_.seconds();
    if (has_variants(model_.summary)) variant = model_.variant(instance_);
    if (uses_device(model_.summary)) {
      const char* name = nullptr;
      device.fallback_reason = outcome_of(model_.device(instance_, &name)).text;
      device.name = printable(name);
    }
  }
  NativeWorker(const NativeWorker&) = delete;
  NativeWorker& operator=(const NativeWorker&) = delete;
  ~NativeWorker() override { model_.destroy(instance_); }

  Outcome run(int entry, const kiln_buffer* inputs, const kiln_buffer* outputs) override {
    return outcome_of(model_.run(instance_, entry, inputs, outputs));
  }

  Outcome time(int entry, const kiln_buffer* inputs, const kiln_buffer* outputs, int runs,
               std::vector<Lap>& laps) override {
    kiln_status status = KILN_OK;
    for (; runs > 0 && status == KILN_OK; --runs) {
      stopwatch_.lap();
      const Stopwatch whole_run;
      status = model_.run(instance_, entry, inputs, outputs);
      laps_.push_back({Lap::kWholeRun, whole_run.seconds()});
    }
    laps = std::exchange(laps_, {});
    return outcome_of(status);
  }

  const void* output(int32_t index) const override { return model_.output(instance_, index); }
  Outcome reset() override { return outcome_of(model_.reset(instance_)); }

 private:
  Outcome outcome_of(kiln_status status) const {
    if (status == KILN_STOPPED) throw Interrupted();
    return status == KILN_OK ? Outcome() : Outcome{status, model_.status_text(&model_, status)};
  }

  static void time_launch(void* context, int32_t launch, void* const* /*operands*/) {
    auto& self = *static_cast<NativeWorker*>(context);
    self.laps_.push_back({launch, self.stopwatch_.lap()});
  }

  static void show_result(void* context, int32_t launch, void* const* operands) {
    static_cast<NativeWorker*>(context)->observer_(launch, [&](int64_t offset, int64_t size) {
      return Bytes::copy_of(static_cast<const std::byte*>(operands[0]) + offset, size);
    });
  }

  const kiln_model& model_;
  decltype(InstanceOptions::observer) observer_;
  kiln_instance* instance_ = nullptr;
  Stopwatch stopwatch_;
  std::vector<Lap> laps_;
};

class NativeModel final : public LoadedModel {
 public:
  NativeModel(const Path& path, std::string own_name) : LoadedModel(std::move(own_name)) {
    const Bytes content = read_file(path);
    // Opening a library runs its code, so a foreign one is refused before that.
    in_context([&] { return name(); },
               [&] {
                 read_summary(content);
                 require_native(content);
               });
    const Stopwatch stopwatch;
    descriptor_ = kiln_open_model(fresh_spelling(path).c_str(), &handle_);
    open_seconds_ = stopwatch.seconds();
    if (descriptor_ != nullptr) return;
    const std::string reason = dlerror();  // NOLINT(concurrency-mt-unsafe): each thread has its own.
    if (handle_ != nullptr) dlclose(handle_);
    fail_to_load(reason);
  }
  ~NativeModel() override { dlclose(handle_); }

  const kiln_model& descriptor() const override { return *descriptor_; }
  double peak_flops(int /*vector_bytes*/) const override { return measure_peak_flops(); }

  std::unique_ptr<Worker> create(const InstanceOptions& options) const override {
    auto worker = std::make_unique<NativeWorker>(*this, options);
    worker->start_up_seconds += open_seconds_;
    return worker;
  }

 private:
  void* handle_ = nullptr;
  const kiln_model* descriptor_ = nullptr;
  double open_seconds_ = 0;
};

}  // namespace

std::shared_ptr<const LoadedModel> load_here(const Path& path, std::string name) {
  return std::make_shared<const NativeModel>(path, std::move(name));
}

}  // namespace kiln
