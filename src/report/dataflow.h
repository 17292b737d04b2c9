#pragma once

#include "ir/module.h"
#include "support/json.h"

namespace kiln {

/// The model's own graph, as the nodes that each source became show it.
struct Dataflow {
  /// By source: its `inputs`, `outputs`, `flops`, `constant_bytes` and `weights`. docs/cli.md describes them.
  std::vector<Json> operators;
  /// For each output of the first function, where it comes from, in the words of an operator's input.
  std::vector<Json> outputs;
};

Dataflow trace_dataflow(const Module& module);

}  // namespace kiln
