#pragma once

#include "support/bytes.h"
#include "tosa/graph.h"

// The `.tosa` file format, version 1.0.

namespace kiln::tosa {

/// Equal graphs give equal bytes. Inputs and outputs keep their order, and their names where those are distinct.
/// A graph that holds a stand-in is an error.
Bytes write_flatbuffer(const Graph& graph);

/// Whether the bytes carry the format's identifier.
bool is_flatbuffer(const Bytes& bytes);

/// Checks the file's structure, and puts each block's operators in an order that can run. The result still has to be
/// validated. Its constants may be views of `bytes`, and an extent that the file leaves open is -1.
///
/// An operator's provenance is its place in its block in the file. One that needs a later version becomes a stand-in,
/// whose attributes `name` and `implementation` say what it is and why.
Graph read_flatbuffer(const Bytes& bytes);

}  // namespace kiln::tosa
