#include <algorithm>
#include <array>

#include "support/text.h"
#include "tosa/validate/rules.h"

namespace kiln::tosa {
namespace {

/// The first three are columns of the operator's table of types.
enum class Role : uint8_t { input, output, weight, boolean, shift, index, multiplier, shape };

enum class Form : uint8_t {
  any,
  with_axes,
  rank1,
  rank3,
  rank4,
  rank5,
  constant_list,
  constant_number,  ///< Of the shape [1].
};

struct Operand {
  std::string_view name;
  Role role;
  Form form = Form::any;
};

struct Signature {
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  bool has_accumulator = false;
};

Signature make_signature(Opcode opcode) {
  using enum Role;
  using enum Form;
  const auto x = [](Form form = any) { return Operand{"input", input, form}; };
  const auto y = [](Form form = any) { return Operand{"output", output, form}; };
  const Operand second{"second input", input};
  const Operand input_zp{"input zero point", input, constant_number};
  const Operand output_zp{"output zero point", output, constant_number};
  const Operand weight_zp{"weight zero point", weight, constant_number};
  const auto convolution = [&](Form form) {
    return Signature{
        {x(form), {"weight", weight, form}, {"bias", output, rank1}, input_zp, weight_zp}, {y(form)}, true};
  };
  switch (opcode) {
    case Opcode::avg_pool2d: return {{x(rank4), input_zp, output_zp}, {y(rank4)}, true};
    case Opcode::max_pool2d: return {{x(rank4)}, {y(rank4)}};
    case Opcode::conv2d:
    case Opcode::depthwise_conv2d:
    case Opcode::transpose_conv2d: return convolution(rank4);
    case Opcode::conv3d: return convolution(rank5);
    case Opcode::fft2d: return {{x(rank3), {"imaginary input", input, rank3}}, {y(rank3), y(rank3)}};
    case Opcode::rfft2d: return {{x(rank3)}, {y(rank3), y(rank3)}};
    case Opcode::matmul:
      return {{x(rank3), {"second input", input, rank3}, input_zp, {"second zero point", input, constant_number}},
              {y(rank3)}};
    case Opcode::mul: return {{x(), second, {"shift", shift, constant_number}}, {y()}};
    case Opcode::table: return {{x(), {"table", input, constant_list}}, {y()}};
    case Opcode::negate: return {{x(), input_zp, output_zp}, {y()}};
    case Opcode::select: return {{{"condition", boolean}, x(), second}, {y()}};
    case Opcode::pad:
      return {{x(with_axes), {"padding", shape}, {"padding value", input, constant_number}}, {y(with_axes)}};
    case Opcode::reshape: return {{x(), {"shape", shape}}, {y()}};
    case Opcode::slice: return {{x(with_axes), {"start", shape}, {"size", shape}}, {y(with_axes)}};
    case Opcode::tile: return {{x(with_axes), {"multiples", shape}}, {y(with_axes)}};
    case Opcode::gather: return {{x(rank3), {"indices", index}}, {y(rank3)}};
    case Opcode::scatter: return {{x(rank3), {"indices", index}, {"updates", input, rank3}}, {y(rank3)}};
    case Opcode::resize: return {{x(rank4), {"scale", shape}, {"offset", shape}, {"border", shape}}, {y(rank4)}};
    case Opcode::rescale:
      return {{x(), {"multiplier", multiplier, constant_list}, {"shift", shift, constant_list}, input_zp, output_zp},
              {y()}};
    case Opcode::constant:
    case Opcode::variable_read: return {{}, {{"output", input}}};
    case Opcode::const_shape: return {{}, {{"output", shape}}};
    case Opcode::variable_write: return {{x()}, {}};
    case Opcode::argmax:
    case Opcode::concat:
    case Opcode::reverse:
    case Opcode::transpose: return {{x(with_axes)}, {y()}};
    default: break;
  }
  const auto between = [&](Opcode first, Opcode last) { return opcode >= first && opcode <= last; };
  if (between(Opcode::add, Opcode::sub) || between(Opcode::equal, Opcode::greater_equal)) return {{x(), second}, {y()}};
  return {{x(between(Opcode::reduce_all, Opcode::reduce_sum) ? with_axes : any)}, {y()}};
}

const Signature& signature_of(Opcode opcode) {
  static const std::vector<Signature> kSignatures = [] {
    std::vector<Signature> all;
    for (int i = 0; i <= static_cast<int>(Opcode::const_shape); ++i)
      all.push_back(make_signature(static_cast<Opcode>(i)));
    return all;
  }();
  return kSignatures[static_cast<size_t>(opcode)];
}

bool takes_any_tensors(Opcode opcode) {
  return opcode == Opcode::custom || opcode == Opcode::cond_if || opcode == Opcode::while_loop;
}

void check_form(const Operand& operand, const TensorInfo& tensor) {
  const auto expect = [&](bool holds, std::string_view what) {
    if (!holds) fail("has {} as its {}, which must have {}", to_string(tensor), operand.name, what);
  };
  const size_t rank = tensor.shape.size();
  switch (operand.form) {
    case Form::any: return;
    case Form::with_axes: return expect(rank >= 1, "an axis");
    case Form::rank1:
    case Form::constant_list: return expect(rank == 1, "rank 1");
    case Form::rank3: return expect(rank == 3, "rank 3");
    case Form::rank4: return expect(rank == 4, "rank 4");
    case Form::rank5: return expect(rank == 5, "rank 5");
    case Form::constant_number: return expect(tensor.shape == Ints{1}, "the shape [1]");
  }
}

}  // namespace

std::optional<Types> check_operands(const Use& use) {
  const Operator& op = use.op;
  const size_t regions = op.opcode == Opcode::cond_if || op.opcode == Opcode::while_loop ? 2 : 0;
  if (op.regions.size() != regions) fail("has {}, and needs {}", counted(op.regions.size(), "region"), regions);
  require(op.opcode != Opcode::variable, "is among the operators, and belongs among the graph's variables");
  if (takes_any_tensors(op.opcode)) {
    for (const TensorIds* ids : {&op.inputs, &op.outputs}) {
      for (const TensorId id : *ids)
        require(use.block.tensors[id].element != Element::shape, "has a shape where it needs a tensor");
    }
    return std::nullopt;
  }

  const Signature& signature = signature_of(op.opcode);
  const size_t inputs = op.opcode == Opcode::concat ? std::max<size_t>(op.inputs.size(), 1) : signature.inputs.size();
  if (op.inputs.size() != inputs) fail("has {}, and needs {}", counted(op.inputs.size(), "input"), inputs);
  if (op.outputs.size() != signature.outputs.size())
    fail("has {}, and needs {}", counted(op.outputs.size(), "output"), signature.outputs.size());

  // By role. The first operand of each open one settles it.
  std::array<std::optional<Element>, 8> elements = {std::nullopt,
                                                    std::nullopt,
                                                    std::nullopt,
                                                    Element::boolean,
                                                    Element::int8,
                                                    Element::int32,
                                                    op.attributes.scale32 ? Element::int32 : Element::int16,
                                                    Element::shape};
  const auto check = [&](const Operand& operand, const TensorInfo& tensor) {
    std::optional<Element>& element = elements[static_cast<size_t>(operand.role)];
    if (!element) element = tensor.element;
    if (tensor.element != *element)
      fail("has {} as its {}, which must be {}", to_string(tensor), operand.name, name_of(*element));
    check_form(operand, tensor);
  };
  for (size_t i = 0; i < inputs; ++i) check(signature.inputs[std::min(i, signature.inputs.size() - 1)], use.input(i));
  for (size_t i = 0; i < op.outputs.size(); ++i) check(signature.outputs[i], use.output(i));

  if (!elements[0]) return std::nullopt;
  const Element input = *elements[0];
  return Types{input, elements[1].value_or(input), elements[2].value_or(input),
               signature.has_accumulator ? op.attributes.acc_type : input};
}

std::optional<std::string_view> find_run_time_operand(const Use& use) {
  if (takes_any_tensors(use.op.opcode)) return std::nullopt;
  const std::vector<Operand>& operands = signature_of(use.op.opcode).inputs;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (operands[i].form >= Form::constant_list && !use.input(i).data) return operands[i].name;
  }
  return std::nullopt;
}

}  // namespace kiln::tosa
