// What a graph tells of a tensor that cannot be translated, or that is to be an input.
#pragma once

#include "import/tensorflow/body.h"
#include "import/tensorflow/operation.h"

namespace kiln::tensorflow {

/// From the node's attributes, or else from its operator.
std::optional<DataType> stated_type(const NodeDef& node, int64_t port);
PartialShape stated_shape(const NodeDef& node, int64_t port);

/// A value of the stated type and shape, if both are known. IR that has one must not run.
std::optional<Operand> stand_in_for(Builder& b, const NodeDef& node, int64_t port);

/// What the nodes that read a tensor require of it.
std::optional<DataType> type_from_users(const Body& body, Edge edge);
std::optional<int64_t> rank_from_users(const Body& body, Edge edge);

}  // namespace kiln::tensorflow
