// Maps and reductions: plain nested loops, with vectors along one axis.
#include <numeric>

#include "codegen/generators.h"

namespace kiln::codegen {
namespace {

using Pieces = std::vector<Piece>;
using GridBody = std::function<void(const Cursor&, const Pieces&)>;

void walk(const Generation& g, int axis, const Cursor& at, const Pieces& pieces, const GridBody& body) {
  if (axis == g.kernel.rank()) {
    body(at, pieces);
    return;
  }
  Emitter& e = g.emitter;
  const Dim extent = g.kernel.extents[axis];
  const bool vectorised = axis == g.schedule.vector_axis && !g.schedule.vectors_along_reduction;
  const int64_t width = vectorised ? g.schedule.panel_width() : 1;
  const Dim whole = floor_div(extent, width);
  const Dim rest = floor_mod(extent, width);
  const auto descend = [&](Val tile, int64_t count) {
    walk(g, axis + 1, at.moved(axis, tile * width), vectorised ? pieces_of(count, g.schedule.lanes) : pieces, body);
  };

  const Val begin = axis == 0 ? e.first_task() : e.index(0);
  const Val end = axis == 0 ? e.end_task() : e.index(ceil_div(extent, width));
  if (whole != 0) e.loop(begin, rest == 0 ? end : min(end, e.index(whole)), [&](Val tile) { descend(tile, width); });
  if (rest == 0) return;
  e.when(e.index(whole) < end, [&] {
    if (rest.is_constant()) return descend(e.index(whole), rest.constant());
    e.loop_over_vectors(rest, g.schedule.lanes, [&](Val first, const Piece& piece) {
      walk(g, axis + 1, at.moved(axis, first + whole * width), {piece}, body);
    });
  });
}

void for_each_tile(const Generation& g, const GridBody& body) {
  walk(g, 0, Cursor(g.emitter, g.kernel), {{0, 1, 1}}, body);
}

class Folder {
 public:
  explicit Folder(const Generation& g)
      : g_(g),
        e_(g.emitter),
        reduction_(std::get<Reduction>(g.kernel.core)),
        identity_(e_.constant(g.kernel.operands[kInputOperand].dtype,
                              identity_of(reduction_.combiner, g.kernel.operands[kInputOperand].dtype))) {}

  /// Each lane folds its own output, or part of one output if the vectors run along the reduction.
  std::vector<Val> fold(Ptr input, const Pieces& pieces, size_t axis = 0) const {
    const bool along = g_.schedule.vectors_along_reduction;
    const size_t count = along ? g_.schedule.vectors : pieces.size();
    // Every loop has totals of its own, so long sums are sums of partial sums.
    std::vector<Variable> totals;
    for (size_t i = 0; i < count; ++i) totals.emplace_back(e_.splat(identity_, g_.schedule.lanes));
    const auto include = [&](const std::vector<Val>& values) {
      for (size_t i = 0; i < values.size(); ++i) totals[i].set(combine(totals[i].get(), values[i]));
    };

    const Dim extent = reduction_.extents[axis];
    const Dim stride = reduction_.strides[axis];
    if (axis + 1 < reduction_.extents.size()) {
      e_.loop(extent, [&](Val i) { include(fold(input + i * stride, pieces, axis + 1)); });
    } else if (along) {
      e_.loop_over_panels(extent, g_.schedule.lanes, g_.schedule.vectors,
                          [&](Val first, const Pieces& run) { include(load_run(input + first, run)); });
    } else {
      const Dim lane_stride = g_.kernel.operands[kInputOperand].strides[g_.schedule.vector_axis];
      e_.loop(extent, [&](Val i) {
        std::vector<Val> values;
        for (const Piece& piece : pieces) values.push_back(e_.load(input + i * stride, piece, lane_stride));
        include(values);
      });
    }
    std::vector<Val> results;
    for (const Variable& total : totals) results.push_back(total.get());
    return results;
  }

 private:
  Val combine(Val a, Val b) const { return e_.binary(reduction_.combiner, a, b); }

  std::vector<Val> load_run(Ptr run, const Pieces& pieces) const {
    std::vector<Val> values;
    for (const Piece& piece : pieces) values.push_back(select(e_.mask(piece), e_.load(run, piece), identity_));
    return values;
  }

  const Generation& g_;
  Emitter& e_;
  const Reduction& reduction_;
  Val identity_;
};

}  // namespace

void generate_map(const Generation& generation) {
  for_each_tile(generation, [&](const Cursor& at, const Pieces& pieces) {
    generation.steps.finish({at, generation.schedule.vector_axis, pieces});
  });
}

void generate_reduction(const Generation& generation) {
  const Folder folder(generation);
  for_each_tile(generation, [&](const Cursor& at, const Pieces& pieces) {
    std::vector<Val> totals = folder.fold(at[kInputOperand], pieces);
    if (generation.schedule.vectors_along_reduction)
      totals = {fold_lanes(std::get<Reduction>(generation.kernel.core).combiner, totals)};
    generation.steps.finish({at, generation.schedule.vector_axis, pieces, totals});
  });
}

}  // namespace kiln::codegen
