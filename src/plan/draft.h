#pragma once

#include "kernel/kernel.h"
#include "plan/view.h"

namespace kiln {

/// A launch in the making. Every view has the extents of the iteration, in the order of `Kernel::operands`.
struct Draft {
  std::vector<View> views;
  std::vector<Step> steps;
  Core core = Map{};

  const Shape& extents() const { return views[kOutputOperand].extents; }

  /// Changes the iteration, by changing all views alike.
  template <class Change>
  void transform(const Change& change) {
    for (View& view : views) view = change(view);
  }

  /// Puts the core's operands after the output, ahead of those of the steps.
  void insert_core_views(const std::vector<View>& core_views) {
    views.insert(views.begin() + 1, core_views.begin(), core_views.end());
    for (Step& step : steps) {
      if (step.kind == Step::Kind::load || step.kind == Step::Kind::gather)
        step.operand += static_cast<int>(core_views.size());
    }
  }

  Kernel describe() const {
    Kernel kernel{extents(), {}, core, steps};
    for (const View& view : views) {
      // The stride of a single position is arbitrary, and must not keep equal kernels apart.
      kernel.operands.push_back({view.dtype, view.broadcast(view.extents).strides});
    }
    return kernel;
  }
};

}  // namespace kiln
