#include "remote/remote_model.h"

#include <algorithm>
#include <cstring>
#include <mutex>

#include "runtime/runner_protocol.h"
#include "support/text.h"

namespace kiln {
namespace {

using runtime::RunnerCommand;
using runtime::Watch;

constexpr double kNanosecond = 1e-9;
constexpr int64_t kLargestBlock = int64_t{1} << 36;

class Connection {
 public:
  explicit Connection(std::unique_ptr<Process> process) : process_(std::move(process)) {}

  /// Held from a request to the end of its answer.
  std::mutex mutex;

  void send(const void* data, int64_t size) {
    process_->write({static_cast<const char*>(data), static_cast<size_t>(size)});
  }
  void send(std::span<const int64_t> numbers) { send(numbers.data(), static_cast<int64_t>(numbers.size_bytes())); }

  void request(RunnerCommand command, int64_t instance, int64_t number = 0, int64_t mode = 0) {
    const runtime::RunnerRequest request{static_cast<int64_t>(command), instance, number, mode};
    send(&request, sizeof request);
  }

  int64_t number() {
    int64_t value = 0;
    process_->read(&value, sizeof value);
    return value;
  }

  Bytes bytes(int64_t size) {
    expect(size >= 0 && size <= kLargestBlock);
    std::vector<std::byte> content(size);
    process_->read(content.data(), size);
    return Bytes(std::move(content));
  }

  Bytes block() { return bytes(number()); }

  Outcome outcome(int64_t status) {
    Outcome result{static_cast<kiln_status>(status), std::string(block().text())};
    process_->forward_messages();
    return result;
  }

  void expect(bool condition) {
    if (!condition) process_->abandon("its answer makes no sense");
  }

  Process& process() { return *process_; }

 private:
  std::unique_ptr<Process> process_;
};

class RemoteWorker final : public Worker {
 public:
  RemoteWorker(const LoadedModel& model, Connection& connection, const InstanceOptions& options)
      : model_(model), connection_(connection), observer_(options.observer) {
    Watch watch = options.times_launches ? Watch::times : Watch::nothing;
    if (observer_) watch = Watch::results;
    const std::scoped_lock lock(connection_.mutex);
    connection_.request(RunnerCommand::create, 0, options.threads, static_cast<int64_t>(watch));
    const Outcome outcome = connection_.outcome(connection_.number());
    instance_ = connection_.number();
    start_up_seconds = kNanosecond * static_cast<double>(connection_.number());
    variant = static_cast<int>(connection_.number());
    device.fallback_reason = connection_.outcome(connection_.number()).text;
    device.name = printable(connection_.block().text());
    model.check(outcome);
  }
  RemoteWorker(const RemoteWorker&) = delete;
  RemoteWorker& operator=(const RemoteWorker&) = delete;

  ~RemoteWorker() override {
    try {
      const std::scoped_lock lock(connection_.mutex);
      connection_.request(RunnerCommand::destroy, instance_);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the instance went with the runner.
    }
  }

  Outcome run(int entry, const kiln_buffer* inputs, const kiln_buffer* outputs) override {
    if (Outcome bad = check_buffers(entry, inputs, outputs); bad.status != KILN_OK) return bad;
    const std::scoped_lock lock(connection_.mutex);
    connection_.request(RunnerCommand::run, instance_, entry);
    send_inputs(entry, inputs);
    Outcome outcome = await_outcome();
    if (outcome.status != KILN_OK) return outcome;
    outputs_.clear();
    for (const kiln_port& port : model_.outputs(entry)) {
      const kiln_buffer& buffer = outputs[outputs_.size()];
      Ints shape(port.rank);
      for (int64_t& extent : shape) extent = connection_.number();
      const Bytes& elements = outputs_.emplace_back(connection_.block());
      connection_.expect(std::cmp_equal(elements.size(), product(shape) * size_of(static_cast<DType>(port.dtype))));
      if (buffer.shape != nullptr) std::ranges::copy(shape, buffer.shape);
      if (buffer.data == nullptr) continue;
      if (std::cmp_less(buffer.byte_size, elements.size())) {
        outcome = {KILN_BAD_SHAPE,
                   fmt::format("the output {} does not fit in its buffer; give a larger one", quote(port.name))};
      } else {
        std::copy_n(elements.data(), elements.size(), static_cast<std::byte*>(buffer.data));
      }
    }
    return outcome;
  }

  Outcome time(int entry, const kiln_buffer* inputs, const kiln_buffer* outputs, int runs,
               std::vector<Lap>& laps) override {
    if (Outcome bad = check_buffers(entry, inputs, outputs); bad.status != KILN_OK) return bad;
    const std::scoped_lock lock(connection_.mutex);
    connection_.request(RunnerCommand::time, instance_, entry, runs);
    send_inputs(entry, inputs);
    Outcome outcome = await_outcome();
    const Bytes block = connection_.block();
    laps.clear();
    runtime::Lap lap{};
    for (size_t offset = 0; block.contains(offset, sizeof lap); offset += sizeof lap) {
      std::memcpy(&lap, block.data() + offset, sizeof lap);
      laps.push_back({lap.launch, kNanosecond * static_cast<double>(lap.nanoseconds)});
    }
    return outcome;
  }

  const void* output(int32_t index) const override { return outputs_.at(index).data(); }

  Outcome reset() override {
    const std::scoped_lock lock(connection_.mutex);
    connection_.request(RunnerCommand::reset, instance_);
    return await_outcome();
  }

 private:
  static_assert(Lap::kWholeRun == runtime::kWholeRun);

  /// What the library cannot see from where it is.
  Outcome check_buffers(int entry, const kiln_buffer* inputs, const kiln_buffer* outputs) const {
    const auto are_whole = [](std::span<const kiln_port> ports, const kiln_buffer* buffers, bool may_be_kept) {
      for (size_t i = 0; i < ports.size(); ++i) {
        if (buffers == nullptr || buffers[i].byte_size < 0 || (is_dynamic(ports[i]) && buffers[i].shape == nullptr))
          return false;
        const bool needs_data = may_be_kept ? ports[i].byte_size > 0 : buffers[i].byte_size > 0;
        if (needs_data && buffers[i].data == nullptr) return false;
      }
      return true;
    };
    if (are_whole(model_.inputs(entry), inputs, false) && are_whole(model_.outputs(entry), outputs, true)) return {};
    return {KILN_INVALID_ARGUMENT, "a buffer is null, or lacks the shape that a port with run-time extents needs"};
  }

  void send_inputs(int entry, const kiln_buffer* buffer) {
    for (const kiln_port& port : model_.inputs(entry)) {
      const int64_t* shape = buffer->shape != nullptr ? buffer->shape : port.shape;
      Ints header(shape, shape + port.rank);
      header.push_back(buffer->byte_size);
      connection_.send(header);
      connection_.send(buffer->data, buffer->byte_size);
      ++buffer;
    }
  }

  Outcome await_outcome() {
    int64_t status = 0;
    while ((status = connection_.number()) == runtime::kLaunchEnded) {
      observer_(static_cast<int32_t>(connection_.number()), [&](int64_t offset, int64_t size) {
        connection_.send(std::array{offset, size});
        return connection_.bytes(size);
      });
      connection_.send(std::array<int64_t, 2>{0, -1});
    }
    return connection_.outcome(status);
  }

  const LoadedModel& model_;
  Connection& connection_;
  decltype(InstanceOptions::observer) observer_;
  int64_t instance_ = 0;
  std::vector<Bytes> outputs_;
};

class RemoteModel final : public LoadedModel {
 public:
  RemoteModel(RunningRunner runner, std::unique_ptr<const LibraryFacts> library)
      : LoadedModel(fmt::format("{} on {}", library->name(), runner.place)),
        library_(std::move(library)),
        connection_(std::make_unique<Connection>(std::move(runner.process))),
        place_(std::move(runner.place)),
        is_emulated_(runner.is_emulated) {
    connection_->expect(connection_->number() == runtime::kRunnerGreeting);
    open_seconds_ = kNanosecond * static_cast<double>(connection_->number());
    if (const Bytes reason = connection_->block(); reason.size() > 0) fail_to_load(printable(reason.text()));
    connection_->process().if_it_ends(name() + (is_emulated_ ? ": the emulator has ended" : ": the connection is lost"),
                                      is_emulated_ ? "check that there is memory for the model"
                                                   : "check the board's network, power and free memory, and try again");
  }

  const kiln_model& descriptor() const override { return library_->descriptor(); }
  std::string place() const override { return place_; }
  bool is_emulated() const override { return is_emulated_; }

  std::unique_ptr<Worker> create(const InstanceOptions& options) const override {
    auto worker = std::make_unique<RemoteWorker>(*this, *connection_, options);
    worker->start_up_seconds += open_seconds_;
    return worker;
  }

  double peak_flops(int vector_bytes) const override {
    const std::scoped_lock lock(connection_->mutex);
    connection_->request(RunnerCommand::peak, 0, vector_bytes);
    return static_cast<double>(connection_->number());
  }

 private:
  std::unique_ptr<const LibraryFacts> library_;
  std::unique_ptr<Connection> connection_;
  std::string place_;
  bool is_emulated_;
  double open_seconds_ = 0;
};

}  // namespace

std::shared_ptr<const LoadedModel> load_through(RunningRunner runner, std::unique_ptr<const LibraryFacts> library) {
  return std::make_shared<const RemoteModel>(std::move(runner), std::move(library));
}

}  // namespace kiln
