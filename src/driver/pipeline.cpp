#include "driver/pipeline.h"

#include <algorithm>

#include "codegen/c_header.h"
#include "codegen/resolve_target.h"
#include "driver/cache_keys.h"
#include "driver/records.h"
#include "driver/summary.h"
#include "interpret/symbolic.h"
#include "ir/limits.h"
#include "ir/text.h"
#include "ir/verify.h"
#include "offload/backends.h"
#include "passes/passes.h"
#include "plan/limits.h"
#include "plan/variants.h"
#include "support/text.h"

namespace kiln {
namespace {

/// Nodes that share an operator and a reason make one line.
void refuse_blockers(const Imported& imported) {
  if (imported.blockers.empty()) return;
  std::map<std::pair<std::string_view, std::string_view>, size_t> counts;
  const auto count_of = [&](const Blocker& blocker) -> size_t& {
    return counts[{imported.module.sources[blocker.source].op, blocker.reason}];
  };
  for (const Blocker& blocker : imported.blockers) ++count_of(blocker);
  std::string lines;
  for (const Blocker& first : imported.blockers) {
    const size_t alike = std::exchange(count_of(first), 0);
    if (alike == 0) continue;
    lines += fmt::format("\n  {}{}: {}", describe(imported.module.sources[first.source]),
                         alike > 1 ? fmt::format(" and {} more like it", alike - 1) : "", first.reason);
  }
  unsupported("{} cannot be compiled:{}", counted(imported.blockers.size(), "node"), lines);
}

void find_kernel_limits(const Graph& graph, std::map<int64_t, std::string>& reasons) {
  for (const Node& node : graph.nodes()) {
    // A back end trusts its descriptions, so they must come from the partitioner.
    if (node.op == Op::offload)
      unsupported("it holds a partition; compile the model that it came from, with --offload");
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

void require_precision(const std::string& precision, const Target& target) {
  const bool is_half = precision == "float16";
  require(is_half ? target.vectors.half_floats : target.vectors.bfloat16_dot,
          "the target {} has no {} products; leave --precision out, or choose a CPU with {}", quote(target.name),
          precision, is_half ? "fullfp16, such as cortex-a55 or cortex-a76" : "avx512bf16");
}

void require_few_ports(const Module& module) {
  for (const Function& function : module.functions) {
    if (const size_t count = function.inputs.size() + function.outputs.size(); count > kMaxPorts)
      unsupported("it has {} inputs and outputs; the limit is {}; choose some with --outputs", count, kMaxPorts);
  }
}

/// A 32-bit system gives a program 2 or 3 GB of addresses.
void require_addressable(const Plan& plan) {
  const int64_t bytes = plan.weights_size + plan.scratch_size + plan.state_size + plan.thread_scratch_size;
  if (plan.target.arch == Arch::arm && bytes > INT32_MAX)
    unsupported("it needs {} bytes, more than a 32-bit system can address; quantise it, or use a 64-bit system", bytes);
}

}  // namespace

Compilation::Compilation(ModelFile model, CompileOptions options)
    : model_(std::move(model)), options_(std::move(options)), log_(options_.dump_passes) {
  for (Target& target : codegen::resolve_targets(options_.target, options_.host))
    variants_.push_back({std::move(target)});
  apply_options();
}

Compilation::Compilation(Module module, Target target, CompileOptions options)
    : model_{"<module>", {}},
      options_(std::move(options)),
      variants_{{std::move(target)}},
      log_(options_.dump_passes),
      imported_(Imported{"kiln_ir", std::move(module)}) {
  apply_options();
}

void Compilation::apply_options() {
  options_.validate();
  apply_records();
  if (options_.offload.empty()) return;
  const Backend& backend = find_backend(options_.offload);
  backend.require_target(target());
  if (!backend.link().falls_back) return;
  for (Variant variant : std::vector(variants_)) {
    variant.is_fallback = true;
    variants_.push_back(std::move(variant));
  }
}

size_t Compilation::target_count() const { return std::ranges::count(variants_, false, &Variant::is_fallback); }

size_t Compilation::needed_variants() {
  optimized();
  return partitioning_.partitions.empty() ? target_count() : variants_.size();
}

void Compilation::apply_records() {
  std::vector<std::string> cpus;
  for (const Variant& variant : variants_) cpus.push_back(cpu_in_records(variant.target));
  std::vector<Record> all;
  for (const std::string& path : options_.records) {
    const std::vector<Record> records = read_records(path);
    all.insert(all.end(), records.begin(), records.end());
    if (options_.on_notice) std::ranges::for_each(foreign_records_notices(path, records, cpus), options_.on_notice);
  }
  for (Variant& variant : variants_) variant.choices = choices_for(variant.target, all);
}

Compilation Compilation::with_choices(Choices choices) {
  optimized();
  Compilation other = *this;
  other.variants_ = {{target(), std::move(choices), variants_[0].optimized}};
  other.options_.use_cache = false;
  other.options_.on_progress = {};
  other.log_ = PassLog({});
  other.lists_decisions_ = true;
  return other;
}

const Imported& Compilation::imported() {
  if (imported_) return *imported_;
  const Imported& result = imported_.emplace(named([&] {
    const SideFileLog log(side_files_);
    const SymbolicBudget visits;
    std::optional<ConstantBudget> budget;
    if (model_.zoo_network.empty()) budget.emplace();
    ConstantBudget::grant(model_.content.size());
    for (const auto& [input, value] : options_.selection.constants) ConstantBudget::grant(value.bytes().size());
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

Module Compilation::optimize(Module module, const Variant& variant) {
  const Target& target = variant.target;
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
  if (!options_.offload.empty() && !variant.is_fallback) {
    run_if_enabled("fold_constants", fold_constants);
    run("remove_dead_code", remove_dead_code);
    const Backend& backend = find_backend(options_.offload);
    partitioning_ = {std::string(backend.name()), backend.link().uses_device};
    run("partition", [&](const Graph& graph) { return partition({graph, module.sources}, backend, partitioning_); });
    if (!partitioning_.listing.empty()) log_.finished("shaders", "txt", [&] { return partitioning_.listing; });
  }
  run_if_enabled("fold_tables", fold_tables);
  run_if_enabled("linearize_sums", linearize_sums);
  run_if_enabled("hoist_from_loops", hoist_from_loops);
  run("normalize_windows", normalize_windows);
  run("lower_tables", lower_tables);
  if (options_.narrows_products()) {
    require_precision(options_.precision, target);
    const DType narrow = options_.precision == "float16" ? DType::f16 : DType::bf16;
    run("narrow_products",
        [&](const Graph& graph) { return narrow_products(graph, narrow, target.vectors.matrix_unit); });
  }
  run("lower_integer_contractions", [&](const Graph& graph) {
    return lower_integer_contractions(graph, dot_input_of(target), target.vectors.matrix_unit);
  });
  run_if_enabled("remove_dead_code", remove_dead_code);
  run_if_enabled("fold_constants", fold_constants);
  run_if_enabled("store_in_readers_form", store_in_readers_form);
  run_if_enabled("remove_dead_code", remove_dead_code);
  run_if_enabled("simplify", simplify);
  run_if_enabled("remove_dead_code", remove_dead_code);
  return module;
}

const Module& Compilation::optimized(size_t index) {
  Variant& variant = variants_.at(index);
  if (variant.optimized) return *variant.optimized;
  const Imported& source = imported();
  return variant.optimized.emplace(named([&] {
    refuse_blockers(source);
    require_few_ports(source.module);
    if (options_.verify_passes) verify(source.module);
    return optimize(source.module, variant);
  }));
}

const Plan& Compilation::plan(size_t index) {
  Variant& variant = variants_.at(index);
  if (variant.plan) return *variant.plan;
  const Module& module = optimized(index);
  if (options_.executor == "static") named([&] { require_static(module); });
  const PlanOptions choices{options_.enables("fuse"),
                            options_.enables("assemble_in_place"),
                            options_.enables("reuse_memory"),
                            options_.enables("overwrite_inputs"),
                            options_.enables("prefetch_weights"),
                            options_.executor == "dynamic",
                            options_.enables("winograd") && !options_.strict,
                            variant.choices,
                            lists_decisions_};
  const Plan& result = variant.plan.emplace(named([&] {
    Plan planned = make_plan(module, variant.target, choices);
    require_addressable(planned);
    return planned;
  }));
  log_.finished("plan", "txt", [&] { return to_string(result); });
  return result;
}

std::string Compilation::summary() {
  if (!imported().blockers.empty()) return summarize(imported());
  // How much several targets' weights have in common shows only once they are packed.
  if (needed_variants() > 1) return find_or_build().summary();
  const Plan& planned = plan();
  return summarize(imported(), {&planned, 1}, partitioning_);
}

Library::Parts Compilation::build() {
  std::vector<Plan> plans;
  for (size_t index = 0; index < needed_variants(); ++index) plans.push_back(plan(index));
  return named([&] {
    Library::Parts parts{{.arch = target().arch, .user_functions = codegen::user_functions(plans.front())}};
    parts.code.user_files = find_user_files(parts.code, options_);
    parts.code.weights = merge_plans(plans);
    require_addressable(plans.front());
    log_.finished("pack_weights");

    gather_kernels(plans, options_, *known_kernels_, parts);
    parts.summary = summarize(imported(), plans, partitioning_);
    std::optional<codegen::BackendLink> link;
    if (!partitioning_.partitions.empty()) {
      link = find_backend(options_.offload).link();
      link->falls_back = plans.size() > target_count();
      parts.code.opens_libraries = true;
      parts.code.opens_shim = !link->shim.empty();
    }
    parts.code.descriptor = codegen::compile_descriptor(plans, parts.summary, link);
    parts.header = codegen::c_header(plans, link);
    log_.finished("generate_code");
    return parts;
  });
}

std::string Compilation::cache_key() const {
  std::vector<std::pair<Target, Choices>> variants;
  for (const Variant& variant : variants_) variants.emplace_back(variant.target, variant.choices);
  return library_key(model_, options_, variants);
}

Library Compilation::library() {
  Library made = find_or_build();
  if (options_.offload.empty()) return made;
  const codegen::BackendLink link = find_backend(options_.offload).link();
  if (!link.uses_device || made.parts().code.opens_libraries) return made;
  const std::string words =
      fmt::format("{}: nothing of it runs on the device{}", model_.name, why_all_is_left(made.summary()));
  if (!link.falls_back) fail("{}; see `kiln inspect`, or leave :require out", words);
  if (options_.on_notice) options_.on_notice(words);
  return made;
}

Library Compilation::find_or_build() {
  const bool has_source = model_.content.size() > 0 || !model_.zoo_network.empty();
  const bool watches_passes = !options_.dump_passes.empty() || options_.verify_passes;
  if (!options_.use_cache || !has_source || watches_passes || !build_is_known()) return {model_.name, build()};
  const Cache cache = Cache::from_environment();
  if (!cache.is_on()) return {model_.name, build()};

  const WorkerCount workers(options_.workers);
  const std::string key = cache_key();
  if (std::optional<Library::Parts> parts = find_library(cache, key, model_)) {
    parts->code.user_files = named([&] { return find_user_files(parts->code, options_); });
    return {model_.name, std::move(*parts)};
  }
  imported();
  const SideFileDigests side_files = digest_side_files(model_, side_files_);
  Library::Parts parts = build();
  // The files are mapped, so one that is rewritten meanwhile would leave a mixture under the old key.
  if (cache.would_keep(parts.code.weights.size()) && cache_key() == key &&
      digest_side_files(model_, side_files_) == side_files)
    store_library(cache, key, model_, side_files, parts);
  return {model_.name, std::move(parts)};
}

}  // namespace kiln
