#pragma once

#include "import/jobs/op_list.h"
#include "support/json.h"

namespace kiln::jobs {

enum class Purpose : uint8_t {
  compile,
  check_support,  ///< Reads `attr_desc` in place of `attrs`.
  select_format,  ///< So does this, which also takes every tensor in its logical shape, as no format is chosen yet.
};

/// Reads the `op_list` of a job's content. Throws Unsupported for a format or a type that no kernel can have.
OpList read_op_list(const Json& content, Purpose purpose);

}  // namespace kiln::jobs
