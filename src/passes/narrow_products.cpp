#include <map>

#include "passes/passes.h"
#include "passes/rewriter.h"

namespace kiln {
namespace {

/// A shallower product gains less than its conversions cost.
constexpr int64_t kLeastDepth = 16;

class ProductNarrower {
 public:
  ProductNarrower(DType to, bool stores_padding) : to_(to), stores_padding_(stores_padding) {}

  std::optional<Value> operator()(Rewriter& r, const Node& node) {
    if ((node.op != Op::conv && node.op != Op::matmul) || r.dtype(node.inputs[0]) != DType::f32) return std::nullopt;
    if (!suits(r, node)) return std::nullopt;
    Value x = narrowed(r, node.inputs[0]);
    Attributes attributes = node.attributes;
    if (auto* window = std::get_if<WindowAttrs>(&attributes); window != nullptr && stores_padding_) {
      PadAttrs pad{Shape(4, 0), Shape(4, 0), 0};
      for (int axis = 0; axis < 2; ++axis) {
        pad.before[axis + 1] = std::exchange(window->pad_before[axis], 0);
        pad.after[axis + 1] = std::exchange(window->pad_after[axis], 0);
      }
      if (pad.before != Shape(4, 0) || pad.after != Shape(4, 0)) x = r.emit(Op::pad, {x}, pad);
    }
    return r.cast(r.emit(node.op, {x, narrowed(r, node.inputs[1])}, attributes), DType::f32);
  }

 private:
  bool suits(Rewriter& r, const Node& node) const {
    // The product of two activations, such as attention's scores, outgrows float16 too easily.
    if (to_ == DType::f16) return r.graph().constant(node.inputs[1]) != nullptr;
    // Factors are taken in pairs, and what lies after an odd one might be a NaN.
    const Dim depth = r.shape(node.inputs[node.op == Op::conv ? 1 : 0]).back();
    return depth.is_constant() && depth.constant() >= kLeastDepth && depth.constant() % 2 == 0;
  }
  /// The conversion goes ahead of any rearranging, where it can join the kernel that computes the value.
  Value narrowed(Rewriter& r, Value value) {
    if (const auto known = narrowed_.find({&r.graph(), value}); known != narrowed_.end()) return known->second;
    const Node* node = r.graph().producer(value);
    Value result;
    if (node != nullptr &&
        (node->op == Op::reshape || node->op == Op::transpose || family_of(node->op) == Family::assembly)) {
      Values inputs = node->inputs;
      for (Value& input : inputs) input = narrowed(r, input);
      result = r.emit(node->op, inputs, node->attributes);
    } else {
      result = r.cast(value, to_);
    }
    return narrowed_[{&r.graph(), value}] = result;
  }

  DType to_;
  bool stores_padding_;
  std::map<std::pair<const Graph*, Value>, Value> narrowed_;
};

}  // namespace

Graph narrow_products(const Graph& graph, DType to, bool stores_padding) {
  return rewrite(graph, ProductNarrower(to, stores_padding));
}

}  // namespace kiln
