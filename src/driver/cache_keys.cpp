#include "driver/cache_keys.h"

#include <link.h>

#include <algorithm>
#include <cstring>

#include "codegen/digests.h"
#include "support/text.h"

namespace kiln {
namespace {

std::string build_id_among(std::string_view notes) {
  for (ElfW(Nhdr) note; notes.size() >= sizeof note;) {
    std::memcpy(&note, notes.data(), sizeof note);
    const size_t start = sizeof note + round_up(note.n_namesz, 4);
    if (note.n_type == NT_GNU_BUILD_ID && notes.substr(sizeof note).starts_with("GNU"))
      return std::string(notes.substr(start, note.n_descsz));
    notes.remove_prefix(std::min<size_t>(start + round_up(note.n_descsz, 4), notes.size()));
  }
  return "";
}

/// The linker's digest of the file that holds this code, and with it LLVM and the runtime.
int find_build_id(dl_phdr_info* file, size_t /*size*/, void* result) {
  const std::span segments(file->dlpi_phdr, file->dlpi_phnum);
  const auto holds_this = [&](const auto& segment) {
    return reinterpret_cast<uintptr_t>(&find_build_id) - (file->dlpi_addr + segment.p_vaddr) < segment.p_memsz;
  };
  if (std::ranges::none_of(segments, holds_this)) return 0;
  for (const auto& segment : segments) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const auto* start = reinterpret_cast<const char*>(file->dlpi_addr + segment.p_vaddr);
    if (segment.p_type == PT_NOTE) *static_cast<std::string*>(result) += build_id_among({start, segment.p_memsz});
  }
  return 1;
}

const std::string& build_id() {
  static const std::string kId = [] {
    std::string id;
    dl_iterate_phdr(find_build_id, &id);
    return id;
  }();
  return kId;
}

/// Writes values so that no two sequences of them look alike. Structs are taken apart whole, so that a new member
/// does not compile until it has been thought of here.
class KeyWriter {
 public:
  KeyWriter() { add(build_id()); }

  template <class... Values>
  KeyWriter& operator()(const Values&... values) {
    (add(values), ...);
    return *this;
  }

  std::string finish() const { return codegen::content_digest(text_); }

 private:
  void add(std::string_view text) { text_.append(std::to_string(text.size())).append(":").append(text); }
  void add(const std::string& text) { add(std::string_view(text)); }
  void add(double number) { add(fmt::format("{}", number)); }
  void add(std::integral auto number) { add(std::to_string(number)); }
  void add(const Dim& dim) { add(dim.to_string()); }
  void add(const Tensor& tensor) { (*this)(to_string(tensor.type()), tensor.bytes().text()); }

  template <class First, class Second>
  void add(const std::pair<First, Second>& pair) {
    (*this)(pair.first, pair.second);
  }

  void add(const std::ranges::sized_range auto& items) {
    add(std::size(items));
    for (const auto& item : items) add(item);
  }

  void add(const Target& target) {
    const auto& [name, bytes, registers, fuses, by_lane, masks, word_group, byte_dot, bfloat16_dot, matrix_unit,
                 byte_matrix, half_floats] = target.vectors;
    const auto& [id, in_order, multiply_adds, loads, latency] = target.core;
    const auto& [level1, level2] = target.caches;
    (*this)(to_string(target), name, bytes, registers, fuses, by_lane, masks, word_group, static_cast<int>(byte_dot),
            bfloat16_dot, matrix_unit, byte_matrix, half_floats, id, in_order, multiply_adds, loads, latency, level1,
            level2);
  }

  void add(const CompileOptions& options) {
    // The targets and the records count as what they resolve to, and the users' files are found anew each time.
    const auto& [selection, target, executor, opt_level, strict, precision, offload, disabled_passes, dump_passes,
                 verify_passes, custom_files, states, batch, dtype, records, host, use_cache, workers, on_progress,
                 on_notice] = options;
    const auto& [shapes, inputs, outputs, signature, custom_functions, dims, static_only, constants] = selection;
    (*this)(shapes, inputs, outputs, signature, custom_functions, dims, static_only, constants, executor, opt_level,
            strict, precision, offload, disabled_passes, states, batch.has_value(), batch.value_or(0), dtype);
  }

  std::string text_;
};

}  // namespace

bool build_is_known() { return !build_id().empty(); }

std::string kernel_key(const ScheduledKernel& kernel, const Target& target) {
  return KeyWriter()(target, to_string(kernel)).finish();
}

std::string library_key(const ModelFile& model, const CompileOptions& options,
                        std::span<const std::pair<Target, Choices>> variants) {
  KeyWriter key;
  // The extension decides whether a graph has a checkpoint.
  key(codegen::content_digest(model.content.text()), model.path.extension().string(), model.zoo_network, options);
  if (model.packed) {
    key(model.packed->companions.size());
    for (const auto& [name, content] : model.packed->companions) key(name, codegen::content_digest(content.text()));
  }
  for (const auto& [target, choices] : variants) key(target.name, target, choices);
  return key.finish();
}

}  // namespace kiln
