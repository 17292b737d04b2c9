// The operands, extents and scratch here are those that each function of runtime/routines.cpp documents.
#include "plan/routines.h"

#include <bit>
#include <cmath>
#include <numbers>

namespace kiln {
namespace {

/// Scalar code gets through about this many elements in the time that it takes to wake the other threads.
constexpr int64_t kFewestParallelElements = 16384;
constexpr int64_t kCandidateSize = 12;

int64_t row_count(const View& view) { return product(std::span(view.extents).first(view.rank() - 1)); }

View densified(Launcher& launcher, const View& view) {
  if (is_dense(view)) return view;
  View copy = launcher.allocate(Space::scratch, view.dtype, view.extents);
  launcher.copy(view, copy);
  return copy;
}

Tensor twiddle_factors(int64_t length) {
  TensorBuffer factors(DType::f64, {2, length});
  for (int64_t column = 1; column < length; ++column) {
    const auto half = static_cast<double>(std::bit_floor(static_cast<uint64_t>(column)));
    const double angle = std::numbers::pi * (static_cast<double>(column) - half) / half;
    factors.set_real(column, std::cos(angle));
    factors.set_real(length + column, std::sin(angle));
  }
  return std::move(factors).finish();
}

/// Narrows boxes that are only repeated along the leading axes to one copy. Returns the step between rows' boxes.
int64_t share_boxes(View& boxes) {
  View first = boxes;
  for (int64_t axis = 0; axis < boxes.rank() - 2; ++axis) {
    if (boxes.extents[axis] > 1 && boxes.strides[axis] != 0) return product(std::span(boxes.extents).last(2));
    first.extents[axis] = std::min<int64_t>(first.extents[axis], 1);
  }
  boxes = first;
  return 0;
}

UserCall describe_user_call(const CustomAttrs& custom, const Tensor& quantization, const std::vector<View>& inputs,
                            const std::vector<View>& outputs) {
  int64_t row = 0;
  const auto ports = [&](const std::vector<View>& views) {
    std::vector<PlannedPort> planned;
    for (const View& view : views) {
      PlannedPort& next = planned.emplace_back(PlannedPort{{}, {view.dtype, to_shape(view.extents)}});
      next.port.scale = quantization.real(2 * row);
      next.port.zero_point = static_cast<int64_t>(quantization.real(2 * row++ + 1));
    }
    return planned;
  };
  return {custom.function, std::string(custom.options.bytes().text()), ports(inputs), ports(outputs)};
}

/// Leaves in `inputs` what the routine reads.
RoutineCall prepare_call(Launcher& launcher, const Node& node, std::vector<View>& inputs,
                         const std::vector<View>& outputs) {
  const View first = inputs[0];
  RoutineCall call{node.op, fmt::format("kiln_routine_{}_{}", name_of(node.op), name_of(first.dtype))};
  switch (node.op) {
    case Op::cumulative_sum: {
      const int64_t axis = node.attrs<AxisAttrs>().axis;
      call.extents = {first.extents[axis], product(std::span(first.extents).subspan(axis + 1))};
      call.task_count = product(std::span(first.extents).first(axis));
      break;
    }
    case Op::top_k:
      call.extents = {first.extents.back(), node.attrs<CountAttrs>().count.constant()};
      call.task_count = outputs[0].empty() ? 0 : row_count(first);
      break;
    case Op::scatter:
      call.extents = {first.extents[0], first.extents[1], inputs[1].extents[0],
                      static_cast<int64_t>(node.attrs<ScatterAttrs>().update)};
      launcher.copy(first, outputs[0]);
      inputs.erase(inputs.begin());
      break;
    case Op::fft:
      call.extents = {first.extents.back()};
      call.task_count = row_count(first);
      call.thread_scratch_size = 2 * first.extents.back() * size_of(DType::f64);
      inputs.push_back(launcher.constant(twiddle_factors(first.extents.back())));
      break;
    case Op::suppress_boxes:
      call.extents = {inputs[1].extents.back(), node.attrs<CountAttrs>().count.constant(), share_boxes(inputs[0])};
      call.task_count = row_count(inputs[1]);
      call.thread_scratch_size = inputs[1].extents.back() * kCandidateSize;
      break;
    case Op::custom: {
      const Tensor* quantization = launcher.constant_behind(inputs.back());
      require(quantization != nullptr && quantization->extents() == inputs.back().extents,
              "a custom operator's scales and zero points must be a constant");
      inputs.pop_back();
      call.symbol = "kiln_routine_custom";
      call.user = describe_user_call(node.attrs<CustomAttrs>(), *quantization, inputs, outputs);
      break;
    }
    default: internal_error("not a routine");
  }
  return call;
}

}  // namespace

bool is_dense(const View& view) {
  View dense = view;
  dense.strides = dense_strides(view.extents);
  return view.empty() || view.same_elements(dense);
}

Launch plan_routine(Launcher& launcher, const Node& node, std::vector<View> inputs, const std::vector<View>& outputs) {
  Launch launch{.kernel = -1, .operands = outputs, .parallel = false, .provenance = node.provenance};
  launch.routine = prepare_call(launcher, node, inputs, outputs);
  int64_t elements = 0;
  for (const View& input : inputs) {
    launch.operands.push_back(densified(launcher, input));
    elements += product(input.extents);
  }
  launch.parallel = launch.routine->task_count > 1 && elements >= kFewestParallelElements;
  return launch;
}

}  // namespace kiln
