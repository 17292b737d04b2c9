#pragma once

#include <string>

#include "plan/plan.h"

namespace kiln::codegen {

enum class LibraryKind : uint8_t { shared, archive, object };

/// The section that holds the summary, so that it can be read without loading the library.
constexpr std::string_view kSummarySection = ".kiln_summary";

/// The shared library through which a compiled one reaches an offload back end.
struct Shim {
  std::string_view file;
  std::string_view dependency;  ///< How the names of the libraries that it needs start.
  std::string_view product;     ///< What those are called in messages.
  std::string_view package;
};

struct Interface {
  std::string prefix;  ///< Of the exported functions.
  std::string summary;
  LibraryKind kind;
  std::optional<Shim> shim{};  ///< If anything is offloaded.

  std::string weights_symbol() const { return prefix + "_packed_weights"; }
  std::string run_symbol(const Plan& plan, size_t entry) const;
};

/// An ELF object with the runtime, the launch tables, the kiln_model and the exported functions. It refers to
/// the kernels, the weights and the user's functions by name. There is a plan for each target, after `merge_plans`.
std::string compile_descriptor(std::span<const Plan> plans, const Interface& interface);

}  // namespace kiln::codegen
