// Branches, loops and variables.
//
// Arm's reference model takes one write of a variable, in the main block, and orders operators only by the tensors
// between them. So a variable's value travels as a tensor, into regions too, and only the last one is written.

#include <algorithm>

#include "tosa/legalize/translator.h"

namespace kiln::tosa {
namespace {

struct Access {
  StateAttrs variable;
  bool is_written = false;
  bool is_written_by_condition = false;  ///< Of a loop, which has no result to carry the value out.
};

/// An importer's stand-in for a `missing` source looks like a read, but of no variable.
void collect_accesses(const Node& node, bool in_condition, const std::set<int64_t>& missing,
                      std::map<std::string, Access>& accesses) {
  if (std::ranges::any_of(node.provenance, [&](int64_t source) { return missing.contains(source); })) return;
  if (const auto* variable = std::get_if<StateAttrs>(&node.attributes)) {
    Access& access = accesses.emplace(variable->name, Access{*variable}).first->second;
    access.is_written |= node.op == Op::write_state;
    access.is_written_by_condition |= node.op == Op::write_state && in_condition;
  }
  for (size_t i = 0; i < node.regions.size(); ++i) {
    for (const Node& inner : node.regions[i].nodes())
      collect_accesses(inner, in_condition || (node.op != Op::if_else && i == 0), missing, accesses);
  }
}

}  // namespace

Block Translator::translate_region(const std::vector<StateAttrs>& carried, bool is_condition) && {
  for (const Value input : graph_.inputs())
    define_native(input, block().inputs.emplace_back(declare({native_form(dtype(input)).first, extents(input)})));
  for (const auto& [name, type] : carried) {
    carried_.insert(name);
    written_[name] = block().inputs.emplace_back(declare({native_form(type.dtype).first, type.extents()}));
  }
  translate_nodes();
  for (const Value output : graph_.outputs()) block().outputs.push_back(native(output));
  if (!is_condition) {
    for (const StateAttrs& variable : carried) block().outputs.push_back(written_.at(variable.name));
  }
  return finish();
}

void Translator::translate_control(const Node& node) {
  Operator op{node.op == Op::if_else ? Opcode::cond_if : Opcode::while_loop};
  for (const Value input : node.inputs) op.inputs.push_back(native(input));
  std::map<std::string, Access> accesses;
  collect_accesses(node, false, translation_.missing, accesses);
  std::vector<StateAttrs> carried;
  for (const auto& [name, access] : accesses) {
    if (access.is_written_by_condition) {
      written_.erase(name);
    } else {
      carried.push_back(access.variable);
      op.inputs.push_back(read_variable(access.variable));
    }
  }
  for (const kiln::Graph& region : node.regions) {
    const bool is_condition = op.opcode == Opcode::while_loop && op.regions.empty();
    op.regions.push_back(Translator(translation_, region).translate_region(carried, is_condition));
  }
  for (const Value output : node.outputs) {
    define_native(output, op.outputs.emplace_back(declare({native_form(dtype(output)).first, extents(output)})));
    known_[output.id].approximate = is_float(dtype(output));
  }
  TensorIds values;
  for (const auto& [name, type] : carried)
    op.outputs.push_back(values.emplace_back(declare({native_form(type.dtype).first, type.extents()})));
  add(std::move(op));
  for (size_t i = 0; i < carried.size(); ++i) {
    if (accesses.at(carried[i].name).is_written) write_variable(carried[i], values[i]);
  }
}

void Translator::translate_state(const Node& node) {
  const auto& variable = node.attrs<StateAttrs>();
  if (node.op == Op::write_state) return write_variable(variable, native(node.inputs[0]));
  define_native(node.output(), read_variable(variable));
}

/// Variables hold only int8 and floats, so a wider integer is kept as its bytes, one plane after another.
TensorInfo Translator::declare_variable(const StateAttrs& variable) {
  const auto& [name, type] = variable;
  const auto [stored, offset] = native_form(type.dtype);
  if (const std::optional<std::string> reason = why_not_a_tensor(type)) throw Unsupported(*reason);
  if (is_integer(type.dtype) && !lies_in(range_of(type.dtype), range_of(DType::i32)))
    unsupported("TOSA has no {} variables; export the model with int32 ones", name_of(type.dtype));
  const bool in_planes = !is_float(stored) && stored != Element::int8;
  const int64_t planes = size_of(type.dtype);
  const int64_t count = product(type.extents());
  TensorInfo kept{in_planes ? Element::int8 : stored, in_planes ? Ints{planes, count} : type.extents(), {}, name};

  if (const auto first_use = translation_.undeclared.extract(name)) {
    const Tensor& initial = first_use.mapped()->initial;
    Ints bytes;
    for (int64_t i = 0; !is_float(stored) && i < planes * count; ++i)
      bytes.push_back(static_cast<int8_t>((initial.integer(i % count) - offset) >> (8 * (i / count))));
    translation_.result.graph.variables.emplace_back(kept).data =
        is_float(stored) ? initial : Tensor::of_integers(DType::i8, kept.shape, bytes);
  }
  return kept;
}

TensorId Translator::read_variable(const StateAttrs& variable) {
  if (const auto earlier = written_.find(variable.name); earlier != written_.end()) return earlier->second;
  const TensorInfo kept = declare_variable(variable);
  const Element stored = native_form(variable.type.dtype).first;
  const TensorId value = emit(Opcode::variable_read, {}, kept.element, kept.shape, {.name = variable.name});
  return kept.element == stored ? value : reshape(cast(join_bytes(value), stored), variable.type.extents());
}

void Translator::write_variable(const StateAttrs& variable, TensorId value) {
  const TensorInfo kept = declare_variable(variable);
  const bool is_first = written_.insert_or_assign(variable.name, value).second;
  if (carried_.contains(variable.name)) return;
  if (!is_first) {
    std::vector<Operator>& operators = block().operators;
    const auto superseded = std::find_if(operators.rbegin(), operators.rend(), [&](const Operator& op) {
      return op.opcode == Opcode::variable_write && op.attributes.name == variable.name;
    });
    operators.erase(std::prev(superseded.base()));
  }
  if (kept.element != element(value)) value = split_into_bytes(reshape(value, {1, kept.shape[1]}), kept.shape[0]);
  add({Opcode::variable_write, {value}, {}, {.name = variable.name}});
}

}  // namespace kiln::tosa
