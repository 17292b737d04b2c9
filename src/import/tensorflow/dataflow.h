// TensorFlow 1 spells control flow in one flat graph, with tensors that may be dead. These recover the nesting.
#pragma once

#include "import/tensorflow/body.h"

namespace kiln::tensorflow {

/// The body, sorted, with a loop step for each frame and branch steps for its Switch and Merge nodes.
/// `level` counts the bodies around it.
Body nest_dataflow(Body body, int level = 0);

/// Makes a loop step of each outermost frame: Enter, Merge, LoopCond, Switch, NextIteration and Exit.
void nest_loops(Body& body, int level);

/// Makes branch steps of the outermost conditionals, in a body that is sorted.
void nest_branches(Body& body, int level);

/// Throws if bodies nest that deeply.
void require_shallow(int level);

inline bool is_switch(const Step& step) {
  return (step.is("Switch") || step.is("RefSwitch") || step.is("_SwitchN")) && step.inputs.size() == 2;
}

inline bool is_merge(const Step& step) { return step.is("Merge") || step.is("RefMerge"); }

}  // namespace kiln::tensorflow
