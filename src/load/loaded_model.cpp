#include "load/loaded_model.h"

#include <dlfcn.h>

#include <atomic>

#include "load/library_file.h"
#include "support/text.h"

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

/// dlerror's text without the library's path, which may be a temporary one, and with a remedy.
std::string explain_refusal(const std::string& reason) {
  const std::string last = reason.substr(reason.rfind(": ") + 2);
  if (reason.find("undefined symbol: ") != std::string::npos) {
    return fmt::format("nothing defines {}; compile with --custom-op NAME=FILE:FUNCTION, and a file that has it", last);
  }
  if (const size_t end = reason.find(": cannot open shared object"); end != std::string::npos) {
    return fmt::format("it needs {}: {}; put the file back, or compile the model again", reason.substr(0, end), last);
  }
  return last + "; check that its folder (or TMPDIR) is not mounted noexec";
}

}  // namespace

LoadedModel::LoadedModel(const Path& path, std::string name) : name_(std::move(name)) {
  const Bytes content = read_file(path);
  in_context([&] { return name_; },
             [&] {
               // Opening a library runs its code, so a foreign one is refused before that.
               read_summary(content);
               require_native(content);
               descriptor_ = kiln_open_model(fresh_spelling(path).c_str(), &handle_);
               if (descriptor_ != nullptr) return;
               const std::string reason = dlerror();  // NOLINT(concurrency-mt-unsafe): each thread has its own.
               if (handle_ != nullptr) dlclose(handle_);
               fail("cannot load the library: {}", explain_refusal(reason));
             });
}

LoadedModel::~LoadedModel() { dlclose(handle_); }

void LoadedModel::check(kiln_status status) const {
  if (status != KILN_OK) fail("{}: {}", name_, descriptor_->status_text(descriptor_, status));
}

Type type_of(const kiln_port& port) {
  return {static_cast<DType>(port.dtype), to_shape({port.shape, static_cast<size_t>(port.rank)})};
}

Instance::Instance(std::shared_ptr<const LoadedModel> model, const kiln_options& options) : model_(std::move(model)) {
  model_->check(model_->descriptor().create(&model_->descriptor(), &options, &instance_));
}

Instance::~Instance() { model_->descriptor().destroy(instance_); }

void Instance::run(const kiln_buffer* inputs, const kiln_buffer* outputs) {
  model_->check(model_->descriptor().run(instance_, 0, inputs, outputs));
}

std::vector<Tensor> Instance::run(const std::vector<Tensor>& inputs) {
  require(inputs.size() == model_->inputs().size(), "{}: the model takes {}, not {}", model_->name(),
          counted(model_->inputs().size(), "input"), inputs.size());
  std::vector<kiln_buffer> input_buffers;
  for (const Tensor& input : inputs) {
    const kiln_port& port = model_->inputs()[input_buffers.size()];
    require(input.type() == type_of(port), "{}: input {} must be {}, not {}", model_->name(), quote(port.name),
            to_string(type_of(port)), to_string(input.type()));
    input_buffers.push_back({const_cast<std::byte*>(input.bytes().data()), port.byte_size, nullptr});
  }

  std::vector<TensorBuffer> results;
  std::vector<kiln_buffer> output_buffers;
  for (const kiln_port& port : model_->outputs()) {
    TensorBuffer& result = results.emplace_back(type_of(port).dtype, type_of(port).extents());
    output_buffers.push_back({result.element(0), port.byte_size, nullptr});
  }
  run(input_buffers.data(), output_buffers.data());
  std::vector<Tensor> outputs;
  for (TensorBuffer& result : results) outputs.push_back(std::move(result).finish());
  return outputs;
}

void Instance::reset() { model_->check(model_->descriptor().reset(instance_)); }

kiln_options with_threads(int threads) {
  require(threads >= 1 && threads <= KILN_MAX_THREADS, "threads must be from 1 to {}, not {}", KILN_MAX_THREADS,
          threads);
  kiln_options options = KILN_OPTIONS_INIT;
  options.threads = threads;
  return options;
}

}  // namespace kiln
