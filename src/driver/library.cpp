#include "driver/library.h"

#include <algorithm>

#include "codegen/c_header.h"
#include "codegen/link.h"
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

std::vector<codegen::UserFile> find_user_files(const Plan& plan, const CompileOptions& options) {
  std::vector<codegen::UserFile> files;
  for (const std::string& function : codegen::user_functions(plan)) {
    // A model in the IR's text names functions itself, but only the user may choose what a library calls.
    const auto is_this = [&](const auto& binding) { return binding.second == function; };
    require(std::ranges::any_of(options.selection.custom_functions, is_this),
            "the model calls the function {0}; bind it with --custom-op {0}=FILE:{0}", function);
    const auto named = options.custom_files.find(function);
    if (named == options.custom_files.end()) continue;
    codegen::UserFile file = codegen::find_user_function(named->second, function, plan.target.arch);
    const auto is_same = [&](const codegen::UserFile& other) { return equivalent(other.path, file.path); };
    if (std::ranges::none_of(files, is_same)) files.push_back(std::move(file));
  }
  return files;
}

Library::Library(std::string name, Parts parts) : name_(std::move(name)), parts_(std::move(parts)) {
  for (Plan& plan : parts_.plans) {
    for (Buffer& buffer : plan.buffers) buffer.write = {};  // These hold the model's file open.
  }
}

Path Library::save(const Path& path, std::string prefix) const {
  check_library_name(path, prefix);
  const codegen::Interface interface{prefix.empty() ? default_prefix(path) : std::move(prefix), parts_.summary,
                                     kind_of(path), parts_.shim};
  Path header_path = Path(path).replace_extension(".h");
  std::error_code absent;
  require(!std::filesystem::is_regular_file(header_path, absent) || std::filesystem::is_empty(header_path, absent) ||
              codegen::is_generated_header(read_file(header_path).text()),
          "{}: Tensorkiln did not write this header, and will not replace it; give the library another name",
          header_path.string());
  PendingFile library(path);
  PendingFile header(header_path);
  for (const Bytes& piece : codegen::link_library(parts_.plans, interface, parts_.kernel_objects, parts_.weights,
                                                  parts_.user_files, path.filename()))
    library.write(piece.text());
  if (interface.kind == LibraryKind::shared) library.make_executable();
  header.write(codegen::c_header(parts_.plans, interface));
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
