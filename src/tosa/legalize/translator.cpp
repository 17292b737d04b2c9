#include "tosa/legalize/translator.h"

#include <algorithm>
#include <ranges>

#include "ir/symbols.h"
#include "passes/passes.h"
#include "support/text.h"

namespace kiln::tosa {
namespace {

/// A stand-in's type does not matter, so long as it is one.
TensorInfo nearest_tensor(const Type& type, Element element) {
  TensorInfo tensor{element, {}};
  for (const Dim dim : type.shape) tensor.shape.push_back(dim.is_constant() ? std::max<int64_t>(dim.constant(), 1) : 1);
  return tensor;
}

bool has_side_effect(const Operator& op) {
  return op.opcode == Opcode::variable_write || std::ranges::any_of(op.regions, [](const Block& region) {
           return std::ranges::any_of(region.operators, has_side_effect);
         });
}

/// Keeps what the outputs and `roots` need.
Block prune(Block block, const TensorIds& roots) {
  std::vector<bool> needed(block.tensors.size());
  for (const TensorIds& tensors : {block.outputs, roots}) {
    for (const TensorId tensor : tensors) needed[tensor] = true;
  }
  // In place, since a long graph's operators are hundreds of megabytes.
  auto first_live = block.operators.end();
  for (Operator& op : std::views::reverse(block.operators)) {
    const bool stands_for_effect = op.opcode == Opcode::stand_in && op.outputs.empty();
    if (std::ranges::none_of(op.outputs, [&](TensorId tensor) { return needed[tensor]; }) && !has_side_effect(op) &&
        !stands_for_effect)
      continue;
    for (const TensorId input : op.inputs) needed[input] = true;
    if (&*--first_live != &op) *first_live = std::move(op);
  }
  block.operators.erase(block.operators.begin(), first_live);
  Block result{.operators = std::move(block.operators)};
  result.tensors.reserve(block.tensors.size());
  TensorIds renamed(block.tensors.size());
  const auto keep = [&](TensorIds& tensors) {
    for (TensorId& tensor : tensors) {
      result.tensors.push_back(std::move(block.tensors[tensor]));
      tensor = renamed[tensor] = static_cast<TensorId>(result.tensors.size() - 1);
    }
  };
  keep(result.inputs = block.inputs);
  for (Operator& op : result.operators) {
    for (TensorId& input : op.inputs) input = renamed[input];
    keep(op.outputs);
  }
  for (const TensorId output : block.outputs) result.outputs.push_back(renamed[output]);
  return result;
}

/// One for each source that left stand-ins.
void collect_obstacles(const Block& block, std::set<Provenance>& seen, std::vector<Obstacle>& obstacles) {
  for (const Operator& op : block.operators) {
    const std::string& reason = op.attributes.name;
    if (op.opcode == Opcode::stand_in && !reason.empty() &&
        (op.provenance.empty() || seen.insert(op.provenance).second))
      obstacles.push_back({op.provenance, reason});
    for (const Block& region : op.regions) collect_obstacles(region, seen, obstacles);
  }
}

/// What was made of a source before it turned out to be blocked must not count among the model's needs.
void withdraw(Block& block, const std::set<Provenance>& blocked) {
  // Its constants may serve other operators too.
  std::vector<bool> is_shared(block.tensors.size());
  for (Operator& op : std::views::reverse(block.operators)) {
    const bool is_shared_constant = op.inputs.empty() && !op.outputs.empty() && is_shared[op.outputs[0]];
    if (op.regions.empty() && !is_shared_constant && blocked.contains(op.provenance)) {
      op.opcode = Opcode::stand_in;
      for (const TensorId output : op.outputs) block.tensors[output].data.reset();
    }
    for (const TensorId input : op.inputs) is_shared[input] = is_shared[input] || op.opcode != Opcode::stand_in;
    for (Block& region : op.regions) withdraw(region, blocked);
  }
}

}  // namespace

std::optional<std::string> why_not_a_tensor(const Type& type, bool is_the_models) {
  if (!is_static(type.shape)) {
    return fmt::format(
        "the shape {} is known only at run time, and TOSA 1.0 needs it beforehand; fix the inputs' shapes "
        "with --shape or --dim, and pad what depends on data",
        kiln::to_string(type.shape));
  }
  if (element_count(type.shape) == 0)
    return fmt::format("TOSA has no empty tensors, such as {}; remove it from the model", kiln::to_string(type));
  if (type.dtype == DType::f64 && is_the_models) return "TOSA has no float64; convert the model to float32";
  return std::nullopt;
}

Translator::Translator(Translation& translation, const kiln::Graph& graph)
    : translation_(translation),
      graph_(graph),
      known_(graph.value_count()),
      ranges_(graph.value_count()),
      index_bounds_(index_bounds(graph)) {
  const std::vector<int> uses = graph.use_counts();
  for (const Node& node : graph.nodes()) {
    for (const Value input : node.inputs) known_[input.id].sole_reader = uses[input.id] == 1 ? &node : nullptr;
  }
  for (const Value input : graph.inputs()) ranges_[input.id] = range_of(dtype(input));
}

Block Translator::translate_function(const Function& function) && {
  for (size_t i = 0; i < function.inputs.size(); ++i) admit(function.inputs[i], graph_.inputs()[i]);
  translate_nodes();
  for (size_t i = 0; i < function.outputs.size(); ++i)
    block().outputs.push_back(deliver(function.outputs[i], graph_.outputs()[i]));
  return finish();
}

Block Translator::finish() {
  // An importer's stand-in does not read its operands, so nothing would keep the operators before it in the report.
  TensorIds roots;
  for (uint32_t id = 0; id < known_.size() && !translation_.missing.empty(); ++id) {
    if (!graph_.name({id}).empty() && known_[id].held.tensor >= 0)
      roots.push_back(known_[id].native.value_or(known_[id].held.tensor));
  }
  return prune(std::move(block()), roots);
}

void Translator::admit(const Port& port, Value input) {
  const Type& type = graph_.type(input);
  const auto [stored, offset] = native_form(type.dtype);
  TensorInfo tensor = nearest_tensor(type, stored);
  tensor.name = port.name;
  TensorId value = block().inputs.emplace_back(declare(tensor));
  ports_.insert(value);
  std::optional<std::string> reason = why_not_a_tensor(type);
  if (!reason && is_integer(type.dtype) && !lies_in(range_of(type.dtype), range_of(DType::i32)))
    reason = fmt::format("TOSA has no {}; export the model with an int32 input", name_of(type.dtype));
  if (reason) {
    translation_.result.obstacles.push_back({{}, fmt::format("the input {}: {}", quote(port.name), *reason)});
  } else if (offset != 0) {
    value = rescale({value, offset, {1 << 30}, {30}, {.input_unsigned = true}}, stored);
  }
  define_native(input, value);
}

TensorId Translator::deliver(const Port& port, Value output) {
  const Node* producer = graph_.producer(output);
  set_provenance(producer != nullptr ? producer->provenance : Provenance{});
  const auto [stored, offset] = native_form(dtype(output));
  TensorId tensor = known_[output.id].held.tensor;
  try {
    if (const std::optional<std::string> reason = why_not_a_tensor(graph_.type(output))) throw Unsupported(*reason);
    tensor = native(output);
    if (offset != 0) tensor = rescale({tensor, 0, {1 << 30}, {30}, {.output_unsigned = true}}, stored, offset);
    if (stored == Element::int32 && dtype(output) != DType::i32) {
      translation_.result.notes.push_back(
          fmt::format("the output {} is int32, not {}, which TOSA lacks; all its values fit", quote(port.name),
                      name_of(dtype(output))));
    }
  } catch (const Unsupported& refusal) {
    // Whatever made the value has said so already, unless it is a constant.
    if (tensor < 0) {
      const TensorInfo nearest = nearest_tensor(graph_.type(output), stored);
      tensor = emit(Opcode::stand_in, {}, stored, nearest.shape,
                    {.name = fmt::format("the output {}: {}", quote(port.name), refusal.what())});
    }
  }
  // A tensor has one name.
  if (ports_.contains(tensor)) tensor = map(Opcode::identity, {tensor});
  ports_.insert(tensor);
  block().tensors[tensor].name = port.name;
  return tensor;
}

void Translator::translate_nodes() {
  for (const Node& node : graph_.nodes()) {
    // It may have been emitted with an earlier node.
    if (!node.outputs.empty() && known_[node.output().id].held.tensor >= 0) continue;
    set_provenance(node.provenance);
    for (const Value output : node.outputs) {
      ranges_[output.id] = range_of(dtype(output));
      const auto is_approximate = [&](Value input) { return known_[input.id].approximate; };
      known_[output.id].approximate =
          dtype(output) == DType::f64 || (is_float(dtype(output)) && std::ranges::any_of(node.inputs, is_approximate));
    }
    if (std::ranges::any_of(node.provenance, [&](int64_t source) { return translation_.missing.contains(source); })) {
      stand_in(node, "");
      continue;
    }
    try {
      translate(node);
    } catch (const Unsupported& refusal) {
      stand_in(node, refusal.what());
    }
  }
}

void Translator::translate(const Node& node) {
  // TOSA leaves undefined what the IR checks at run time.
  if (node.op == Op::require || node.op == Op::require_extents || node.op == Op::bind_extents) return;
  Symbols symbols;
  if (node.regions.empty()) collect_symbols(graph_, node, symbols);
  for (const Value input : node.inputs) collect_symbols(graph_.type(input).shape, symbols);
  if (symbols.empty() && !node.outputs.empty() && node.regions.empty()) {
    const Interval range = unwrapped_range(graph_, node, ranges_);
    may_wrap_ = !lies_in(range, ranges_[node.output().id]);
    Interval& known = ranges_[node.output().id];
    if (!may_wrap_) known = range;
    const double bound = index_bounds_[node.output().id];
    if (!lies_in(known, range_of(DType::i32)))
      known = {std::clamp(known.low, -bound, bound), std::clamp(known.high, -bound, bound)};
  }
  if (node.op == Op::constant) return;
  for (const Value output : node.outputs) {
    if (const std::optional<std::string> reason = why_not_a_tensor(graph_.type(output), !graph_.name(output).empty()))
      throw Unsupported(*reason);
  }
  if (!symbols.empty()) {
    unsupported(
        "its sizes are known only at run time, and TOSA 1.0 needs them beforehand; fix the inputs' shapes with "
        "--shape or --dim, and make its sizes constants");
  }
  if (!fold_quantized(node) && !fold_split_contraction(node)) translate_supported(node);
  for (const Value output : node.outputs) {
    // What it takes to store a source's result is that source's work, not its reader's.
    if (!graph_.name(output).empty() && element(known_[output.id].held.tensor) != Element::int48) native(output);
  }
}

void Translator::translate_supported(const Node& node) {
  switch (family_of(node.op)) {
    case Family::elementwise: return translate_elementwise(node);
    case Family::contraction: return translate_contraction(node, node.inputs, node.output());
    case Family::pool: return translate_pool(node);
    case Family::reduction: return translate_reduction(node);
    case Family::routine: return translate_routine(node);
    case Family::control: return translate_control(node);
    case Family::state: return translate_state(node);
    case Family::composite: return node.op == Op::resize ? translate_resize(node) : translate_pool(node);
    default: return translate_movement(node);
  }
}

void Translator::stand_in(const Node& node, const std::string& reason) {
  Operator op{.opcode = Opcode::stand_in, .attributes = {.name = reason}};
  for (const Value input : node.inputs) {
    const Known& operand = known_[input.id];
    if (operand.held.tensor >= 0) op.inputs.push_back(operand.native.value_or(operand.held.tensor));
  }
  for (const Value output : node.outputs) {
    Known& known = known_[output.id];
    known.wide = known.native = std::nullopt;
    define_native(output, op.outputs.emplace_back(
                              declare(nearest_tensor(graph_.type(output), native_form(dtype(output)).first))));
  }
  add(std::move(op));
}

void Translator::note_inexact(std::string reason) {
  if (translation_.noted_inexact.insert(provenance()).second)
    translation_.result.inexact.push_back({provenance(), 1, std::move(reason)});
}

Legalized legalize(const Module& module, const std::set<int64_t>& missing) {
  const Function& function = module.functions.front();
  const kiln::Graph graph =
      fold_constants(expand(gather_run_time_slices(missing.empty() ? remove_dead_code(function.body) : function.body)));
  Translation translation{module, missing};
  for (const StateVariable& variable : module.state) translation.undeclared.emplace(variable.name, &variable);
  Legalized& result = translation.result;
  result.graph.main = Translator(translation, graph).translate_function(function);
  std::set<Provenance> seen;
  collect_obstacles(result.graph.main, seen, result.obstacles);
  withdraw(result.graph.main, seen);
  return std::move(result);
}

}  // namespace kiln::tosa
