// Which nodes of a graph are needed, in what order, and what they read from outside it.
#pragma once

#include <set>
#include <unordered_map>

#include "import/onnx/model.h"

namespace kiln::onnx {

struct Schedule {
  /// Each comes after those that it reads, and otherwise keeps its place in the file.
  std::vector<const NodeProto*> nodes;
  /// The names that are read, but defined neither by one of those nodes nor by an initialiser.
  std::set<std::string> free_names;
};

/// What computes `outputs`. The search stops at the names `given`. Throws on a cycle or a name that is defined twice.
Schedule schedule(const GraphProto& graph, const Names& outputs, const Names& given);

/// For each name that the nodes read, the last that does. `outputs` are left out, as they are read after all of them.
std::map<std::string, const NodeProto*> last_readers(const std::vector<const NodeProto*>& nodes, const Names& outputs);

Names names_of(const std::vector<ValueInfoProto>& infos);
std::vector<const GraphProto*> subgraphs_of(const NodeProto& node);
/// The names that a node's subgraphs read from the graph around them.
Names captures_of(const NodeProto& node);
/// What a graph states about its names. The graph must outlive it.
class DeclaredTypes {
 public:
  explicit DeclaredTypes(const GraphProto& graph);

  /// Null if it states nothing.
  const TypeProto* find(std::string_view name) const;

 private:
  std::unordered_map<std::string_view, const TypeProto*> types_;
};

}  // namespace kiln::onnx
