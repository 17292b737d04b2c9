#include "import/tensorflow/decode.h"

#include <algorithm>
#include <cstring>

#include "import/common/wire.h"
#include "import/tensorflow/field_numbers.h"
#include "ir/limits.h"
#include "support/text.h"

namespace kiln::tensorflow {
namespace {

constexpr size_t kHighestRank = 254;  // TensorFlow's own limit.

/// The field that lists the elements of a type, when they are not given as raw bytes.
uint32_t listing_field(DataType type) {
  switch (type) {
    case DataType::float32: return fields::tensor::floats;
    case DataType::float64: return fields::tensor::doubles;
    case DataType::complex64: return fields::tensor::complex_floats;
    case DataType::complex128: return fields::tensor::complex_doubles;
    case DataType::float16:
    case DataType::bfloat16: return fields::tensor::halves;
    case DataType::int64: return fields::tensor::int64s;
    case DataType::uint32: return fields::tensor::uint32s;
    case DataType::uint64: return fields::tensor::uint64s;
    case DataType::boolean: return fields::tensor::booleans;
    default: return fields::tensor::ints;
  }
}

Bytes listed_elements(const Bytes& message, DataType type, DType storage) {
  const uint32_t number = listing_field(type);
  const size_t width = size_of(storage);
  std::vector<std::byte> elements;
  Ints integers;  // 16-bit floats are listed as their bits.
  for (Fields field(message); field.next();) {
    if (field.number() != number) continue;
    is_float(storage) && width >= 4 ? field.append_fixed(elements, width) : field.append_integers(integers);
  }
  for (const int64_t& value : integers) {
    const std::span low = std::as_bytes(std::span(&value, 1)).first(width);
    elements.insert(elements.end(), low.begin(), low.end());
  }
  return Bytes(std::move(elements));
}

TensorValue decode_tensor(const Bytes& message) {
  TensorValue tensor{decode_type(integer_field(message, fields::tensor::dtype)),
                     decode_shape(bytes_field(message, fields::tensor::shape)).extents};
  require(std::ranges::count(tensor.extents, -1) == 0, "a constant has the unknown shape {}; export the model again",
          to_string(tensor.extents));
  for (const Bytes& text : repeated_field(message, fields::tensor::strings)) tensor.strings.emplace_back(text.text());
  const std::optional<DType> storage = storage_of(tensor.type);
  if (!storage) return tensor;

  const int64_t size = checked_mul(product(tensor.extents), size_of(*storage) * (is_complex(tensor.type) ? 2 : 1));
  tensor.elements = bytes_field(message, fields::tensor::content);
  if (tensor.elements.size() > 0) {
    require(std::cmp_equal(tensor.elements.size(), size),
            "a constant of {}{} needs {} bytes of data, but has {}; export the model again", name_of(tensor.type),
            to_string(tensor.extents), size, tensor.elements.size());
    return tensor;
  }
  // TensorFlow drops the listed values that the shape has no room for.
  const Bytes listed = listed_elements(message, tensor.type, *storage);
  tensor.elements = listed.slice(0, std::min<size_t>(listed.size(), size));
  return tensor;
}

FunctionName decode_function_name(const Bytes& message) {
  return {std::string(bytes_field(message, fields::function_name::name).text())};
}

AttributeList decode_list(const Bytes& message) {
  namespace number = fields::attribute;
  AttributeList list;
  Ints booleans;
  Ints types;
  std::vector<std::byte> reals;
  for (Fields field(message); field.next();) {
    switch (field.number()) {
      case number::string: list.strings.push_back(field.string()); break;
      case number::integer: field.append_integers(list.integers); break;
      case number::real: field.append_fixed(reals, sizeof(float)); break;
      case number::boolean: field.append_integers(booleans); break;
      case number::type: field.append_integers(types); break;
      case number::shape: list.shapes.push_back(decode_shape(field.bytes())); break;
      case number::tensor: list.tensors.push_back(decode_tensor(field.bytes())); break;
      case number::listed_function: list.functions.push_back(decode_function_name(field.bytes())); break;
      default: break;
    }
  }
  for (size_t at = 0; at < reals.size(); at += sizeof(float)) list.reals.push_back(read_real(DType::f32, &reals[at]));
  for (const int64_t flag : booleans) list.booleans.push_back(flag != 0);
  for (const int64_t type : types) list.types.push_back(decode_type(type));
  return list;
}

Attribute decode_attribute(const Bytes& message) {
  namespace number = fields::attribute;
  Attribute value;
  for (Fields field(message); field.next();) {
    switch (field.number()) {
      case number::list: value = decode_list(field.bytes()); break;
      case number::string: value = field.string(); break;
      case number::integer: value = field.integer(); break;
      case number::real: value = static_cast<double>(field.real()); break;
      case number::boolean: value = field.integer() != 0; break;
      case number::type: value = decode_type(field.integer()); break;
      case number::shape: value = decode_shape(field.bytes()); break;
      case number::tensor: value = decode_tensor(field.bytes()); break;
      case number::function: value = decode_function_name(field.bytes()); break;
      default: break;
    }
  }
  return value;
}

Attributes decode_attributes(const Bytes& message, uint32_t number) {
  Attributes attributes;
  for (const Bytes& entry : repeated_field(message, number)) {
    const auto [name, value] = map_entry(entry);
    attributes[name] = decode_attribute(value);
  }
  return attributes;
}

NodeDef decode_node(const Bytes& message) {
  NodeDef node;
  for (Fields field(message); field.next();) {
    if (field.number() == fields::node::name) node.name = field.string();
    if (field.number() == fields::node::op) node.op = field.string();
    if (field.number() == fields::node::inputs) node.inputs.push_back(field.string());
  }
  node.attributes = in_context([&] { return "node " + quote(node.name); },
                               [&] { return decode_attributes(message, fields::node::attributes); });
  return node;
}

std::vector<ArgumentDef> decode_arguments(const Bytes& signature, uint32_t number) {
  std::vector<ArgumentDef> arguments;
  for (const Bytes& argument : repeated_field(signature, number)) {
    arguments.push_back({std::string(bytes_field(argument, fields::argument::name).text()),
                         decode_type(integer_field(argument, fields::argument::type))});
  }
  return arguments;
}

FunctionDef decode_function(const Bytes& message) {
  namespace number = fields::function;
  const Bytes signature = bytes_field(message, number::signature);
  FunctionDef function{std::string(bytes_field(signature, fields::op::name).text()),
                       decode_arguments(signature, fields::op::arguments),
                       decode_arguments(signature, fields::op::results)};
  function.attributes = decode_attributes(message, number::attributes);
  for (Fields field(message); field.next();) {
    if (field.number() == number::nodes) {
      function.nodes.push_back(decode_node(field.bytes()));
      check_source_nodes(function.nodes.size());
    } else if (field.number() == number::returns) {
      const auto [result, tensor] = map_entry(field.bytes());
      function.returns[result] = tensor.text();
    } else if (field.number() == number::control_returns) {
      function.control_returns.emplace_back(map_entry(field.bytes()).second.text());
    } else if (field.number() == number::argument_attributes) {
      const auto index = static_cast<uint64_t>(integer_field(field.bytes(), fields::map::key));
      if (index >= function.arguments.size()) continue;
      function.arguments[index].attributes =
          decode_attributes(bytes_field(field.bytes(), fields::map::value), fields::argument_attributes::attributes);
    }
  }
  std::ranges::sort(function.control_returns);  // A map is written in no particular order.
  return function;
}

}  // namespace

DataType decode_type(int64_t number) {
  constexpr int64_t kReference = 100;
  return static_cast<DataType>(number > kReference && number < 2 * kReference ? number - kReference : number);
}

PartialShape decode_shape(const Bytes& message) {
  if (integer_field(message, fields::shape::unknown_rank) != 0) return {};
  PartialShape shape{true};
  for (const Bytes& dim : repeated_field(message, fields::shape::dims)) {
    shape.extents.push_back(std::max<int64_t>(integer_field(dim, fields::dim::size), -1));
  }
  require(shape.extents.size() <= kHighestRank, "a shape has {} axes; export the model again", shape.extents.size());
  return shape;
}

GraphDef decode_graph(const Bytes& message) {
  GraphDef graph;
  for (Fields field(message); field.next();) {
    if (field.number() == fields::graph::nodes) {
      graph.nodes.push_back(decode_node(field.bytes()));
      check_source_nodes(graph.nodes.size());
    } else if (field.number() == fields::graph::versions) {
      graph.producer = integer_field(field.bytes(), fields::versions::producer);
    } else if (field.number() == fields::graph::library) {
      for (const Bytes& encoded : repeated_field(field.bytes(), fields::library::functions)) {
        FunctionDef function = decode_function(encoded);
        const std::string name = function.name;
        graph.functions[name] = std::move(function);
      }
    }
  }
  return graph;
}

}  // namespace kiln::tensorflow
