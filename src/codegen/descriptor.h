#pragma once

#include <string>

#include "plan/plan.h"

namespace kiln::codegen {

/// The section that holds the summary, so that it can be read without loading the library.
constexpr std::string_view kSummarySection = ".kiln_summary";

/// How a compiled library reaches an offload back end.
struct BackendLink {
  std::string_view product;       ///< What the back end is called in messages.
  std::string_view runtime_part;  ///< The file of runtime/ that defines `opener`.
  std::string_view opener;
  std::string_view shim{};                   ///< The shared library that stands between them, if any.
  std::string_view dependency{};             ///< How the names of the libraries that the shim needs start.
  std::vector<std::string_view> failures{};  ///< What creating an instance may say.
  std::string_view run_failure{};
  bool uses_device = false;
  /// The second half of the plans offload nothing, and stand in for the first half where the back end fails to start.
  bool falls_back = false;
};

/// One plan for each target.
inline std::span<const Plan> without_fallbacks(std::span<const Plan> plans, const std::optional<BackendLink>& link) {
  return link && link->falls_back ? plans.first(plans.size() / 2) : plans;
}

/// The name of the function that runs an entry. It starts with `any_prefix`, as all that the library exports do.
std::string run_symbol(const Plan& plan, size_t entry);

/// An ELF object with the runtime, the launch tables, the kiln_model and the exported functions. It refers to
/// the kernels, the weights and the user's functions by name. The plans come from `merge_plans`.
/// There is a link if anything is offloaded.
std::string compile_descriptor(std::span<const Plan> plans, const std::string& summary,
                               const std::optional<BackendLink>& link);

}  // namespace kiln::codegen
