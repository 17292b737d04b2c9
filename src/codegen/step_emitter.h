#pragma once

#include "codegen/cursor.h"

namespace kiln::codegen {

/// Emits a kernel's steps, the part that all generators share.
class StepEmitter {
 public:
  StepEmitter(Emitter& emitter, const Kernel& kernel);

  /// Computes and stores one vector of results, which lies along `axis` from `at`.
  void finish(const Cursor& at, int axis, Piece piece, Val accumulator = {}) const;

  /// The kernel's return value: nonzero if a gather met a bad index.
  Val status() const { return convert(bad_index_.get(), DType::i32); }

 private:
  Val gather(const Step& step, const Cursor& at, int axis, Piece piece, Val index) const;

  Emitter& emitter_;
  const Kernel& kernel_;
  Variable bad_index_;
};

}  // namespace kiln::codegen
