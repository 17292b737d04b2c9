#include <algorithm>

#include "passes/passes.h"
#include "passes/rewriter.h"

namespace kiln {

Graph lower_tables(const Graph& graph) {
  return rewrite(graph, [](Rewriter& r, const Node& node) -> std::optional<Value> {
    if (node.op != Op::table) return std::nullopt;
    const Tensor& entries = node.attrs<TableAttrs>().entries;
    // The operand's bits are the index, so the negative half of a signed table goes last.
    const int64_t first = r.dtype(node.inputs[0]) == DType::i8 ? 128 : 0;
    TensorBuffer by_bits(entries.dtype(), entries.extents());
    for (int64_t bits = 0; bits < 256; ++bits) by_bits.set_element(bits, entries.element((bits + first) % 256));
    return r.gather(r.constant(std::move(by_bits).finish()), r.cast(node.inputs[0], DType::u8), 0);
  });
}

}  // namespace kiln
