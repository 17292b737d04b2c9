#include "load/input_shapes.h"

#include <algorithm>

#include "ir/text.h"
#include "support/json.h"
#include "support/text.h"

namespace kiln {
namespace {

std::string evaluated(std::string_view shape, const DimBindings& bindings) {
  const auto number = [&](Dim dim) -> std::string {
    Symbols symbols;
    dim.collect_symbols(symbols);
    const bool is_known = std::ranges::all_of(symbols, [&](const auto& name) { return bindings.contains(name); });
    return is_known ? std::to_string(dim.evaluate(bindings)) : "?";
  };
  try {
    return fmt::format("[{}]", join(parse_shape(shape), ", ", number));
  } catch (const Error&) {
    return std::string(shape);  // It is no shape, or its numbers overflow.
  }
}

}  // namespace

InputShapes::InputShapes(const LoadedModel& model, int entry) : ports_(model.inputs(entry)) {
  for (const kiln_port& port : ports_) types_.push_back(type_of(port));
  if (std::ranges::none_of(ports_, is_dynamic)) return;

  const Json summary = Json::parse(model.descriptor().summary);
  for (const Json& dim : summary.at("dims")) dims_[dim["name"]] = {dim["name"], dim["low"], dim["high"]};
  for (size_t input = 0; input < ports_.size(); ++input) {
    const Json& shape = summary.at("entries").at(entry).at("inputs").at(input).at("shape");
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (!shape[axis].is_string()) continue;
      // An extent that IR text gives as an expression is left for the library to check.
      const std::string name = to_identifier(shape[axis].get<std::string>());
      dims_.try_emplace(name, NamedDim{name});
      types_[input].shape.at(axis) = Dim::symbol(name);
    }
  }
}

void InputShapes::bind(size_t input, std::span<const int64_t> extents) {
  const Shape& shape = types_[input].shape;
  const std::string name = quote(ports_[input].name);
  const auto agree = [](const Dim& dim, int64_t extent) { return !dim.is_constant() || dim == extent; };
  require(std::ranges::equal(shape, extents, agree),
          "input {} must have the shape {}, not {}; reshape it, or compile for its shape", name, to_string(shape),
          to_string(extents));
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const std::optional<std::string> symbol = shape[axis].as_symbol();
    if (!symbol) continue;
    const NamedDim& dim = bounds(*symbol);
    require(extents[axis] >= dim.low && extents[axis] <= dim.high,
            "input {} has the shape {}, but {} must be from {} to {}; compile with wider bounds", name,
            to_string(extents), *symbol, dim.low, dim.high);
    const int64_t earlier = bindings_.try_emplace(*symbol, extents[axis]).first->second;
    const size_t first = first_inputs_.try_emplace(*symbol, input).first->second;
    require(earlier == extents[axis],
            "input {} has the shape {}, in which {} is {}, but in input {} it is {}; make them agree", name,
            to_string(extents), *symbol, extents[axis], quote(ports_[first].name), earlier);
  }
}

Type InputShapes::settle(size_t input, const Ints& wishes) {
  DimBindings wished = bindings_;
  Ints extents;
  for (const Dim& dim : type(input).shape) {
    if (const std::optional<std::string> name = dim.as_symbol())
      wished.try_emplace(*name, std::clamp(wishes[extents.size()], bounds(*name).low, bounds(*name).high));
    extents.push_back(dim.evaluate(wished));
  }
  bind(input, extents);
  return {type(input).dtype, to_shape(extents)};
}

std::string InputShapes::with_numbers(std::string_view failure) const {
  std::string text;
  // Brackets in a node's name have no space before them.
  for (size_t start = 0; (start = failure.find(" [")) != std::string_view::npos;) {
    const size_t end = failure.find(']', ++start);
    if (end == std::string_view::npos) break;
    text += failure.substr(0, start);
    text += evaluated(failure.substr(start, end + 1 - start), bindings_);
    failure.remove_prefix(end + 1);
  }
  return text.append(failure);
}

}  // namespace kiln
