#include "ir/composites.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace kiln {

Graph decompose_composites(const Graph& graph) {
  return rewrite(graph, [](Rewriter& rewriter, const Node& node) -> std::optional<Value> {
    if (family_of(node.op) != Family::composite) return std::nullopt;
    return decompose(rewriter, node.op, node.inputs, node.attributes);
  });
}

}  // namespace kiln
