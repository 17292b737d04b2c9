#include "import/tensorflow/hints.h"

#include <deque>

#include "import/tensorflow/lowerings.h"

namespace kiln::tensorflow {
namespace {

bool is_placeholder(const NodeDef& node) { return node.op == "Placeholder" || node.op == "PlaceholderWithDefault"; }

/// The decoders and audio features, whose results are where graphs are most often cut.
PartialShape shape_of_decoded(const NodeDef& node, int64_t port) {
  const auto extent = [&](std::string_view name) {
    const auto* value = find_attribute<int64_t>(node, name);
    return value != nullptr && *value > 0 ? *value : -1;
  };
  if (is_one_of(node.op, {"DecodeJpeg", "DecodeAndCropJpeg", "DecodePng", "DecodeBmp"}))
    return {true, {-1, -1, extent("channels")}};
  if (node.op == "DecodeGif") return {true, {-1, -1, -1, 3}};
  if (node.op == "DecodeWav")
    return {true, port == 0 ? Ints{extent("desired_samples"), extent("desired_channels")} : Ints{}};
  if (node.op == "AudioSpectrogram") return {true, {-1, -1, -1}};
  if (node.op == "Mfcc") return {true, {-1, -1, extent("dct_coefficient_count")}};
  for (const std::string_view name : {"dense_shapes", "output_shapes"}) {
    const auto* shapes = find_attribute<AttributeList>(node, name);
    const auto* sparse = find_attribute<AttributeList>(node, "sparse_types");
    if (shapes == nullptr || port >= std::ssize(shapes->shapes) || (sparse != nullptr && !sparse->types.empty()))
      continue;
    PartialShape shape = shapes->shapes[port];
    if (is_one_of(node.op, {"ParseExample", "ParseExampleV2"})) shape.extents.insert(shape.extents.begin(), -1);
    return shape;
  }
  return {};
}

/// From each tensor to the inputs that it is, as edges whose port is the input's position.
std::multimap<Edge, Edge> find_users(const Body& body) {
  std::multimap<Edge, Edge> users;
  for (size_t step = 0; step < body.steps.size(); ++step) {
    const Edges& inputs = body.steps[step].inputs;
    for (int64_t input = 0; input < std::ssize(inputs); ++input) users.emplace(inputs[input], Edge{step, input});
  }
  return users;
}

/// The rank that a constant operand with one entry for each axis gives away.
std::optional<int64_t> rank_from_operand(const Body& body, const Step& step, int64_t input) {
  if (input != 0 || step.inputs.size() < 2 ||
      !is_one_of(step.node->op, {"Transpose", "Pad", "PadV2", "MirrorPad", "Tile", "Slice"}))
    return std::nullopt;
  const auto* value = find_attribute<TensorValue>(*body.steps[body.origin(step.inputs[1]).step].node, "value");
  return value != nullptr && !value->extents.empty() ? std::optional(value->extents[0]) : std::nullopt;
}

}  // namespace

std::optional<DataType> stated_type(const NodeDef& node, int64_t port) {
  if (const std::optional<DataType> type = result_type(node, port)) return type;
  for (const std::string_view name : {"Tout", "output_types", "component_types", "T"}) {
    const auto* list = find_attribute<AttributeList>(node, name);
    if (list != nullptr && port < std::ssize(list->types)) return list->types[port];
  }
  for (const std::string_view name : {"dtype", "out_type", "Tout", "element_dtype", "T"}) {
    if (const auto* type = find_attribute<DataType>(node, name); type != nullptr && port == 0) return *type;
  }
  return std::nullopt;
}

PartialShape stated_shape(const NodeDef& node, int64_t port) {
  const auto* own = is_placeholder(node) ? find_attribute<PartialShape>(node, "shape") : nullptr;
  if (own != nullptr && own->has_rank) return *own;
  const auto* inferred = find_attribute<AttributeList>(node, "_output_shapes");
  if (inferred != nullptr && port < std::ssize(inferred->shapes) && inferred->shapes[port].has_rank)
    return inferred->shapes[port];
  return shape_of_decoded(node, port);
}

std::optional<Operand> stand_in_for(Builder& b, const NodeDef& node, int64_t port) {
  const std::optional<DataType> type = stated_type(node, port);
  const PartialShape stated = stated_shape(node, port);
  if (!type || !storage_of(*type) || !stated.has_rank) return std::nullopt;
  Shape shape;
  for (const int64_t extent : stated.extents) shape.push_back(extent < 0 ? b.graph().fresh_symbol() : extent);
  if (is_complex(*type)) shape.emplace_back(2);
  return Operand{b.emit(Op::read_state, {}, StateAttrs{node.name, {*storage_of(*type), shape}}), is_complex(*type)};
}

std::optional<DataType> type_from_users(const Body& body, Edge edge) {
  const std::multimap<Edge, Edge> users = find_users(body);
  for (auto [user, end] = users.equal_range(edge); user != end; ++user) {
    const Step& step = body.steps[user->second.step];
    if (user->second.port != 0 && !keeps_rank(*step.node, user->second.port)) continue;
    for (const std::string_view name : {"SrcT", "Tparams", "T"}) {
      if (const auto* type = find_attribute<DataType>(*step.node, name)) return *type;
    }
  }
  return std::nullopt;
}

std::optional<int64_t> rank_from_users(const Body& body, Edge edge) {
  const std::multimap<Edge, Edge> users = find_users(body);
  // With each tensor, how many more axes it has than the first.
  std::deque<std::pair<Edge, int64_t>> pending = {{edge, 0}};
  for (std::set<Edge> seen; !pending.empty(); pending.pop_front()) {
    const auto [tensor, added] = pending.front();
    if (!seen.insert(tensor).second) continue;
    for (auto [user, end] = users.equal_range(tensor); user != end; ++user) {
      const auto [index, input] = user->second;
      const Step& step = body.steps[index];
      if (step.role == Role::forward) pending.emplace_back(user->second, added);
      if (step.role != Role::operation) continue;
      std::optional<int64_t> rank = required_rank(*step.node, input);
      if (!rank) rank = rank_from_operand(body, step, input);
      if (rank && *rank >= added) return *rank - added;
      if (keeps_rank(*step.node, input) || step.is("Enter")) pending.emplace_back(Edge{index}, added);
      if (input != 0) continue;
      if (step.is("ExpandDims") || step.is("Pack")) pending.emplace_back(Edge{index}, added + 1);
      if (step.is("Switch")) pending.insert(pending.end(), {{{index, 0}, added}, {{index, 1}, added}});
    }
  }
  return std::nullopt;
}

}  // namespace kiln::tensorflow
