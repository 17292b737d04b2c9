#include "import/tosa/lowerer.h"

#include "import/common/constants.h"
#include "support/text.h"

namespace kiln::tosa {
namespace {

void refuse_fp8(const Block& block, const Operator& op) {
  for (const TensorIds* ids : {&op.inputs, &op.outputs}) {
    for (const TensorId id : *ids) {
      const Element element = block.tensors[id].element;
      if (element != Element::fp8e4m3 && element != Element::fp8e5m2) continue;
      unsupported("{} is {}, which cannot be compiled; export the graph with fp16 in its place",
                  quote(block.tensors[id].name), name_of(element));
    }
  }
}

}  // namespace

Type type_of(const TensorInfo& tensor) { return {storage_of(tensor.element), to_shape(tensor.shape)}; }

DType unsigned_of(DType dtype) {
  switch (dtype) {
    case DType::i8: return DType::u8;
    case DType::i16: return DType::u16;
    case DType::i32: return DType::u32;
    default: return dtype;
  }
}

Values Call::stored_inputs() {
  Values values;
  for (size_t i = 0; i < op.inputs.size(); ++i) values.push_back(stored_input(i));
  return values;
}

Value Call::input(size_t index) {
  return is_float(input_info(index).element) ? cast(raw_input(index), DType::f32) : stored_input(index);
}

std::optional<Ints> Call::known_integers(size_t index) {
  const std::optional<Tensor> known = evaluate_constant(graph(), stored_input(index));
  return known ? std::optional(known->integers()) : std::nullopt;
}

Ints Call::shape_input(size_t index) {
  std::optional<Ints> known = known_integers(index);
  if (!known)
    unsupported("its operand {} is not a constant; export the graph with fixed shapes", quote(input_info(index).name));
  return *std::move(known);
}

void Call::set_raw_output(Value value, size_t index) {
  const TensorInfo& stored = output_info(index);
  require(shape(value) == to_shape(stored.shape), "it gives {}, but its result {} is {}", kiln::to_string(type(value)),
          quote(stored.name), to_string(stored));
  if (graph().name(value).empty()) graph().set_name(value, stored.name);
  values_[op.outputs[index]] = value;
}

void Lowerer::lower(const Builder& builder, const Block& block, const Operator& op, Values& values) {
  if (op.opcode == Opcode::stand_in) unsupported("{}", op.attributes.implementation);
  if (const auto refusal = refusals_.find(op.provenance[0]); refusal != refusals_.end())
    unsupported("{}", refusal->second);
  refuse_fp8(block, op);
  Call call(builder, *this, block, op, values);
  for (const auto family :
       {lower_elementwise, lower_quantization, lower_window, lower_reduction, lower_movement, lower_control}) {
    if (family(call)) return;
  }
  internal_error("a TOSA operator has no lowering");
}

Values Lowerer::lower_block(const Builder& builder, const Block& block, const Values& arguments) {
  Builder b = builder;
  Values values(block.tensors.size());
  for (size_t i = 0; i < arguments.size(); ++i) values[block.inputs[i]] = arguments[i];
  for (const Operator& op : block.operators) {
    b.set_provenance(op.provenance);
    if (op.opcode == Opcode::constant || op.opcode == Opcode::const_shape) {
      const std::optional<Tensor>& data = block.tensors[op.outputs[0]].data;
      if (!data) internal_error("a valid constant has no data");
      values[op.outputs[0]] = b.constant(*data);
      continue;
    }
    const int64_t source = op.provenance[0];
    try {
      lower(b, block, op, values);
    } catch (const Unsupported& reason) {
      if (blocked_.insert(source).second) result_.blockers.push_back({source, reason.what()});
      // Stand-ins of the stored types let the operators after it be checked.
      for (const TensorId id : op.outputs) {
        values[id] = b.emit(Op::read_state, {}, StateAttrs{block.tensors[id].name, type_of(block.tensors[id])});
      }
    } catch (const Error& error) {
      fail("{}: {}", describe(result_.module.sources[source]), error.what());
    }
  }
  Values results;
  for (const TensorId id : block.outputs) results.push_back(values[id]);
  return results;
}

}  // namespace kiln::tosa
