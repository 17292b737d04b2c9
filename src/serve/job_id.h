#pragma once

#include <compare>
#include <cstdint>

namespace kiln::serve {

struct JobId {
  int64_t source = -1;
  int64_t job = -1;

  auto operator<=>(const JobId&) const = default;
};

}  // namespace kiln::serve
