#pragma once

#include <string>

#include "plan/plan.h"

namespace kiln::codegen {

enum class LibraryKind : uint8_t { shared, archive, object };

/// The section that holds the summary, so that it can be read without loading the library.
constexpr std::string_view kSummarySection = ".kiln_summary";

struct Interface {
  std::string prefix;  ///< Of the exported functions.
  std::string summary;
  LibraryKind kind;

  std::string weights_symbol() const { return prefix + "_packed_weights"; }
  std::string run_symbol(const Plan& plan, size_t entry) const;
};

/// An ELF object with the runtime, the launch tables, the kiln_model and the exported functions. It refers to
/// the kernels, the weights and the user's functions by name.
std::string compile_descriptor(const Plan& plan, const Interface& interface);

}  // namespace kiln::codegen
