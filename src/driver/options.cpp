#include "driver/options.h"

#include <algorithm>

#include "support/text.h"

namespace kiln {
namespace {

constexpr OptionalPass kPasses[] = {
    {"fold_constants", 1}, {"simplify", 1},          {"remove_dead_code", 1}, {"reuse_memory", 1},
    {"fold_scales", 2},    {"fold_pads", 2},         {"fold_tables", 2},      {"store_in_readers_form", 2},
    {"fuse", 2},           {"assemble_in_place", 2}, {"overwrite_inputs", 3}, {"prefetch_weights", 3},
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

void CompileOptions::validate() const {
  require(opt_level >= 0 && opt_level <= 3, "the optimisation level must be from 0 to 3, not {}", opt_level);
  for (const std::string& name : disabled_passes) find_pass(name);
}

bool CompileOptions::enables(std::string_view pass) const {
  return opt_level >= find_pass(pass).lowest_level && std::ranges::count(disabled_passes, pass) == 0;
}

}  // namespace kiln
