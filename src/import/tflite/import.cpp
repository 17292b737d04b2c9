#include "import/tflite/import.h"

#include <algorithm>

#include "import/tflite/lowerings.h"
#include "import/tflite/quantization.h"
#include "import/tflite/selection.h"
#include "support/text.h"

namespace kiln::tflite {
namespace {

// Inlining and unrolling multiply: these bound the work that a small file can ask for.
constexpr size_t kDeepestNesting = 32;
constexpr size_t kMostInlinedItems = size_t{1} << 20;
constexpr size_t kMostNodes = size_t{1} << 19;

Takes classify_tensors(const OperatorInfo& info, const TensorValues& tensors) {
  Takes takes = Takes::plain;
  for (const std::vector<int>* list : {&info.inputs, &info.outputs}) {
    for (const int tensor : *list) {
      if (tensor == kAbsent) continue;
      const TensorInfo& stored = tensors.info(tensor);
      if (stored.is_complex()) return Takes::complex;
      if (!stored.is_quantized()) continue;
      check_quantization(stored);
      takes = Takes::quantized;
    }
  }
  return takes;
}

void lower_by_table(Operator& op, Takes takes) {
  const OperatorInfo& info = op.info();
  const Lowering lowering = find_lowering(info, takes);
  require(info.inputs.size() <= lowering.most_inputs, "it has {} inputs, but takes {}", info.inputs.size(),
          lowering.most_inputs);
  const bool expected_options =
      lowering.options == OptionsKind::none || info.options_kind == static_cast<int>(lowering.options);
  require(expected_options || info.options.empty(), "its options are those of another operator");
  lowering.lower(op);
}

/// Lowers operators into one graph, along with the subgraphs that they call.
class OperatorLowerer {
 public:
  OperatorLowerer(const Model& model, const Subgraph& entry, const ImportOptions& options, Builder& builder)
      : model_(model), options_(options), builder_(builder), callers_{&entry} {}

  void lower(const OperatorInfo& info, TensorValues& tensors) {
    if (builder_.graph().nodes().size() > kMostNodes) {
      unsupported("the model has grown past {} steps before it; compile it in parts with --inputs and --outputs",
                  kMostNodes);
    }
    Operator op(builder_, info, tensors, std::bind_front(&OperatorLowerer::call, this));
    if (info.is_custom && options_.custom_functions.contains(info.name)) {
      lower_user_operator(op, options_.custom_functions.at(info.name));
    } else {
      lower_by_table(op, classify_tensors(info, tensors));
    }
    op.options.require_all_read();
    for (const int tensor : info.outputs) require(tensors.is_defined(tensor), "it has too many outputs");
  }

 private:
  Values call(int64_t index, const Values& arguments) {
    require(index >= 0 && index < std::ssize(model_.subgraphs), "it refers to subgraph {}, but there are {}", index,
            model_.subgraphs.size());
    const Subgraph& subgraph = model_.subgraphs[index];
    require(std::ranges::count(callers_, &subgraph) == 0, "it calls subgraph {}, which it is part of", index);
    inlined_items_ += subgraph.tensors.size() + subgraph.operators.size();
    if (callers_.size() > kDeepestNesting || inlined_items_ > kMostInlinedItems) {
      unsupported(
          "its subgraphs nest more than {} deep or expand to more than {} tensors and operators; export the "
          "model without composites",
          kDeepestNesting, kMostInlinedItems);
    }
    callers_.push_back(&subgraph);
    try {
      Values results = in_context([&] { return fmt::format("in subgraph {}", index); },
                                  [&] { return lower_subgraph(subgraph, arguments); });
      callers_.pop_back();
      return results;
    } catch (const Error&) {
      callers_.pop_back();  // The import goes on after a blocker.
      throw;
    }
  }

  Values lower_subgraph(const Subgraph& subgraph, const Values& arguments) {
    require(arguments.size() == subgraph.inputs.size(), "it takes {}, but is given {}",
            counted(subgraph.inputs.size(), "input"), arguments.size());
    TensorValues tensors(subgraph, builder_, nullptr);
    for (size_t i = 0; i < arguments.size(); ++i) {
      const TensorInfo& parameter = tensors.info(subgraph.inputs[i]);
      require(parameter.dtype() == builder_.dtype(arguments[i]), "its input {} is {}, but is given {}",
              quote(parameter.name), name_of(parameter.dtype()), name_of(builder_.dtype(arguments[i])));
      tensors.define(subgraph.inputs[i], arguments[i]);
    }
    for (const int index : order_operators(subgraph)) {
      in_context([&] { return describe(source_of(subgraph, index)); },
                 [&] { lower(subgraph.operators[index], tensors); });
    }
    Values results;
    for (const int tensor : subgraph.outputs) results.push_back(tensors.get(tensor));
    return results;
  }

  const Model& model_;
  const ImportOptions& options_;
  Builder& builder_;
  std::vector<const Subgraph*> callers_;
  size_t inlined_items_ = 0;
};

class SubgraphImporter {
 public:
  SubgraphImporter(const Model& model, const Selection& selection, const ImportOptions& options)
      : selection_(selection),
        function_{selection.name},
        builder_(function_.body),
        tensors_(selection.subgraph, builder_, &result_.module.state),
        lowerer_(model, selection.subgraph, options, builder_),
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

  void import_operator(int index) {
    const OperatorInfo& info = selection_.subgraph.operators[index];
    const int64_t source = std::ssize(result_.module.sources);
    std::string place = describe(result_.module.sources.emplace_back(source_of(selection_.subgraph, index)));
    builder_.set_provenance({source});
    bool doubtful =
        std::ranges::any_of(info.inputs, [&](int tensor) { return tensor != kAbsent && doubtful_[tensor]; });
    try {
      lowerer_.lower(info, tensors_);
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
  Imported result_{"tflite", {}};
  Function function_;
  Builder builder_;
  TensorValues tensors_;
  OperatorLowerer lowerer_;
  std::vector<bool> doubtful_;  // By tensor: whether it depends on a blocked operator.
};

}  // namespace

bool is_model(const Bytes& content) { return content.size() >= 8 && content.text().substr(4, 4) == "TFL3"; }

Imported import_model(const Bytes& content, const ImportOptions& options) {
  const Model model = read_model(content);
  return SubgraphImporter(model, select(model, options), options).run();
}

}  // namespace kiln::tflite
