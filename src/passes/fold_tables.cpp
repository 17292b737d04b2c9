#include <algorithm>
#include <map>

#include "interpret/interpreter.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace kiln {
namespace {

/// A chain remembers all its source nodes, so a longer one becomes several tables.
constexpr size_t kMostSources = 64;

bool is_byte(DType dtype) { return dtype == DType::i8 || dtype == DType::u8; }

/// A value that is a function of one 8-bit value, element by element.
struct Chain {
  Value source;
  Tensor results;  // For the source's 256 values, from the lowest up.
  Provenance provenance{};
  int nodes = 0;
  bool worth_a_table = false;  // Integer arithmetic in vectors beats looking up lane by lane; little else does.
};

class TableFolder {
 public:
  std::optional<Value> operator()(Rewriter& r, const Node& node) {
    std::optional<Chain> chain = extend(r, node);
    if (!chain) return std::nullopt;
    Value result;
    if (is_byte(r.result_type().dtype) && chain->worth_a_table && chain->nodes > 1) {
      r.set_provenance(chain->provenance);
      result = r.emit(Op::table, {chain->source}, TableAttrs{chain->results});
    } else {
      result = r.emit(node.op, node.inputs, node.attributes);
    }
    chains_[{&r.graph(), result}] = *std::move(chain);
    return result;
  }

 private:
  /// An 8-bit value that others need is in memory anyway, so a new chain starts there.
  std::optional<Chain> chain_of(Rewriter& r, Value value) const {
    const auto known = chains_.find({&r.graph(), value});
    const DType dtype = r.dtype(value);
    if (known != chains_.end() && known->second.provenance.size() < kMostSources &&
        (!is_byte(dtype) || r.sole_producer(value, r.graph().producer(value)->op) != nullptr)) {
      return known->second;
    }
    if (!is_byte(dtype)) return std::nullopt;
    Ints all = iota(256);
    for (int64_t& number : all) number += static_cast<int64_t>(lowest_of(dtype));
    return Chain{value, Tensor::of_integers(dtype, {256}, all)};
  }

  std::optional<Chain> extend(Rewriter& r, const Node& node) const {
    if (family_of(node.op) != Family::elementwise) return std::nullopt;
    std::optional<Chain> result;
    Tensors operands;
    for (const Value input : node.inputs) {
      if (const Tensor* constant = r.graph().constant(input)) {
        if (constant->size() != 1) return std::nullopt;
        operands.push_back(constant->reshaped({1}));
        continue;
      }
      const std::optional<Chain> chain = chain_of(r, input);
      if (!chain || (result && result->source != chain->source)) return std::nullopt;
      operands.push_back(chain->results);
      if (!result) result = chain;
      result->provenance = merged(result->provenance, chain->provenance);
      result->worth_a_table = result->worth_a_table || chain->worth_a_table;
    }
    if (!result) return std::nullopt;
    result->results = evaluate_node(node, operands)[0];
    result->provenance = merged(result->provenance, node.provenance);
    ++result->nodes;
    constexpr Op kSlow[] = {Op::table, Op::div,  Op::exp,     Op::log, Op::sin,
                            Op::cos,   Op::tanh, Op::sigmoid, Op::erf, Op::pow};
    result->worth_a_table = result->worth_a_table || std::ranges::count(kSlow, node.op) > 0;
    return result;
  }

  std::map<std::pair<const Graph*, Value>, Chain> chains_;
};

}  // namespace

Graph fold_tables(const Graph& graph) { return rewrite(graph, TableFolder()); }

}  // namespace kiln
