#include "import/onnx/input_types.h"

#include <algorithm>
#include <cctype>

#include "import/common/bound_inputs.h"
#include "import/common/input_shapes.h"
#include "import/onnx/element_types.h"
#include "ir/infer.h"
#include "support/text.h"

namespace kiln::onnx {
namespace {

/// Exporters also write "?", "None" or "-1" for axes that have nothing to do with each other.
bool is_named(const DeclaredAxis& axis) {
  return axis.extent < 0 && axis.name != "None" &&
         std::ranges::any_of(axis.name, [](unsigned char letter) { return std::isalpha(letter) != 0; });
}

DType dtype_of(const TypeProto& declared) {
  if (declared.is_sequence)
    unsupported("it is a sequence, and a library takes only tensors; name the tensors read from it in --inputs");
  return to_dtype(declared.element_type);
}

}  // namespace

InputTypes::InputTypes(const GraphProto& graph, ImportOptions options, Module& module)
    : options_(std::move(options)), module_(module) {
  for (const auto& [name, type] : graph.inputs) {
    std::optional<Shape> given;
    if (options_.shapes.contains(name)) given = options_.shapes.at(name);
    if (options_.constants.contains(name)) given = options_.constants.at(name).type().shape;
    if (!given || !type.shape || given->size() != type.shape->size()) continue;
    for (size_t i = 0; i < given->size(); ++i) {
      if (is_named(type.shape->at(i)) && given->at(i) != -1) given_axes_.emplace(type.shape->at(i).name, given->at(i));
    }
  }
}

Dim InputTypes::symbol_for(const std::string& axis_name) {
  if (given_axes_.contains(axis_name)) return given_axes_.at(axis_name);
  if (!identifiers_.contains(axis_name)) {
    std::string identifier = to_identifier(axis_name);
    if (identifier.starts_with('_')) identifier.insert(0, "dim");
    const auto is_taken = [&](const auto& entry) { return entry.second == identifier; };
    while (std::ranges::any_of(identifiers_, is_taken)) identifier += '_';
    identifiers_[axis_name] = identifier;
    if (auto bounds = options_.dims.extract(axis_name)) options_.dims[identifier] = bounds.mapped();
  }
  return Dim::symbol(identifiers_.at(axis_name));
}

std::optional<Shape> InputTypes::stated_shape(const TypeProto& declared) {
  if (!declared.shape) return std::nullopt;
  Shape shape;
  for (const DeclaredAxis& axis : *declared.shape)
    shape.push_back(is_named(axis) ? symbol_for(axis.name) : Dim(std::max<int64_t>(axis.extent, -1)));
  return shape;
}

Type InputTypes::declare(const std::string& name, const TypeProto& declared) {
  const DType dtype = dtype_of(declared);
  std::optional<Shape> shape = stated_shape(declared);
  if (const auto given = options_.shapes.find(name); given != options_.shapes.end()) {
    if (shape && shape->size() != given->second.size())
      fail("it has {} axes, but the shape given has {}; give one like {}", shape->size(), given->second.size(),
           to_string(*shape));
    Shape chosen = given->second;
    // An axis that stays open keeps the name that the file has for it.
    for (size_t i = 0; shape && i < chosen.size(); ++i) {
      if (chosen[i] == -1 && !shape->at(i).is_constant()) chosen[i] = shape->at(i);
    }
    shape = chosen;
  }
  if (!shape) fail("its rank is not stated; give its shape with --shape {}=1x...", printable(name));
  Type type{dtype, declare_input_shape(module_, options_, name, *shape)};
  check_type(type);
  return type;
}

Tensor InputTypes::constant(const std::string& name, const TypeProto& declared) const {
  std::optional<Shape> shape;
  if (declared.shape) {
    shape.emplace();
    for (const DeclaredAxis& axis : *declared.shape) {
      const auto bounds = options_.dims.find(axis.name);
      Dim extent = std::max<int64_t>(axis.extent, -1);
      if (bounds != options_.dims.end() && bounds->second.first == bounds->second.second) extent = bounds->second.first;
      const bool fills = options_.constants.at(name).extents().empty();
      shape->push_back(fills && is_named(axis) && given_axes_.contains(axis.name) ? given_axes_.at(axis.name) : extent);
    }
  }
  if (options_.shapes.contains(name)) shape = options_.shapes.at(name);
  return fit_constant(name, options_.constants.at(name), dtype_of(declared), shape);
}

void InputTypes::check_dims() const { check_dims_are_declared(module_, options_); }

}  // namespace kiln::onnx
