#include "offload/vulkan/extract.h"

#include <map>
#include <ranges>

#include "ir/builder.h"
#include "passes/passes.h"

namespace kiln::vulkan {
namespace {

class Extractor {
 public:
  explicit Extractor(const Graph& whole) : whole_(whole) {}

  Graph run(const Partition& partition) && {
    for (const Value input : partition.inputs) values_[input] = part_.add_input(whole_.type(input));
    for (const Pattern& pattern : partition.patterns) {
      Node node = *pattern.last;
      for (size_t i = 0; i < node.inputs.size(); ++i)
        node.inputs[i] = node.op == Op::gather && i == 1 ? narrow_indices(node.inputs[i]) : bring(node.inputs[i]);
      add(std::move(node));
    }
    Values outputs;
    for (const Value output : partition.outputs) outputs.push_back(values_.at(output));
    part_.set_outputs(outputs);
    return std::move(part_);
  }

 private:
  /// Takes a node whose inputs are already the part's.
  void add(Node node) {
    const Value old = std::exchange(node.outputs, {}).front();
    values_[old] = part_.add_node(std::move(node)).output();
  }

  /// What is not here yet is a constant, or a chain of views of one.
  Value bring(Value value) {
    std::vector<const Node*> chain;
    for (Value link = value; !values_.contains(link); link = chain.back()->inputs[0]) {
      if (chain.emplace_back(whole_.producer(link))->op == Op::constant) break;
    }
    for (Node node : chain | std::views::reverse | std::views::transform([](const Node* old) { return *old; })) {
      for (Value& input : node.inputs) input = values_.at(input);
      add(std::move(node));
    }
    return values_.at(value);
  }

  Value narrow_indices(Value value) {
    const Tensor& indices = *whole_.constant(value);
    return Builder(part_).constant(Tensor::of_integers(DType::i32, indices.extents(), indices.integers()));
  }

  const Graph& whole_;
  Graph part_;
  std::map<Value, Value> values_;
};

}  // namespace

Module extract(const Scene& scene, const Partition& partition) {
  Function function{"partition", std::vector<Port>(partition.inputs.size()),
                    std::vector<Port>(partition.outputs.size()),
                    normalize_windows(Extractor(scene.graph).run(partition))};
  return {scene.sources, {}, {std::move(function)}};
}

}  // namespace kiln::vulkan
