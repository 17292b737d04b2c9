#pragma once

#include "driver/cached_code.h"
#include "driver/pass_log.h"
#include "offload/partition.h"
#include "support/parallel.h"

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
  size_t target_count() const;
  /// The variants are the targets in turn and then, if the back end may be absent, the same again without it.
  const Module& optimized(size_t index = 0);
  const Plan& plan(size_t index = 0);
  /// Without a plan if there are blockers.
  std::string summary();
  /// From the cache, with no stage run, if it is there.
  Library library();

  /// The same model with other choices for its one target, and with its decisions written down. It starts from this
  /// one's optimised module, shares its kernels, and leaves the cache alone.
  Compilation with_choices(Choices choices);
  const Target& target() const { return variants_[0].target; }
  const Choices& choices() const { return variants_[0].choices; }

 private:
  template <class Body>
  decltype(auto) named(const Body& body) {
    const WorkerCount workers(options_.workers);
    try {
      return in_context([&] { return model_.name; }, body);
    } catch (const std::bad_alloc&) {
      fail("{}: out of memory; check the model's shapes, or use a machine with more", model_.name);
    }
  }

  /// The stages that depend on the target.
  struct Variant {
    Target target;
    Choices choices{};
    std::optional<Module> optimized{};
    std::optional<Plan> plan{};
    bool is_fallback = false;
  };

  void apply_options();
  void apply_records();
  std::string cache_key() const;
  Library find_or_build();
  Library::Parts build();
  Module optimize(Module module, const Variant& variant);
  /// Without the fallbacks if there is nothing for them to stand in for.
  size_t needed_variants();

  ModelFile model_;
  CompileOptions options_;
  std::vector<Variant> variants_;
  PassLog log_;
  std::optional<Imported> imported_;
  std::vector<Blocker> importers_blockers_;
  std::vector<SideFile> side_files_;
  Partitioning partitioning_;
  std::shared_ptr<KnownKernels> known_kernels_ = std::make_shared<KnownKernels>();
  bool lists_decisions_ = false;
};

}  // namespace kiln
