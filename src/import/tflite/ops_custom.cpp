#include "import/tflite/detection.h"
#include "import/tflite/lowerings.h"
#include "import/tflite/quantization.h"

namespace kiln::tflite {
namespace {

constexpr Lowering kLowerings[] = {
    {"TFLite_Detection_PostProcess", 3, OptionsKind::none, lower_detection, Takes::either},
};

void append_quantization(const TensorInfo& tensor, std::vector<double>& table) {
  const Affine affine = tensor.is_quantized() ? affine_of(tensor) : Affine{};
  table.insert(table.end(), {affine.scale, static_cast<double>(affine.zero_point)});
}

}  // namespace

Lowerings custom_lowerings() { return kLowerings; }

void lower_user_operator(Operator& op, const std::string& function) {
  Values operands;
  std::vector<double> quantization;
  for (size_t i = 0; i < op.input_count(); ++i) {
    if (op.has_input(i)) {
      operands.push_back(op.input(i));
      append_quantization(op.input_info(i), quantization);
    } else {
      operands.push_back(op.constant(Tensor()));
      quantization.insert(quantization.end(), {0, 0});
    }
  }
  const Bytes& options = op.info().custom_options;
  CustomAttrs custom{function, Tensor(DType::u8, {static_cast<int64_t>(options.size())}, options)};
  // Nothing here can work out the results' shapes, so they are the ones that the model stores.
  for (size_t i = 0; i < op.output_count(); ++i) {
    const TensorInfo& output = op.output_info(i);
    custom.results.push_back(output.stored_type());
    append_quantization(output, quantization);
  }
  operands.push_back(op.constant(Tensor::of_reals(DType::f64, {std::ssize(quantization) / 2, 2}, quantization)));
  const Values results = op.emit_all(Op::custom, operands, std::move(custom));
  for (size_t i = 0; i < results.size(); ++i) op.set_output(results[i], i);
}

}  // namespace kiln::tflite
