#include "load/loaded_model.h"

#include <algorithm>

#include "support/text.h"

namespace kiln {
namespace {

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

void LoadedModel::fail_to_load(const std::string& reason) const {
  fail("{}: cannot load the library: {}", name_, explain_refusal(reason));
}

std::span<const kiln_port> LoadedModel::inputs(int entry) const {
  return {descriptor().entries[entry].inputs, static_cast<size_t>(descriptor().entries[entry].input_count)};
}

std::span<const kiln_port> LoadedModel::outputs(int entry) const {
  return {descriptor().entries[entry].outputs, static_cast<size_t>(descriptor().entries[entry].output_count)};
}

int LoadedModel::find_entry(std::string_view name) const {
  std::vector<std::string> names;
  for (int entry = 0; entry < descriptor().entry_count; ++entry) {
    if (name.empty() || name == names.emplace_back(descriptor().entries[entry].name)) return entry;
  }
  fail("{}: the library has no signature {}; {}", name_, quote(name), suggest(name, names));
}

void LoadedModel::check(const Outcome& outcome) const {
  if (outcome.status != KILN_OK) fail("{}: {}", name_, outcome.text);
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
