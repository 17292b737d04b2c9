#include "import/tosa/import.h"

#include <algorithm>
#include <set>

#include "import/tosa/lowerer.h"
#include "import/tosa/open_shapes.h"
#include "import/tosa/selection.h"
#include "support/text.h"
#include "tosa/flatbuffer.h"
#include "tosa/validate.h"

namespace kiln::tosa {
namespace {

constexpr int64_t kLargestZeroedVariable = int64_t{1} << 30;

/// Turns each operator's place in the file into an index of `sources`. As in other formats, a constant is no source.
void number_sources(Block& block, std::vector<Source>& sources) {
  for (Operator& op : block.operators) {
    if (op.opcode == Opcode::constant || op.opcode == Opcode::const_shape) {
      op.provenance.clear();
      continue;
    }
    const bool is_named = op.opcode == Opcode::stand_in || op.opcode == Opcode::custom;
    sources.push_back({op.provenance.empty() ? std::ssize(block.operators) : op.provenance[0],
                       is_named ? printable(op.attributes.name) : std::string(name_of(op.opcode)),
                       op.outputs.empty() ? op.attributes.name : block.tensors[op.outputs[0]].name});
    op.provenance = {std::ssize(sources) - 1};
    for (Block& region : op.regions) number_sources(region, sources);
  }
}

void refuse_stand_ins(const Block& block, const std::vector<Source>& sources) {
  for (const Operator& op : block.operators) {
    if (op.opcode == Opcode::stand_in)
      unsupported("{}: {}", describe(sources[op.provenance[0]]), op.attributes.implementation);
    for (const Block& region : op.regions) refuse_stand_ins(region, sources);
  }
}

/// By source, why the validator refuses an operator. A malformed graph throws.
std::map<int64_t, std::string> find_refusals(const Graph& graph, const std::vector<Source>& sources) {
  std::map<int64_t, std::string> refusals;
  for (const Fault& fault : validate(graph, {.level = Level::none}).faults) {
    if (fault.provenance.empty() || fault.kind == Fault::Kind::invalid) {
      refuse_stand_ins(graph.main, sources);  // By a later version's rules, the graph may be valid.
      fail("{}: {}; this is not valid TOSA 1.0, so export the graph again",
           describe(sources, fault.provenance, "the graph"), fault.reason);
    }
    refusals.emplace(fault.provenance[0], fmt::format("{}; {}", fault.reason, fault.remedy));
  }
  return refusals;
}

StateVariable declare(const TensorInfo& variable) {
  if (variable.data) return {variable.name, *variable.data};
  if (type_of(variable).byte_size() > kLargestZeroedVariable) {
    unsupported("the variable {} is over 1 GiB; make it an input and an output", quote(variable.name));
  }
  return {variable.name, TensorBuffer(storage_of(variable.element), variable.shape).finish()};
}

/// By tensor, whether it is read, and only as unsigned.
std::vector<bool> find_unsigned(const Block& block) {
  std::vector<bool> is_unsigned(block.tensors.size());
  for (const bool as_unsigned : {true, false}) {
    for (const Operator& op : block.operators) {
      for (size_t i = 0; i < op.inputs.size(); ++i) {
        const bool reads_unsigned = i == 0 && op.opcode == Opcode::rescale && op.attributes.input_unsigned;
        if (reads_unsigned == as_unsigned) is_unsigned[op.inputs[i]] = as_unsigned;
      }
    }
  }
  return is_unsigned;
}

/// A tensor may be listed twice, and names travel through C strings and JSON.
std::vector<Port> ports_for(const Block& block, const TensorIds& tensors) {
  std::vector<Port> ports;
  std::set<std::string> taken;
  std::map<std::string, int> copies;
  for (const TensorId id : tensors) {
    const std::string stem = block.tensors[id].name.empty() ? "tensor" : printable(block.tensors[id].name);
    Port& port = ports.emplace_back(Port{stem});
    while (!taken.insert(port.name).second) port.name = fmt::format("{}_{}", stem, ++copies[stem] + 1);
  }
  return ports;
}

}  // namespace

Graph read_selection(const Bytes& content, const ImportOptions& options, std::vector<Source>& sources) {
  require(options.signature.empty() || options.signature == "main" || options.signature == "*",
          "there is no signature {}; a TOSA graph has only 'main'", quote(options.signature));
  require(options.dims.empty(),
          "a TOSA graph has fixed shapes, so dims do not apply; give an open axis its extent with --shape");
  Graph graph = read_flatbuffer(content);
  fix_input_shapes(graph.main, options);
  settle_open_shapes(graph.main);
  cut(graph.main, options);
  sources.clear();
  number_sources(graph.main, sources);
  return graph;
}

Imported import_model(const Bytes& content, const ImportOptions& options) {
  Imported result{"tosa", {}};
  const Graph graph = read_selection(content, options, result.module.sources);
  const Block& main = graph.main;
  Lowerer lowerer(options, find_refusals(graph, result.module.sources), result);
  for (const TensorInfo& variable : graph.variables) result.module.state.push_back(declare(variable));

  Function function{"main", ports_for(main, main.inputs), ports_for(main, main.outputs)};
  const std::vector<bool> is_unsigned = find_unsigned(main);
  for (const TensorId id : main.inputs) {
    Type type = type_of(main.tensors[id]);
    if (is_unsigned[id]) type.dtype = unsigned_of(type.dtype);
    function.body.set_name(function.body.add_input(type), main.tensors[id].name);
  }
  Builder builder(function.body);
  function.body.set_outputs(lowerer.lower_block(builder, main, function.body.inputs()));
  result.module.functions.push_back(std::move(function));
  return result;
}

}  // namespace kiln::tosa
