#include "import/tflite/selection.h"

#include <algorithm>
#include <set>

#include "import/common/input_shapes.h"
#include "import/tflite/ordering.h"

#include "support/text.h"

namespace kiln::tflite {
namespace {

Signature first_subgraph(const Model& model) {
  const auto found = std::ranges::find(model.signatures, 0, &Signature::subgraph);
  return found != model.signatures.end() ? *found : Signature{"main", 0, {}, {}};
}

std::vector<Signature> choose_signatures(const Model& model, const std::string& wanted) {
  std::vector<std::string> keys;
  for (const Signature& signature : model.signatures) keys.push_back(signature.key);
  const bool is_key = std::ranges::count(keys, wanted) > 0;
  if (wanted.empty() || (wanted == "*" && keys.empty())) return {first_subgraph(model)};

  std::vector<std::string> chosen = is_key ? std::vector{wanted} : split(wanted, ",");
  if (wanted == "*" && !is_key) {
    chosen = keys;
    const std::string first = first_subgraph(model).key;
    std::ranges::stable_partition(chosen, [&](const std::string& key) { return key == first; });
  }
  require(!chosen.empty(), "there is no signature {}; {}", quote(wanted), suggest(wanted, keys));
  std::vector<Signature> signatures;
  for (const std::string& key : chosen) {
    const auto found = std::ranges::find(model.signatures, key, &Signature::key);
    if (found == model.signatures.end()) fail("there is no signature {}; {}", quote(key), suggest(key, keys));
    require(std::ranges::count(signatures, key, &Signature::key) == 0, "the signature {} is listed twice", quote(key));
    signatures.push_back(*found);
  }
  return signatures;
}

/// Finds tensors by name or by signature key, and gives them ports with distinct names.
class PortNamer {
 public:
  PortNamer(const Subgraph& subgraph, std::map<std::string, int> keys) : subgraph_(subgraph), keys_(std::move(keys)) {}

  std::vector<SelectedTensor> select(const std::vector<std::string>& names, std::vector<int> indices) {
    if (!names.empty()) indices.clear();
    for (const std::string& name : names) indices.push_back(find(name));
    std::vector<SelectedTensor> selected;
    for (const int index : indices) selected.push_back({index, port_for(index)});
    return selected;
  }

 private:
  int find(const std::string& name) const {
    std::vector<std::string> names;
    for (const TensorInfo& tensor : subgraph_.tensors) {
      if (tensor.name == name) return static_cast<int>(names.size());
      names.push_back(tensor.name);
    }
    if (const auto keyed = keys_.find(name); keyed != keys_.end()) return keyed->second;
    fail("there is no tensor {}; {}", quote(name), suggest(name, names));
  }

  Port port_for(int index) {
    const TensorInfo& tensor = subgraph_.tensors[index];
    // Names travel through C strings and JSON, so they must be well-formed text.
    Port port{tensor.name.empty() ? fmt::format("tensor_{}", index) : printable(tensor.name)};
    const std::string stem = port.name;
    for (int copy = 2; !taken_.insert(port.name).second; ++copy) port.name = fmt::format("{}_{}", stem, copy);
    for (const auto& [key, keyed] : keys_) {
      if (keyed == index && key != port.name) port.alias = printable(key);
    }
    if (tensor.is_quantized() && tensor.quantization.scales.size() == 1) {
      port.scale = tensor.quantization.scales[0];
      port.zero_point = tensor.quantization.zero_points.empty() ? 0 : tensor.quantization.zero_points[0];
    }
    return port;
  }

  const Subgraph& subgraph_;
  std::map<std::string, int> keys_;
  std::set<std::string> taken_;
};

std::vector<int> indices_of(const std::vector<SelectedTensor>& tensors) {
  std::vector<int> indices;
  for (const SelectedTensor& tensor : tensors) indices.push_back(tensor.index);
  return indices;
}

/// Whether the selection has an input of that name.
bool apply_shape(const std::string& name, const Shape& shape, Selection& selection) {
  const auto input = std::ranges::find_if(selection.inputs, [&](const SelectedTensor& candidate) {
    return candidate.port.name == name || (name.empty() ? selection.inputs.size() == 1 : candidate.port.alias == name);
  });
  if (input == selection.inputs.end()) return false;
  const TensorInfo& stored = selection.subgraph.tensors[input->index];
  require(shape.size() == stored.extents.size() || (stored.extents.empty() && !stored.has_rank),
          "the shape {} for input {} must have as many axes as the model's, {}", to_string(shape),
          quote(input->port.name), to_string(stored.extents));
  input->shape = shape;
  return true;
}

void apply_shapes(const std::map<std::string, Shape>& shapes, std::vector<Selection>& selections) {
  std::vector<std::string> names;
  for (Selection& selection : selections) {
    for (SelectedTensor& input : selection.inputs) {
      names.push_back(input.port.name);
      input.shape = to_shape(selection.subgraph.tensors[input.index].extents);
    }
  }
  for (const auto& [name, shape] : shapes) {
    bool is_used = false;
    for (Selection& selection : selections) is_used = apply_shape(name, shape, selection) || is_used;
    require(is_used, "a shape is given for {}, which is not an input; {}", quote(name), suggest(name, names));
  }
}

/// The symbols that may stand for an axis: one after the input's name, and one after its key.
std::vector<std::string> symbols_for(const Port& port, size_t axis) {
  Shape shape(axis + 1, 1);
  shape[axis] = -1;
  std::vector<std::string> symbols;
  for (const std::string& name : {port.name, port.alias}) {
    Module scratch;
    if (!name.empty()) symbols.push_back(declare_input_shape(scratch, {}, name, shape)[axis].to_string());
  }
  return symbols;
}

/// An axis that the model leaves open keeps its stored extent, unless the user gives a dimension for it.
void open_axes(const ImportOptions& options, std::vector<Selection>& selections) {
  std::vector<std::string> names;
  for (Selection& selection : selections) {
    for (auto& [index, port, shape] : selection.inputs) {
      const TensorInfo& stored = selection.subgraph.tensors[index];

      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (const std::optional<std::string> name = shape[axis].as_symbol()) names.push_back(*name);
        if (shape[axis] != -1 && (!shape[axis].is_constant() || !stored.is_open(axis))) continue;
        for (const std::string& symbol : symbols_for(port, axis)) {
          names.push_back(symbol);
          if (options.dims.contains(symbol)) shape[axis] = Dim::symbol(symbol);
        }
      }
    }
  }
  for (const auto& [name, bounds] : options.dims) {
    if (!names.empty() && std::ranges::count(names, name) == 0)
      fail("no input has a dimension named {}; {}", quote(name), suggest(name, names));
  }
}

}  // namespace

std::vector<Selection> select(const Model& model, const ImportOptions& options) {
  const std::vector<Signature> signatures = choose_signatures(model, options.signature);
  const bool whole_graph = options.inputs.empty() && options.outputs.empty();
  require(whole_graph || signatures.size() == 1, "inputs and outputs can cut only one signature, not {}; choose one",
          signatures.size());
  std::vector<Selection> selections;
  for (const Signature& signature : signatures) {
    const Subgraph& subgraph = model.subgraphs[signature.subgraph];
    Selection& selection = selections.emplace_back(Selection{subgraph, printable(signature.key)});
    selection.inputs = PortNamer(subgraph, signature.inputs).select(options.inputs, subgraph.inputs);
    selection.outputs = PortNamer(subgraph, signature.outputs).select(options.outputs, subgraph.outputs);
    require(!selection.outputs.empty() || signatures.size() > 1, "the model has no outputs; name some with --outputs");
    const Cut cut{indices_of(selection.inputs), indices_of(selection.outputs), whole_graph};
    selection.operators = order_operators(model, subgraph, cut);
  }
  apply_shapes(options.shapes, selections);
  open_axes(options, selections);
  return selections;
}

}  // namespace kiln::tflite
