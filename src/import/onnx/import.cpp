#include "import/onnx/import.h"

#include "import/common/input_shapes.h"
#include "import/onnx/element_types.h"
#include "import/onnx/fuse_quantized.h"
#include "import/onnx/lowerings.h"
#include "import/onnx/tensors.h"
#include "support/text.h"

namespace kiln::onnx {

Imported import_model(ModelProto model, const ImportOptions& options) {
  Imported result{"onnx", {}};
  Function function{"main"};
  Builder b(function.body);
  std::map<std::string, Value> values;
  const auto define = [&](const std::string& name, Value value) {
    values[name] = value;
    if (function.body.name(value).empty()) function.body.set_name(value, printable(name));
  };
  const auto find = [&](const std::string& name) {
    require(values.contains(name), "nothing defines {}; export the model again", quote(name));
    return values[name];
  };
  for (const TensorProto& tensor : model.graph.initializers) define(tensor.name, b.constant(load_tensor(tensor)));
  for (const auto& [name, type] : model.graph.inputs) {
    if (values.contains(name)) continue;
    if (type.is_sequence || type.is_optional) unsupported("the input {} is not a tensor", quote(name));
    const DType dtype = to_dtype(type.element_type);
    if (options.constants.contains(name)) {
      define(name, b.cast(b.constant(options.constants.at(name)), dtype));
      continue;
    }
    Shape shape;
    for (const auto& [extent, axis] : type.shape.value_or(std::vector<DeclaredAxis>()))
      shape.push_back(axis.empty() ? Dim(extent) : Dim::symbol(to_identifier(axis)));
    if (options.shapes.contains(name)) shape = options.shapes.at(name);
    define(name, function.body.add_input({dtype, declare_input_shape(result.module, options, name, shape)}));
    function.inputs.push_back({name});
  }
  for (const NodeProto& node : model.graph.nodes) {
    b.set_provenance({std::ssize(result.module.sources)});
    result.module.sources.push_back({node.index, node.op, node.name});
    in_context([&] { return describe(result.module.sources.back()); },
               [&] {
                 Slots slots;
                 for (const std::string& name : node.inputs)
                   slots.push_back(name.empty() ? std::nullopt : std::optional(find(name)));
                 if (node.op != "Identity") {
                   const Lowering* lowering = find_lowering(node.domain, node.op);
                   if (lowering == nullptr) unsupported("this operator is not supported");
                   slots = lower_operation(b, *lowering, node, {node.opset, options.static_only}, slots);
                 }
                 for (size_t i = 0; i < slots.size(); ++i) {
                   if (slots[i]) define(node.outputs.at(i), *slots[i]);
                 }
               });
  }
  Values outputs;
  for (const ValueInfoProto& output : model.graph.outputs) {
    outputs.push_back(find(output.name));
    function.outputs.push_back({output.name});
  }
  function.body.set_outputs(outputs);
  function.body = fuse_quantized(function.body);
  result.module.functions.push_back(std::move(function));
  return result;
}

}  // namespace kiln::onnx
