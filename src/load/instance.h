#pragma once

#include <functional>

#include "ir/tensor.h"
#include "load/loaded_model.h"

namespace kiln {

/// Gives the memory for an output whose size the run has just settled, or null if there is none.
using OutputAllocator = std::function<void*(int32_t output, int64_t byte_size)>;

/// One instance of a model: its scratch, state and threads.
class Instance {
 public:
  Instance(std::shared_ptr<const LoadedModel> model, const InstanceOptions& options);

  int variant() const { return worker_->variant; }
  const DeviceInUse& device() const { return worker_->device; }
  double start_up_seconds() const { return worker_->start_up_seconds; }

  /// With `allocate`, each output that has run-time extents and no data is copied to where that says.
  void run(const kiln_buffer* inputs, const kiln_buffer* outputs, int entry = 0, const OutputAllocator& allocate = {});
  /// Checks the inputs' types and shapes first.
  std::vector<Tensor> run(const std::vector<Tensor>& inputs, int entry = 0);
  /// See `Worker::time`.
  std::vector<Lap> time(const kiln_buffer* inputs, const kiln_buffer* outputs, int entry, int runs);
  void reset();

 private:
  /// Where the library only knows that a shape is wrong, this says which, and why.
  void check(const Outcome& outcome, int entry, const kiln_buffer* inputs) const;

  std::shared_ptr<const LoadedModel> model_;
  std::unique_ptr<Worker> worker_;
};

/// The buffers of one run. Outputs with run-time extents have no data, and so stay with the instance.
class RunBuffers {
 public:
  RunBuffers(std::vector<Tensor> inputs, std::span<const kiln_port> outputs);
  RunBuffers(const RunBuffers&) = delete;
  RunBuffers& operator=(const RunBuffers&) = delete;

  const kiln_buffer* inputs() const { return buffers_.data(); }
  const kiln_buffer* outputs() const { return buffers_.data() + inputs_.size(); }

  void* allocate(int32_t output, int64_t byte_size);
  /// After a run with `allocate`.
  std::vector<Tensor> take_outputs() &&;

 private:
  std::vector<Tensor> inputs_;
  std::span<const kiln_port> ports_;
  std::vector<std::vector<std::byte>> results_;
  std::vector<Ints> shapes_;  // Of the inputs and then the outputs, as `buffers_` is.
  std::vector<kiln_buffer> buffers_;
};

InstanceOptions with_threads(int threads);

}  // namespace kiln
