#include "load/loaded_model.h"

#include <dlfcn.h>

#include <algorithm>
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

std::span<const kiln_port> LoadedModel::inputs(int entry) const {
  return {descriptor_->entries[entry].inputs, static_cast<size_t>(descriptor_->entries[entry].input_count)};
}

std::span<const kiln_port> LoadedModel::outputs(int entry) const {
  return {descriptor_->entries[entry].outputs, static_cast<size_t>(descriptor_->entries[entry].output_count)};
}

int LoadedModel::find_entry(std::string_view name) const {
  std::vector<std::string> names;
  for (int entry = 0; entry < descriptor_->entry_count; ++entry) {
    if (name.empty() || name == names.emplace_back(descriptor_->entries[entry].name)) return entry;
  }
  fail("{}: the library has no signature {}; {}", name_, quote(name), suggest(name, names));
}

void LoadedModel::check(kiln_status status) const {
  if (status != KILN_OK) fail("{}: {}", name_, descriptor_->status_text(descriptor_, status));
}

Type type_of(const kiln_port& port) {
  return {static_cast<DType>(port.dtype), to_shape({port.shape, static_cast<size_t>(port.rank)})};
}

bool fits(const Tensor& tensor, const kiln_port& port) {
  const auto agree = [](int64_t wanted, int64_t given) { return wanted < 0 || wanted == given; };
  return tensor.dtype() == static_cast<DType>(port.dtype) &&
         std::ranges::equal(std::span(port.shape, port.rank), tensor.extents(), agree);
}

}  // namespace kiln
