#pragma once

#include "tosa/graph.h"

namespace kiln::tosa {

/// A RESCALE but for its result's type and zero point. The lists have one entry, or one for each channel.
struct Scaling {
  TensorId input;
  int64_t input_zero_point;
  Ints multipliers;
  Ints shifts;
  Attributes attributes{};
};

/// Appends operators to a block, all with the current provenance. The helpers skip those that would do nothing.
class BlockBuilder {
 public:
  Block& block() { return block_; }
  Element element(TensorId x) const { return block_.tensors[x].element; }
  Ints shape(TensorId x) const { return block_.tensors[x].shape; }
  int64_t rank(TensorId x) const { return std::ssize(block_.tensors[x].shape); }
  const Provenance& provenance() const { return provenance_; }
  void set_provenance(Provenance provenance) { provenance_ = std::move(provenance); }

  TensorId declare(TensorInfo tensor);
  void add(Operator op);
  TensorId emit(Opcode opcode, TensorIds inputs, Element element, Ints shape, Attributes attributes = {});
  /// An elementwise operator. The result has the last operand's type, unless it is a comparison.
  TensorId map(Opcode opcode, TensorIds inputs, Attributes attributes = {});
  /// `x op value`, with the number in x's type.
  TensorId map(Opcode opcode, TensorId x, double value) { return map(opcode, {x, like(x, value)}); }

  TensorId constant(Element element, Tensor data);
  TensorId number(Element element, double value, int64_t rank = 1);
  TensorId like(TensorId x, double value) { return number(element(x), value, rank(x)); }
  TensorId shape_constant(const Ints& values);

  TensorId cast(TensorId x, Element to);
  TensorId multiply(TensorId a, TensorId b, int64_t shift = 0);
  TensorId negate(TensorId x);
  TensorId rescale(const Scaling& scaling, Element to, int64_t zero_point = 0);

  /// From integers [1, n] to their lowest `count` bytes, [count, n], and back to int32.
  TensorId split_into_bytes(TensorId x, int64_t count);
  TensorId join_bytes(TensorId bytes);

  TensorId reshape(TensorId x, const Ints& shape);
  TensorId transpose(TensorId x, const Ints& axes);
  TensorId broadcast(TensorId x, const Ints& shape);
  TensorId slice(TensorId x, const Ints& starts, const Ints& sizes);
  /// `size` positions from `start` along one axis. The step may be negative.
  TensorId slice(TensorId x, int64_t axis, int64_t start, int64_t size, int64_t step = 1);
  TensorId pad(TensorId x, const Ints& before, const Ints& after, double value);
  TensorId concat(TensorIds parts, int64_t axis);
  /// The indices' axes take the place of `axis`, which gives `shape`.
  TensorId gather(TensorId data, TensorId indices, int64_t axis, const Ints& shape);

 private:
  Block block_;
  Provenance provenance_;
  std::map<TensorId, TensorId> before_reshapes_;
};

}  // namespace kiln::tosa
