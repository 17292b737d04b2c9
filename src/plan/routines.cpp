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

Dim row_count(const View& view) { return product(std::span(view.extents).first(view.rank() - 1)); }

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
Dim share_boxes(View& boxes) {
  View first = boxes;
  for (int64_t axis = 0; axis < boxes.rank() - 2; ++axis) {
    if (boxes.extents[axis] != 1 && boxes.strides[axis] != 0) return product(std::span(boxes.extents).last(2));
    first.extents[axis] = min(first.extents[axis], 1);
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
      PlannedPort& next = planned.emplace_back(PlannedPort{{}, {view.dtype, to_shape(to_extents(view.extents))}});
      next.port.scale = quantization.real(2 * row);
      next.port.zero_point = static_cast<int64_t>(quantization.real(2 * row++ + 1));
    }
    return planned;
  };
  return {custom.function, std::string(custom.options.bytes().text()), ports(inputs), ports(outputs)};
}

/// Fills in all but the operands, and leaves in `inputs` what the routine reads. Returns its bytes of scratch.
Dim prepare_call(Launcher& launcher, const Node& node, std::vector<View>& inputs, const std::vector<View>& outputs,
                 Launch& launch) {
  const View first = inputs[0];
  // Half floats are only ever moved.
  const DType dtype = is_float(first.dtype) && size_of(first.dtype) == 2 ? DType::u16 : first.dtype;
  RoutineCall& call =
      launch.routine.emplace(RoutineCall{node.op, fmt::format("kiln_routine_{}_{}", name_of(node.op), name_of(dtype))});
  switch (node.op) {
    case Op::cumulative_sum: {
      const int64_t axis = node.attrs<AxisAttrs>().axis;
      launch.arguments = {first.extents[axis], product(std::span(first.extents).subspan(axis + 1))};
      launch.task_count = product(std::span(first.extents).first(axis));
      return 0;
    }
    case Op::top_k:
      launch.arguments = {first.extents.back(), node.attrs<CountAttrs>().count};
      launch.task_count = row_count(first) * min(launch.arguments[1], 1);
      return 0;
    case Op::scatter:
      launch.arguments = {first.extents[0], first.extents[1], inputs[1].extents[0],
                          static_cast<int64_t>(node.attrs<ScatterAttrs>().update)};
      launch.failure = launcher.failure(Failure::Kind::bad_index);
      launcher.copy(first, outputs[0]);
      inputs.erase(inputs.begin());
      return 0;
    case Op::fft:
      launch.arguments = {first.extents.back()};
      launch.task_count = row_count(first);
      inputs.push_back(launcher.constant(twiddle_factors(first.extents.back().constant())));
      return 2 * first.extents.back() * size_of(DType::f64);
    case Op::suppress_boxes:
      launch.arguments = {inputs[1].extents.back(), node.attrs<CountAttrs>().count, share_boxes(inputs[0])};
      launch.task_count = row_count(inputs[1]);
      return inputs[1].extents.back() * kCandidateSize;
    case Op::require:
      launch.arguments = {product(first.extents)};
      launch.failure = launcher.failure(Failure::Kind::assertion, node.attrs<FailureAttrs>().failure);
      return 0;
    case Op::custom: {
      const Tensor* quantization = launcher.constant_behind(inputs.back());
      require(quantization != nullptr && quantization->type().shape == inputs.back().extents,
              "a custom operator's scales and zero points must be a constant");
      inputs.pop_back();
      call.symbol = "kiln_routine_custom";
      call.user = describe_user_call(node.attrs<CustomAttrs>(), *quantization, inputs, outputs);
      launch.failure = launcher.failure(Failure::Kind::custom,
                                        fmt::format("your function {} reported a failure", call.user->function));
      return 0;
    }
    case Op::offload:
      call.symbol = node.attrs<CustomAttrs>().function;
      launch.failure = launcher.failure(Failure::Kind::backend, node.attrs<CustomAttrs>().options.bytes().text());
      return 0;
    default: internal_error("not a routine");
  }
}

}  // namespace

void launch_routine(Launcher& launcher, const Node& node, std::vector<View> inputs, const std::vector<View>& outputs) {
  Launch launch{.kernel = -1, .operands = outputs};
  const Dim scratch = prepare_call(launcher, node, inputs, outputs, launch);
  Dim elements = 0;
  for (const View& input : inputs) {
    launch.operands.push_back(launcher.dense(input));
    elements = elements + product(input.extents);
  }
  if (scratch.is_constant()) {
    launch.thread_scratch_size = scratch.constant();
    launch.parallel_gain = elements + 1 - kFewestParallelElements;
  } else {
    launch.routine->has_own_scratch = true;
    launch.operands.push_back(launcher.allocate(Space::scratch, DType::u8, {scratch}));
  }
  launcher.add(std::move(launch));
}

}  // namespace kiln
