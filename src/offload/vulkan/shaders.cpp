#include "offload/vulkan/shaders.h"

#include "offload/vulkan/shader_steps.h"
#include "offload/vulkan/stencil_shaders.h"
#include "offload/vulkan/team.h"
#include "support/overloaded.h"

namespace kiln::vulkan {
namespace {

Shader write_map(ShaderWriter w) {
  const Counter tasks = w.positions(w.kernel().rank());
  w.line("int task = group * {} + local;\nif (task >= {}) return;", kGroupSize, tasks.count());
  w.declare(tasks, "task");
  w.declare_lanes();
  write_epilogue(w, "");
  return std::move(w).finish(ceil_div(tasks.count(), kGroupSize));
}

Shader write_reduction(ShaderWriter w, const Reduction& reduction) {
  const Ints strides = to_extents(reduction.strides);
  Counter terms;
  std::string address = w.address(kInputOperand);
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    terms.digits.push_back({fmt::format("r{}", axis), reduction.extents[axis].constant()});
    address += fmt::format(" + r{} * {}", axis, strides[axis]);
  }
  Team team(w, w.positions(w.kernel().rank()), terms.count(),
            w.stride(kInputOperand, w.last_axis()) == 1 ? Team::Neighbours::tasks : Team::Neighbours::terms);
  w.declare_lanes();
  const std::string total = team.fold(reduction.combiner, [&] {
    w.declare(terms, "term");
    return w.load(kInputOperand, address, strides);
  });
  w.line("if (!leads) return;");
  write_epilogue(w, total);
  return std::move(w).finish(team.groups());
}

/// A team takes a row, and goes over it once for each fold and once more for the result.
Shader write_rows(ShaderWriter w) {
  const std::vector<Step>& steps = w.kernel().steps;
  const int axis = w.last_axis();
  Team team(w, w.positions(axis), ceil_div(w.extent(axis), kLanes), Team::Neighbours::terms);
  const auto stand_at = [&](std::string_view vector) {
    w.line("int i{} = {} * {};", axis, vector, kLanes);
    w.declare_lanes();
  };
  StepValues folds;
  for (int i = 0; i < std::ssize(steps); ++i) {
    if (steps[i].kind != Step::Kind::fold) continue;
    const Op combiner = steps[i].op;
    const std::string by_lane = team.fold(combiner, [&] {
      stand_at("term");
      std::string value = write_step(w, steps[i].arguments[0], folds);
      if (w.extent(axis) % kLanes == 0) return value;
      return fmt::format("mix({}, {}, equal(lanes, i{} + ivec4(0, 1, 2, 3)))",
                         vector_literal(DType::f32, identity_of(combiner, DType::f32)), value, axis);
    });
    const std::string pairs = w.let("vec4", combined(combiner, by_lane + ".xyxy", by_lane + ".zwzw"));
    folds[i] = w.let("vec4", combined(combiner, pairs + ".xxxx", pairs + ".yyyy"));
  }
  if (w.stride(kOutputOperand, axis) == 0) {
    w.line("if (leads) {{");
    stand_at("0");
  } else {
    w.line("if (!is_real) return;");
    team.begin_each_term();
    stand_at("term");
  }
  w.store(write_step(w, static_cast<int>(steps.size()) - 1, folds));
  w.line("}}");
  return std::move(w).finish(team.groups());
}

}  // namespace

Shader write_shader(const Kernel& kernel, std::span<const Place> places) {
  const ShaderWriter writer(kernel, places);
  return std::visit(Overloaded{
                        [&](const Map&) { return write_map(writer); },
                        [&](const Rows&) { return write_rows(writer); },
                        [&](const Reduction& reduction) { return write_reduction(writer, reduction); },
                        [&](const Stencil& stencil) {
                          return stencil.kind == Stencil::Kind::contraction ? write_contraction(writer, stencil)
                                                                            : write_window(writer, stencil);
                        },
                        [](const auto& /*other*/) -> Shader { internal_error("not a kernel of a device plan"); },
                    },
                    kernel.core);
}

}  // namespace kiln::vulkan
