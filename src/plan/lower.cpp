#include "plan/lower.h"

#include <algorithm>

#include "plan/graph_lowering.h"
#include "support/text.h"

namespace kiln {
namespace {

/// Planning for the worst case spares every allocation, which is what a user who gives bounds asks for. Bounds that
/// merely follow from the model, such as on a number of boxes, are often far above what a run needs.
constexpr int64_t kLargestPlannedOnRequest = int64_t{4} << 30;
constexpr int64_t kLargestPlanned = int64_t{16} << 20;

bool is_bounded(const NamedDim& dim) { return dim.high < kLargestSymbol; }

std::vector<View> declare_ports(Launcher& launcher, Space space, const std::vector<Port>& ports,
                                const std::vector<Type>& types, std::vector<PlannedPort>& planned) {
  std::vector<View> views;
  for (size_t i = 0; i < ports.size(); ++i) {
    if (types[i].is_list) unsupported("a list cannot be an input or output of a library");
    planned.push_back({ports[i], types[i]});
    launcher.buffer(views.emplace_back(launcher.allocate(space, types[i].dtype, types[i].shape))).port =
        static_cast<int>(i);
  }
  return views;
}

/// The first axis that is a symbol alone binds it. All other axes that are not constant are checked against that.
void read_extents(Launcher& launcher, const std::vector<NamedDim>& dims) {
  Entry& entry = launcher.entry();
  Symbols bound;
  std::vector<Check> checks;
  for (int port = 0; port < std::ssize(entry.inputs); ++port) {
    const auto& [input, type] = entry.inputs[port];
    for (int64_t axis = 0; axis < type.rank(); ++axis) {
      const Dim dim = type.shape[axis];
      if (dim.is_constant()) continue;
      const bool binds = dim.as_symbol() && bound.insert(dim.to_string()).second;
      const Dim given = binds ? dim : Dim::symbol(fmt::format("_input{}_{}", port, axis));
      launcher.add(ReadExtent{port, axis, given});
      const std::string place = fmt::format("axis {} of the input {}", axis, quote(input.name));
      const auto declared = std::ranges::find(dims, dim.to_string(), &NamedDim::name);
      if (!binds) {
        checks.push_back({{given - dim, dim - given},
                          fmt::format("{} disagrees with another axis: it must be {}", place, dim.to_string())});
      } else if (declared != dims.end() && (declared->low > 0 || is_bounded(*declared))) {
        checks.push_back({{dim - declared->low, declared->high - dim},
                          fmt::format("{} is outside {}={}..{}; compile with a wider --dim", place, declared->name,
                                      declared->low, declared->high)});
        if (is_bounded(*declared))
          entry.bounds[declared->name] = {static_cast<double>(declared->low), static_cast<double>(declared->high)};
      }
    }
  }
  for (Check& check : checks) launcher.add(std::move(check));
}

void lower_function(const Module& module, const Function& function, const StateViews& state, Plan& plan,
                    Launcher& launcher) {
  Entry& entry = plan.entries.emplace_back(Entry{function.name});
  const Graph& graph = function.body;
  const std::vector<View> inputs =
      declare_ports(launcher, Space::input, function.inputs, graph.types(graph.inputs()), entry.inputs);
  const std::vector<View> outputs =
      declare_ports(launcher, Space::output, function.outputs, graph.types(graph.outputs()), entry.outputs);
  read_extents(launcher, module.dims);
  const std::vector<View> results = GraphLowering(graph, launcher, state).run(inputs, outputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Node* producer = graph.producer(graph.outputs()[i]);
    launcher.set_origin(producer != nullptr ? producer->provenance : Provenance{}, "output");
    launcher.copy(results[i], outputs[i]);
  }
  std::erase_if(entry.program, [&](const Instruction& instruction) {
    const auto* reserve = std::get_if<Reserve>(&instruction);
    return reserve != nullptr && !plan.buffers[reserve->buffer].elastic;
  });
  entry.dynamic = launcher.options().force_dynamic || entry.program.size() > entry.launches.size();
}

/// Each variable's first value lies in the weights at the offset that the variable has in the state.
StateViews declare_state(const Module& module, Launcher& launcher, Plan& plan) {
  StateViews views;
  for (const auto& [name, initial] : module.state) {
    Buffer& buffer =
        launcher.buffer(views[name] = launcher.allocate(Space::state, initial.dtype(), initial.type().shape));
    buffer.offset = plan.state_size;
    buffer.write = [bytes = initial.bytes()](std::byte* to) { std::copy_n(bytes.data(), bytes.size(), to); };
    plan.state_size += round_up(buffer.size, kCacheLine);
  }
  return views;
}

}  // namespace

void lower_module(const Module& module, const PlanOptions& options, Processor processor, Plan& plan) {
  const bool requested =
      std::ranges::any_of(module.dims, [](const NamedDim& dim) { return is_bounded(dim) && dim.low < dim.high; });
  Launcher launcher(plan, options, processor, requested ? kLargestPlannedOnRequest : kLargestPlanned);
  const StateViews state = declare_state(module, launcher, plan);
  for (const Function& function : module.functions) lower_function(module, function, state, plan, launcher);
}

}  // namespace kiln
