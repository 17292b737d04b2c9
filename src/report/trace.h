// One run of compiled code, with every layer's result that can be told apart.
#pragma once

#include "driver/pipeline.h"

namespace kiln {

struct LayerResult {
  std::string name;   ///< Of the tensor or the output.
  std::string layer;  ///< The source nodes that computed it, for a message.
  Tensor value;
  /// An 8-bit tensor that was stored in another form for its reader. `value` has its own numbers, in a wider type.
  bool is_widened = false;
};

struct Trace {
  /// In the order of the run. Layers that ran more than once, or whose shapes depend on data, are left out.
  std::vector<LayerResult> layers;
  std::vector<LayerResult> outputs;
  DeviceInUse device;
};

/// `model` must be the compilation's library.
Trace trace_model(Compilation& compilation, const std::shared_ptr<const LoadedModel>& model,
                  const std::vector<Tensor>& inputs, int threads);

}  // namespace kiln
