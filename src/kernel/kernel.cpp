#include "kernel/kernel.h"

#include <algorithm>

#include "support/overloaded.h"
#include "support/text.h"

namespace kiln {
namespace {

std::string to_string(const Step& step) {
  const std::string arguments = join(step.arguments, ",", [](int argument) { return fmt::format("${}", argument); });
  const std::string_view dtype = name_of(step.dtype);
  switch (step.kind) {
    case Step::Kind::accumulator: return fmt::format("accumulator:{}", dtype);
    case Step::Kind::literal: return fmt::format("{}:{}", step.number, dtype);
    case Step::Kind::load: return fmt::format("#{}", step.operand);
    case Step::Kind::gather:
      return fmt::format("#{}[{}*{} below {}]", step.operand, arguments, step.stride, step.index_limit);
    case Step::Kind::apply: break;
  }
  const std::string variant =
      step.op == Op::rescale
          ? fmt::format("[{} {}]", enum_names(step.rounding)[static_cast<size_t>(step.rounding)], step.highest_shift)
          : "";
  return fmt::format("{}{}({}):{}", name_of(step.op), variant, arguments, dtype);
}

std::string to_string(const WindowAxis& axis) {
  return fmt::format("(input {}*{}, taps {}, stride {}, dilation {}, pad {})", axis.input_extent, axis.input_stride,
                     axis.taps, axis.stride, axis.dilation, axis.pad);
}

std::string core_text(const Kernel& kernel) {
  return std::visit(Overloaded{
                        [](const Map&) { return std::string(); },
                        [](const Reduction& core) {
                          return fmt::format(" {} over {}*{}", name_of(core.combiner), kiln::to_string(core.extents),
                                             kiln::to_string(core.strides));
                        },
                        [](const Stencil& core) {
                          return fmt::format(" y{} x{} depth {}*{} by {}, weights less {}{}", to_string(core.vertical),
                                             to_string(core.horizontal), core.depth, core.depth_stride, core.group,
                                             core.weight_zero_point, core.biased ? " biased" : "");
                        },
                    },
                    kernel.core);
}

}  // namespace

std::string_view family_name(const Kernel& kernel) {
  if (std::holds_alternative<Map>(kernel.core)) return "map";
  if (std::holds_alternative<Reduction>(kernel.core)) return "reduce";
  constexpr std::string_view kStencilNames[] = {"contraction", "depthwise", "sum_pool", "max_pool"};
  return kStencilNames[static_cast<size_t>(std::get<Stencil>(kernel.core).kind)];
}

int64_t operation_count(const Kernel& kernel) {
  const Overloaded per_element{
      [&](const Map&) -> int64_t { return std::ranges::count(kernel.steps, Step::Kind::apply, &Step::kind); },
      [](const Reduction& reduction) { return product(reduction.extents); },
      [](const Stencil& stencil) { return stencil.filter_size() * (stencil.weighted() ? 2 : 1); },
  };
  return checked_mul(product(kernel.extents), std::visit(per_element, kernel.core));
}

std::string to_string(const Kernel& kernel) {
  const std::string operands = join(kernel.operands, " ", [](const Operand& operand) {
    return std::string(name_of(operand.dtype)) + "*" + to_string(operand.strides);
  });
  const std::string steps = join(kernel.steps, " ", [](const Step& step) { return to_string(step); });
  return fmt::format("{} {}{}; operands {}; steps {}", family_name(kernel), to_string(kernel.extents),
                     core_text(kernel), operands, steps);
}

}  // namespace kiln
