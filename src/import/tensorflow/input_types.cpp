#include "import/tensorflow/input_types.h"

#include "import/tensorflow/hints.h"
#include "import/tensorflow/translator.h"
#include "ir/infer.h"
#include "support/text.h"

namespace kiln::tensorflow {
namespace {

/// Up to this version of the format, a placeholder's empty shape meant an unknown one.
constexpr int64_t kLastVersionWithoutScalars = 21;

/// Translates what comes before a cut, with stand-ins for the placeholders, to see what comes out.
std::optional<InputType> type_before_cut(const Model& model, const Body& whole, Edge edge) {
  Graph graph;
  Builder b(graph);
  Item item;
  try {
    const Body body = upstream_of(whole, edge);
    Translator translator(model, whole);
    translator.uses_stand_ins = true;
    item = translator.run_outermost(b, body, {})[0];
  } catch (const Error&) {
    return std::nullopt;  // What is cut off need not be sound.
  }
  require(std::holds_alternative<Operand>(item) || std::holds_alternative<Missing>(item),
          "it is a list or a variable's handle; cut the graph at a tensor");
  const auto* missing = std::get_if<Missing>(&item);
  const std::optional<Operand> operand = missing != nullptr ? missing->stand_in : std::get<Operand>(item);
  if (!operand) return std::nullopt;
  InputType type{b.dtype(operand->value), b.shape(operand->value), operand->is_complex};
  if (type.is_complex) type.shape.pop_back();
  for (Dim& dim : type.shape) dim = dim.is_constant() ? dim : -1;
  return type;
}

}  // namespace

InputType find_input_type(const Model& model, const Body& whole, const SelectedTensor& input) {
  const NodeDef& node = *whole.steps[input.edge.step].node;
  const bool is_placeholder = node.op.starts_with("Placeholder");
  require(!is_placeholder || input.edge.port == 0, "a placeholder has only one result");
  PartialShape stated = input.stated.has_rank ? input.stated : stated_shape(node, input.edge.port);
  std::optional<InputType> type = is_placeholder ? std::nullopt : type_before_cut(model, whole, input.edge);
  if (!type) {
    std::optional<DataType> element = stated_type(node, input.edge.port);
    if (!element) element = type_from_users(whole, input.edge).value_or(DataType::float32);
    if (!storage_of(*element))
      unsupported("a compiled model cannot take {} values; cut the graph at a later tensor", name_of(*element));
    type = {*storage_of(*element), to_shape(stated.extents), is_complex(*element)};
  } else if (!stated.has_rank || stated.extents.size() != type->shape.size()) {
    stated = {true, Ints(type->shape.size(), -1)};
  }
  const bool may_be_unknown = is_placeholder && model.graph.producer <= kLastVersionWithoutScalars;
  const bool has_rank = stated.has_rank && !(may_be_unknown && stated.extents.empty());
  if (input.given) {
    require(!has_rank || input.given->size() == type->shape.size(),
            "the shape {} must have as many axes as the model's, {}", to_string(*input.given), to_string(type->shape));
    type->shape = *input.given;
  } else if (!has_rank) {
    const std::optional<int64_t> rank = rank_from_users(whole, input.edge);
    require((rank && *rank <= kMaxRank) || stated.has_rank,
            "the model does not say how many axes it has; give its shape with --shape {}=...", input.port.name);
    type->shape = Shape(std::min(rank.value_or(0), kMaxRank), -1);
  } else {
    for (size_t axis = 0; axis < type->shape.size(); ++axis) {
      if (type->shape[axis] == -1) type->shape[axis] = stated.extents[axis];
    }
  }
  return *type;
}

}  // namespace kiln::tensorflow
