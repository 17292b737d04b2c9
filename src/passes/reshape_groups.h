#pragma once

#include <optional>
#include <vector>

#include "ir/type.h"

namespace kiln {

/// Neighbouring axes that a reshape turns into other neighbouring axes. Those of extent 1 belong to no group.
struct ReshapeGroup {
  Ints from;
  Ints to;
};

/// The smallest such groups, in order. Empty if only the run can tell that the shapes hold equally many elements.
std::optional<std::vector<ReshapeGroup>> reshape_groups(const Shape& from, const Shape& to);

/// The axes whose extent is not known to be 1.
Ints long_axes(const Shape& shape);

}  // namespace kiln
