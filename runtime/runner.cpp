// The program that runs a compiled library on a board or under qemu, for a host at the other end of its standard input
// and output. Like the libraries, it is built without the target's headers and loads on any glibc and on musl.
#include "kiln_runtime.h"
#include "peak.h"
#include "pool.h"
#include "runner_protocol.h"
#include "system.h"

extern "C" {
long read(int file, void* data, size_t size);
long write(int file, const void* data, size_t size);
int dup(int file);
int dup2(int from, int to);
int clock_gettime(int clock, long* time);
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the C library's own names.
[[noreturn]] void _exit(int status);
int __libc_start_main(int (*main)(int, char**), int count, char** words, void*, void*, void*, void* stack);
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
}

namespace kiln::runtime {
namespace {

int64_t nanoseconds() {
  constexpr int kMonotonic = 1;
  long time[2] = {};
  clock_gettime(kMonotonic, time);
  return time[0] * int64_t{1'000'000'000} + time[1];
}

size_t length_of(const char* text) {
  size_t length = 0;
  while (text[length] != '\0') ++length;
  return length;
}

[[noreturn]] void run_out_of_memory() {
  constexpr char kMessage[] = "out of memory\n";
  write(2, kMessage, sizeof kMessage - 1);
  _exit(1);
}

template <class T>
T* allocate(int64_t count) {
  T* block = count < INT32_MAX || sizeof(size_t) == 8 ? allocate_zeroed<T>(count + 1) : nullptr;
  if (block == nullptr) run_out_of_memory();
  return block;
}

/// The program ends when the host is gone.
class Host {
 public:
  /// Whatever a user's operator prints must not come between the answers.
  Host() : output_(dup(1)) { dup2(2, 1); }

  static void receive(void* data, int64_t size) {
    for (long done = 0; size > 0; size -= done, data = static_cast<char*>(data) + done) {
      done = read(0, data, size);
      if (done <= 0) _exit(0);
    }
  }

  static int64_t receive() {
    int64_t number = 0;
    receive(&number, sizeof number);
    return number;
  }

  void send(const void* data, int64_t size) const {
    for (long done = 0; size > 0; size -= done, data = static_cast<const char*>(data) + done) {
      done = write(output_, data, size);
      if (done <= 0) _exit(1);
    }
  }

  void send(int64_t number) const { send(&number, sizeof number); }

  void send_block(const void* data, int64_t size) const {
    send(size);
    send(data, size);
  }

  void send_text(const char* text) const { send_block(text, static_cast<int64_t>(length_of(text))); }

 private:
  int output_;
};

class Buffers {
 public:
  Buffers(const kiln_port* ports, int32_t count, bool are_inputs)
      : buffers_(allocate<kiln_buffer>(count)), count_(count) {
    for (int32_t i = 0; i < count; ++i) {
      kiln_buffer& buffer = buffers_[i];
      buffer.shape = allocate<int64_t>(ports[i].rank);
      if (are_inputs) Host::receive(buffer.shape, ports[i].rank * int64_t{sizeof(int64_t)});
      if (!are_inputs && ports[i].byte_size < 0) continue;
      buffer.byte_size = are_inputs ? Host::receive() : ports[i].byte_size;
      buffer.data = allocate<char>(buffer.byte_size);
      if (are_inputs) Host::receive(buffer.data, buffer.byte_size);
    }
  }
  Buffers(const Buffers&) = delete;
  Buffers& operator=(const Buffers&) = delete;

  ~Buffers() {
    for (int32_t i = 0; i < count_; ++i) {
      free(buffers_[i].data);
      free(buffers_[i].shape);
    }
    free(buffers_);
  }

  const kiln_buffer* get() const { return buffers_; }

 private:
  kiln_buffer* buffers_;
  int32_t count_;
};

class Runner {
 public:
  Runner(const Host& host, const kiln_model& model, const char* last_field)
      : host_(host), model_(model), has_variants_(last_field[0] != '\0'), has_device_(last_field[0] == 'd') {}

  void serve(const RunnerRequest& request) {
    auto* instance = reinterpret_cast<kiln_instance*>(request.instance);  // NOLINT(performance-no-int-to-ptr)
    const auto number = static_cast<int32_t>(request.number);
    switch (static_cast<RunnerCommand>(request.command)) {
      case RunnerCommand::create: return create(number, static_cast<Watch>(request.mode));
      case RunnerCommand::run: return run(instance, number);
      case RunnerCommand::time: return time(instance, number, request.mode);
      case RunnerCommand::reset: return send_outcome(model_.reset(instance));
      case RunnerCommand::destroy: return model_.destroy(instance);
      case RunnerCommand::peak: return measure_peak(number);
    }
  }

 private:
  void send_outcome(kiln_status status) const {
    host_.send(status);
    host_.send_text(status == KILN_OK ? "" : model_.status_text(&model_, status));
  }

  void add_lap(int64_t launch, int64_t start) {
    const Lap lap{launch, nanoseconds() - start};
    if (!laps_.reserve((lap_count_ + 1) * int64_t{sizeof lap})) run_out_of_memory();
    static_cast<Lap*>(laps_.data)[lap_count_++] = lap;
    lap_start_ = nanoseconds();
  }

  static void time_launch(void* context, int32_t launch, void* const* /*operands*/) {
    auto& self = *static_cast<Runner*>(context);
    self.add_lap(launch, self.lap_start_);
  }

  static void show_result(void* context, int32_t launch, void* const* operands) {
    const Host& host = static_cast<Runner*>(context)->host_;
    host.send(kLaunchEnded);
    host.send(launch);
    for (;;) {
      const int64_t offset = Host::receive();
      const int64_t size = Host::receive();
      if (size < 0) return;
      host.send(static_cast<const char*>(operands[0]) + offset, size);
    }
  }

  void create(int32_t threads, Watch watch) {
    kiln_options options = KILN_OPTIONS_INIT;
    options.threads = threads;
    options.observer_context = this;
    if (watch != Watch::nothing) options.observer = watch == Watch::times ? time_launch : show_result;
    kiln_instance* instance = nullptr;
    const int64_t start = nanoseconds();
    const kiln_status status = model_.create(&model_, &options, &instance);
    const int64_t duration = nanoseconds() - start;
    send_outcome(status);
    host_.send(static_cast<int64_t>(reinterpret_cast<uintptr_t>(instance)));
    host_.send(duration);
    host_.send(status == KILN_OK && has_variants_ ? model_.variant(instance) : 0);
    const char* device = "cpu";
    send_outcome(status == KILN_OK && has_device_ ? model_.device(instance, &device) : KILN_OK);
    host_.send_text(device);
  }

  void run(kiln_instance* instance, int32_t index) {
    const kiln_entry& entry = model_.entries[index];
    const Buffers inputs(entry.inputs, entry.input_count, true);
    const Buffers outputs(entry.outputs, entry.output_count, false);
    const kiln_status status = model_.run(instance, index, inputs.get(), outputs.get());
    send_outcome(status);
    for (int32_t i = 0; status == KILN_OK && i < entry.output_count; ++i) {
      const kiln_port& port = entry.outputs[i];
      const kiln_buffer& buffer = outputs.get()[i];
      int64_t size = element_size(port);
      for (int32_t axis = 0; axis < port.rank; ++axis) size *= buffer.shape[axis];
      host_.send(buffer.shape, port.rank * int64_t{sizeof(int64_t)});
      host_.send_block(port.byte_size < 0 ? model_.output(instance, i) : buffer.data, size);
    }
  }

  void time(kiln_instance* instance, int32_t index, int64_t runs) {
    const kiln_entry& entry = model_.entries[index];
    const Buffers inputs(entry.inputs, entry.input_count, true);
    const Buffers outputs(entry.outputs, entry.output_count, false);
    kiln_status status = KILN_OK;
    for (lap_count_ = 0; runs > 0 && status == KILN_OK; --runs) {
      const int64_t start = lap_start_ = nanoseconds();
      status = model_.run(instance, index, inputs.get(), outputs.get());
      add_lap(kWholeRun, start);
    }
    send_outcome(status);
    host_.send_block(laps_.data, lap_count_ * int64_t{sizeof(Lap)});
  }

  void measure_peak(int vector_bytes) const {
    double best = 0;
    for (const int64_t end = nanoseconds() + 50'000'000; nanoseconds() < end;) {
      const int64_t start = nanoseconds();
      const double operations = multiply_in_registers(vector_bytes);
      const double rate = 1e9 * operations / static_cast<double>(nanoseconds() - start + 1);
      best = rate > best ? rate : best;
    }
    host_.send(static_cast<int64_t>(best));
  }

  const Host& host_;
  const kiln_model& model_;
  bool has_variants_;
  bool has_device_;
  Block laps_{};
  int64_t lap_count_ = 0;
  int64_t lap_start_ = 0;
};

/// runner LIBRARY [variants|device], which says how far the library's kiln_model is known to reach.
int run_for_host(int count, char** words) {
  if (count < 2) return 2;
  const Host host;
  const int64_t start = nanoseconds();
  void* library = dlopen(words[1], kBindNow);
  const auto* model = static_cast<const kiln_model*>(library != nullptr ? dlsym(library, KILN_MODEL_SYMBOL) : nullptr);
  const int64_t duration = nanoseconds() - start;
  host.send(kRunnerGreeting);
  host.send(duration);
  host.send_text(model != nullptr ? "" : dlerror());  // NOLINT(concurrency-mt-unsafe): there is one thread.
  if (model == nullptr) return 1;
  for (Runner runner(host, *model, count > 2 ? words[2] : "");;) {
    RunnerRequest request{};
    Host::receive(&request, sizeof request);
    runner.serve(request);
  }
}

}  // namespace

/// The stack starts with the number of words on the command line, and then has the words.
extern "C" void kiln_runner_start(long* stack) {
  __libc_start_main(run_for_host, static_cast<int>(stack[0]), reinterpret_cast<char**>(stack + 1), nullptr, nullptr,
                    nullptr, stack);
}

}  // namespace kiln::runtime

#ifdef __x86_64__
__asm__(".text\n.globl _start\n_start: mov %rsp, %rdi\n and $-16, %rsp\n call kiln_runner_start");
#elif defined(__arm__)
__asm__(".text\n.globl _start\n.type _start, %function\n_start: mov r0, sp\n bic sp, r0, #7\n bl kiln_runner_start");
#else
__asm__(".text\n.globl _start\n_start: mov x0, sp\n bl kiln_runner_start");
#endif
