#pragma once

#include "codegen/emitter.h"
#include "kernel/kernel.h"

namespace kiln::codegen {

/// A point of a kernel's iteration, as one pointer for each operand.
class Cursor {
 public:
  Cursor(Emitter& emitter, const Kernel& kernel) : kernel_(&kernel) {
    for (const Operand& operand : kernel.operands) {
      pointers_.push_back(emitter.operand(static_cast<int>(pointers_.size()), operand.dtype));
    }
  }

  /// `steps`, a Val or a number, further along `axis`.
  template <class Steps>
  Cursor moved(int axis, Steps steps) const {
    Cursor result = *this;
    for (int operand = 0; operand < std::ssize(pointers_); ++operand) {
      if (const Dim step = stride(operand, axis); step != 0)
        result.pointers_[operand] = pointers_[operand] + steps * step;
    }
    return result;
  }

  /// Moved to the position with this row-major number among the first `axes` axes.
  Cursor moved_through(int axes, Val number) const {
    Cursor result = *this;
    for (int axis = axes - 1; axis > 0; --axis) {
      const Val extent = number.emitter->index(kernel_->extents[axis]);
      const Val outer = quotient(number, extent);
      result = result.moved(axis, number - outer * extent);
      number = outer;
    }
    return axes > 0 ? result.moved(0, number) : result;
  }

  Ptr operator[](int operand) const { return pointers_[operand]; }
  Dim stride(int operand, int axis) const { return kernel_->operands[operand].strides[axis]; }

 private:
  const Kernel* kernel_;
  std::vector<Ptr> pointers_;
};

}  // namespace kiln::codegen
