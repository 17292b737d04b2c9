// Weights are stored in the order in which a stencil reads them: panel by panel of output channels, and within a
// panel as [tap y, tap x, step along the depth, channel, place in the step's group]. The last panel is only as
// wide as its whole vectors, and the last group is filled up with weights that add nothing. If the number of
// channels is known only at run time, those after the last whole panel go in panels of one vector.
#pragma once

#include "plan/launcher.h"

namespace kiln {

/// Makes room for `filter`, which is [outer..., channel, tap y, tap x, depth]. The result is the view
/// [outer..., channel] that locates the panel which starts at a channel.
View allocate_packed(Launcher& launcher, const View& filter, const Stencil& stencil);

/// What fills `packed` from `filter`, given the starts of their buffers. Both views are static.
std::function<void(const std::byte* source, std::byte* destination)> packer(const View& filter, const View& packed,
                                                                            const Stencil& stencil,
                                                                            const Schedule& schedule);

/// Fills `packed`: at compile time if the filter is constant, else by launching copies. Returns the buffer to read,
/// which is an earlier one if the same constant has been packed in the same way, as in each step of a recurrent layer.
int pack(Launcher& launcher, const View& filter, const View& packed, const Stencil& stencil, const Schedule& schedule);

}  // namespace kiln
