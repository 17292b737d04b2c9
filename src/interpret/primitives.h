// One primitive node on tensors. The node's shapes are static, and `result` is its inferred type.
#pragma once

#include "interpret/interpreter.h"

namespace kiln {

Tensor evaluate_primitive(const Node& node, const Tensors& operands, const Type& result);

Tensor evaluate_elementwise(const Node& node, const Tensors& operands, const Type& result);
Tensor evaluate_contraction(const Node& node, const Tensors& operands, const Type& result);
Tensor evaluate_pool(const Node& node, const Tensor& image, const Type& result);
Tensor evaluate_reduction(const Node& node, const Tensor& input, const Type& result);
Tensor evaluate_movement(const Node& node, const Tensors& operands, const Type& result);

double real_binary(Op op, double a, double b);
int64_t integer_binary(Op op, DType dtype, int64_t a, int64_t b);

/// Dense strides, but 0 along axes of extent 1, so that any index of a broadcast shape may be used.
Ints broadcast_strides(const Ints& extents);

}  // namespace kiln
