#include "plan/lower.h"

#include <algorithm>

#include "plan/homes.h"
#include "plan/limits.h"
#include "plan/routines.h"
#include "plan/stencils.h"

namespace kiln {
namespace {

/// A longer float sum keeps its axes apart, and so is taken as a sum of partial sums, which loses less.
constexpr int64_t kLongestPlainSum = 4096;

using StateViews = std::map<std::string, View>;

class FunctionLowering {
 public:
  FunctionLowering(const Module& module, const Function& function, const StateViews& state, Launcher& launcher,
                   Entry& entry)
      : module_(module),
        function_(function),
        graph_(function.body),
        state_(state),
        launcher_(launcher),
        entry_(entry),
        views_(graph_.value_count()) {}

  void run(const PlanOptions& options) {
    const std::vector<View> inputs = declare_ports(Space::input, function_.inputs, graph_.inputs(), entry_.inputs);
    const std::vector<View> outputs = declare_ports(Space::output, function_.outputs, graph_.outputs(), entry_.outputs);
    for (size_t i = 0; i < inputs.size(); ++i) views_[graph_.inputs()[i].id] = inputs[i];
    homes_ = choose_homes(graph_, outputs, launcher_, options.assemble_in_place);

    for (const Group& group : fuse(graph_, options.fuse)) {
      Provenance provenance;
      for (const Node* node : group.nodes) provenance = merged(provenance, node->provenance);
      launcher_.set_provenance(provenance);

      in_context([&] { return describe(module_.sources, provenance, name_of(group.root().op)); },
                 [&] { lower(group); });
      if (!entry_.launches.empty() && !group.root().outputs.empty()) note_result(group.root().output());
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Value output = graph_.outputs()[i];
      const Node* producer = graph_.producer(output);
      launcher_.set_provenance(producer != nullptr ? producer->provenance : Provenance{});
      launcher_.copy(views_[output.id], outputs[i]);
    }
  }

 private:
  std::vector<View> declare_ports(Space space, const std::vector<Port>& ports, const Values& values,
                                  std::vector<PlannedPort>& planned) {
    std::vector<View> views;
    for (size_t i = 0; i < ports.size(); ++i) {
      const Type& type = graph_.type(values[i]);
      if (type.is_list) unsupported("a list cannot be an input or output of a library");
      planned.push_back({ports[i], type});
      launcher_.buffer(views.emplace_back(launcher_.allocate(space, type.dtype, type.extents()))).port =
          static_cast<int>(i);
    }
    return views;
  }

  void note_result(Value value) {
    Launch& last = entry_.launches.back();
    if (!last.result && !graph_.name(value).empty() &&
        last.operands[kOutputOperand].buffer == views_[value.id].buffer) {
      last.result = NamedView{graph_.name(value), views_[value.id]};
    }
  }

  /// Decides where the node's result is written.
  const View& place(const Node& node) { return place(node.output()); }

  const View& place(Value value) {
    const Type& type = graph_.type(value);
    const std::optional<View>& home = homes_[value.id];
    return views_[value.id] = home ? *home : launcher_.allocate(Space::scratch, type.dtype, type.extents());
  }

  void lower(const Group& group) {
    for (const Node* member : group.nodes) {
      if (const std::optional<std::string> reason = why_not_compilable(graph_, *member)) throw Unsupported(*reason);
    }
    const Node& node = group.root();
    if (is_computed(node)) {
      lower_computation(group);
    } else if (node.op == Op::constant) {
      views_[node.output().id] = launcher_.constant(node.attrs<ConstantAttrs>().value);
    } else if (family_of(node.op) == Family::view) {
      views_[node.output().id] = view_through(node);
    } else if (family_of(node.op) == Family::assembly) {
      lower_assembly(node);
    } else if (family_of(node.op) == Family::routine) {
      lower_routine(node);
    } else if (node.op == Op::read_state) {
      // A copy, since a later write must not change the value read.
      launcher_.copy(state_.at(node.attrs<StateAttrs>().name), place(node));
    } else if (node.op == Op::write_state) {
      launcher_.copy(views_[node.inputs[0].id], state_.at(node.attrs<StateAttrs>().name));
    } else {
      internal_error("a composite was not decomposed");
    }
  }

  View view_through(const Node& node) {
    View view = views_[node.inputs[0].id];
    const Ints extents = graph_.type(node.output()).extents();
    if (node.op == Op::broadcast) return view.broadcast(extents);
    if (node.op == Op::transpose) return view.transposed(node.attrs<AxesAttrs>().axes);
    if (node.op == Op::slice) {
      const auto& [starts, sizes, steps] = node.attrs<SliceAttrs>();
      for (int64_t axis = 0; axis < view.rank(); ++axis) {
        view = view.sliced(axis, starts[axis].constant(), extents[axis], steps[axis]);
      }
      return view;
    }
    if (const std::optional<View> reshaped = view.reshaped(extents)) return *reshaped;

    // The elements are too scattered to be reshaped where they are.
    std::optional<View>& home = homes_[node.output().id];
    if (home && !home->reshaped(view.extents)) home.reset();
    const View& result = place(node);
    if (const std::optional<View> destination = result.reshaped(view.extents)) launcher_.copy(view, *destination);
    return result;
  }

  void lower_assembly(const Node& node) {
    View whole = place(node);
    const std::vector<View> parts = parts_of(graph_, node, whole);
    for (size_t i = 0; i < parts.size(); ++i) launcher_.copy(views_[node.inputs[i].id], parts[i]);
    if (node.op != Op::pad) return;

    const auto& pad = node.attrs<PadAttrs>();
    for (int64_t axis = 0; axis < whole.rank(); ++axis) {
      const int64_t before = pad.before[axis].constant();
      const int64_t interior = parts[0].extents[axis];
      launcher_.fill(whole.sliced(axis, 0, before), pad.value);
      launcher_.fill(whole.sliced(axis, before + interior, pad.after[axis].constant()), pad.value);
      whole = whole.sliced(axis, before, interior);
    }
  }

  void lower_routine(const Node& node) {
    std::vector<View> inputs;
    for (const Value input : node.inputs) inputs.push_back(views_[input.id]);
    std::vector<View> outputs;
    for (const Value output : node.outputs) {
      if (std::optional<View>& home = homes_[output.id]; home && !is_dense(*home)) home.reset();
      outputs.push_back(place(output));
    }
    Launch launch = plan_routine(launcher_, node, std::move(inputs), outputs);
    entry_.launches.push_back(std::move(launch));
  }

  void lower_computation(const Group& group) {
    Epilogue epilogue = make_epilogue(graph_, group, views_, place(group.root()));
    if (group.anchor == nullptr) {
      launcher_.launch_coalesced(std::move(epilogue.draft));
      return;
    }
    std::vector<View> inputs;
    for (const Value input : group.anchor->inputs) inputs.push_back(views_[input.id]);
    if (family_of(group.anchor->op) == Family::reduction) {
      lower_reduction(*group.anchor, inputs[0], std::move(epilogue.draft));
    } else {
      launch_stencil(launcher_, *group.anchor, inputs, epilogue);
    }
  }

  void lower_reduction(const Node& node, View input, Draft draft) {
    Ints axes = node.attrs<AxesAttrs>().axes;
    std::ranges::stable_sort(axes, std::greater(), [&](int64_t axis) { return std::abs(input.strides[axis]); });
    View reduced;
    for (const int64_t axis : axes) {
      if (input.extents[axis] != 1)
        reduced = reduced.with_axis(reduced.rank(), input.extents[axis], input.strides[axis]);
      input = input.sliced(axis, 0, 1);
    }
    if (node.op != Op::reduce_sum || product(reduced.extents) <= kLongestPlainSum)
      coalesce({&reduced, 1}, 0, reduced.rank());
    if (reduced.rank() == 0) reduced = reduced.with_axis(0);
    draft.core = Reduction{combiner_of(node.op), reduced.extents, reduced.strides};
    draft.insert_core_views({input});
    launcher_.launch_coalesced(std::move(draft));
  }

  const Module& module_;
  const Function& function_;
  const Graph& graph_;
  const StateViews& state_;
  Launcher& launcher_;
  Entry& entry_;
  std::vector<View> views_;  // By value id; unset for values that never leave their kernel.
  std::vector<std::optional<View>> homes_;
};

/// Each variable's first value lies in the weights at the offset that the variable has in the state.
StateViews declare_state(const Module& module, Launcher& launcher, Plan& plan) {
  StateViews views;
  for (const auto& [name, initial] : module.state) {
    Buffer& buffer = launcher.buffer(views[name] = launcher.allocate(Space::state, initial.dtype(), initial.extents()));
    buffer.offset = plan.state_size;
    buffer.write = [bytes = initial.bytes()](std::byte* to) { std::copy_n(bytes.data(), bytes.size(), to); };
    plan.state_size += round_up(buffer.size, kCacheLine);
  }
  return views;
}

}  // namespace

void lower_module(const Module& module, const PlanOptions& options, Plan& plan) {
  Launcher launcher(plan, options);
  const StateViews state = declare_state(module, launcher, plan);
  for (const Function& function : module.functions) {
    FunctionLowering(module, function, state, launcher, plan.entries.emplace_back(Entry{function.name})).run(options);
  }
}

}  // namespace kiln
