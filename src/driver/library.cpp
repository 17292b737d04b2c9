#include "driver/library.h"

#include <algorithm>

#include "codegen/c_header.h"
#include "codegen/prefix.h"
#include "support/interrupt.h"
#include "support/text.h"

namespace kiln {
namespace {

using codegen::LibraryKind;

LibraryKind kind_of(const Path& path) {
  const std::string extension = to_lower(path.extension().string());
  if (extension == ".so") return LibraryKind::shared;
  if (extension == ".a") return LibraryKind::archive;
  require(extension == ".o", "{}: a library's name must end in .so, .a or .o", path.string());
  return LibraryKind::object;
}

/// The C library and Tensorkiln's own headers have names that end as ours do.
bool is_usable_prefix(const std::string& prefix) {
  const bool taken = prefix == "kiln" || prefix.starts_with("kiln_") || prefix == "pthread" || prefix == "timer";
  return to_identifier(prefix) == prefix && prefix[0] != '_' && !taken;
}

std::string default_prefix(const Path& path) {
  std::string stem = to_identifier(path.stem().string());
  if (is_usable_prefix(stem)) return stem;
  return stem.starts_with('_') ? "model" + stem : "model_" + stem;
}

}  // namespace

void check_library_name(const Path& path, const std::string& prefix) {
  kind_of(path);
  require(prefix.empty() || is_usable_prefix(prefix),
          "the prefix {} will not do; use letters, digits and underscores, starting with a letter and not with kiln_",
          quote(prefix));
}

std::vector<codegen::UserFile> find_user_files(const codegen::LinkInputs& code, const CompileOptions& options) {
  std::vector<codegen::UserFile> files;
  for (const std::string& function : code.user_functions) {
    // A model in the IR's text names functions itself, but only the user may choose what a library calls.
    const auto is_this = [&](const auto& binding) { return binding.second == function; };
    require(std::ranges::any_of(options.selection.custom_functions, is_this),
            "the model calls the function {0}; bind it with --custom-op {0}=FILE:{0}", function);
    const auto named = options.custom_files.find(function);
    if (named == options.custom_files.end()) continue;
    codegen::UserFile file = codegen::find_user_function(named->second, function, code.arch);
    const auto is_same = [&](const codegen::UserFile& other) { return equivalent(other.path, file.path); };
    if (std::ranges::none_of(files, is_same)) files.push_back(std::move(file));
  }
  return files;
}

std::vector<Bytes> Library::Parts::to_fields() const {
  std::vector<Bytes> fields;
  const auto add = [&](std::string_view text) { fields.push_back(Bytes::copy_of(text)); };
  const auto add_number = [&](auto number) { add(std::to_string(static_cast<size_t>(number))); };
  add(KILN_VERSION);
  add(summary);
  add(header);
  add(code.descriptor);
  add_number(code.arch);
  add_number(code.opens_libraries);
  add_number(code.opens_shim);
  add_number(origin.cached);
  add_number(origin.kernels_generated);
  add_number(code.kernel_objects.size());
  std::ranges::for_each(code.kernel_objects, add);
  add_number(code.user_functions.size());
  std::ranges::for_each(code.user_functions, add);
  add_number(code.user_files.size());
  for (const auto& [path, is_shared] : code.user_files) {
    add(path.native());
    add_number(is_shared);
  }
  fields.push_back(code.weights);
  return fields;
}

Library::Parts Library::Parts::from_fields(std::span<const Bytes> fields) {
  const auto take = [&] {
    require(fields.size() > 1, "it is cut short");
    return std::string(std::exchange(fields, fields.subspan(1)).front().text());
  };
  const auto take_number = [&] { return parse_integer(take()).value_or(0); };
  const std::string version = take();
  require(version == KILN_VERSION, "it is from Tensorkiln {}, not {}; install one release everywhere",
          printable(version), KILN_VERSION);
  Parts parts{};
  codegen::LinkInputs& code = parts.code;
  parts.summary = take();
  parts.header = take();
  code.descriptor = take();
  const int64_t arch = take_number();
  require(arch >= 0 && arch < std::ssize(kArchs), "it is damaged");
  code.arch = static_cast<Arch>(arch);
  code.opens_libraries = take_number() != 0;
  code.opens_shim = take_number() != 0;
  parts.origin = {take_number() != 0, static_cast<size_t>(take_number())};
  for (int64_t left = take_number(); left > 0; --left) code.kernel_objects.push_back(take());
  for (int64_t left = take_number(); left > 0; --left) code.user_functions.insert(take());
  for (int64_t left = take_number(); left > 0; --left) code.user_files.push_back({take(), take_number() != 0});
  code.weights = fields.back();
  return parts;
}

Path Library::save(const Path& path, std::string prefix) const {
  check_library_name(path, prefix);
  if (prefix.empty()) prefix = default_prefix(path);
  const LibraryKind kind = kind_of(path);
  Path header_path = Path(path).replace_extension(".h");
  std::error_code absent;
  require(!std::filesystem::is_regular_file(header_path, absent) || std::filesystem::is_empty(header_path, absent) ||
              codegen::is_generated_header(read_file(header_path).text()),
          "{}: Tensorkiln did not write this header, and will not replace it; give the library another name",
          header_path.string());
  PendingFile library(path);
  PendingFile header(header_path);
  for (const Bytes& piece : codegen::link_library(parts_.code, kind, prefix, path.filename()))
    library.write(piece.text());
  if (kind == LibraryKind::shared) library.make_executable();
  header.write(codegen::with_prefix(parts_.header, prefix));
  check_interrupt_at_once();
  header.commit();
  library.commit();
  return header_path;
}

std::shared_ptr<const LoadedModel> Library::load(Place& place) const {
  const TemporaryDirectory folder;
  save(folder / "model.so");
  return place.load(folder / "model.so", name_);
}

std::shared_ptr<const LoadedModel> Library::load() const {
  Place here;
  return load(here);
}

}  // namespace kiln
