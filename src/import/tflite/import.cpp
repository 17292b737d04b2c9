#include "import/tflite/import.h"

#include <algorithm>

#include "import/tflite/lowerings.h"
#include "import/tflite/quantization.h"
#include "import/tflite/selection.h"
#include "support/text.h"

namespace kiln::tflite {
namespace {

class SubgraphImporter {
 public:
  SubgraphImporter(const Selection& selection, const ImportOptions& options)
      : selection_(selection),
        options_(options),
        function_{selection.name},
        builder_(function_.body),
        tensors_(selection.subgraph, builder_),
        doubtful_(selection.subgraph.tensors.size()) {}

  Imported run() && {
    for (const auto& [index, port, extents] : selection_.inputs) {
      in_context([&] { return "input " + quote(port.name); }, [&] { add_input(index, port, extents); });
    }
    for (const int index : selection_.operators) import_operator(index);
    Values outputs;
    for (const SelectedTensor& output : selection_.outputs) {
      function_.outputs.push_back(output.port);
      outputs.push_back(tensors_.get(output.index));
    }
    function_.body.set_outputs(outputs);
    result_.module.functions.push_back(std::move(function_));
    return std::move(result_);
  }

 private:
  void add_input(int tensor, const Port& port, const Ints& extents) {
    require(!tensors_.is_defined(tensor), "it is listed twice");
    function_.inputs.push_back(port);
    tensors_.define(tensor, function_.body.add_input(tensors_.info(tensor).type_for(extents)));
  }

  /// Gives a blocked operator's result its stored type, so that the operators after it can still be checked.
  void add_stand_in(int tensor) {
    const TensorInfo& info = tensors_.info(tensor);
    Ints extents = info.extents;
    for (int64_t& extent : extents) extent = std::max<int64_t>(extent, 0);
    const DType dtype = info.has_dtype() ? info.dtype() : DType::f32;
    const StateAttrs unknown{info.name, {dtype, to_shape(extents)}};
    tensors_.define(tensor, builder_.emit(Op::read_state, {}, unknown));
  }

  Takes classify_tensors(const OperatorInfo& info) const {
    Takes takes = Takes::plain;
    for (const std::vector<int>* list : {&info.inputs, &info.outputs}) {
      for (const int tensor : *list) {
        if (tensor == kAbsent) continue;
        const TensorInfo& stored = tensors_.info(tensor);
        if (stored.is_complex()) return Takes::complex;
        if (!stored.is_quantized()) continue;
        check_quantization(stored);
        takes = Takes::quantized;
      }
    }
    return takes;
  }

  void lower_by_table(Operator& op) const {
    const OperatorInfo& info = op.info();
    const Lowering lowering = find_lowering(info, classify_tensors(info));
    require(info.inputs.size() <= lowering.most_inputs, "it has {} inputs, but takes {}", info.inputs.size(),
            lowering.most_inputs);
    const bool expected_options =
        lowering.options == OptionsKind::none || info.options_kind == static_cast<int>(lowering.options);
    require(expected_options || info.options.empty(), "its options are those of another operator");
    lowering.lower(op);
  }

  void lower(const OperatorInfo& info) {
    Operator op(builder_, info, tensors_);
    if (info.is_custom && options_.custom_functions.contains(info.name)) {
      lower_user_operator(op, options_.custom_functions.at(info.name));
    } else {
      lower_by_table(op);
    }
    op.options.require_all_read();
    for (const int tensor : info.outputs) require(tensors_.is_defined(tensor), "it has too many outputs");
  }

  void import_operator(int index) {
    const OperatorInfo& info = selection_.subgraph.operators[index];
    const int64_t source = std::ssize(result_.module.sources);
    std::string place = describe(result_.module.sources.emplace_back(source_of(selection_.subgraph, index)));
    builder_.set_provenance({source});
    bool doubtful =
        std::ranges::any_of(info.inputs, [&](int tensor) { return tensor != kAbsent && doubtful_[tensor]; });
    try {
      lower(info);
    } catch (const Unsupported& reason) {
      result_.blockers.push_back({source, reason.what()});
      doubtful = true;
    } catch (const Error& error) {
      // A stand-in's stored shape may be stale, so what follows from it is not held against the model.
      if (!doubtful)
        fail("{}: {}; check any shapes that you gave, or else export the model again", place, error.what());
    }
    for (const int tensor : info.outputs) {
      doubtful_[tensor] = doubtful;
      if (!tensors_.is_defined(tensor)) in_context([&] { return place; }, [&] { add_stand_in(tensor); });
    }
  }

  const Selection& selection_;
  const ImportOptions& options_;
  Imported result_{"tflite", {}};
  Function function_;
  Builder builder_;
  TensorValues tensors_;
  std::vector<bool> doubtful_;  // By tensor: whether it depends on a blocked operator.
};

}  // namespace

bool is_model(const Bytes& content) { return content.size() >= 8 && content.text().substr(4, 4) == "TFL3"; }

Imported import_model(const Bytes& content, const ImportOptions& options) {
  const Model model = read_model(content);
  return SubgraphImporter(select(model, options), options).run();
}

}  // namespace kiln::tflite
