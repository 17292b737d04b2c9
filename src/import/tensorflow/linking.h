#pragma once

#include "import/tensorflow/body.h"

namespace kiln::tensorflow {

/// These hand their inputs on, if they have results at all, and do nothing else that bears on an answer.
constexpr std::string_view kForwardingOperators[] = {"DeepCopy",
                                                     "DisableCopyOnRead",
                                                     "GuaranteeConst",
                                                     "Identity",
                                                     "IdentityN",
                                                     "NoOp",
                                                     "PlaceholderWithDefault",
                                                     "PreventGradient",
                                                     "Print",
                                                     "PrintV2",
                                                     "RefIdentity",
                                                     "Snapshot",
                                                     "StopGradient",
                                                     "TensorArrayCloseV3",
                                                     "WriteAudioSummary",
                                                     "WriteHistogramSummary",
                                                     "WriteImageSummary",
                                                     "WriteScalarSummary",
                                                     "WriteSummary"};

/// The main graph, with no results. Its first steps are its nodes, in order, and those of inlined calls follow.
/// A node that names what does not exist, or that makes a function call itself, becomes a damaged step.
Body link_graph(const GraphDef& graph);

/// The port that `node:result:position` means. Empty if the node has no such result.
std::optional<int64_t> find_result(const GraphDef& graph, const NodeDef& node, std::string_view result,
                                   int64_t position);

}  // namespace kiln::tensorflow
