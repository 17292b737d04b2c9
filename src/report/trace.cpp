#include "report/trace.h"

#include "load/library_file.h"
#include "passes/integer_forms.h"

namespace kiln {
namespace {

/// Keeps a copy of each named result as its launch ends, before its memory is used again.
class Recorder {
 public:
  Recorder(const Entry& entry, DimBindings bindings)
      : entry_(entry), bindings_(std::move(bindings)), runs_(entry.launches.size()) {}

  void record(int32_t index, const OutputReader& read) {
    const Launch& launch = entry_.launches.at(index);
    if (++runs_[index] > 1 || !launch.result) return;
    std::optional<View> view = evaluate(launch.result->view);
    const std::optional<View> written = evaluate(launch.operands[kOutputOperand]);
    if (!view || !written) return;
    TensorBuffer copy(view->dtype, to_extents(view->extents));
    if (!view->empty()) {
      const auto [lowest, highest] = reach_of(*view);
      const int64_t size = size_of(view->dtype);
      const Bytes elements =
          read((view->offset.constant() + lowest - written->offset.constant()) * size, (highest - lowest + 1) * size);
      view->offset = -lowest;
      copy_elements(elements.data(), *view, copy.element(0),
                    {0, view->dtype, view->extents, dense_strides(view->extents)});
    }
    results_.emplace_back(index, std::move(copy).finish());
  }

  std::vector<LayerResult> layers(const std::vector<Source>& sources) const {
    std::vector<LayerResult> layers;
    for (const auto& [index, stored] : results_) {
      if (runs_[index] > 1) continue;
      const Launch& launch = entry_.launches[index];
      const auto [name, offset] = split_offset_name(launch.result->name);
      LayerResult& layer = layers.emplace_back(LayerResult{
          name, describe(sources, launch.provenance, "the input or constant"), stored, name != launch.result->name});
      if (!layer.is_widened) continue;
      Ints values = stored.integers();
      for (int64_t& value : values) value += offset;
      layer.value = Tensor::of_integers(DType::i32, stored.extents(), values);
    }
    return layers;
  }

 private:
  /// Empty if the view depends on more than the inputs' shapes.
  std::optional<View> evaluate(View view) const {
    Symbols symbols;
    const auto for_each_dim = [&](const auto& visit) {
      std::ranges::for_each(view.extents, visit);
      std::ranges::for_each(view.strides, visit);
      visit(view.offset);
    };
    for_each_dim([&](const Dim& dim) { dim.collect_symbols(symbols); });
    if (!std::ranges::all_of(symbols, [&](const std::string& name) { return bindings_.contains(name); }))
      return std::nullopt;
    for_each_dim([&](Dim& dim) { dim = dim.evaluate(bindings_); });
    return view;
  }

  /// How far a view's elements lie before and after its first.
  static std::pair<int64_t, int64_t> reach_of(const View& view) {
    std::pair<int64_t, int64_t> reach;
    for (int64_t axis = 0; axis < view.rank(); ++axis) {
      const int64_t distance = ((view.extents[axis] - 1) * view.strides[axis]).constant();
      (distance < 0 ? reach.first : reach.second) += distance;
    }
    return reach;
  }

  const Entry& entry_;
  DimBindings bindings_;
  Ints runs_;
  std::vector<std::pair<int32_t, Tensor>> results_;
};

DimBindings bind_inputs(const Graph& graph, const std::vector<Tensor>& inputs) {
  DimBindings bindings;
  const std::vector<Type> types = graph.types(graph.inputs());
  for (size_t i = 0; i < std::min(types.size(), inputs.size()); ++i) {
    for (size_t axis = 0; axis < std::min(types[i].shape.size(), inputs[i].extents().size()); ++axis) {
      if (const auto name = types[i].shape[axis].as_symbol()) bindings.emplace(*name, inputs[i].extents()[axis]);
    }
  }
  return bindings;
}

}  // namespace

Trace trace_model(Compilation& compilation, const std::shared_ptr<const LoadedModel>& model,
                  const std::vector<Tensor>& inputs, int threads) {
  const Function& function = compilation.imported().module.functions.front();
  const int variant = has_variants(model->descriptor().summary) ? Instance(model, with_threads(1)).variant() : 0;
  const Plan& plan = compilation.plan(variant);
  Recorder recorder(plan.entries.front(), bind_inputs(function.body, inputs));
  InstanceOptions options = with_threads(threads);
  options.observer = std::bind_front(&Recorder::record, &recorder);
  Instance instance(model, options);
  require(instance.variant() == variant, "{}: this machine's cores choose different targets; verify one at a time",
          model->name());
  const std::vector<Tensor> results = instance.run(inputs);

  Trace trace{recorder.layers(plan.sources), {}, instance.device()};
  for (size_t i = 0; i < results.size(); ++i) {
    const Node* producer = function.body.producer(function.body.outputs()[i]);
    trace.outputs.push_back(
        {function.outputs[i].name,
         describe(plan.sources, producer != nullptr ? producer->provenance : Provenance{}, "the input or constant"),
         results[i]});
  }
  return trace;
}

}  // namespace kiln
