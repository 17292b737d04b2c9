#pragma once

#include "codegen/link.h"
#include "driver/options.h"
#include "load/instance.h"
#include "remote/place.h"

namespace kiln {

/// How a library came about. It is no part of the library, whose bytes do not depend on it.
struct LibraryOrigin {
  bool cached = false;  ///< It came whole from the cache.
  size_t kernels_generated = 0;
};

/// A compiled model that is ready to be linked under any name. It no longer needs the model's file.
class Library {
 public:
  struct Parts {
    codegen::LinkInputs code;
    std::string summary{};
    std::string header{};
    LibraryOrigin origin{};

    /// For the cache, and for other processes of this release. It is no format to keep.
    std::vector<Bytes> to_fields() const;
    static Parts from_fields(std::span<const Bytes> fields);
  };

  Library(std::string name, Parts parts) : name_(std::move(name)), parts_(std::move(parts)) {}

  const std::string& name() const { return name_; }
  const Parts& parts() const { return parts_; }
  const std::string& summary() const { return parts_.summary; }

  /// Writes a .so, .a or .o, and beside it the header. `prefix` starts the C names; if it is empty, the file's
  /// name does. Returns the header's path.
  Path save(const Path& path, std::string prefix = {}) const;

  /// Links the shared library and loads it.
  std::shared_ptr<const LoadedModel> load(Place& place) const;
  std::shared_ptr<const LoadedModel> load() const;

 private:
  std::string name_;
  Parts parts_;
};

/// The files that hold the functions which the code calls, each once. Throws for a function that `options` does
/// not bind, or that its file lacks.
std::vector<codegen::UserFile> find_user_files(const codegen::LinkInputs& code, const CompileOptions& options);

/// Throws unless `Library::save` can make a library of this name and prefix.
void check_library_name(const Path& path, const std::string& prefix);

}  // namespace kiln
