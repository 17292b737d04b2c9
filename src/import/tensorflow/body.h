// A graph or a function with its names resolved to edges, its calls inlined, and its control flow nested.
#pragma once

#include <functional>
#include <memory>
#include <set>

#include "import/tensorflow/graph_def.h"
#include "ir/module.h"

namespace kiln::tensorflow {

/// Bounds the recursion over calls, branches and loops.
constexpr int kDeepestNesting = 64;

/// One result of a step.
struct Edge {
  size_t step = 0;
  int64_t port = 0;

  auto operator<=>(const Edge&) const = default;
};

using Edges = std::vector<Edge>;

/// Positions among a step's inputs or results, or among a body's parameters or results.
using Ports = std::set<int64_t>;

enum class Role : uint8_t {
  operation,  ///< The node's operator says what it does.
  forward,    ///< Result k is input k, as for an Identity or the end of a call.
  parameter,  ///< The body's argument at `number`.
  number,     ///< `number` as an int32 scalar.
  branch,     ///< (condition, arguments...) runs the first body if it is true, and else the second.
  choice,     ///< (index, arguments...) runs that body, or the last if there is none.
  loop,       ///< The bodies are the condition and the step.
  damaged,    ///< It is an error, `fault`, for the outputs to need it.
};

struct Body;

struct Step {
  /// The node that the step is, or that it was made for.
  const NodeDef* node = nullptr;
  /// Inside a call, the calling node's name and a slash come first.
  std::string name{};
  int64_t index = 0;  ///< The node's position in its graph or function.
  Role role = Role::operation;
  Edges inputs{};
  std::vector<size_t> after{};  ///< Control dependencies.
  std::vector<std::shared_ptr<const Body>> bodies{};
  int64_t number = 0;
  std::string fault{};
  size_t call = 0;         ///< Which inlined call it belongs to, or 0.
  bool has_users = false;  ///< Whether any node of the file reads its results.

  /// Whether it is an operation with that operator.
  bool is(std::string_view op) const { return role == Role::operation && node->op == op; }
  /// Turns it into a step that hands `values` on.
  void forward(Edges values);
  /// The steps that it has inputs from or comes after.
  std::vector<size_t> predecessors() const;
};

struct Body {
  std::vector<Step> steps{};
  Edges results{};
  std::vector<size_t> effects{};  ///< Steps that run even if no result depends on them.
  int depth = 0;                  ///< How deeply bodies nest within it.

  size_t add(Step step);
  /// The tensor that `edge` is, before any steps that only hand it on.
  Edge origin(Edge edge) const;
  /// `node`, or `node:1` for a later result.
  std::string name_of(Edge edge) const;
  Ports all_results() const;
  /// By step: whether a result or an effect depends on it.
  std::vector<bool> reachable() const;
};

/// Where `extract` stops.
struct Boundary {
  /// The parameter that takes an edge's place, if any does.
  std::function<std::optional<int64_t>(Edge)> parameter_for;
  /// Whether a control dependency on a step is left behind.
  std::function<bool(size_t)> leaves_out;
};

/// A copy of what `results` depend on within the boundary.
Body extract(const Body& body, const Edges& results, const Boundary& boundary);

/// The reachable steps, each after its predecessors, and otherwise in their order. Throws if they have a cycle.
Body sorted(Body body);

/// Its name without the unnamed calls that exporting wraps a model in.
std::string_view short_name(const Step& step);
Source source_of(const Step& step);

/// Null unless the node has that attribute and it is a T. For hints: `NodeAttributes` is for what decides an answer.
template <class T>
const T* find_attribute(const NodeDef& node, std::string_view name) {
  const auto found = node.attributes.find(name);
  return found == node.attributes.end() ? nullptr : std::get_if<T>(&found->second);
}

inline bool is_one_of(std::string_view op, std::initializer_list<std::string_view> names) {
  return std::find(names.begin(), names.end(), op) != names.end();
}

}  // namespace kiln::tensorflow
