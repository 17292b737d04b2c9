// Graph-to-graph passes, one to a file. Each keeps the graph's inputs, outputs and meaning, up to rounding.
#pragma once

#include "ir/graph.h"

namespace kiln {

/// Replaces every composite by its primitives.
Graph decompose_composites(const Graph& graph);

/// Replaces nodes whose operands are all constant by their values, unless that would bloat the library.
Graph fold_constants(const Graph& graph);

/// Moves transposes towards the outputs, so that those between channels-last operators meet and cancel. Reshapes move
/// too, where they would keep elementwise work from fusing.
Graph sink_transposes(const Graph& graph);

/// Applies algebraic identities, and leaves the constant operand of add and mul on the right.
Graph simplify(const Graph& graph);

/// Folds constant per-channel factors and addends that follow a convolution or matmul (batch normalisation,
/// mostly) into its weights and one addend. Expects the forms that `simplify` leaves.
Graph fold_scales(const Graph& graph);

/// Computes in front of a loop what is the same in each pass, and a recurrent layer's products with its input.
Graph hoist_from_loops(const Graph& graph);

/// Folds zero padding of height and width into the convolution that reads it.
Graph fold_pads(const Graph& graph);

/// Rewrites the few windows that the kernels do badly or not at all: depthwise convolutions get one filter a
/// channel, and very wide windows, and rows whose width only the run knows, get the padding at their sides as a
/// separate node.
Graph normalize_windows(const Graph& graph);

/// Makes one table of each chain of operators that leads from an 8-bit value to another, unless plain integer
/// arithmetic does it faster.
Graph fold_tables(const Graph& graph);

/// Gives quantised sums of two bytes a cheaper form with the very same results.
Graph linearize_sums(const Graph& graph);

/// Rounds the factors of float32 convolutions and matrix products to bfloat16, or to float16, in which they are then
/// summed too. With `stores_padding`, none of those convolutions is left to skip its padding.
Graph narrow_products(const Graph& graph, DType to, bool stores_padding);

/// Leaves integer contractions with the operands that the kernels take, and no input zero point: int16 inputs or,
/// where the target multiplies bytes in fours, inputs of `dot_input` and int8 weights with no zero point either.
/// With `stores_padding`, none of the latter is left to skip its padding.
Graph lower_integer_contractions(const Graph& graph, std::optional<DType> dot_input, bool stores_padding);

/// Has each 8-bit value made directly in the form that a contraction reads, where `lower_integer_contractions`
/// would have it converted. Other readers convert it back as they go.
Graph store_in_readers_form(const Graph& graph);

/// Turns each table into a gather from a constant.
Graph lower_tables(const Graph& graph);

/// Drops nodes that neither reach an output nor have an effect, and the values of branches and loops that do not.
Graph remove_dead_code(const Graph& graph);

}  // namespace kiln
