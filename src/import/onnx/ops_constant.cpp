#include "import/onnx/families.h"

namespace kiln::onnx {
namespace {

/// Any further value is left unread, and so refused.
Tensor constant_value(NodeAttributes& attributes) {
  if (attributes.has("value_string") || attributes.has("value_strings"))
    unsupported("strings are not supported; cut the graph around them with --inputs and --outputs");
  if (attributes.has("value_float")) return Tensor::filled(DType::f32, {}, attributes.real("value_float"));
  if (attributes.has("value_int")) return Tensor::of_integers(DType::i64, {}, Ints{attributes.integer("value_int")});
  if (attributes.has("value_floats")) {
    const std::vector<double> values = attributes.reals("value_floats");
    return Tensor::of_reals(DType::f32, {std::ssize(values)}, values);
  }
  if (attributes.has("value_ints")) {
    const Ints values = attributes.integers("value_ints");
    return Tensor::of_integers(DType::i64, {std::ssize(values)}, values);
  }
  return attributes.tensor(attributes.has("sparse_value") ? "sparse_value" : "value");
}

void lower_constant(Operation& op) { op.give(op.constant(constant_value(op.attributes))); }

constexpr Lowering kRows[] = {{"Constant", 0, 0, lower_constant, Takes::elements}};

}  // namespace

Lowerings constant_lowerings() { return kRows; }

}  // namespace kiln::onnx
