#include "import/tflite/import.h"

#include "import/common/input_shapes.h"
#include "import/tflite/lowerer.h"
#include "import/tflite/selection.h"
#include "support/text.h"

namespace kiln::tflite {
namespace {

class ModelImporter {
 public:
  ModelImporter(const Model& model, const ImportOptions& options, std::set<std::string> frozen)
      : variables_(result_.module.state, std::move(frozen)), lowerer_(model, options, variables_, result_) {}

  Imported run(const std::vector<Selection>& selections) {
    for (const Selection& selection : selections) {
      if (selections.size() == 1) {
        add_function(selection);
      } else {
        in_context([&] { return "signature " + quote(selection.name); }, [&] { add_function(selection); });
      }
    }
    check_dims_are_declared(result_.module, lowerer_.options());
    return std::move(result_);
  }

  const Variables& variables() const { return variables_; }

 private:
  void add_input(Function& function, TensorValues& tensors, const SelectedTensor& input) {
    require(!tensors.is_defined(input.index), "it is listed twice");
    function.inputs.push_back(input.port);
    const Shape shape = declare_input_shape(result_.module, lowerer_.options(), input.port.name, input.shape);
    tensors.define(input.index, function.body.add_input(tensors.info(input.index).type_for(shape)));
  }

  void add_function(const Selection& selection) {
    Function function{selection.name};
    Builder builder(function.body);
    TensorValues tensors(selection.subgraph, Role::entry, builder, variables_);
    for (const SelectedTensor& input : selection.inputs)
      in_context([&] { return "input " + quote(input.port.name); }, [&] { add_input(function, tensors, input); });
    lowerer_.lower_operators(tensors, selection.operators);
    Values outputs;
    for (const SelectedTensor& output : selection.outputs) {
      const TensorInfo& stored = tensors.info(output.index);
      require(!stored.is_resource() && !stored.is_list(),
              "the output {} is {}; name a tensor that is read from it with --outputs", quote(output.port.name),
              stored.is_list() ? "a list" : "the handle of a variable");
      function.outputs.push_back(output.port);
      outputs.push_back(tensors.get(output.index));
    }
    function.body.set_outputs(outputs);
    result_.module.functions.push_back(std::move(function));
  }

  Imported result_{"tflite", {}};
  Variables variables_;
  Lowerer lowerer_;
};

}  // namespace

bool is_model(const Bytes& content) { return content.size() >= 8 && content.text().substr(4, 4) == "TFL3"; }

Imported import_model(const Bytes& content, const ImportOptions& options) {
  const Model model = read_model(content);
  const std::vector<Selection> selections = select(model, options);
  ModelImporter importer(model, options, {});
  Imported imported = importer.run(selections);
  // Variables that only other signatures assign, such as the weights of a model that can train, are constants here.
  std::set<std::string> frozen = importer.variables().never_assigned();
  if (frozen.empty() || !imported.blockers.empty()) return imported;
  return ModelImporter(model, options, std::move(frozen)).run(selections);
}

}  // namespace kiln::tflite
