#include "import/tensorflow/import.h"

#include <algorithm>

#include "import/common/input_shapes.h"
#include "import/tensorflow/hints.h"
#include "import/tensorflow/input_types.h"
#include "import/tensorflow/linking.h"
#include "import/tensorflow/translator.h"
#include "support/text.h"

namespace kiln::tensorflow {
namespace {

bool works_on_strings(const Step& step) {
  const auto* type = find_attribute<DataType>(*step.node, "T");
  return step.role == Role::operation && type != nullptr && *type == DataType::string;
}

class Importer {
 public:
  Importer(const Model& model, const ImportOptions& options)
      : whole_(link_graph(model.graph)),
        selection_(select(model, whole_, options)),
        body_(selected_body(whole_, selection_)),
        translator_(model, whole_),
        result_{model.format, {}} {
    translator_.drops_missing_checks = !options.inputs.empty();
    translator_.unrolls_loops = options.static_only;
    for (int64_t output = 0; output < std::ssize(selection_.outputs); ++output) all_outputs_.insert(output);
    const Ports& needed = translator_.demands().of(body_, all_outputs_).parameters;
    for (int64_t index = 0; index < std::ssize(selection_.inputs); ++index) {
      const SelectedTensor& input = selection_.inputs[index];
      if (input.is_optional && !needed.contains(index)) continue;
      in_context([&] { return "input " + quote(input.port.name); },
                 [&] {
                   InputType type = find_input_type(model, whole_, input);
                   type.shape = declare_input_shape(result_.module, options, input.port.name, type.shape);
                   if (type.is_complex) type.shape.emplace_back(2);
                   inputs_.emplace(index, type);
                 });
    }
    check_dims_are_declared(result_.module, options);
  }

  Imported run() && {
    Function function = translate_until_settled();
    if (!causes_.empty()) {
      translator_.uses_stand_ins = true;
      function = translate_until_settled();
      report_blockers();
    }
    result_.module.sources = translator_.sources();
    result_.module.state = translator_.variables().state();
    result_.module.functions.push_back(std::move(function));
    return std::move(result_);
  }

 private:
  /// A pass that took a variable for a constant and then met a write to it is void, and so are its errors.
  Function translate_until_settled() {
    while (true) {
      try {
        Function function = translate();
        if (!translator_.variables().take_changed()) return function;
      } catch (const Error& error) {
        if (!translator_.variables().take_changed()) throw;
      }
    }
  }

  Function translate() {
    Function function{selection_.name};
    Builder b(function.body);
    Items arguments(selection_.inputs.size());
    for (const auto& [index, type] : inputs_) {
      const Port& port = function.inputs.emplace_back(selection_.inputs[index].port);
      const Value value = in_context([&] { return "input " + quote(port.name); },
                                     [&] { return function.body.add_input({type.dtype, type.shape}); });
      function.body.set_name(value, port.name);
      arguments[index] = Operand{value, type.is_complex};
    }
    translator_.take_blocked_effects();
    const Items results = translator_.read_references(b, translator_.run(b, body_, arguments, all_outputs_));
    causes_ = causes_of(results);
    causes_.merge(translator_.take_blocked_effects());
    Values outputs;
    for (size_t i = 0; i < results.size(); ++i) {
      const std::optional<Value> value = output_value(b, selection_.outputs[i], results[i]);
      if (!value) continue;
      function.outputs.push_back(selection_.outputs[i].port);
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

  /// The inputs that leave every blocked step out: the last blocked ones, and the present inputs that are still needed.
  std::vector<std::string> find_cut() {
    const auto is_blocked = [&](Edge edge) {
      const Step& step = body_.steps[edge.step];
      return translator_.is_behind(step, causes_) || works_on_strings(step);
    };
    if (std::ranges::any_of(body_.results, [&](Edge edge) { return is_blocked(body_.origin(edge)); })) return {};
    std::map<size_t, const Task*> tasks;
    for (const Task& task : translator_.demands().of(body_, all_outputs_).tasks) tasks[task.step] = &task;
    std::map<Edge, std::string> cut;
    Edges pending = body_.results;
    for (std::set<Edge> seen; !pending.empty();) {
      const Edge edge = pending.back();
      pending.pop_back();
      if (!seen.insert(edge).second) continue;
      const Step& step = body_.steps[edge.step];
      // A nested conditional or loop of TensorFlow 1 has no name of its own, so the cut goes just after it.
      const bool ends_blocked_body = step.role == Role::forward &&
                                     !body_.steps[step.inputs[edge.port].step].bodies.empty() &&
                                     is_blocked(step.inputs[edge.port]);
      if (step.role == Role::parameter) {
        cut[edge] = selection_.inputs[step.number].port.name;
      } else if (ends_blocked_body || is_blocked(edge)) {
        if (is_variable(*step.node)) return {};
        cut[edge] = body_.name_of(edge);
      } else {
        for (const int64_t input : step.role == Role::forward ? Ports{edge.port} : tasks.at(edge.step)->inputs)
          pending.push_back(step.inputs[input]);
      }
    }
    if (std::ranges::all_of(cut,
                            [&](const auto& entry) { return body_.steps[entry.first.step].role == Role::parameter; }))
      return {};
    std::vector<std::string> names;
    for (const auto& [edge, name] : cut) names.push_back(name);
    return names;
  }

  void report_blockers() {
    const std::vector<std::string> cut = find_cut();
    const std::string remedy = cut.empty() ? "" : fmt::format("; it is avoided by --inputs {}", join(cut, ","));
    // The strings that a refused operator takes add nothing to the news.
    const auto is_constant = [&](int64_t source) { return translator_.sources()[source].op == "Const"; };
    if (!std::ranges::all_of(causes_, is_constant)) std::erase_if(causes_, is_constant);
    for (const int64_t source : causes_) result_.blockers.push_back({source, translator_.reason(source) + remedy});
  }

  Body whole_;
  Selection selection_;
  Body body_;
  Translator translator_;
  Imported result_;
  Ports all_outputs_;
  std::map<int64_t, InputType> inputs_;  // By position in the selection.
  Causes causes_;
};

}  // namespace

Imported import_model(const Model& model, const ImportOptions& options) { return Importer(model, options).run(); }

}  // namespace kiln::tensorflow
