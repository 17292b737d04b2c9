#include "kernel/kernel.h"

#include <algorithm>

#include "support/overloaded.h"
#include "support/text.h"

namespace kiln {
namespace {

constexpr double kTypicalSymbol = 224;

std::string to_string(const Step& step) {
  const std::string arguments = join(step.arguments, ",", [](int argument) { return fmt::format("${}", argument); });
  const std::string_view dtype = name_of(step.dtype);
  switch (step.kind) {
    case Step::Kind::accumulator: return fmt::format("accumulator:{}", dtype);
    case Step::Kind::literal: return fmt::format("{}:{}", step.number, dtype);
    case Step::Kind::load: return fmt::format("#{}", step.operand);
    case Step::Kind::gather:
      return fmt::format("#{}[{}*{} below {}]", step.operand, arguments, step.stride.to_string(),
                         step.index_limit.to_string());
    case Step::Kind::fold: return fmt::format("fold_{}({}):{}", name_of(step.op), arguments, dtype);
    case Step::Kind::apply: break;
  }
  const std::string variant =
      step.op == Op::rescale
          ? fmt::format("[{} {}]", enum_names(step.rounding)[static_cast<size_t>(step.rounding)], step.highest_shift)
          : "";
  return fmt::format("{}{}{}({}):{}", name_of(step.op), variant, step.fits ? "[fits]" : "", arguments, dtype);
}

std::string to_string(const WindowAxis& axis) {
  return fmt::format("(input {}*{}, taps {}, stride {}, dilation {}, pad {})", axis.input_extent.to_string(),
                     axis.input_stride.to_string(), axis.taps, axis.stride, axis.dilation, axis.pad.to_string());
}

std::string to_string(const WinogradAxis& axis) {
  return fmt::format("({} tiles of {}, taps {}, pad {})", axis.tiles.to_string(), axis.outputs, axis.taps,
                     axis.pad.to_string());
}

std::string core_text(const Kernel& kernel) {
  return std::visit(Overloaded{
                        [](const Map&) { return std::string(); },
                        [](const Rows&) { return std::string(); },
                        [](const Chain& core) { return kiln::to_string(core); },
                        [](const WinogradTransform& core) {
                          return fmt::format(" y{} x{} tiles*{} planes*{}{}", to_string(core.axes[0]),
                                             to_string(core.axes[1]), core.tile_stride.to_string(),
                                             core.plane_stride.to_string(), core.biased ? " biased" : "");
                        },
                        [](const Reduction& core) {
                          return fmt::format(" {} over {}*{}", name_of(core.combiner), kiln::to_string(core.extents),
                                             kiln::to_string(core.strides));
                        },
                        [](const Stencil& core) {
                          return fmt::format(" y{} x{} depth {}*{} by {}, weights less {}{}", to_string(core.vertical),
                                             to_string(core.horizontal), core.depth.to_string(),
                                             core.depth_stride.to_string(), core.group, core.weight_zero_point,
                                             core.biased ? " biased" : "");
                        },
                    },
                    kernel.core);
}

}  // namespace

Dim product(std::span<const Dim> factors) { return element_count({factors.begin(), factors.end()}); }

Shape dense_strides(std::span<const Dim> extents) {
  Shape strides(extents.size(), 1);
  for (size_t axis = extents.size(); axis > 1; --axis) strides[axis - 2] = strides[axis - 1] * extents[axis - 1];
  return strides;
}

double typical(Dim dim) { return dim.range({}, {kTypicalSymbol, kTypicalSymbol}).high; }

bool is_costly(const Step& step) {
  constexpr Op kCostly[] = {Op::exp, Op::log, Op::sin, Op::cos, Op::tanh, Op::sigmoid, Op::erf, Op::pow};
  return step.kind == Step::Kind::apply && std::ranges::count(kCostly, step.op) > 0;
}

std::string_view family_name(const Kernel& kernel) {
  if (const auto* chain = std::get_if<Chain>(&kernel.core)) return chain->name;
  if (const auto* transform = std::get_if<WinogradTransform>(&kernel.core))
    return transform->to_planes ? "to_planes" : "from_planes";
  if (std::holds_alternative<Rows>(kernel.core)) return "rows";
  if (std::holds_alternative<Map>(kernel.core)) return "map";
  if (std::holds_alternative<Reduction>(kernel.core)) return "reduce";
  constexpr std::string_view kStencilNames[] = {"contraction", "depthwise", "sum_pool", "max_pool"};
  return kStencilNames[static_cast<size_t>(std::get<Stencil>(kernel.core).kind)];
}

Dim operation_count(const Kernel& kernel) {
  const Overloaded per_element{
      [&](const auto& /*steps_alone*/) -> Dim {
        return std::ranges::count(kernel.steps, Step::Kind::apply, &Step::kind);
      },
      [](const Reduction& reduction) { return product(reduction.extents); },
      [](const Stencil& stencil) { return stencil.filter_size() * (stencil.weighted() ? 2 : 1); },
  };
  return product(kernel.extents) * std::visit(per_element, kernel.core);
}

Shape take_arguments(Kernel& kernel) {
  Shape arguments;
  const auto take = [&](Dim& dim) {
    if (dim.is_constant()) return;
    const auto index = std::ranges::find(arguments, dim) - arguments.begin();
    if (index == std::ssize(arguments)) arguments.push_back(dim);
    dim = argument_symbol(index);
  };
  std::ranges::for_each(kernel.extents, take);
  for (Operand& operand : kernel.operands) std::ranges::for_each(operand.strides, take);
  for (Step& step : kernel.steps) {
    take(step.stride);
    take(step.index_limit);
  }
  if (auto* reduction = std::get_if<Reduction>(&kernel.core)) {
    std::ranges::for_each(reduction->extents, take);
    std::ranges::for_each(reduction->strides, take);
  } else if (auto* stencil = std::get_if<Stencil>(&kernel.core)) {
    for (WindowAxis* axis : {&stencil->vertical, &stencil->horizontal}) {
      for (Dim* dim : {&axis->input_extent, &axis->input_stride, &axis->pad}) take(*dim);
    }
    take(stencil->depth);
    take(stencil->depth_stride);
  } else if (auto* transform = std::get_if<WinogradTransform>(&kernel.core)) {
    for (WinogradAxis& axis : transform->axes) {
      take(axis.pad);
      take(axis.tiles);
    }
    take(transform->plane_stride);
  }
  return arguments;
}

Dim argument_symbol(size_t index) { return Dim::symbol(fmt::format("a{}", index)); }

int argument_index(std::string_view symbol) { return std::stoi(std::string(symbol.substr(1))); }

std::string to_string(const Kernel& kernel) {
  const std::string operands = join(kernel.operands, " ", [](const Operand& operand) {
    return std::string(name_of(operand.dtype)) + "*" + to_string(operand.strides);
  });
  const std::string steps = join(kernel.steps, " ", [](const Step& step) { return to_string(step); });
  return fmt::format("{} {}{}; operands {}; steps {}", family_name(kernel), to_string(kernel.extents),
                     core_text(kernel), operands, steps);
}

}  // namespace kiln
