#pragma once

#include "codegen/descriptor.h"
#include "codegen/user_code.h"
#include "driver/options.h"
#include "load/instance.h"
#include "plan/plan.h"
#include "remote/place.h"

namespace kiln {

/// A compiled model that is ready to be linked under any name. It no longer needs the model's file.
class Library {
 public:
  struct Parts {
    std::vector<Plan> plans;  ///< One for each target.
    std::string summary;
    std::vector<std::string> kernel_objects;
    Bytes weights;
    std::vector<codegen::UserFile> user_files;
    std::optional<codegen::Shim> shim;
  };

  Library(std::string name, Parts parts);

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

/// The files that hold the functions which the plan calls, each once. Throws for a function that `options` does
/// not bind, or that its file lacks.
std::vector<codegen::UserFile> find_user_files(const Plan& plan, const CompileOptions& options);

/// Throws unless `Library::save` can make a library of this name and prefix.
void check_library_name(const Path& path, const std::string& prefix);

}  // namespace kiln
