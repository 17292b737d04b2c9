#include "driver/pipeline.h"

#include <algorithm>

#include "codegen/compile_kernel.h"
#include "codegen/resolve_target.h"
#include "driver/summary.h"
#include "ir/text.h"
#include "ir/verify.h"
#include "passes/passes.h"
#include "plan/limits.h"
#include "support/parallel.h"
#include "support/text.h"

namespace kiln {
namespace {

/// Nodes that share an operator and a reason make one line.
void refuse_blockers(const Imported& imported) {
  if (imported.blockers.empty()) return;
  const auto same_kind = [&](const Blocker& a, const Blocker& b) {
    return a.reason == b.reason && imported.module.sources[a.source].op == imported.module.sources[b.source].op;
  };
  std::string lines;
  for (std::vector<Blocker> rest = imported.blockers; !rest.empty();) {
    const Blocker first = rest.front();
    const size_t alike = std::erase_if(rest, [&](const Blocker& other) { return same_kind(first, other); });
    lines += fmt::format("\n  {}{}: {}", describe(imported.module.sources[first.source]),
                         alike > 1 ? fmt::format(" and {} more like it", alike - 1) : "", first.reason);
  }
  unsupported("{} cannot be compiled:{}", counted(imported.blockers.size(), "node"), lines);
}

void find_kernel_limits(const Graph& graph, std::map<int64_t, std::string>& reasons) {
  for (const Node& node : graph.nodes()) {
    const std::optional<std::string> reason = why_not_compilable(graph, node);
    if (reason && !node.provenance.empty()) reasons.emplace(node.provenance.back(), *reason);
    for (const Graph& region : node.regions) find_kernel_limits(region, reasons);
  }
}

void require_static(const Module& module) {
  for (const Function& function : module.functions) {
    if (const std::optional<std::string> reason = why_not_static(module, function))
      unsupported("the static executor cannot run this model, but the dynamic one can: {}", *reason);
  }
}

/// Adds the nodes that imported well but have no kernels, so that all blockers are reported together.
Imported with_kernel_limits(Imported imported) {
  std::map<int64_t, std::string> reasons;
  for (const Blocker& blocker : imported.blockers) reasons.emplace(blocker.source, blocker.reason);
  for (const Function& function : imported.module.functions) find_kernel_limits(function.body, reasons);
  imported.blockers.clear();
  for (const auto& [source, reason] : reasons) imported.blockers.push_back({source, reason});
  return imported;
}

std::optional<DType> dot_input_of(const Target& target) {
  if (target.vectors.byte_dot == ByteDot::none) return std::nullopt;
  return target.vectors.byte_dot == ByteDot::unsigned_by_signed ? DType::u8 : DType::i8;
}

}  // namespace

Compilation::Compilation(ModelFile model, CompileOptions options)
    : model_(std::move(model)),
      options_(std::move(options)),
      target_(codegen::resolve_target(options_.target)),
      log_(options_.dump_passes) {
  options_.validate();
}

Compilation::Compilation(Module module, Target target, CompileOptions options)
    : model_{"<module>", {}},
      options_(std::move(options)),
      target_(std::move(target)),
      log_(options_.dump_passes),
      imported_(Imported{"kiln_ir", std::move(module)}) {
  options_.validate();
}

const Imported& Compilation::imported() {
  if (imported_) return *imported_;
  const Imported& result = imported_.emplace(named([&] {
    Imported model = import_file(model_, options_);
    importers_blockers_ = model.blockers;
    return with_kernel_limits(std::move(model));
  }));
  log_.finished("import", "kir", [&] { return print_module(result.module, LargeConstants::elided); });
  return result;
}

const std::vector<Blocker>& Compilation::importers_blockers() {
  imported();
  return importers_blockers_;
}

Module Compilation::optimize(Module module) {
  const auto run = [&](std::string_view name, const auto& pass) {
    for (Function& function : module.functions) function.body = pass(function.body);
    if (options_.verify_passes) verify(module);
    log_.finished(name, "kir", [&] { return print_module(module, LargeConstants::elided); });
  };
  const auto run_if_enabled = [&](std::string_view name, Graph (*pass)(const Graph&)) {
    if (options_.enables(name)) run(name, pass);
  };

  run("decompose_composites", decompose_composites);
  run_if_enabled("fold_constants", fold_constants);
  run_if_enabled("sink_transposes", sink_transposes);
  run_if_enabled("remove_dead_code", remove_dead_code);
  run_if_enabled("simplify", simplify);
  // The next passes ask how often a value is used, so uses that lead nowhere go first.
  run_if_enabled("remove_dead_code", remove_dead_code);
  run_if_enabled("fold_scales", fold_scales);
  run_if_enabled("fold_pads", fold_pads);
  run_if_enabled("fold_tables", fold_tables);
  run_if_enabled("linearize_sums", linearize_sums);
  run_if_enabled("hoist_from_loops", hoist_from_loops);
  run("normalize_windows", normalize_windows);
  run("lower_tables", lower_tables);
  if (options_.precision == "bfloat16") {
    require(target_.vectors.bfloat16_dot,
            "the target {} has no bfloat16 products; leave --precision out, or choose a CPU with avx512bf16",
            quote(target_.name));
    run("narrow_products", [&](const Graph& graph) { return narrow_products(graph, target_.vectors.matrix_unit); });
  }
  run("lower_integer_contractions", [&](const Graph& graph) {
    return lower_integer_contractions(graph, dot_input_of(target_), target_.vectors.matrix_unit);
  });
  run_if_enabled("remove_dead_code", remove_dead_code);
  run_if_enabled("fold_constants", fold_constants);
  run_if_enabled("store_in_readers_form", store_in_readers_form);
  run_if_enabled("remove_dead_code", remove_dead_code);
  run_if_enabled("simplify", simplify);
  run_if_enabled("remove_dead_code", remove_dead_code);
  return module;
}

const Module& Compilation::optimized() {
  if (optimized_) return *optimized_;
  const Imported& source = imported();
  return optimized_.emplace(named([&] {
    refuse_blockers(source);
    if (options_.verify_passes) verify(source.module);
    return optimize(source.module);
  }));
}

const Plan& Compilation::plan() {
  if (plan_) return *plan_;
  const Module& module = optimized();
  if (options_.executor == "static") named([&] { require_static(module); });
  const PlanOptions choices{options_.enables("fuse"),
                            options_.enables("assemble_in_place"),
                            options_.enables("reuse_memory"),
                            options_.enables("overwrite_inputs"),
                            options_.enables("prefetch_weights"),
                            options_.executor == "dynamic",
                            options_.enables("winograd") && !options_.strict};
  const Plan& result = plan_.emplace(named([&] { return make_plan(module, target_, choices); }));
  log_.finished("plan", "txt", [&] { return to_string(result); });
  return result;
}

Library Compilation::library() {
  const Plan& planned = plan();
  std::vector<codegen::UserFile> user_files = named([&] { return find_user_files(planned, options_); });
  Bytes weights = pack_weights(planned);
  log_.finished("pack_weights");

  std::vector<std::string> objects(planned.kernels.size());
  named([&] {
    parallel_for(objects.size(), [&](size_t i) { objects[i] = codegen::compile_kernel(planned.kernels[i], target_); });
  });
  log_.finished("generate_code");
  return {model_.name,          planned, summarize(imported(), &planned), std::move(objects), std::move(weights),
          std::move(user_files)};
}

}  // namespace kiln
