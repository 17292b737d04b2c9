// Branches, loops, variables and the user's own operators.

#include "import/common/control_flow.h"
#include "import/tosa/lowerer.h"
#include "support/text.h"

namespace kiln::tosa {
namespace {

/// Its results are signed, so that all paths agree on their types.
Values lower_region(Call& call, size_t index, Builder& b, const Values& arguments) {
  const Block& region = call.op.regions[index];
  Values results = call.lowerer.lower_block(b, region, arguments);
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = b.cast(results[i], storage_of(region.tensors[region.outputs[i]].element));
  }
  return results;
}

void lower_branch(Call& call) {
  const auto region = [&](size_t index) {
    return [&call, index](Builder& b, const Values& arguments) { return lower_region(call, index, b, arguments); };
  };
  const Values operands = call.stored_inputs();
  const Values results = branch(call, operands[0], {operands.begin() + 1, operands.end()}, region(0), region(1));
  for (size_t i = 0; i < results.size(); ++i) call.set_output(results[i], i);
}

/// A TOSA loop carries all that it reads. What its body only hands on, such as weights, is kept fixed here.
void lower_loop(Call& call) {
  const Block& body = call.op.regions[1];
  Values values = call.stored_inputs();
  std::vector<size_t> changing;
  std::vector<size_t> unchanged;
  for (size_t i = 0; i < values.size(); ++i) (body.outputs[i] == body.inputs[i] ? unchanged : changing).push_back(i);

  const auto pick = [](const Values& all, const std::vector<size_t>& places) {
    Values picked;
    for (const size_t place : places) picked.push_back(all[place]);
    return picked;
  };
  const auto in_file_order = [&](const Values& arguments) {
    Values all(arguments.size());
    for (size_t i = 0; i < all.size(); ++i)
      all[i < changing.size() ? changing[i] : unchanged[i - changing.size()]] = arguments[i];
    return all;
  };
  const Values results = loop(
      call, pick(values, changing), pick(values, unchanged),
      [&](Builder& b, const Values& arguments) { return lower_region(call, 0, b, in_file_order(arguments)); },
      [&](Builder& b, const Values& arguments) {
        return pick(lower_region(call, 1, b, in_file_order(arguments)), changing);
      });
  for (size_t i = 0; i < results.size(); ++i) values[changing[i]] = results[i];
  for (size_t i = 0; i < values.size(); ++i) call.set_output(values[i], i);
}

void lower_custom(Call& call) {
  const std::map<std::string, std::string>& functions = call.lowerer.options().custom_functions;
  const auto function = functions.find(call.attributes.name);
  if (function == functions.end()) {
    unsupported("it is a custom operator; supply it with --custom-op {}=FUNCTION", printable(call.attributes.name));
  }
  const std::string& options = call.attributes.implementation;
  CustomAttrs custom{function->second,
                     Tensor(DType::u8, {std::ssize(options)}, Bytes::copy_of(options.data(), options.size()))};
  for (size_t i = 0; i < call.op.outputs.size(); ++i) custom.results.push_back(type_of(call.output_info(i)));
  // The last operand holds each tensor's scale and zero point, of which TOSA has none.
  Values operands = call.stored_inputs();
  operands.push_back(
      call.constant(Tensor::filled(DType::f64, {std::ssize(operands) + std::ssize(custom.results), 2}, 0)));
  const Values results = call.emit_all(Op::custom, operands, std::move(custom));
  for (size_t i = 0; i < results.size(); ++i) call.set_output(results[i], i);
}

}  // namespace

bool lower_control(Call& call) {
  const std::string& variable = call.attributes.name;
  switch (call.op.opcode) {
    case Opcode::identity: call.set_raw_output(call.raw_input(0)); break;
    case Opcode::cond_if: lower_branch(call); break;
    case Opcode::while_loop: lower_loop(call); break;
    case Opcode::custom: lower_custom(call); break;
    case Opcode::variable_read:
      call.set_output(call.emit(Op::read_state, {}, StateAttrs{variable, type_of(call.output_info())}));
      break;
    case Opcode::variable_write:
      call.emit_all(Op::write_state, {call.stored_input(0)}, StateAttrs{variable, type_of(call.input_info(0))});
      break;
    default: return false;
  }
  return true;
}

}  // namespace kiln::tosa
