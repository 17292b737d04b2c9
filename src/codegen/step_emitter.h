#pragma once

#include "codegen/cursor.h"

namespace kiln::codegen {

/// Some vectors of results: `pieces` along `axis`, at each of `positions` places along `outer_axis`.
struct Patch {
  Cursor at;
  int axis;
  std::vector<Piece> pieces;
  std::vector<Val> accumulators{};  ///< The core's, position by position; empty for a map.
  int outer_axis = 0;
  int positions = 1;
};

/// Emits a kernel's steps, the part that all generators share.
class StepEmitter {
 public:
  StepEmitter(Emitter& emitter, const Kernel& kernel);

  /// Computes the patch and stores it.
  void finish(const Patch& patch) const;

  /// One piece of a step that is neither the accumulator nor a fold, from the values of those before it.
  Val compute(const Step& step, const std::vector<Val>& values, const Cursor& at, int axis, const Piece& piece) const;
  /// The kernel's return value: nonzero if a gather met a bad index.
  Val status() const { return convert(bad_index_.get(), DType::i32); }

 private:
  void finish_piece(const Patch& patch, Piece piece, const std::function<Val(int)>& accumulator_at) const;
  Val gather(const Step& step, const Cursor& at, int axis, Piece piece, Val index) const;

  Emitter& emitter_;
  const Kernel& kernel_;
  Variable bad_index_;
};

}  // namespace kiln::codegen
