#pragma once

#include "import/jobs/call.h"
#include "ir/module.h"

namespace kiln::jobs {

/// One function that computes the whole list. It returns the results that no entry reads, and those that are exported.
Module import_kernel(const OpList& list, const Warn& warn);

/// The kind of operator, in the words that clients choose fusions by.
std::string_view pattern_of(const Entry& entry);

/// What one tensor is in each of an operator's legal combinations.
struct TensorForms {
  std::string tensor;  ///< "input0", "output1".
  std::vector<DType> dtypes{};
  std::vector<std::string> formats{};
};

/// For a list of one operator, whose tensors are in their logical shapes.
std::vector<TensorForms> select_formats(const OpList& list, const Warn& warn);

}  // namespace kiln::jobs
