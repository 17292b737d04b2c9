#include "import/tflite/lowerings.h"

#include <algorithm>

#include "import/tflite/refusals.h"

namespace kiln::tflite {
namespace {

constexpr std::string_view kCutRemedy = "cut the graph around it with --inputs and --outputs";

[[noreturn]] void refuse(const OperatorInfo& op) {
  if (!op.is_custom) {
    const Refusal* refusal = find_refusal(op.name);
    if (refusal == nullptr)
      unsupported("this operator is not supported by this release; upgrade Tensorkiln, or {}", kCutRemedy);
    unsupported("this operator is not supported: {}; {}, or {}", refusal->reason, refusal->remedy, kCutRemedy);
  }
  if (op.name == "edgetpu-custom-op") {
    unsupported(
        "the model is already compiled for an Edge TPU; use the .tflite file that was given to edgetpu_compiler");
  }
  if (op.name.starts_with("Flex")) {
    unsupported("a Flex operator needs TensorFlow at run time; convert the model without SELECT_TF_OPS, or {}",
                kCutRemedy);
  }
  unsupported("this custom operator is not supported; bind it to a C function with --custom-op, or {}", kCutRemedy);
}

std::vector<Lowering> joined(std::initializer_list<Lowerings> families) {
  std::vector<Lowering> all;
  for (const Lowerings family : families) all.insert(all.end(), family.begin(), family.end());
  return all;
}

}  // namespace

std::vector<Lowering> builtin_lowerings() {
  return joined({activation_lowerings(), arithmetic_lowerings(), control_lowerings(), indexing_lowerings(),
                 movement_lowerings(), quantized_activation_lowerings(), quantized_arithmetic_lowerings(),
                 quantized_reduction_lowerings(), quantized_window_lowerings(), recurrent_lowerings(),
                 reduction_lowerings(), shape_lowerings(), signal_lowerings(), stablehlo_lowerings(),
                 window_lowerings()});
}

std::vector<Lowering> known_custom_lowerings() {
  return joined({custom_lowerings(), list_lowerings(), mediapipe_lowerings()});
}

Lowering find_lowering(const OperatorInfo& op, Takes takes) {
  static const std::vector<Lowering> kBuiltins = builtin_lowerings();
  static const std::vector<Lowering> kCustom = known_custom_lowerings();
  const Lowerings candidates = op.is_custom ? kCustom : kBuiltins;
  for (const Lowering& lowering : candidates) {
    const bool fits = lowering.takes == takes || (lowering.takes == Takes::either && takes != Takes::complex);
    if (fits && lowering.name == op.name) return lowering;
  }
  if (std::ranges::count(candidates, op.name, &Lowering::name) == 0) refuse(op);
  constexpr std::string_view kKinds[] = {"unquantised real", "quantised", "", "complex"};
  unsupported("this operator is not supported on {} tensors; change its type in the model, or {}",
              kKinds[static_cast<size_t>(takes)], kCutRemedy);
}

}  // namespace kiln::tflite
