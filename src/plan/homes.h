#pragma once

#include "ir/graph.h"
#include "plan/binding_order.h"
#include "plan/launcher.h"

namespace kiln {

/// The part of `whole`, the result of a pad or concat, that each operand fills.
std::vector<View> parts_of(const Graph& graph, const Node& assembly, const View& whole);

/// By value id: where a value had best be written, because it has to end up there. That is the caller's array
/// for an output and, if the options allow, its part of the whole for an operand of a pad or concat. `outputs` is
/// empty for a region.
std::vector<std::optional<View>> choose_homes(const Graph& graph, const std::vector<View>& outputs,
                                              const BindingOrder& order, Launcher& launcher);

/// Whether the node only adds to the end of its first operand's first axis, and so could extend it where it lies.
bool appends(const Node& assembly);

}  // namespace kiln
