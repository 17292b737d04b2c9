#include "import/onnx/handlers.h"

#include <algorithm>

#include "import/onnx/linking.h"
#include "support/text.h"

namespace kiln::onnx {

Site::Site(const Builder& builder, Translator& translator, const Call& call, const NodeProto& node, Items inputs,
           Captures captures)
    : Builder(builder),
      translator(translator),
      node(node),
      attributes(node),
      inputs(std::move(inputs)),
      captures(std::move(captures)),
      call_(call) {}

bool Site::has_input(size_t index) const {
  return index < inputs.size() && !std::holds_alternative<Absent>(inputs[index]);
}

Value Site::count(size_t index, std::string_view role) {
  const Value value = tensor(index, role);
  const Dim size = element_count(shape(value));
  require(is_integer(dtype(value)) && (size == 1 || !size.is_constant()), "its {} must be one integer, but is {}", role,
          to_string(type(value)));
  return cast(reshape(value, {}), DType::i64);
}

Items Site::run(Builder& b, const GraphProto& graph, const Items& arguments, const Items& captured) {
  require(arguments.size() == graph.inputs.size(), "its subgraph takes {}, but is given {}; export the model again",
          counted(graph.inputs.size(), "input"), arguments.size());
  const Names outputs = names_of(graph.outputs);
  const std::set<std::string> free_names = schedule(graph, outputs, {}).free_names;
  Scope scope;
  for (size_t i = 0; i < captured.size(); ++i) {
    if (free_names.contains(captures.names[i])) scope[captures.names[i]] = captured[i];
  }
  for (size_t i = 0; i < arguments.size(); ++i) scope[graph.inputs[i].name] = arguments[i];
  return translator.run(b, graph, std::move(scope), outputs, call_);
}

const Handler* find_handler(std::string_view op) {
  for (const std::span<const Handler> family : {control_handlers(), sequence_handlers()}) {
    if (const auto found = std::ranges::find(family, op, &Handler::name); found != family.end()) return &*found;
  }
  return nullptr;
}

}  // namespace kiln::onnx
