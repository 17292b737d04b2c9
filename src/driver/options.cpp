#include "driver/options.h"

#include <algorithm>

#include "ir/infer_routine.h"
#include "offload/backends.h"
#include "support/text.h"

namespace kiln {
namespace {

constexpr int kMostWorkers = 1024;

constexpr OptionalPass kPasses[] = {
    {"fold_constants", 1},
    {"simplify", 1},
    {"remove_dead_code", 1},
    {"reuse_memory", 1},
    {"sink_transposes", 2},
    {"fold_scales", 2},
    {"fold_pads", 2},
    {"fold_tables", 2},
    {"linearize_sums", 2},
    {"store_in_readers_form", 2},
    {"fuse", 2},
    {"assemble_in_place", 2},
    {"hoist_from_loops", 2},
    {"overwrite_inputs", 3},
    {"prefetch_weights", 3},
    {"winograd", 3},
};

const OptionalPass& find_pass(std::string_view name) {
  std::vector<std::string> names;
  for (const OptionalPass& pass : kPasses) {
    if (pass.name == name) return pass;
    names.emplace_back(pass.name);
  }
  fail("there is no pass {} to disable; choose from {}", quote(name), join(names, ", "));
}

}  // namespace

std::span<const OptionalPass> optional_passes() { return kPasses; }

void CompileOptions::bind_custom_op(const std::string& name, const std::string& binding) {
  const size_t colon = binding.rfind(':');
  const std::string function = colon == std::string::npos ? binding : binding.substr(colon + 1);
  require(is_custom_function_name(function) && colon != 0,
          "the custom operator {} cannot be bound to {}; give FUNCTION or FILE:FUNCTION, with a C name that does not "
          "start with kiln_",
          quote(name), quote(binding));
  require(selection.custom_functions.emplace(name, function).second,
          "the custom operator {} is bound twice; keep one binding", quote(name));
  if (colon == std::string::npos) return;
  const std::string file = binding.substr(0, colon);
  require(custom_files.emplace(function, file).first->second == file,
          "the function {} is given with two files; keep one, or rename a function", function);
}

void CompileOptions::validate() const {
  require(opt_level >= 0 && opt_level <= 3, "the optimisation level must be from 0 to 3, not {}", opt_level);
  require(workers >= 0 && workers <= kMostWorkers, "workers must be from 1 to {}, or 0 for one on each CPU, not {}",
          kMostWorkers, workers);
  require(executor.empty() || executor == "static" || executor == "dynamic",
          "there is no executor {}; choose from 'static', 'dynamic'", quote(executor));
  require(!narrows_products() || precision == "bfloat16" || precision == "float16",
          "there is no precision {}; choose from 'float32', 'bfloat16', 'float16'", quote(precision));
  require(!strict || !narrows_products(), "strict rules out the precision {}; choose one of them", precision);
  if (!offload.empty()) find_backend(offload);
  require(!strict || offload.empty(),
          "strict rules out offloading, since a back end chooses its own arithmetic; choose one of them");
  for (const std::string& name : disabled_passes) find_pass(name);
}

bool CompileOptions::enables(std::string_view pass) const {
  return opt_level >= find_pass(pass).lowest_level && std::ranges::count(disabled_passes, pass) == 0;
}

}  // namespace kiln
