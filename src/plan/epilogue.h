#pragma once

#include <functional>

#include "plan/draft.h"
#include "plan/fuse.h"

namespace kiln {

/// A group's elementwise work, over the extents of its result.
struct Epilogue {
  Draft draft;
  /// An addend that varies by channel alone, which a contraction takes as the start of its sums.
  std::optional<View> bias;
};

/// Where a value from outside the group is.
using ViewOf = std::function<View(Value)>;

/// The iteration of a group that works by rows has whole rows, even if its result has one value for each.
Epilogue make_epilogue(const Graph& graph, const Group& group, const ViewOf& view_of, View output);

}  // namespace kiln
