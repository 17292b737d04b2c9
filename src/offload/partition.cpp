// Work goes in rounds. In each, Tensorkiln's own nodes run, and then one partition. Every pattern joins the earliest
// round that its inputs allow, so no path can leave a partition and come back to it.
#include "offload/partition.h"

#include <algorithm>
#include <set>

#include "ir/builder.h"
#include "ir/symbols.h"
#include "runtime/program.h"

namespace kiln {
namespace {

/// Whether something other than its operands ties the node to its place: an effect, or a symbol that another binds.
bool keeps_its_order(const Graph& graph, const Node& node) {
  const Family family = family_of(node.op);
  Symbols symbols;
  collect_symbols(graph, node, symbols);
  return has_effect(node) || family == Family::state || family == Family::control || node.op == Op::custom ||
         !symbols.empty();
}

Tensor as_tensor(const Bytes& bytes) { return {DType::u8, {static_cast<int64_t>(bytes.size())}, bytes}; }

class Partitioner {
 public:
  Partitioner(const Scene& scene, const Backend& backend, Partitioning& account)
      : graph_(scene.graph),
        scene_(scene),
        backend_(backend),
        link_(backend.link()),
        account_(account),
        builder_(result_),
        values_(graph_.value_count()) {}

  Graph run() && {
    find_patterns();
    for (const Value input : graph_.inputs()) define(input, result_.add_input(graph_.type(input)));
    for (const Round& round : arrange()) {
      for (const Node* node : round.own) keep(*node, backend_.why_left(scene_, *node));
      offload(round.patterns);
    }
    result_.set_outputs(translated(graph_.outputs()));
    return std::move(result_);
  }

 private:
  struct Round {
    std::vector<const Node*> own;
    std::vector<Pattern> patterns;
  };

  /// From the end, so that a layer is seen with all that follows it before it is seen alone.
  void find_patterns() {
    for (auto node = graph_.nodes().rbegin(); node != graph_.nodes().rend(); ++node) {
      if (taken_.contains(&*node) || node->outputs.size() != 1) continue;
      if (std::optional<Pattern> pattern = backend_.match(scene_, *node)) {
        taken_.insert(pattern->nodes.begin(), pattern->nodes.end());
        patterns_.emplace(&*node, *std::move(pattern));
      }
    }
  }

  std::vector<Round> arrange() const {
    // Half-rounds: even for a round's own nodes, and odd for its partition.
    std::vector<size_t> ready(graph_.value_count());
    const auto after = [&](const Values& inputs, size_t earliest) {
      for (const Value input : inputs) earliest = std::max(earliest, ready[input.id]);
      return earliest;
    };
    std::vector<Round> rounds;
    size_t last_in_order = 0;
    for (const Node& node : graph_.nodes()) {
      const auto pattern = patterns_.find(&node);
      const bool is_own = !taken_.contains(&node);
      if (!is_own && pattern == patterns_.end()) continue;
      const bool is_ordered = is_own && keeps_its_order(graph_, node);
      const size_t half = is_own ? (after(node.inputs, is_ordered ? last_in_order : 0) + 1) / 2 * 2
                                 : after(pattern->second.inputs, 0) | 1U;
      if (is_ordered) last_in_order = half;
      for (const Value output : node.outputs) ready[output.id] = half;
      rounds.resize(std::max(rounds.size(), half / 2 + 1));
      is_own ? rounds[half / 2].own.push_back(&node) : rounds[half / 2].patterns.push_back(pattern->second);
    }
    return rounds;
  }

  Partition outline(std::span<const Pattern> patterns) const {
    Partition partition{{patterns.begin(), patterns.end()}, {}, {}};
    std::map<Value, int> inner_uses;
    std::set<Value> inputs;
    for (const Pattern& pattern : patterns) {
      for (const Value input : pattern.inputs) {
        if (!inner_uses.contains(input) && inputs.insert(input).second) partition.inputs.push_back(input);
      }
      for (const Node* node : pattern.nodes) {
        for (const Value input : node->inputs) {
          if (const auto known = inner_uses.find(input); known != inner_uses.end()) ++known->second;
        }
      }
      inner_uses[pattern.last->output()] = 0;
    }
    for (const auto& [value, uses] : inner_uses) {
      if (uses < scene_.uses[value.id]) partition.outputs.push_back(value);
    }
    return partition;
  }

  void offload(std::span<const Pattern> patterns) {
    const Partition partition = outline(patterns);
    if (partition.outputs.empty()) return;
    if (std::ssize(partition.inputs) + std::ssize(partition.outputs) >= runtime::kMaxOperands) {
      offload(patterns.first(patterns.size() / 2));
      offload(patterns.subspan(patterns.size() / 2));
      return;
    }
    if (!backend_.repays(scene_, partition)) {
      for (const Pattern& pattern : patterns) {
        for (const Node* node : pattern.nodes) keep(*node, "its region is too small to repay the copies");
      }
      return;
    }
    std::set<int64_t> sources;
    for (const Pattern& pattern : patterns) {
      for (const Node* node : pattern.nodes) sources.insert(node->provenance.begin(), node->provenance.end());
    }
    builder_.set_provenance(account_.partitions.emplace_back(sources.begin(), sources.end()));
    const auto [description, layers, listing] = backend_.describe(scene_, partition);
    account_.layers.push_back(layers);
    account_.listing += listing;
    Values operands = translated(partition.inputs);
    operands.push_back(builder_.constant(as_tensor(description)));
    const Values results =
        builder_.emit_all(Op::offload, operands,
                          CustomAttrs{std::string(backend_.name()), as_tensor(Bytes::copy_of(link_.run_failure)),
                                      graph_.types(partition.outputs)});
    for (size_t i = 0; i < results.size(); ++i) define(partition.outputs[i], results[i]);
  }

  void keep(const Node& node, const std::string& reason) {
    Node copy = node;
    copy.inputs = translated(node.inputs);
    copy.outputs.clear();
    const Values outputs = result_.add_node(std::move(copy)).outputs;
    for (size_t i = 0; i < outputs.size(); ++i) define(node.outputs[i], outputs[i]);
    if (node.outputs.empty() || !scene_.is_fixed[node.output().id]) note_left(node, reason);
  }

  /// Of an operator's nodes, the first that has a reason of its own speaks for it, and its views only if they are all.
  void note_left(const Node& node, const std::string& reason) {
    const std::string addressing = "it only changes addressing, which costs nothing";
    const std::string usual = fmt::format("{} does not take this operator", link_.product);
    for (const int64_t source : node.provenance) {
      std::string& known = account_.left.try_emplace(source, addressing).first->second;
      if (known == addressing && family_of(node.op) != Family::view) known = usual;
      if ((known == usual || known == addressing) && !reason.empty()) known = reason;
    }
    for (const Graph& region : node.regions) {
      for (const Node& inner : region.nodes()) {
        if (inner.op != Op::constant) note_left(inner, "it is inside a branch or a loop");
      }
    }
  }

  void define(Value old, Value fresh) {
    values_[old.id] = fresh;
    result_.set_name(fresh, graph_.name(old));
  }

  Values translated(Values values) const {
    for (Value& value : values) value = values_[value.id];
    return values;
  }

  const Graph& graph_;
  const Scene& scene_;
  const Backend& backend_;
  codegen::BackendLink link_;
  Partitioning& account_;
  Graph result_;
  Builder builder_;
  Values values_;
  std::set<const Node*> taken_;
  std::map<const Node*, Pattern> patterns_;  // By their last nodes.
};

}  // namespace

Graph partition(const Scene& scene, const Backend& backend, Partitioning& account) {
  return Partitioner(scene, backend, account).run();
}

}  // namespace kiln
