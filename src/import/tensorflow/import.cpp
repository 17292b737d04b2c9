#include "import/tensorflow/import.h"

#include <algorithm>

#include "import/common/input_shapes.h"
#include "import/tensorflow/cuts.h"
#include "import/tensorflow/hints.h"
#include "import/tensorflow/input_types.h"
#include "import/tensorflow/linking.h"
#include "ir/infer.h"
#include "support/text.h"

namespace kiln::tensorflow {
namespace {

constexpr size_t kMostRepeatedNames = 16;

/// What becomes one function of the module.
struct Entry {
  Selection selection;
  Body body;
  std::map<int64_t, InputType> inputs{};  ///< By position in the selection.
};

class Importer {
 public:
  Importer(const Model& model, const ImportOptions& options)
      : options_(options), whole_(link_graph(model.graph)), translator_(model, whole_), result_{model.format, {}} {
    translator_.drops_missing_checks = !options.inputs.empty();
    translator_.unrolls_loops = options.static_only;
    for (const Selection& selection : select(model, whole_, options))
      entries_.push_back({selection, selected_body(whole_, selection)});
    for (Entry& entry : entries_) declare_inputs(entry);
    check_dims_are_declared(result_.module, options);
  }

  Imported run() && {
    translate_until_settled();
    if (!causes_.empty()) {
      translator_.uses_stand_ins = true;
      translate_until_settled();
      report_blockers();
    }
    result_.module.sources = translator_.sources();
    result_.module.state = translator_.variables().state();
    return std::move(result_);
  }

 private:
  void declare_inputs(Entry& entry) {
    const Ports& needed = translator_.demands().of(entry.body, entry.body.all_results()).parameters;
    for (int64_t index = 0; index < std::ssize(entry.selection.inputs); ++index) {
      const SelectedTensor& input = entry.selection.inputs[index];
      if (input.is_optional && !needed.contains(index)) continue;
      entry.inputs[index] =
          in_context([&] { return "input " + quote(input.port.name); }, [&] { return declare(input); });
    }
  }

  InputType declare(const SelectedTensor& input) {
    InputType type = find_input_type(translator_.model(), whole_, input);
    // Signatures that have an input in common share the names of its axes.
    const auto [shape, is_new] = declared_.try_emplace(input.port.name + to_string(type.shape));
    if (is_new) shape->second = declare_input_shape(result_.module, options_, input.port.name, type.shape);
    type.shape = shape->second;
    if (type.is_complex) type.shape.emplace_back(2);
    check_type({type.dtype, type.shape});
    return type;
  }

  /// A pass that took a variable for a constant and then met a write to it is void, and so are its errors.
  void translate_until_settled() {
    std::exception_ptr failure;
    do {
      failure = nullptr;
      causes_ = {};
      result_.module.functions.clear();
      for (const Entry& entry : entries_) {
        try {
          result_.module.functions.push_back(translate(entry));
        } catch (const Error&) {
          if (!failure) failure = std::current_exception();
        }
      }
      causes_.add(translator_.take_blocked_effects());
    } while (translator_.variables().take_changed());
    if (failure) std::rethrow_exception(failure);
  }

  Function translate(const Entry& entry) {
    const Selection& selection = entry.selection;
    Function function{selection.name};
    Builder b(function.body);
    Items arguments(selection.inputs.size());
    for (const auto& [index, type] : entry.inputs) {
      const Value value = function.body.add_input({type.dtype, type.shape});
      function.body.set_name(value, function.inputs.emplace_back(selection.inputs[index].port).name);
      arguments[index] = Operand{value, type.is_complex};
    }
    const Items results = translator_.run_outermost(b, entry.body, arguments);
    causes_.add(causes_of(results));
    Values outputs;
    for (size_t i = 0; i < results.size(); ++i) {
      const std::optional<Value> value = output_value(b, selection.outputs[i], results[i]);
      if (!value) continue;
      function.outputs.push_back(selection.outputs[i].port);
      outputs.push_back(*value);
    }
    require(!outputs.empty(), "the model has no outputs; name some with --outputs");
    function.body.set_outputs(outputs);
    return function;
  }

  std::optional<Value> output_value(Builder& b, const SelectedTensor& output, const Item& item) const {
    if (const auto* operand = std::get_if<Operand>(&item)) return operand->value;
    if (const auto* missing = std::get_if<Missing>(&item)) {
      std::optional<Operand> stand_in = missing->stand_in;
      if (!stand_in) stand_in = stand_in_for(b, *whole_.steps[output.edge.step].node, output.edge.port);
      return stand_in ? stand_in->value : b.scalar(DType::f32, 0);
    }
    require(output.is_optional, "the output {} is a list or a variable's handle; name a tensor that is read from it",
            quote(output.port.name));
    return std::nullopt;
  }

  void report_blockers() {
    std::set<int64_t> blocked = causes_.sources();
    std::vector<std::string> cut;
    if (entries_.size() == 1) cut = find_cut(translator_, entries_[0].selection, entries_[0].body, blocked);
    std::string remedy = cut.empty() ? "" : fmt::format("; it is avoided by --inputs {}", join(cut, ","));
    // The strings that a refused operator takes add nothing to the news.
    const auto is_constant = [&](int64_t source) { return translator_.sources()[source].op == "Const"; };
    if (!std::ranges::all_of(blocked, is_constant)) std::erase_if(blocked, is_constant);
    for (const int64_t source : blocked) {
      result_.blockers.push_back({source, translator_.reason(source) + remedy});
      // A cut can have a name for each blocker, so a long one is given once.
      if (cut.size() > kMostRepeatedNames) remedy.clear();
    }
  }

  const ImportOptions& options_;
  Body whole_;
  std::vector<Entry> entries_;
  Translator translator_;
  Imported result_;
  std::map<std::string, Shape> declared_;
  Causes causes_;
};

}  // namespace

Imported import_model(const Model& model, const ImportOptions& options) { return Importer(model, options).run(); }

}  // namespace kiln::tensorflow
