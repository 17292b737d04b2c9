#include "import/tensorflow/linking.h"

#include <algorithm>

#include "import/tensorflow/dataflow.h"
#include "import/tensorflow/lowerings.h"
#include "support/text.h"

namespace kiln::tensorflow {
namespace {

/// Inlining multiplies: this bounds the work that a small file can ask for.
constexpr size_t kMostSteps = size_t{1} << 21;

/// The nodes and arguments that the inputs of one graph or function can name.
struct Scope {
  std::map<std::string_view, size_t> nodes;
  std::map<std::string_view, size_t> arguments;
};

class Linker {
 public:
  explicit Linker(const GraphDef& graph) : graph_(graph) {}

  Body link_main() {
    Body body;
    Scope scope;
    add_nodes(body, graph_.nodes, scope, {});
    return body;
  }

 private:
  /// Each step starts as a copy of `pattern`, whose name is the prefix of theirs.
  void add_nodes(Body& body, const std::vector<NodeDef>& nodes, Scope& scope, const Step& pattern) {
    step_count_ += nodes.size();
    require(step_count_ <= kMostSteps, "the model's calls expand to more than {} nodes; export it in parts",
            kMostSteps);
    const size_t first = body.steps.size();
    for (const NodeDef& node : nodes) {
      Step step = pattern;
      step.node = &node;
      step.name += node.name;
      step.index = &node - nodes.data();
      require(scope.nodes.emplace(node.name, body.add(std::move(step))).second,
              "two nodes are named {}; the model is damaged, so export it again", quote(node.name));
    }
    for (size_t step = first; step < first + nodes.size(); ++step) {
      try {
        connect(body, step, scope);
        classify(body, step);
      } catch (const Error& error) {
        body.steps[step].role = Role::damaged;
        body.steps[step].fault = error.what();
      }
    }
  }

  void connect(Body& body, size_t step, const Scope& scope) const {
    for (const std::string_view input : body.steps[step].node->inputs) {
      if (input.starts_with('^')) {
        body.steps[step].after.push_back(find_step(scope, input.substr(1)));
      } else {
        body.steps[step].inputs.push_back(use(body, scope, input));
      }
    }
  }

  static size_t find_step(const Scope& scope, std::string_view name) {
    if (const auto node = scope.nodes.find(name); node != scope.nodes.end()) return node->second;
    const auto argument = scope.arguments.find(name);
    require(argument != scope.arguments.end(),
            "it refers to the node {}, which does not exist; the model is damaged, so export it again", quote(name));
    return argument->second;
  }

  Edge use(Body& body, const Scope& scope, std::string_view tensor) const {
    if (const auto argument = scope.arguments.find(tensor); argument != scope.arguments.end())
      return {argument->second};
    const size_t colon = tensor.find(':');
    const size_t step = find_step(scope, tensor.substr(0, colon));
    body.steps[step].has_users = true;
    if (colon == std::string_view::npos) return {step};
    const std::vector<std::string> fields = split(tensor.substr(colon + 1), ":");
    std::optional<int64_t> port = fields.empty() ? std::nullopt : parse_integer(fields.back());
    if (!fields.empty() && (!port || fields.size() > 1))
      port = find_result(graph_, *body.steps[step].node, fields[0], port.value_or(0));
    require(port && *port >= 0,
            "it reads {}, which is no result of that node; the model is damaged, so export it again", quote(tensor));
    return {step, *port};
  }

  void classify(Body& body, size_t index) {
    Step& step = body.steps[index];
    const std::string& op = step.node->op;
    NodeAttributes attributes(*step.node);
    if (graph_.functions.contains(op)) {
      inline_call(body, index, op);
    } else if (is_one_of(op, {"PartitionedCall", "StatefulPartitionedCall", "BatchFunction"})) {
      inline_call(body, index, attributes.function("f"));
    } else if (op == "If" || op == "StatelessIf") {
      nest(body, step, Role::branch, {attributes.function("then_branch"), attributes.function("else_branch")});
    } else if (op == "While" || op == "StatelessWhile") {
      nest(body, step, Role::loop, {attributes.function("cond"), attributes.function("body")});
    } else if (op == "Case" || op == "StatelessCase") {
      std::vector<std::string> names;
      for (const FunctionName& function : attributes.list("branches").functions) names.push_back(function.name);
      require(!names.empty(), "it has no branches; the model is damaged, so export it again");
      nest(body, step, Role::choice, names);
    } else if (std::ranges::count(kForwardingOperators, op) > 0) {
      attributes.ignore({"dtype", "shape", "message", "first_n", "summarize", "U", "end", "output_stream", "max_images",
                         "max_outputs"});
      attributes.check_all_read();
      step.role = Role::forward;
    }
  }

  const FunctionDef& find_function(const std::string& name, int64_t argument_count) const {
    const auto found = graph_.functions.find(name);
    require(found != graph_.functions.end(),
            "it calls the function {}, which the graph's library lacks; export the graph with its library",
            quote(name));
    const FunctionDef& function = found->second;
    require(std::ranges::count(callers_, &function) == 0,
            "the function {} is recursive, which cannot be compiled; write the recursion as a tf.while_loop",
            quote(name));
    require(std::ssize(function.arguments) == argument_count,
            "the function {} takes {}, but is given {}; the model is damaged, so export it again", quote(name),
            counted(function.arguments.size(), "argument"), argument_count);
    require_shallow(static_cast<int>(callers_.size()));
    return function;
  }

  /// Adds the function's nodes, given steps for its arguments. Returns a body that has only its results and effects.
  Body add_function(Body& body, const FunctionDef& function, const std::vector<size_t>& arguments,
                    const Step& pattern) {
    Scope scope;
    for (size_t i = 0; i < arguments.size(); ++i) scope.arguments[function.arguments[i].name] = arguments[i];
    callers_.push_back(&function);
    try {
      add_nodes(body, function.nodes, scope, pattern);
    } catch (const Error&) {
      callers_.pop_back();  // Linking goes on after a damaged step.
      throw;
    }
    callers_.pop_back();
    Body ends;
    for (const ArgumentDef& result : function.results) {
      const auto tensor = function.returns.find(result.name);
      require(tensor != function.returns.end(),
              "the function {} does not say what its result {} is; the model is damaged, so export it again",
              quote(function.name), quote(result.name));
      ends.results.push_back(use(body, scope, tensor->second));
    }
    for (const std::string& name : function.control_returns) ends.effects.push_back(find_step(scope, name));
    return ends;
  }

  void inline_call(Body& body, size_t index, const std::string& name) {
    const Step call = body.steps[index];
    const FunctionDef& function = find_function(name, std::ssize(call.inputs));
    const auto add_forward = [&](const std::string& suffix, Edges inputs, std::vector<size_t> after) {
      return body.add({call.node, call.name + suffix, call.index, Role::forward, std::move(inputs), std::move(after)});
    };
    std::vector<size_t> arguments;
    for (size_t i = 0; i < call.inputs.size(); ++i)
      arguments.push_back(add_forward("/" + function.arguments[i].name, {call.inputs[i]}, {}));
    // Nothing inside may run before the call would, or in a branch that the call is not in.
    std::vector<size_t> before = call.after;
    before.insert(before.end(), arguments.begin(), arguments.end());
    const size_t start = add_forward("/", {}, before);
    Body ends = add_function(body, function, arguments, {.name = call.name + "/", .after = {start}, .call = start});
    ends.effects.push_back(start);
    body.steps[index].forward(ends.results);
    body.steps[index].after = ends.effects;
  }

  void nest(Body& body, Step& step, Role role, const std::vector<std::string>& names) {
    for (const std::string& name : names) {
      const FunctionDef& function = find_function(name, std::ssize(step.inputs) - (role == Role::loop ? 0 : 1));
      std::shared_ptr<const Body>& linked = bodies_[&function];
      if (!linked) linked = link_function(function, *step.node);
      require_shallow(linked->depth);
      body.depth = std::max(body.depth, linked->depth + 1);
      step.bodies.push_back(linked);
    }
    step.role = role;
  }

  std::shared_ptr<const Body> link_function(const FunctionDef& function, const NodeDef& user) {
    Body body;
    std::vector<size_t> arguments;
    for (const ArgumentDef& argument : function.arguments) {
      arguments.push_back(
          body.add({.node = &user, .name = argument.name, .role = Role::parameter, .number = std::ssize(arguments)}));
    }
    Body ends = add_function(body, function, arguments, {});
    body.results = std::move(ends.results);
    body.effects = std::move(ends.effects);
    return std::make_shared<const Body>(nest_dataflow(std::move(body)));
  }

  const GraphDef& graph_;
  std::vector<const FunctionDef*> callers_;
  std::map<const FunctionDef*, std::shared_ptr<const Body>> bodies_;
  size_t step_count_ = 0;
};

}  // namespace

Body link_graph(const GraphDef& graph) { return Linker(graph).link_main(); }

std::optional<int64_t> find_result(const GraphDef& graph, const NodeDef& node, std::string_view result,
                                   int64_t position) {
  if (const auto function = graph.functions.find(node.op); function != graph.functions.end()) {
    const std::vector<ArgumentDef>& results = function->second.results;
    const auto found = std::ranges::find(results, result, &ArgumentDef::name);
    return found != results.end() ? std::optional(found - results.begin()) : std::nullopt;
  }
  if (has_lowering(node.op)) return result_index(node, result, position);
  // The second results of the operators on lists and of TensorFlow 1's control flow.
  if (is_one_of(result, {"flow", "lengths", "output_true", "value_index"})) return 1;
  if (node.op == "TensorListPopBack" && result == "tensor") return 1;
  return result_index(node, result, position).value_or(position);
}

}  // namespace kiln::tensorflow
