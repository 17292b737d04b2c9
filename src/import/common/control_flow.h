#pragma once

#include <functional>

#include "ir/builder.h"
#include "ir/symbols.h"

// Branches and loops. A region sees no value from outside, so all that it reads is handed to it. What is known of
// those values, that they are constants or follow from shapes, is known inside too.

namespace kiln {

/// Emits a region's nodes with the builder given, and returns its results. It may be called more than once, with a
/// new graph each time, so it must leave no other trace.
using RegionBody = std::function<Values(Builder& b, const Values& arguments)>;

/// A region whose inputs have the types `changing`, and then are the values `fixed`. Adds nothing to the outer graph.
Graph trace_region(Builder& outer, const std::vector<Type>& changing, const Values& fixed, const RegionBody& body);

Symbols symbols_bound_within(const Graph& region);
/// Those too by which the first inputs of a loop's body differ from the types that they have before the loop.
Symbols symbols_of_one_pass(const Graph& body, const std::vector<Type>& initial);

/// `condition` has one boolean element. If it is constant, only its branch is emitted, straight into `b`. The results
/// of the two must have the same types and ranks; an extent on which they differ becomes a symbol.
Values branch(Builder& b, Value condition, const Values& arguments, const RegionBody& if_true,
              const RegionBody& if_false);

/// Both regions get the carried values and then the fixed ones. `condition` returns one boolean element, and `body`
/// the next carried values. An extent that changes from pass to pass becomes a symbol. Returns the last carried values.
Values loop(Builder& b, const Values& carried, const Values& fixed, const RegionBody& condition,
            const RegionBody& body);

}  // namespace kiln
