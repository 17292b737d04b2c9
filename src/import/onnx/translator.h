#pragma once

#include <array>

#include "import/common/imported.h"
#include "import/onnx/blockers.h"
#include "import/onnx/item.h"
#include "import/onnx/model.h"

namespace kiln::onnx {

using Scope = std::map<std::string, Item>;

/// The call of a model-local function that a node stands in. Empty outside of any.
struct Call {
  std::string prefix{};  ///< For the names of its nodes.
  AttributeMap attributes{};
  int depth = 0;
};

/// Emits the IR of graphs, with their functions inlined. A node that is not supported becomes a blocker, and the
/// translation goes on, so that all such nodes are reported together.
class Translator {
 public:
  Translator(const ModelProto& model, bool static_only);

  /// The items named `outputs`, given those in `scope`.
  Items run(Builder& b, const GraphProto& graph, Scope scope, const Names& outputs, const Call& call = {});

  bool static_only() const { return static_only_; }
  const std::vector<Source>& sources() const { return sources_; }

  Blockers blockers;

 private:
  struct Frame;

  Items translate(Builder& b, Frame& frame, const NodeProto& node, const Source& source);
  Items dispatch(Builder& b, Frame& frame, const NodeProto& node);
  Items inline_call(Builder& b, const Call& caller, const NodeProto& node, const FunctionProto& function, Items inputs);
  /// Looks for blockers in the subgraphs of a node that is not translated.
  void examine_subgraphs(Builder& b, const Call& call, const NodeProto& node);
  const FunctionProto* find_function(const NodeProto& node) const;
  int64_t source_number(const NodeProto& node, const Source& source);

  const ModelProto& model_;
  bool static_only_;
  /// By domain, name and overload.
  std::map<std::array<std::string_view, 3>, const FunctionProto*> functions_;
  std::vector<Source> sources_;
  std::map<std::pair<const NodeProto*, std::string>, int64_t> source_numbers_;
  size_t node_count_ = 0;
};

}  // namespace kiln::onnx
