// The operators that have subgraphs, or that take or give sequences and optionals.
#pragma once

#include <span>

#include "import/onnx/attributes.h"
#include "import/onnx/translator.h"

namespace kiln::onnx {

/// What a node's subgraphs read from around them.
struct Captures {
  Names names;
  Items items;
};

/// One such node while it is translated.
class Site : public Builder {
 public:
  Site(const Builder& builder, Translator& translator, const Call& call, const NodeProto& node, Items inputs,
       Captures captures);

  Translator& translator;
  const NodeProto& node;
  NodeAttributes attributes;
  Items inputs;
  Captures captures;

  bool has_input(size_t index) const;
  Value tensor(size_t index, std::string_view role) const { return as_tensor(inputs.at(index), role); }
  /// An input of one integer, as an int64 scalar.
  Value count(size_t index, std::string_view role);

  /// Emits a subgraph with `b`, in whose graph `captured` stands for the captures.
  Items run(Builder& b, const GraphProto& graph, const Items& arguments, const Items& captured);

 private:
  const Call& call_;
};

/// Gives a node's results, or none if a blocker within it stands in the way.
struct Handler {
  std::string_view name;
  size_t fewest_inputs;
  size_t most_inputs;
  Items (*translate)(Site&);
};

std::span<const Handler> control_handlers();
std::span<const Handler> sequence_handlers();
/// Null if there is none.
const Handler* find_handler(std::string_view op);

}  // namespace kiln::onnx
