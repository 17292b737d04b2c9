#pragma once

#include <kiln_runtime.h>

#include <functional>
#include <memory>

#include "ir/tensor.h"
#include "support/files.h"

namespace kiln {

/// Copies bytes from around the start of a launch's output.
using OutputReader = std::function<Bytes(int64_t offset, int64_t size)>;

struct InstanceOptions {
  int threads = 1;
  bool times_launches = false;
  /// Called after each launch. It cannot go with `times_launches`.
  std::function<void(int32_t launch, const OutputReader& read)> observer{};
};

/// A status, and the library's words for it unless it is success.
struct Outcome {
  kiln_status status = KILN_OK;
  std::string text{};
};

/// The time of a launch or, after those of each run, of the whole run.
struct Lap {
  static constexpr int64_t kWholeRun = -1;

  int64_t launch;
  double seconds;
};

struct DeviceInUse {
  std::string name = "cpu";
  std::string fallback_reason{};  ///< Why a library that was compiled for a GPU runs without one.
};

/// The library's own functions on one instance, wherever that is.
class Worker {
 public:
  virtual ~Worker() = default;

  virtual Outcome run(int entry, const kiln_buffer* inputs, const kiln_buffer* outputs) = 0;
  /// Runs back to back, by the clock of the machine that does the work. The outputs are not kept.
  virtual Outcome time(int entry, const kiln_buffer* inputs, const kiln_buffer* outputs, int runs,
                       std::vector<Lap>& laps) = 0;
  virtual const void* output(int32_t index) const = 0;
  virtual Outcome reset() = 0;

  int variant = 0;              ///< Which of the library's targets it runs.
  double start_up_seconds = 0;  ///< To open the library and create the instance.
  DeviceInUse device;
};

/// A compiled shared library that is open: in this process, under qemu or on a board.
class LoadedModel {
 public:
  LoadedModel(const LoadedModel&) = delete;
  LoadedModel& operator=(const LoadedModel&) = delete;
  virtual ~LoadedModel() = default;

  /// What stands for the library in errors.
  const std::string& name() const { return name_; }
  /// Its functions are null unless the library is in this process.
  virtual const kiln_model& descriptor() const = 0;
  /// The worker must not outlive the model.
  virtual std::unique_ptr<Worker> create(const InstanceOptions& options) const = 0;

  /// Empty for this machine.
  virtual std::string place() const { return ""; }
  virtual bool is_emulated() const { return false; }
  /// See `measure_peak_flops`. A machine whose vectors are wider than `vector_bytes` may use them.
  virtual double peak_flops(int vector_bytes) const = 0;

  std::span<const kiln_port> inputs(int entry = 0) const;
  std::span<const kiln_port> outputs(int entry = 0) const;
  /// The entry for a signature; the first if `name` is empty.
  int find_entry(std::string_view name) const;

  /// Throws the library's own words for a status other than success.
  void check(const Outcome& outcome) const;

 protected:
  explicit LoadedModel(std::string name) : name_(std::move(name)) {}

  /// Throws dlerror's text without the library's path, which may be a temporary one, and with a remedy.
  [[noreturn]] void fail_to_load(const std::string& reason) const;

 private:
  std::string name_;
};

/// With -1 for each run-time extent.
Type type_of(const kiln_port& port);

inline bool is_dynamic(const kiln_port& port) { return port.byte_size < 0; }

/// Whether the tensor has the port's type, rank and fixed extents.
bool fits(const Tensor& tensor, const kiln_port& port);

}  // namespace kiln
