#pragma once

#include "driver/library.h"
#include "driver/model_file.h"
#include "driver/pass_log.h"

namespace kiln {

/// One model on its way to a library. Each stage runs when it is first asked for, with those before it, and
/// every error names the model.
class Compilation {
 public:
  Compilation(ModelFile model, CompileOptions options);
  /// Starts from a module instead of a file, and for a target that need not have a name.
  Compilation(Module module, Target target, CompileOptions options);

  const std::string& name() const { return model_.name; }
  const ModelFile& file() const { return model_; }
  const CompileOptions& options() const { return options_; }
  PassLog& log() { return log_; }

  /// May hold blockers. The later stages throw Unsupported, listing them all, if it does.
  const Imported& imported();
  /// Those of `imported()` that have stand-ins, as opposed to those that only lack kernels.
  const std::vector<Blocker>& importers_blockers();
  const Module& optimized();
  const Plan& plan();
  Library library();

 private:
  template <class Body>
  decltype(auto) named(const Body& body) {
    return in_context([&] { return model_.name; }, body);
  }

  Module optimize(Module module);

  ModelFile model_;
  CompileOptions options_;
  Target target_;
  PassLog log_;
  std::optional<Imported> imported_;
  std::vector<Blocker> importers_blockers_;
  std::optional<Module> optimized_;
  std::optional<Plan> plan_;
};

}  // namespace kiln
