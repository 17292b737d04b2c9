#pragma once

#include "ir/graph.h"

namespace kiln {

/// Appends nodes to a graph, all with the current provenance. The helpers skip nodes that would do nothing.
/// Where two operands' extents must be equal and only the run can tell, an `ensure_shape` goes in front.
class Builder {
 public:
  explicit Builder(Graph& graph) : graph_(graph) {}

  Graph& graph() { return graph_; }
  const Type& type(Value value) const { return graph_.type(value); }
  const Shape& shape(Value value) const { return type(value).shape; }
  DType dtype(Value value) const { return type(value).dtype; }
  int64_t rank(Value value) const { return type(value).rank(); }

  const Provenance& provenance() const { return provenance_; }
  void set_provenance(Provenance provenance) { provenance_ = std::move(provenance); }

  /// Adds a node that has one result.
  Value emit(Op op, Values inputs, Attributes attributes = {});
  Values emit_all(Op op, Values inputs, Attributes attributes = {}, std::vector<Graph> regions = {});

  Value constant(Tensor value) { return emit(Op::constant, {}, ConstantAttrs{std::move(value)}); }
  Value scalar(DType dtype, double value) { return constant(Tensor::filled(dtype, {}, value)); }
  Value filled(DType dtype, const Shape& shape, double value) { return broadcast(scalar(dtype, value), shape); }

  /// An elementwise operator with NumPy's broadcasting: operands of lower rank gain leading axes.
  Value apply(Op op, Values operands, Attributes attributes = {});
  /// `x op value`, with the number in x's type.
  Value apply(Op op, Value x, double value) { return apply(op, {x, scalar(dtype(x), value)}); }
  Value cast(Value x, DType to) { return dtype(x) == to ? x : emit(Op::cast, {x}, CastAttrs{to}); }
  Value clamp(Value x, double low, double high) { return emit(Op::clamp, {x}, ClampAttrs{low, high}); }

  Value reshape(Value x, Shape shape);
  /// `x` under a shape that must turn out to be its own. Static extents of `x` stay.
  Value ensure_shape(Value x, Shape shape);
  /// Adds leading axes of extent 1.
  Value with_rank(Value x, int64_t rank);
  Value broadcast(Value x, Shape shape);
  Value transpose(Value x, Ints axes);
  /// `size` positions from `start` along one axis.
  Value slice(Value x, int64_t axis, Dim start, Dim size, int64_t step = 1);
  Value concat(Values parts, int64_t axis);
  Value gather(Value data, Value indices, int64_t axis) { return emit(Op::gather, {data, indices}, AxisAttrs{axis}); }
  Value gather(Value data, const Ints& indices, int64_t axis);
  Value reduce(Op op, Value x, Ints axes) { return emit(op, {x}, AxesAttrs{std::move(axes)}); }

 private:
  void reconcile(Op op, Values& inputs, const Attributes& attributes);
  /// Makes two axes that must be equal have the same dimension.
  void unify(Value& a, int64_t axis_of_a, Value& b, int64_t axis_of_b);
  Value ensure_extent(Value x, int64_t axis, Dim extent);
  Graph& graph_;
  Provenance provenance_;
};

}  // namespace kiln
