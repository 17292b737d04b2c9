#include "import/onnx/import.h"

#include <algorithm>

#include "import/onnx/element_types.h"
#include "import/onnx/fuse_quantized.h"
#include "import/onnx/input_types.h"
#include "import/onnx/linking.h"
#include "import/onnx/translator.h"
#include "ir/limits.h"
#include "support/text.h"

namespace kiln::onnx {
namespace {

bool contains(const Names& names, const std::string& name) { return std::ranges::count(names, name) > 0; }

Names tensor_names(const GraphProto& graph) {
  Names names = names_of(graph.inputs);
  for (const TensorProto& tensor : graph.initializers) names.push_back(tensor.name);
  for (const NodeProto& node : graph.nodes) names.insert(names.end(), node.outputs.begin(), node.outputs.end());
  std::erase(names, "");
  return names;
}

void require_among(const Names& known, const std::string& name, std::string_view kind) {
  if (!contains(known, name)) fail("there is no {} named {}; {}", kind, quote(name), suggest(name, known));
}

/// The inputs that the user names, and then the graph's own. Once the graph is cut, only those that it still needs.
Names select_inputs(const GraphProto& graph, const ImportOptions& options, const Names& outputs) {
  std::set<std::string_view> initialized;
  for (const TensorProto& tensor : graph.initializers) initialized.insert(tensor.name);
  const bool is_cut = !options.inputs.empty() || !options.outputs.empty();
  const std::set<std::string> needed = schedule(graph, outputs, options.inputs).free_names;
  Names inputs;
  std::set<std::string> taken;
  for (const std::string& name : options.inputs) {
    require(taken.insert(name).second, "the input {} is named twice; leave one out", quote(name));
    inputs.push_back(name);
  }
  for (const std::string& name : names_of(graph.inputs)) {
    // An initialiser that is listed as an input stays a constant, unless the user asks for more.
    const bool is_wanted =
        options.constants.contains(name) || (!initialized.contains(name) && (!is_cut || needed.contains(name)));
    if (is_wanted && taken.insert(name).second) inputs.push_back(name);
  }
  if (inputs.size() > kMaxPorts + options.constants.size())
    unsupported("it has {} inputs; the limit is {}; export it with fewer", inputs.size(), kMaxPorts);
  return inputs;
}

TypeProto as_declared(const Type& type, const Module& module) {
  TypeProto declared{.element_type = to_element_type(type.dtype), .shape = std::vector<DeclaredAxis>()};
  for (const Dim extent : type.shape) {
    const std::string symbol = extent.as_symbol().value_or("");
    const bool is_named = std::ranges::count(module.dims, symbol, &NamedDim::name) > 0;
    declared.shape->push_back({extent.is_constant() ? extent.constant() : -1, is_named ? symbol : ""});
  }
  return declared;
}

/// The type of a tensor at which the graph is cut: as stated, or as the nodes before it give, or else float32.
TypeProto find_input_type(const ModelProto& model, const std::string& name, const TypeProto* stated) {
  if (stated != nullptr && (stated->shape || contains(names_of(model.graph.inputs), name))) return *stated;
  TypeProto fallback =
      stated != nullptr && stated->element_type != 0 ? *stated : TypeProto{.element_type = to_element_type(DType::f32)};
  try {
    const Imported upstream = import_model(model, {.outputs = {name}});
    const Graph& body = upstream.module.functions[0].body;
    return upstream.blockers.empty() ? as_declared(body.type(body.outputs()[0]), upstream.module) : fallback;
  } catch (const Error&) {
    return fallback;  // What is cut off need not be valid.
  }
}

/// A shape without a name is for the only input.
ImportOptions with_shapes_named(ImportOptions options, Names inputs) {
  auto unnamed = options.shapes.extract("");
  if (unnamed.empty()) return options;
  std::erase_if(inputs, [&](const std::string& name) { return options.constants.contains(name); });
  require(inputs.size() == 1, "the model has {}; say which the shape is for, as in NAME=1x3x224x224",
          counted(inputs.size(), "input"));
  require(options.shapes.emplace(inputs[0], unnamed.mapped()).second, "the input {} is given two shapes; leave one out",
          quote(inputs[0]));
  return options;
}

Scope bind_inputs(Builder& b, Function& function, Module& module, const ModelProto& model, const ImportOptions& options,
                  const Names& inputs) {
  for (const auto& [name, shape] : options.shapes) require_among(inputs, name, "input");
  for (const auto& [name, value] : options.constants) {
    if (!contains(inputs, name))
      fail("there is no input {} to bind to a constant; {}", quote(name), suggest(name, inputs));
  }
  InputTypes types(model.graph, options, module);
  const DeclaredTypes stated(model.graph);
  Scope scope;
  for (const std::string& name : inputs) {
    const TypeProto declared = find_input_type(model, name, stated.find(name));
    if (options.constants.contains(name)) {
      scope[name] = b.constant(types.constant(name, declared));
      continue;
    }
    const Value value = function.body.add_input(
        in_context([&] { return "input " + quote(name); }, [&] { return types.declare(name, declared); }));
    function.body.set_name(value, printable(name));
    function.inputs.push_back({name});
    scope[name] = value;
  }
  types.check_dims();
  return scope;
}

Value output_value(Builder& b, const std::string& name, const Item& item) {
  if (const auto* value = std::get_if<Value>(&item)) return *value;
  if (std::holds_alternative<Missing>(item)) return b.scalar(DType::f32, 0);
  unsupported("the output {} is {}, and a library gives only tensors; name others with --outputs", quote(name),
              is_sequence(item) ? "a sequence" : "an optional without a value");
}

}  // namespace

Imported import_model(const ModelProto& model, const ImportOptions& options) {
  require(options.signature.empty(),
          "an ONNX model has no signatures; choose a part of it with --inputs and --outputs");
  const Names known = tensor_names(model.graph);
  for (const Names* names : {&options.inputs, &options.outputs}) {
    for (const std::string& name : *names) require_among(known, name, "tensor");
  }
  Names outputs;
  std::set<std::string> listed;
  for (const std::string& name : options.outputs.empty() ? names_of(model.graph.outputs) : options.outputs) {
    if (listed.insert(name).second) outputs.push_back(name);
  }
  require(!outputs.empty(), "the model has no outputs; name some with --outputs");

  Imported result{"onnx", {}};
  Function function{"main"};
  Builder b(function.body);
  const Names inputs = select_inputs(model.graph, options, outputs);
  Scope scope = bind_inputs(b, function, result.module, model, with_shapes_named(options, inputs), inputs);
  Translator translator(model, options.static_only);
  const Items results = translator.run(b, model.graph, std::move(scope), outputs);
  Values values;
  for (size_t i = 0; i < outputs.size(); ++i) {
    values.push_back(output_value(b, outputs[i], results[i]));
    function.outputs.push_back({outputs[i]});
  }
  function.body.set_outputs(values);
  function.body = fuse_quantized(function.body);

  result.module.sources = translator.sources();
  for (const auto& [source, reason] : translator.blockers.reasons()) result.blockers.push_back({source, reason});
  result.module.functions.push_back(std::move(function));
  return result;
}

}  // namespace kiln::onnx
