#include "import/tensorflow/selection.h"

#include <algorithm>

#include "import/tensorflow/dataflow.h"
#include "import/tensorflow/hints.h"
#include "import/tensorflow/linking.h"
#include "import/tensorflow/variables.h"
#include "support/text.h"

namespace kiln::tensorflow {
namespace {

using Tensors = std::vector<SelectedTensor>;

/// One empty key stands for a graph that has no signatures, or whose tensors the user names instead.
std::vector<std::string> choose_signatures(const Model& model, const ImportOptions& options) {
  std::vector<std::string> keys;
  for (const auto& [key, signature] : model.signatures) keys.push_back(key);
  std::ranges::stable_partition(keys, [](const std::string& key) { return key == "serving_default"; });
  const std::string& wanted = options.signature;
  if (model.signatures.contains(wanted)) return {wanted};
  if (wanted == "*" && !keys.empty()) return keys;
  if (!wanted.empty() && wanted != "*") {
    std::vector<std::string> chosen = split(wanted, ",");
    if (chosen.empty()) chosen = {wanted};
    for (const std::string& key : chosen) {
      require(model.signatures.contains(key), "there is no signature {}; {}", quote(key),
              keys.empty() ? "this model has none, so name --inputs and --outputs" : suggest(key, keys));
      require(std::ranges::count(chosen, key) == 1, "the signature {} is listed twice", quote(key));
    }
    return chosen;
  }
  if (keys.size() == 1 || model.signatures.contains("serving_default")) return {keys[0]};
  if (options.outputs.empty()) {
    require(keys.empty(), "there is no signature 'serving_default', so name one with --signature; {}",
            suggest("serving_default", keys));
    require(model.format != "saved_model" || model.graph.functions.empty(),
            "the SavedModel has no signatures; save it again with tf.saved_model.save(..., signatures=...)");
  }
  return {""};
}

bool is_numeric(const NodeDef& node, int64_t port) {
  const std::optional<DataType> type = stated_type(node, port);
  return !type || storage_of(*type);
}

/// Whether a node that nothing reads is a result of the model, rather than its upkeep: saving, initialising, checking.
bool looks_like_output(const Body& whole, const Step& step) {
  const std::string& op = step.node->op;
  if (step.role == Role::forward && step.inputs.empty()) return false;
  if (!is_numeric(*step.node, 0) || is_variable(*step.node) || is_initializer(whole, step) || is_switch(step))
    return false;
  if (op.starts_with("Save") || op.starts_with("Restore") || op.starts_with("Queue") || op.starts_with("Print") ||
      op.ends_with("Summary") || (op.starts_with("Assign") && op.ends_with("VariableOp")) ||
      op.starts_with("ResourceScatter") || op.starts_with("ResourceApply") || op.starts_with("InitializeTable") ||
      is_one_of(op, {"Assert", "Const", "Placeholder", "PlaceholderWithDefault", "VarIsInitializedOp", "WriteFile",
                     "IsVariableInitialized", "MergeV2Checkpoints", "MakeIterator", "TensorArrayCloseV3"}))
    return false;
  if (step.name.ends_with("/read") || step.name.ends_with("/Read/ReadVariableOp")) return false;
  return std::ranges::none_of(step.inputs, [&](Edge input) {
    const Step& source = whole.steps[whole.origin(input).step];
    return source.node->op.starts_with("Restore") || (step.role == Role::forward && is_switch(source));
  });
}

/// Whether a placeholder is one that callers expect to feed even if it is not used, as a function's argument is.
bool looks_like_argument(const Step& step) {
  // Freezing leaves these in place of the loop values that it prunes.
  if (step.name.starts_with("unused_control_flow_input")) return false;
  return stated_shape(*step.node, 0).has_rank &&
         (!step.has_users || step.node->attributes.contains("_user_specified_name"));
}

int64_t result_count(const Step& step) {
  if (step.role == Role::forward) return step.node->op == "Print" ? 1 : std::ssize(step.inputs);
  if (!step.bodies.empty()) return std::ssize(step.bodies.back()->results);
  if (is_one_of(step.node->op, {"TopKV2", "Unique"})) return 2;
  if (step.is("UniqueWithCounts")) return 3;
  const auto* count = find_attribute<int64_t>(*step.node, step.is("Unpack") ? "num" : "num_split");
  return count != nullptr ? std::clamp<int64_t>(*count, 1, 1 << 16) : 1;
}

/// The last of a name's parts, which slashes separate.
std::string_view ending_of(std::string_view name, int64_t parts) {
  size_t start = name.size();
  while (start > 0 && (name[start - 1] != '/' || --parts > 0)) --start;
  return name.substr(start);
}

class Selector {
 public:
  Selector(const Model& model, const Body& whole, const ImportOptions& options, std::string key)
      : model_(model), whole_(whole), options_(options), key_(std::move(key)) {
    for (size_t step = 0; step < whole.steps.size(); ++step) steps_.emplace(whole.steps[step].name, step);
  }

  Selection run() {
    Selection selection{key_.empty() ? "main" : printable(key_)};
    if (!key_.empty()) {
      signature_inputs_ = of_signature(model_.signatures.at(key_).inputs, options_.inputs.empty());
      signature_outputs_ = of_signature(model_.signatures.at(key_).outputs, options_.outputs.empty());
    }
    selection.outputs = !options_.outputs.empty() ? named(options_.outputs)
                        : key_.empty()            ? unread_nodes()
                                                  : signature_outputs_;
    require(!selection.outputs.empty(), "the model has no outputs; name some with --outputs");
    selection.inputs = !options_.inputs.empty() ? named(options_.inputs)
                       : key_.empty()           ? placeholders()
                                                : signature_inputs_;
    // What cannot be an input stays in the graph, and blocks it if it is needed.
    std::erase_if(selection.inputs, [&](const SelectedTensor& input) {
      const Step& step = whole_.steps[input.edge.step];
      return step.is("Placeholder") && !is_numeric(*step.node, 0);
    });
    return selection;
  }

  /// Null unless the name is that of one of the inputs.
  SelectedTensor* find_input(Tensors& inputs, const std::string& name) const {
    auto input = std::ranges::find(inputs, name, [](const SelectedTensor& tensor) { return tensor.port.name; });
    if (name.empty() && inputs.size() == 1) input = inputs.begin();
    if (const std::optional<Edge> edge = input == inputs.end() ? find_tensor(name) : std::nullopt)
      input = std::ranges::find(inputs, *edge, &SelectedTensor::edge);
    return input != inputs.end() ? &*input : nullptr;
  }

 private:
  /// A node inside a call also goes by the end of its name, if that is clear enough.
  std::optional<size_t> find_step(std::string_view name) const {
    if (const auto found = steps_.find(name); found != steps_.end()) return found->second;
    const std::string ending = fmt::format("/{}", name);
    std::vector<size_t> matches;
    for (size_t step = model_.graph.nodes.size(); step < whole_.steps.size(); ++step) {
      if (whole_.steps[step].name.ends_with(ending)) matches.push_back(step);
    }
    if (matches.size() > 1 && !signature_outputs_.empty()) {
      const std::string call = whole_.steps[signature_outputs_[0].edge.step].name + "/";
      std::erase_if(matches, [&](size_t step) { return !whole_.steps[step].name.starts_with(call); });
    }
    // Messages and profiles show short names, so those must work.
    const auto is_inner = [&](size_t step) { return short_name(whole_.steps[step]) != name; };
    if (!std::ranges::all_of(matches, is_inner)) std::erase_if(matches, is_inner);
    require(matches.size() < 2, "several calls have a node {}; name one in full, such as {}", quote(name),
            quote(matches.empty() ? "" : whole_.steps[matches[0]].name));
    return matches.empty() ? std::nullopt : std::optional(matches[0]);
  }

  /// `node`, `node:k` or `node:result:k`.
  std::optional<Edge> find_tensor(const std::string& name) const {
    const std::vector<std::string> fields = split(name, ":");
    const std::optional<size_t> step = fields.empty() || fields.size() > 3 ? std::nullopt : find_step(fields[0]);
    std::optional<int64_t> port = fields.size() > 1 ? parse_integer(fields.back()) : 0;
    if (!step || !port || *port < 0) return std::nullopt;
    if (fields.size() == 3)
      port = find_result(model_.graph, *whole_.steps[*step].node, fields[1], *port).value_or(*port);
    return Edge{*step, *port};
  }

  SelectedTensor at(Edge edge, bool is_optional) const {
    const std::string name = whole_.name_of(edge);
    return {edge, {name, edge.port == 0 ? name + ":0" : ""}, is_optional};
  }

  Tensors of_signature(const std::vector<SignatureTensor>& tensors, bool needs_all) const {
    Tensors selected;
    for (const SignatureTensor& tensor : tensors) {
      const std::optional<Edge> edge = find_tensor(tensor.tensor);
      if (edge) selected.push_back({*edge, {printable(tensor.key), printable(tensor.tensor)}, false, tensor.shape});
      if (edge || !needs_all) continue;
      if (tensor.tensor.empty())
        unsupported("the signature's {} is sparse or ragged; export its parts as plain tensors", quote(tensor.key));
      fail("the signature's {} is the tensor {}, which does not exist; the model is damaged, so export it again",
           quote(tensor.key), quote(tensor.tensor));
    }
    return selected;
  }

  /// The signature's keys come first among names, and of those, the ones on the same side.
  SelectedTensor find(const std::string& name, bool is_input) const {
    std::vector<std::string> names;
    for (const bool inputs : {is_input, !is_input}) {
      for (const SelectedTensor& keyed : inputs ? signature_inputs_ : signature_outputs_) {
        if (keyed.port.name == name) return keyed;
        names.push_back(keyed.port.name);
      }
    }
    if (const std::optional<Edge> edge = find_tensor(name)) {
      SelectedTensor tensor = at(*edge, false);
      if (name != tensor.port.name) tensor.port = {printable(name), tensor.port.name};
      return tensor;
    }
    const auto parts = std::ranges::count(name, '/') + 1;
    for (size_t step = 0; step < whole_.steps.size(); ++step) {
      const std::string& full = whole_.steps[step].name;
      names.emplace_back(step < model_.graph.nodes.size() ? full : ending_of(full, parts));
    }
    std::ranges::sort(names);
    names.erase(std::ranges::unique(names).begin(), names.end());
    fail("there is no node {}; {}", quote(name), suggest(name, names));
  }

  Tensors named(const std::vector<std::string>& names) const {
    Tensors selected;
    for (const std::string& name : names) {
      const bool is_input = &names == &options_.inputs;
      const SelectedTensor tensor = find(name, is_input);
      const auto repeats = [&](const SelectedTensor& other) {
        return other.port.name == tensor.port.name || (is_input && other.edge == tensor.edge);
      };
      require(std::ranges::none_of(selected, repeats), "{} is listed twice", quote(name));
      selected.push_back(tensor);
    }
    return selected;
  }

  Tensors unread_nodes() const {
    std::vector<bool> is_awaited(whole_.steps.size());
    for (const Step& step : whole_.steps) {
      for (const size_t earlier : step.after) is_awaited[earlier] = true;
    }
    Tensors selected;
    for (size_t index = 0; index < model_.graph.nodes.size(); ++index) {
      const Step& step = whole_.steps[index];
      if (step.has_users || is_awaited[index] || !looks_like_output(whole_, step)) continue;
      for (int64_t port = 0; port < result_count(step); ++port) selected.push_back(at({index, port}, true));
    }
    return selected;
  }

  Tensors placeholders() const {
    Tensors selected;
    for (size_t index = 0; index < model_.graph.nodes.size(); ++index) {
      const Step& step = whole_.steps[index];
      const bool is_shaped = options_.shapes.contains(step.name) || options_.shapes.contains(step.name + ":0");
      const bool is_kept = options_.outputs.empty() && looks_like_argument(step);
      if (step.is("Placeholder") || (step.node->op == "PlaceholderWithDefault" && is_shaped))
        selected.push_back(at({index}, !is_kept && !is_shaped));
    }
    return selected;
  }

  const Model& model_;
  const Body& whole_;
  const ImportOptions& options_;
  std::string key_;
  std::map<std::string_view, size_t> steps_;
  Tensors signature_inputs_;
  Tensors signature_outputs_;
};

}  // namespace

std::vector<Selection> select(const Model& model, const Body& whole, const ImportOptions& options) {
  const std::vector<std::string> keys = choose_signatures(model, options);
  require(keys.size() == 1 || (options.inputs.empty() && options.outputs.empty()),
          "inputs and outputs can cut only one signature, not {}; choose one", keys.size());
  std::vector<Selection> selections;
  std::vector<std::string> input_names;
  std::set<std::string> shaped;
  for (const std::string& key : keys) {
    Selector selector(model, whole, options, key);
    Tensors& inputs = selections.emplace_back(selector.run()).inputs;
    for (const SelectedTensor& input : inputs) input_names.push_back(input.port.name);
    for (const auto& [name, shape] : options.shapes) {
      SelectedTensor* input = selector.find_input(inputs, name);
      if (input == nullptr) continue;
      input->given = shape;
      shaped.insert(name);
    }
  }
  for (const auto& [name, shape] : options.shapes) {
    require(shaped.contains(name), "a shape is given for {}, which is not an input; {}", quote(name),
            suggest(name, input_names));
  }
  return selections;
}

Body selected_body(const Body& whole, const Selection& selection) {
  std::map<Edge, int64_t> parameters;
  std::set<size_t> fed;
  for (const SelectedTensor& input : selection.inputs) {
    parameters.emplace(input.edge, &input - selection.inputs.data());
    fed.insert(input.edge.step);
  }
  Edges results;
  for (const SelectedTensor& output : selection.outputs) results.push_back(output.edge);
  const auto parameter_for = [&](Edge edge) {
    return parameters.contains(edge) ? std::optional(parameters.at(edge)) : std::nullopt;
  };
  return nest_dataflow(extract(whole, results, {parameter_for, [&](size_t step) { return fed.contains(step); }}));
}

}  // namespace kiln::tensorflow
