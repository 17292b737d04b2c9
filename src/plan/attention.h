// Attention is a matrix product, work on the rows of its result, and a second product. Each row of queries goes
// through all three alone, so they run as one chain, and the scores never leave the cache.
#pragma once

#include <vector>

#include "plan/epilogue.h"
#include "plan/fuse.h"
#include "plan/launcher.h"

namespace kiln {

/// Makes one group, with three stages, of each such run of groups.
std::vector<Group> join_attention(const Graph& graph, std::vector<Group> groups);

void launch_attention(Launcher& launcher, const Graph& graph, const Group& group, const ViewOf& view_of,
                      const View& output);

}  // namespace kiln
