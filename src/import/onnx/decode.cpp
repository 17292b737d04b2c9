#include "import/onnx/decode.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "import/common/wire.h"
#include "import/onnx/data_files.h"
#include "import/onnx/field_numbers.h"
#include "ir/limits.h"
#include "support/text.h"

namespace kiln::onnx {
namespace {

/// Graphs within graphs are handled by recursion, here and later.
constexpr int kDeepestNesting = 32;

using Opsets = std::map<std::string, int64_t>;

std::string text_field(const Bytes& message, uint32_t number) {
  return std::string(bytes_field(message, number).text());
}

Names texts_field(const Bytes& message, uint32_t number) {
  Names texts;
  for (const Bytes& text : repeated_field(message, number)) texts.emplace_back(text.text());
  return texts;
}

Ints integers_field(const Bytes& message, uint32_t number) {
  Ints values;
  for (Fields field(message); field.next();) {
    if (field.number() == number) field.append_integers(values);
  }
  return values;
}

std::vector<double> floats_field(const Bytes& message, uint32_t number) {
  std::vector<std::byte> bytes;
  for (Fields field(message); field.next();) {
    if (field.number() == number) field.append_fixed(bytes, sizeof(float));
  }
  std::vector<float> values(bytes.size() / sizeof(float));
  std::ranges::copy(bytes, std::as_writable_bytes(std::span(values)).begin());
  return {values.begin(), values.end()};
}

std::string domain_field(const Bytes& message, uint32_t number) {
  const std::string domain = text_field(message, number);
  return domain == "ai.onnx" ? "" : domain;
}

Opsets with_imports(Opsets opsets, const Bytes& message, uint32_t number) {
  for (const Bytes& entry : repeated_field(message, number))
    opsets[domain_field(entry, fields::opset::domain)] = integer_field(entry, fields::opset::version);
  return opsets;
}

DeclaredAxis decode_axis(const Bytes& message) {
  const Ints extent = integers_field(message, fields::axis::extent);
  return {extent.empty() ? -1 : extent.back(), text_field(message, fields::axis::name)};
}

TypeProto decode_type(Bytes message) {
  TypeProto type;
  const auto unwrap = [&](uint32_t number) {
    const std::vector<Bytes> found = repeated_field(message, number);
    if (!found.empty()) message = bytes_field(found.back(), fields::container::element);
    return !found.empty();
  };
  type.is_optional = unwrap(fields::type::optional);
  type.is_sequence = unwrap(fields::type::sequence);
  const Bytes tensor = bytes_field(message, fields::type::tensor);
  type.element_type = integer_field(tensor, fields::tensor_type::element_type);
  for (const Bytes& shape : repeated_field(tensor, fields::tensor_type::shape)) {
    type.shape.emplace();
    for (const Bytes& axis : repeated_field(shape, fields::shape::axes)) type.shape->push_back(decode_axis(axis));
  }
  return type;
}

ValueInfoProto decode_value_info(const Bytes& message) {
  return {text_field(message, fields::value_info::name), decode_type(bytes_field(message, fields::value_info::type))};
}

/// The field that holds an attribute's value, or 0. Old files do not state the kind, and writers may omit a zero.
uint32_t value_field(const Bytes& attribute) {
  namespace number = fields::attribute;
  static constexpr std::array<uint32_t, 14> kByKind = {0,
                                                       number::real,
                                                       number::integer,
                                                       number::text,
                                                       number::tensor,
                                                       number::graph,
                                                       number::reals,
                                                       number::integers,
                                                       number::texts,
                                                       0,
                                                       0,
                                                       number::sparse_tensor,
                                                       0,
                                                       number::type};
  const auto kind = static_cast<size_t>(integer_field(attribute, number::kind));
  if (kind != 0) return kind < kByKind.size() ? kByKind[kind] : 0;
  for (Fields field(attribute); field.next();) {
    if (std::ranges::count(kByKind, field.number()) > 0) return field.number();
  }
  return 0;
}

/// Decodes the messages of one graph or function.
struct Decoder {
  std::shared_ptr<DataFiles> files;
  Opsets opsets;
  int depth = 0;

  TensorProto tensor(const Bytes& message) const {
    return {text_field(message, fields::tensor::name),
            integer_field(message, fields::tensor::element_type),
            integers_field(message, fields::tensor::dims),
            message,
            nullptr,
            files};
  }

  TensorProto sparse_tensor(const Bytes& message) const {
    TensorProto sparse = tensor(bytes_field(message, fields::sparse_tensor::values));
    sparse.dims = integers_field(message, fields::sparse_tensor::dims);
    sparse.indices = std::make_shared<TensorProto>(tensor(bytes_field(message, fields::sparse_tensor::indices)));
    return sparse;
  }

  Attribute attribute(const Bytes& message) const {
    namespace number = fields::attribute;
    if (const std::string name = text_field(message, number::reference); !name.empty()) return AttributeReference{name};
    switch (const uint32_t field = value_field(message)) {
      case number::real: {
        const std::vector<double> values = floats_field(message, field);
        return values.empty() ? 0.0 : values.back();
      }
      case number::integer: return integer_field(message, field);
      case number::text: return text_field(message, field);
      case number::reals: return floats_field(message, field);
      case number::integers: return integers_field(message, field);
      case number::texts: return texts_field(message, field);
      case number::tensor: return tensor(bytes_field(message, field));
      case number::sparse_tensor: return sparse_tensor(bytes_field(message, field));
      case number::type: return decode_type(bytes_field(message, field));
      case number::graph:
        require(depth < kDeepestNesting, "its graphs nest more than {} deep; flatten the model", kDeepestNesting);
        return std::make_shared<GraphProto>(Decoder{files, opsets, depth + 1}.graph(bytes_field(message, field)));
      default: return {};
    }
  }

  AttributeMap attributes(const Bytes& message, uint32_t number) const {
    AttributeMap all;
    for (const Bytes& entry : repeated_field(message, number)) {
      const std::string name = text_field(entry, fields::attribute::name);
      require(all.emplace(name, attribute(entry)).second, "a node has the attribute {} twice; export the model again",
              quote(name));
    }
    return all;
  }

  std::vector<NodeProto> nodes(const Bytes& parent, uint32_t number) const {
    std::vector<NodeProto> all;
    const std::vector<Bytes> messages = repeated_field(parent, number);
    check_source_nodes(messages.size());
    for (const Bytes& message : messages) {
      const std::string domain = domain_field(message, fields::node::domain);
      all.push_back({.index = std::ssize(all),
                     .name = text_field(message, fields::node::name),
                     .op = text_field(message, fields::node::op),
                     .domain = domain,
                     .overload = text_field(message, fields::node::overload),
                     .opset = opsets.contains(domain) ? opsets.at(domain) : 0,
                     .inputs = texts_field(message, fields::node::inputs),
                     .outputs = texts_field(message, fields::node::outputs),
                     .attributes = attributes(message, fields::node::attributes)});
    }
    return all;
  }

  GraphProto graph(const Bytes& message) const {
    namespace number = fields::graph;
    GraphProto result{nodes(message, number::nodes)};
    for (Fields field(message); field.next();) {
      switch (field.number()) {
        case number::initializers: result.initializers.push_back(tensor(field.bytes())); break;
        case number::sparse_initializers: result.initializers.push_back(sparse_tensor(field.bytes())); break;
        case number::inputs: result.inputs.push_back(decode_value_info(field.bytes())); break;
        case number::outputs: result.outputs.push_back(decode_value_info(field.bytes())); break;
        case number::value_info: result.value_info.push_back(decode_value_info(field.bytes())); break;
        default: break;
      }
    }
    return result;
  }

  FunctionProto function(const Bytes& message) const {
    namespace number = fields::function;
    const Decoder inner{files, with_imports(opsets, message, number::opsets)};
    GraphProto body{inner.nodes(message, number::nodes)};
    for (const std::string& name : texts_field(message, number::inputs)) body.inputs.push_back({name});
    for (const std::string& name : texts_field(message, number::outputs)) body.outputs.push_back({name});
    for (const Bytes& info : repeated_field(message, number::value_info))
      body.value_info.push_back(decode_value_info(info));
    return {text_field(message, number::name),        domain_field(message, number::domain),
            text_field(message, number::overload),    std::move(body),
            texts_field(message, number::attributes), inner.attributes(message, number::defaults)};
  }
};

}  // namespace

bool is_model(const Bytes& content) {
  // The format's version, of which 1 would be a SavedModel's, and then a field that a model starts with.
  const std::string_view text = content.text();
  return text.size() > 3 && text[0] == '\x08' && text[1] >= 2 && static_cast<uint8_t>(text[1]) < 0x80 &&
         std::string_view("\x12\x1a\x22\x28\x32\x3a\x42").find(text[2]) != std::string_view::npos;
}

ModelProto decode_model(const Bytes& content, const Path& path) {
  const Decoder decoder{std::make_shared<DataFiles>(path), with_imports({}, content, fields::model::opsets)};
  require(!decoder.opsets.empty(),
          "the model imports no opset, so the file may be cut short; download or export the model again");
  ModelProto model{decoder.graph(bytes_field(content, fields::model::graph))};
  for (const Bytes& function : repeated_field(content, fields::model::functions))
    model.functions.push_back(decoder.function(function));
  return model;
}

}  // namespace kiln::onnx
