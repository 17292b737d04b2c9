#include "interpret/cost.h"

#include <algorithm>

namespace kiln {
namespace {

constexpr double kProductsPerStep = 16;
/// A decomposition has about this many nodes.
constexpr double kStepsOfComposite = 8;

double elements(const Type& type) { return static_cast<double>(product(type.extents())); }

double steps_per_element(const Node& node, std::span<const Type> operands) {
  const auto last_extent = [&](size_t operand) {
    return operands[operand].shape.empty() ? 1.0 : static_cast<double>(operands[operand].shape.back().constant());
  };
  if (const auto* window = std::get_if<WindowAttrs>(&node.attributes)) {
    const auto taps = static_cast<double>(product(window->size));
    return family_of(node.op) == Family::pool ? taps : taps * std::max(last_extent(1), 1.0) / kProductsPerStep;
  }
  if (node.op == Op::matmul) return last_extent(0) / kProductsPerStep;
  if (node.op == Op::fft) return last_extent(0);
  if (node.op == Op::suppress_boxes) return last_extent(1);
  return family_of(node.op) == Family::composite ? kStepsOfComposite : 1;
}

}  // namespace

double interpreting_steps(const Node& node, std::span<const Type> operands, std::span<const Type> results) {
  double read = 0;
  double written = 0;
  for (const Type& type : operands) read += elements(type);
  for (const Type& type : results) written += elements(type);
  // Taking a few elements of a large tensor is cheap.
  if (node.op == Op::slice || node.op == Op::gather) return written;
  return std::max({read, written, written * steps_per_element(node, operands)});
}

}  // namespace kiln
