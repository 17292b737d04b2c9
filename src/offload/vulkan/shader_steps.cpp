#include "offload/vulkan/shader_steps.h"

#include "support/text.h"

namespace kiln::vulkan {
namespace {

std::string applied(const Step& step, const std::vector<std::string>& x) {
  const auto call = [&](std::string_view function) { return fmt::format("{}({})", function, join(x, ", ")); };
  if (step.dtype == DType::boolean && (step.op == Op::max || step.op == Op::min))
    return fmt::format("bvec4(ivec4({}) {} ivec4({}))", x[0], step.op == Op::max ? '|' : '&', x[1]);
  switch (step.op) {
    case Op::abs:
    case Op::floor:
    case Op::ceil:
    case Op::equal: return call(name_of(step.op));
    case Op::round: return call("roundEven");
    case Op::less: return call("lessThan");
    case Op::less_equal: return call("lessThanEqual");
    case Op::cast: return call(vector_type(step.dtype));
    case Op::neg: return "-" + x[0];
    case Op::sub: return x[0] + " - " + x[1];
    case Op::add:
    case Op::mul: return combined(step.op, x[0], x[1]);
    case Op::select: return fmt::format("mix({}, {}, {})", x[2], x[1], x[0]);
    default: return call(fmt::format("kiln_{}", name_of(step.op)));
  }
}

std::string gathered(ShaderWriter& w, const Step& step, const std::string& indices) {
  const int64_t stride = step.stride.constant();
  const int operand = step.operand;
  const Step& source = w.kernel().steps[step.arguments[0]];
  if (w.stride(source.operand, w.last_axis()) == 0)
    return w.load(operand, fmt::format("{} + {}.x * {}", w.address(operand), indices, stride), {stride});
  const std::string each = w.let("ivec4", fmt::format("{} + lanes * {} + {} * {}", w.address(operand),
                                                      w.stride(operand, w.last_axis()), indices, stride));
  const auto lane = [&](int64_t index) { return w.element(operand, fmt::format("{}[{}]", each, index)); };
  return w.let(vector_type(step.dtype), fmt::format("{}({})", vector_type(step.dtype), join(iota(kLanes), ", ", lane)));
}

const std::string& value_of(ShaderWriter& w, int index, StepValues& known) {
  if (const auto found = known.find(index); found != known.end()) return found->second;
  const Step& step = w.kernel().steps[index];
  std::vector<std::string> arguments;
  for (const int argument : step.arguments) arguments.push_back(value_of(w, argument, known));
  switch (step.kind) {
    case Step::Kind::literal: return known[index] = vector_literal(step.dtype, step.number);
    case Step::Kind::load: return known[index] = w.load(step.operand);
    case Step::Kind::gather: return known[index] = gathered(w, step, arguments[0]);
    case Step::Kind::apply: return known[index] = w.let(vector_type(step.dtype), applied(step, arguments));
    default: internal_error("a step is out of its place");
  }
}

}  // namespace

std::string write_step(ShaderWriter& writer, int step, StepValues known) { return value_of(writer, step, known); }

void write_epilogue(ShaderWriter& writer, const std::string& accumulator) {
  const std::vector<Step>& steps = writer.kernel().steps;
  const auto* stencil = std::get_if<Stencil>(&writer.kernel().core);
  const std::string sums = stencil != nullptr && stencil->biased
                               ? writer.let("vec4", accumulator + " + " + writer.load(kBiasOperand))
                               : accumulator;
  StepValues known;
  for (int i = 0; i < std::ssize(steps); ++i) {
    if (steps[i].kind == Step::Kind::accumulator) known[i] = sums;
  }
  writer.store(value_of(writer, static_cast<int>(steps.size()) - 1, known));
}

std::string combined(Op combiner, const std::string& a, const std::string& b) {
  if (combiner == Op::add || combiner == Op::mul) return fmt::format("{} {} {}", a, combiner == Op::add ? '+' : '*', b);
  return fmt::format("kiln_{}({}, {})", name_of(combiner), a, b);
}

}  // namespace kiln::vulkan
