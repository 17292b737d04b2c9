#include "report/declarations.h"

#include "import/common/wire.h"
#include "import/onnx/decode.h"
#include "import/onnx/element_types.h"
#include "import/onnx/field_numbers.h"
#include "import/tflite/import.h"
#include "import/tflite/model.h"
#include "support/text.h"

namespace kiln {
namespace {

Json describe(const tflite::Sparsity& sparsity) {
  Json levels = Json::array();
  for (const tflite::SparseLevel& level : sparsity.levels) {
    levels.push_back(level.compressed ? Json{{"segments", level.segments}, {"indices", level.indices}}
                                      : Json{{"extent", level.dense_extent}});
  }
  return {{"traversal", sparsity.traversal}, {"blocked_axes", sparsity.blocked_axes}, {"levels", levels}};
}

Json describe(const tflite::TensorInfo& tensor, const Bytes& file) {
  Json described = {{"name", printable(tensor.name)},
                    {"type", tensor.type_name()},
                    {"shape", tensor.extents},
                    {"shape_signature", tensor.extents_signature},
                    {"is_variable", tensor.is_variable},
                    {"scales", tensor.quantization.scales},
                    {"zero_points", tensor.quantization.zero_points},
                    {"quantized_axis", tensor.quantization.axis}};
  if (tensor.sparsity) described["sparsity"] = describe(*tensor.sparsity);
  if (tensor.content.size() > 0)
    described["content"] = {{"offset", tensor.content.data() - file.data()}, {"size", tensor.content.size()}};
  return described;
}

Json describe_tflite(const Bytes& file) {
  const tflite::Model model = tflite::read_model(file);
  Json subgraphs = Json::array();
  for (const tflite::Subgraph& subgraph : model.subgraphs) {
    Json tensors = Json::array();
    for (const tflite::TensorInfo& tensor : subgraph.tensors) tensors.push_back(describe(tensor, file));
    Json operators = Json::array();
    for (const tflite::OperatorInfo& op : subgraph.operators)
      operators.push_back({{"op", op.name}, {"inputs", op.inputs}, {"outputs", op.outputs}});
    subgraphs.push_back({{"inputs", subgraph.inputs},
                         {"outputs", subgraph.outputs},
                         {"tensors", std::move(tensors)},
                         {"operators", std::move(operators)}});
  }
  Json signatures = Json::array();
  for (const tflite::Signature& signature : model.signatures) {
    signatures.push_back({{"key", signature.key},
                          {"subgraph", signature.subgraph},
                          {"inputs", signature.inputs},
                          {"outputs", signature.outputs}});
  }
  return {{"format", "tflite"}, {"subgraphs", std::move(subgraphs)}, {"signatures", std::move(signatures)}};
}

Json describe(const std::vector<onnx::ValueInfoProto>& values) {
  Json list = Json::array();
  for (const auto& [name, type] : values) {
    Json shape;
    if (type.shape) {
      shape = Json::array();
      for (const onnx::DeclaredAxis& axis : *type.shape)
        shape.push_back(axis.extent >= 0 ? Json(axis.extent) : axis.name.empty() ? Json() : Json(axis.name));
    }
    list.push_back({{"name", name}, {"type", onnx::element_type_name(type.element_type)}, {"shape", shape}});
  }
  return list;
}

Json describe_onnx_metadata(const Bytes& model) {
  enum : uint32_t { producer = 2, domain = 4, version = 5, description = 6, properties = 14 };
  enum : uint32_t { graph_name = 2, graph_description = 10 };
  const Bytes graph = bytes_field(model, onnx::fields::model::graph);
  std::map<std::string, std::string> entries;
  for (const Bytes& entry : repeated_field(model, properties)) {
    const auto [key, value] = map_entry(entry);
    entries[key] = value.text();
  }
  Json stated_version;
  for (Fields field(model); field.next();) {
    if (field.number() == version) stated_version = field.integer();
  }
  return {{"producer_name", bytes_field(model, producer).text()},
          {"graph_name", bytes_field(graph, graph_name).text()},
          {"domain", bytes_field(model, domain).text()},
          {"description", bytes_field(model, description).text()},
          {"graph_description", bytes_field(graph, graph_description).text()},
          {"version", stated_version},
          {"properties", entries}};
}

Json describe_onnx(const ModelFile& file) {
  constexpr uint32_t kIrVersion = 1;
  const onnx::GraphProto graph = onnx::decode_model(file.content, file.path).graph;
  Json initializers = Json::array();
  for (const onnx::TensorProto& tensor : graph.initializers) initializers.push_back(tensor.name);
  return {{"format", "onnx"},
          {"ir_version", integer_field(file.content, kIrVersion)},
          {"inputs", describe(graph.inputs)},
          {"outputs", describe(graph.outputs)},
          {"initializers", std::move(initializers)},
          {"metadata", describe_onnx_metadata(file.content)}};
}

}  // namespace

Json describe_declarations(const ModelFile& file) {
  return in_context([&] { return file.name; },
                    [&] {
                      if (tflite::is_model(file.content)) return describe_tflite(file.content);
                      require(onnx::is_model(file.content),
                              "this is neither a TFLite nor an ONNX model; `kiln check` says what it is");
                      return describe_onnx(file);
                    });
}

}  // namespace kiln
