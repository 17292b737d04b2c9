#include "plan/graph_lowering.h"

#include <algorithm>

#include "ir/symbols.h"
#include "plan/attention.h"
#include "plan/homes.h"
#include "plan/limits.h"
#include "plan/routines.h"
#include "plan/stencils.h"

namespace kiln {
namespace {

/// A longer float sum keeps its axes apart, and so is taken as a sum of partial sums, which loses less.
constexpr int64_t kLongestPlainSum = 4096;

}  // namespace

GraphLowering::GraphLowering(const Graph& graph, Launcher& launcher, const StateViews& state, std::set<int> lent)
    : graph_(graph),
      launcher_(launcher),
      state_(state),
      lent_(std::move(lent)),
      first_own_buffer_(launcher.buffer_count()),
      order_(graph),
      views_(graph.value_count()),
      last_reads_(graph.value_count()) {}

std::vector<View> GraphLowering::run(const std::vector<View>& inputs, const std::vector<View>& destinations) {
  std::vector<Group> groups = fuse(graph_, launcher_.options().fuse);
  if (!launcher_.is_for_device()) groups = join_attention(graph_, std::move(groups));
  find_last_reads(groups);
  for (size_t i = 0; i < inputs.size(); ++i) define(graph_.inputs()[i], inputs[i]);
  homes_ = choose_homes(graph_, destinations, order_, launcher_);

  // Each check comes as early as it can: a part may be written into its whole long before the whole's node is reached.
  std::vector<std::vector<PendingCheck>> checks(order_.stage_count());
  for (const Node& node : graph_.nodes()) {
    for (const Condition& condition : run_time_conditions(graph_, node)) {
      std::map<size_t, Shape> by_stage;
      for (const Dim value : condition.values) by_stage[order_.stage_of({value})].push_back(value);
      for (const auto& [stage, values] : by_stage) checks[stage].push_back({&node, {values, condition.failure}});
    }
  }
  auto next_checks = checks.begin();
  emit_checks(*next_checks);

  for (; now_ < groups.size(); ++now_) {
    const Group& group = groups[now_];
    Provenance provenance;
    for (const Node* node : group.nodes) provenance = merged(provenance, node->provenance);
    launcher_.set_origin(provenance, name_of(group.root().op));
    if (group.root().regions.empty()) {
      in_context([&] { return launcher_.place(); }, [&] { lower(group); });
      if (!group.root().outputs.empty()) note_result(group.root().output());
    } else if (group.root().op == Op::if_else) {
      lower_branch(group.root());
    } else {
      lower_loop(group.root());
    }
    if (!symbols_bound_by(graph_, group.root()).empty()) emit_checks(*++next_checks);
  }
  return views_of(graph_.outputs());
}

void GraphLowering::find_last_reads(const std::vector<Group>& groups) {
  for (size_t time = 0; time < groups.size(); ++time) {
    for (const Node* node : groups[time].nodes) {
      for (const Value input : node->inputs) last_reads_[input.id] = time;
    }
  }
  for (const Value output : graph_.outputs()) last_reads_[output.id] = groups.size();
}

void GraphLowering::define(Value value, View view) {
  size_t& last = last_reads_of_buffers_[view.buffer];
  last = std::max(last, last_reads_[value.id]);
  views_[value.id] = std::move(view);
}

std::vector<View> GraphLowering::views_of(const Values& values) const {
  std::vector<View> views;
  for (const Value value : values) views.push_back(views_[value.id]);
  return views;
}

View GraphLowering::place(Value value) {
  const Type& type = graph_.type(value);
  const std::optional<View>& home = homes_[value.id];
  define(value, home ? *home : launcher_.allocate(Space::scratch, type.dtype, type.shape));
  return views_[value.id];
}

bool GraphLowering::is_owned(const View& view) const {
  return launcher_.buffer(view).space == Space::scratch &&
         (view.buffer >= first_own_buffer_ || lent_.contains(view.buffer));
}

bool GraphLowering::may_overwrite(const Node& node, size_t operand) const {
  const View& view = views_[node.inputs[operand].id];
  return is_spent(view) && view.offset == 0 && view.is_dense() &&
         std::ranges::count(views_of(node.inputs), view.buffer, &View::buffer) == 1;
}

bool GraphLowering::is_first_check(Dim value) {
  std::string formula = value.to_string();
  for (const GraphLowering* outer = outer_; outer != nullptr; outer = outer->outer_) {
    if (outer->checked_.contains(formula)) return false;
  }
  return checked_.insert(std::move(formula)).second;
}

void GraphLowering::emit_checks(const std::vector<PendingCheck>& checks) {
  for (auto [node, condition] : checks) {
    std::erase_if(condition.values,
                  [&](Dim value) { return value.range(launcher_.entry().bounds).low >= 0 || !is_first_check(value); });
    if (condition.values.empty()) continue;
    launcher_.set_origin(node->provenance, name_of(node->op));
    launcher_.add(Check{condition.values, launcher_.place() + ": " + condition.failure + "; check the inputs"});
  }
}

void GraphLowering::note_result(Value value) {
  Entry& entry = launcher_.entry();
  if (entry.program.empty() || !std::holds_alternative<Run>(entry.program.back())) return;
  Launch& last = entry.launches.back();
  if (!last.result && !graph_.name(value).empty() && last.operands[kOutputOperand].buffer == views_[value.id].buffer)
    last.result = NamedView{graph_.name(value), views_[value.id]};
}

void GraphLowering::lower(const Group& group) {
  for (const Node* member : group.nodes) {
    const bool is_narrowed = family_of(member->op) == Family::contraction && launcher_.target().vectors.half_floats &&
                             graph_.type(member->output()).dtype == DType::f16;
    if (const std::optional<std::string> reason = why_not_compilable(graph_, *member); reason && !is_narrowed)
      throw Unsupported(*reason);
  }
  const Node& node = group.root();
  if (is_computed(node)) {
    lower_computation(group);
  } else if (node.op == Op::constant) {
    define(node.output(), launcher_.constant(node.attrs<ConstantAttrs>().value));
  } else if (family_of(node.op) == Family::view) {
    define(node.output(), view_through(node));
  } else if (family_of(node.op) == Family::assembly) {
    lower_assembly(node);
  } else if (family_of(node.op) == Family::routine) {
    lower_routine(node);
  } else if (family_of(node.op) == Family::dimension) {
    lower_dimension(node);
  } else if (node.op == Op::read_state) {
    // A copy, since a later write must not change the value read.
    launcher_.copy(state_.at(node.attrs<StateAttrs>().name), place(node.output()));
  } else if (node.op == Op::write_state) {
    launcher_.copy(views_[node.inputs[0].id], state_.at(node.attrs<StateAttrs>().name));
  } else {
    internal_error("a composite was not decomposed");
  }
}

View GraphLowering::view_through(const Node& node) {
  View view = views_[node.inputs[0].id];
  const Shape& extents = graph_.type(node.output()).shape;
  if (node.op == Op::broadcast) return view.broadcast(extents);
  if (node.op == Op::transpose) return view.transposed(node.attrs<AxesAttrs>().axes);
  if (node.op == Op::slice) {
    const auto& [starts, sizes, steps] = node.attrs<SliceAttrs>();
    for (int64_t axis = 0; axis < view.rank(); ++axis) view = view.sliced(axis, starts[axis], sizes[axis], steps[axis]);
    return view;
  }
  if (node.op == Op::reshape) return reshape(node, view);
  if (view.is_dense()) view.strides = dense_strides(extents);
  view.extents = extents;
  return view;
}

View GraphLowering::reshape(const Node& node, const View& view) {
  const Shape& extents = graph_.type(node.output()).shape;
  if (const std::optional<View> reshaped = view.reshaped(extents)) return *reshaped;
  // The elements are too scattered to be reshaped where they are, or only the run knows that their numbers agree.
  if (const std::optional<View>& home = homes_[node.output().id]) {
    if (const std::optional<View> destination = home->reshaped(view.extents)) {
      launcher_.copy(view, *destination);
      return *home;
    }
  }
  const View dense = launcher_.dense(view);
  return {dense.buffer, dense.dtype, extents, dense_strides(extents), dense.offset};
}

void GraphLowering::lower_assembly(const Node& node) {
  const Type& type = graph_.type(node.output());
  const bool extends = !homes_[node.output().id] && !is_static(type.shape) && appends(node) && may_overwrite(node, 0);
  if (extends) homes_[node.output().id] = launcher_.reuse(views_[node.inputs[0].id].buffer, type.dtype, type.shape);
  View whole = place(node.output());
  const std::vector<View> parts = parts_of(graph_, node, whole);
  for (size_t i = 0; i < parts.size(); ++i) launcher_.copy(views_[node.inputs[i].id], parts[i]);
  if (node.op != Op::pad) return;
  const auto& pad = node.attrs<PadAttrs>();
  for (int64_t axis = 0; axis < whole.rank(); ++axis) {
    const Dim interior = parts[0].extents[axis];
    launcher_.fill(whole.sliced(axis, 0, pad.before[axis]), pad.value);
    launcher_.fill(whole.sliced(axis, pad.before[axis] + interior, pad.after[axis]), pad.value);
    whole = whole.sliced(axis, pad.before[axis], interior);
  }
}

void GraphLowering::lower_routine(const Node& node) {
  if (node.op == Op::scatter && may_overwrite(node, 0)) homes_[node.output().id] = views_[node.inputs[0].id];
  std::vector<View> outputs;
  for (const Value output : node.outputs) {
    if (std::optional<View>& home = homes_[output.id]; home && !home->is_dense()) home.reset();
    outputs.push_back(place(output));
  }
  launch_routine(launcher_, node, views_of(node.inputs), outputs);
}

void GraphLowering::lower_dimension(const Node& node) {
  if (node.op == Op::extents) {
    const Shape& values = node.attrs<ShapeAttrs>().shape;
    if (is_static(values)) {
      define(node.output(),
             launcher_.constant(Tensor::of_integers(DType::i64, {std::ssize(values)}, to_extents(values))));
    } else {
      launcher_.add(Store{place(node.output()), values});
    }
  }
  if (node.op != Op::bind_extents) return;
  const auto& [symbols, limits] = node.attrs<BindAttrs>();
  const std::string failure = launcher_.place() + ": a size is negative or too large; check the input that supplies it";
  launcher_.add(Load{views_[node.inputs[0].id], symbols, failure});
  for (size_t i = 0; i < limits.size(); ++i) {
    launcher_.add(Check{{limits[i] - symbols[i]}, failure});
    if (const std::optional<int64_t> most = most_bytes(launcher_.entry(), {DType::u8, {limits[i]}}))
      launcher_.entry().bounds[symbols[i].to_string()] = {0, static_cast<double>(*most)};
  }
}

void GraphLowering::lower_computation(const Group& group) {
  const ViewOf view_of = [&](Value value) { return views_[value.id]; };
  const View output = place(group.root().output());
  if (!group.stages.empty()) return launch_attention(launcher_, graph_, group, view_of, output);
  Epilogue epilogue = make_epilogue(graph_, group, view_of, output);
  if (group.by_rows) {
    launcher_.launch_rows(std::move(epilogue.draft));
  } else if (group.anchor == nullptr) {
    launcher_.launch_coalesced(std::move(epilogue.draft));
  } else if (family_of(group.anchor->op) == Family::reduction) {
    lower_reduction(*group.anchor, views_[group.anchor->inputs[0].id], std::move(epilogue.draft));
  } else {
    launch_stencil(launcher_, *group.anchor, views_of(group.anchor->inputs), epilogue);
  }
}

void GraphLowering::lower_reduction(const Node& node, View input, Draft draft) {
  Ints axes = node.attrs<AxesAttrs>().axes;
  std::ranges::stable_sort(axes, std::greater(), [&](int64_t axis) { return std::abs(typical(input.strides[axis])); });
  View reduced;
  for (const int64_t axis : axes) {
    if (input.extents[axis] != 1) reduced = reduced.with_axis(reduced.rank(), input.extents[axis], input.strides[axis]);
    input = input.sliced(axis, 0, 1);
  }
  if (node.op != Op::reduce_sum || always_at_most(product(reduced.extents), kLongestPlainSum))
    coalesce({&reduced, 1}, 0, reduced.rank());
  if (reduced.rank() == 0) reduced = reduced.with_axis(0);
  draft.core = Reduction{combiner_of(node.op), reduced.extents, reduced.strides};
  draft.insert_core_views({input});
  launcher_.launch_coalesced(std::move(draft));
}

}  // namespace kiln
