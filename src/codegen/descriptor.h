#pragma once

#include <string>

#include "plan/plan.h"

namespace kiln::codegen {

/// The section that holds the summary, so that it can be read without loading the library.
constexpr std::string_view kSummarySection = ".kiln_summary";

/// The shared library through which a compiled one reaches an offload back end.
struct Shim {
  std::string_view file;
  std::string_view dependency;  ///< How the names of the libraries that it needs start.
  std::string_view product;     ///< What those are called in messages.
  std::string_view package;
};

/// The name of the function that runs an entry. It starts with `any_prefix`, as all that the library exports do.
std::string run_symbol(const Plan& plan, size_t entry);

/// An ELF object with the runtime, the launch tables, the kiln_model and the exported functions. It refers to
/// the kernels, the weights and the user's functions by name. There is a plan for each target, after `merge_plans`.
/// There is a shim if anything is offloaded.
std::string compile_descriptor(std::span<const Plan> plans, const std::string& summary,
                               const std::optional<Shim>& shim);

}  // namespace kiln::codegen
