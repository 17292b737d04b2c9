#include "load/instance.h"

#include <cstring>

#include "load/input_shapes.h"
#include "support/text.h"

namespace kiln {

Instance::Instance(std::shared_ptr<const LoadedModel> model, const InstanceOptions& options)
    : model_(std::move(model)), worker_(model_->create(options)) {}

void Instance::run(const kiln_buffer* inputs, const kiln_buffer* outputs, int entry, const OutputAllocator& allocate) {
  check(worker_->run(entry, inputs, outputs), entry, inputs);
  if (!allocate) return;

  const std::span<const kiln_port> ports = model_->outputs(entry);
  for (int32_t i = 0; i < std::ssize(ports); ++i) {
    if (!is_dynamic(ports[i]) || outputs[i].data != nullptr) continue;
    require(outputs[i].shape != nullptr, "{}: output {} has run-time extents; give its buffer room for a shape",
            model_->name(), quote(ports[i].name));
    const int64_t size =
        product({outputs[i].shape, static_cast<size_t>(ports[i].rank)}) * size_of(static_cast<DType>(ports[i].dtype));
    void* destination = allocate(i, size);
    if (size == 0) continue;
    if (destination == nullptr) throw std::bad_alloc();
    std::memcpy(destination, worker_->output(i), size);
  }
}

std::vector<Lap> Instance::time(const kiln_buffer* inputs, const kiln_buffer* outputs, int entry, int runs) {
  std::vector<Lap> laps;
  check(worker_->time(entry, inputs, outputs, runs, laps), entry, inputs);
  return laps;
}

void Instance::check(const Outcome& outcome, int entry, const kiln_buffer* inputs) const {
  if (KILN_STATUS_CODE(outcome.status) != KILN_BAD_SHAPE) return model_->check(outcome);
  InputShapes shapes(*model_, entry);
  const std::span<const kiln_port> ports = model_->inputs(entry);
  std::vector<std::string> given;
  for (size_t i = 0; i < ports.size(); ++i) {
    if (inputs[i].shape == nullptr) continue;
    const std::span extents(inputs[i].shape, ports[i].rank);
    in_context([&] { return model_->name(); }, [&] { shapes.bind(i, extents); });
    if (is_dynamic(ports[i])) given.push_back(fmt::format("{} is {}", quote(ports[i].name), to_string(extents)));
  }
  fail("{}: {}{}", model_->name(), shapes.with_numbers(outcome.text),
       given.empty() ? "" : fmt::format(" ({})", join(given, ", ", std::identity())));
}

std::vector<Tensor> Instance::run(const std::vector<Tensor>& inputs, int entry) {
  const std::span<const kiln_port> ports = model_->inputs(entry);
  require(inputs.size() == ports.size(), "{}: the model takes {}, not {}", model_->name(),
          counted(ports.size(), "input"), inputs.size());
  for (size_t i = 0; i < ports.size(); ++i) {
    if (fits(inputs[i], ports[i])) continue;
    fail("{}: input {} must be {}, not {}", model_->name(), quote(ports[i].name),
         to_string(InputShapes(*model_, entry).type(i)), to_string(inputs[i].type()));
  }
  RunBuffers buffers(inputs, model_->outputs(entry));
  run(buffers.inputs(), buffers.outputs(), entry, std::bind_front(&RunBuffers::allocate, &buffers));
  return std::move(buffers).take_outputs();
}

void Instance::reset() { model_->check(worker_->reset()); }

RunBuffers::RunBuffers(std::vector<Tensor> inputs, std::span<const kiln_port> outputs)
    : inputs_(std::move(inputs)), ports_(outputs) {
  for (const Tensor& input : inputs_) {
    buffers_.push_back({const_cast<std::byte*>(input.bytes().data()), input.type().byte_size(),
                        shapes_.emplace_back(input.extents()).data()});
  }
  for (const kiln_port& port : ports_) {
    std::vector<std::byte>& result = results_.emplace_back(is_dynamic(port) ? 0 : port.byte_size);
    buffers_.push_back({is_dynamic(port) ? nullptr : result.data(), std::ssize(result),
                        shapes_.emplace_back(port.shape, port.shape + port.rank).data()});
  }
}

void* RunBuffers::allocate(int32_t output, int64_t byte_size) {
  results_[output].resize(byte_size);
  return results_[output].data();
}

std::vector<Tensor> RunBuffers::take_outputs() && {
  std::vector<Tensor> tensors;
  for (size_t i = 0; i < ports_.size(); ++i) {
    tensors.emplace_back(static_cast<DType>(ports_[i].dtype), shapes_[inputs_.size() + i],
                         Bytes(std::move(results_[i])));
  }
  return tensors;
}

InstanceOptions with_threads(int threads) {
  require(threads >= 1 && threads <= KILN_MAX_THREADS, "threads must be from 1 to {}, not {}", KILN_MAX_THREADS,
          threads);
  return {threads};
}

}  // namespace kiln
