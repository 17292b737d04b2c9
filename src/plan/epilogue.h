#pragma once

#include "plan/draft.h"
#include "plan/fuse.h"

namespace kiln {

/// A group's elementwise work, over the extents of its result.
struct Epilogue {
  Draft draft;
  /// An addend that varies by channel alone, which a contraction takes as the start of its sums.
  std::optional<View> bias;
};

/// `views` holds, by value id, where each value from outside the group is.
Epilogue make_epilogue(const Graph& graph, const Group& group, std::span<const View> views, const View& output);

}  // namespace kiln
