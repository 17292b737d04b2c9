#include "import/onnx/elementwise.h"

#include <algorithm>

#include "import/common/geometry.h"

namespace kiln::onnx {
namespace {

/// The dimension without the bounds that a slice puts on it. Empty if it holds any other function of symbols.
std::optional<Dim> unbounded(Dim dim);

std::optional<Dim> unbounded(const Dim::Atom& atom) {
  using enum Dim::Atom::Kind;
  if (atom.kind == symbol) return Dim::symbol(atom.text);
  const auto [bound, operand] =
      atom.left.is_constant() ? std::pair(atom.left, atom.right) : std::pair(atom.right, atom.left);
  const bool is_bound = atom.kind == min ? bound.is_constant() && bound.constant() > 1 : atom.kind == max && bound == 0;
  return is_bound ? unbounded(operand) : std::nullopt;
}

std::optional<Dim> unbounded(Dim dim) {
  Dim sum = 0;
  for (const auto& [coefficient, factors] : dim.terms()) {
    Dim term = coefficient;
    for (const Dim::Atom& atom : factors) {
      const std::optional<Dim> factor = unbounded(atom);
      if (!factor) return std::nullopt;
      term = term * *factor;
    }
    sum = sum + term;
  }
  return sum;
}

}  // namespace

Shape without_limits(Shape shape, const Shape& other) {
  for (size_t back = 1; back <= std::min(shape.size(), other.size()); ++back) {
    Dim& extent = shape[shape.size() - back];
    const Dim wanted = other[other.size() - back];
    if (!extent.is_constant() && !wanted.is_constant() && extent != wanted && unbounded(extent) == wanted)
      extent = wanted;
  }
  return shape;
}

Values broadcast_inputs(Operation& op) {
  Values operands = op.inputs();
  std::vector<Shape> shapes;  // A long sum has few.
  for (const Value operand : operands) {
    if (std::ranges::count(shapes, op.shape(operand)) == 0) shapes.push_back(op.shape(operand));
  }
  for (Value& operand : operands) {
    for (const Shape& other : shapes) operand = op.broadcast(operand, without_limits(op.shape(operand), other));
  }
  return operands;
}

Value no_larger_than(Builder& b, Value result, const Shape& shape, std::string_view operand) {
  require(may_agree(b.shape(result), shape), "its {} does not broadcast to {}", operand, to_string(shape));
  return b.ensure_shape(result, shape);
}

}  // namespace kiln::onnx
