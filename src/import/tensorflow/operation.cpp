#include "import/tensorflow/operation.h"

#include <algorithm>

#include "import/common/constants.h"
#include "import/common/dimensions.h"
#include "import/common/geometry.h"
#include "support/text.h"

namespace kiln::tensorflow {
namespace {

bool repeats_operands(std::string_view name, const Attribute& value) {
  const auto* list = std::get_if<AttributeList>(&value);
  const bool holds_types = std::holds_alternative<DataType>(value) ||
                           (list != nullptr && list->integers.empty() && list->reals.empty() && list->strings.empty());
  return name == "N" || ((name.starts_with('T') || name == "Index") && holds_types);
}

}  // namespace

template <class T>
T NodeAttributes::get(std::string_view name, std::optional<T> fallback, std::string_view kind) {
  read_.emplace(name);
  const auto found = node_.attributes.find(name);
  if (found == node_.attributes.end()) {
    require(fallback.has_value(), "it lacks the attribute {}; export the model again", quote(name));
    return *fallback;
  }
  const T* value = std::get_if<T>(&found->second);
  require(value != nullptr, "its attribute {} must be {}; export the model again", quote(name), kind);
  return *value;
}

bool NodeAttributes::has(std::string_view name) const { return node_.attributes.contains(name); }

bool NodeAttributes::flag(std::string_view name, std::optional<bool> fallback) {
  return get(name, fallback, "true or false");
}

int64_t NodeAttributes::integer(std::string_view name, std::optional<int64_t> fallback) {
  return get(name, fallback, "an integer");
}

double NodeAttributes::real(std::string_view name, std::optional<double> fallback) {
  return get(name, fallback, "a float");
}

std::string NodeAttributes::text(std::string_view name, std::optional<std::string> fallback) {
  return get(name, std::move(fallback), "a string");
}

DataType NodeAttributes::type(std::string_view name, std::optional<DataType> fallback) {
  return get(name, fallback, "a type");
}

PartialShape NodeAttributes::shape(std::string_view name, std::optional<PartialShape> fallback) {
  return get(name, std::move(fallback), "a shape");
}

TensorValue NodeAttributes::tensor(std::string_view name) { return get<TensorValue>(name, {}, "a tensor"); }

std::string NodeAttributes::function(std::string_view name) { return get<FunctionName>(name, {}, "a function").name; }

Ints NodeAttributes::integers(std::string_view name, std::optional<Ints> fallback) {
  if (fallback && !has(name)) return *fallback;
  const auto values = get<AttributeList>(name, {}, "a list");
  require(values.reals.empty() && values.strings.empty(), "its attribute {} must hold integers", quote(name));
  return values.integers;
}

AttributeList NodeAttributes::list(std::string_view name) {
  return get(name, std::optional(AttributeList{}), "a list");
}

size_t NodeAttributes::choice(std::string_view name, std::initializer_list<std::string_view> choices) {
  const std::string chosen = text(name, std::string(*choices.begin()));
  const auto* found = std::ranges::find(choices, chosen);
  if (found == choices.end()) {
    unsupported("its {} is {}; export the model with one of {}", name, quote(chosen), join(choices, ", ", quote));
  }
  return found - choices.begin();
}

void NodeAttributes::ignore(std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) read_.emplace(name);
}

void NodeAttributes::check_all_read() const {
  for (const auto& [name, value] : node_.attributes) {
    if (name.starts_with('_') || read_.contains(name) || repeats_operands(name, value)) continue;
    unsupported("its attribute {} is not known to this release; upgrade Tensorkiln, or export the model without it",
                quote(name));
  }
}

const Operand& Operation::operand(size_t index) const {
  require(index < operands_.size(), "it has only {}", counted(operands_.size(), "input"));
  return operands_[index];
}

Values Operation::inputs(size_t first, size_t count) const {
  Values values;
  for (size_t i = 0; i < count; ++i) values.push_back(input(first + i));
  return values;
}

Shape Operation::input_shape(size_t index) const {
  const Shape& stored = shape(input(index));
  return {stored.begin(), stored.begin() + input_rank(index)};
}

Value Operation::ranked(size_t index, int64_t wanted, std::string_view role) const {
  if (input_rank(index) != wanted)
    fail("its {} must have rank {}, but is {}", role, wanted, to_string(type(input(index))));
  return input(index);
}

Value Operation::single(size_t index, std::string_view role) {
  const Dim count = element_count(shape(input(index)));
  if (count.is_constant() && count != 1)
    fail("its {} must be one number, but is {}", role, to_string(type(input(index))));
  return reshape(input(index), {});
}

Tensor Operation::constant_input(size_t index, std::string_view role) {
  const std::optional<Tensor> content = evaluate_constant(graph(), input(index));
  if (!content) {
    unsupported("its {} must fold to a constant, but is computed at run time; make it a constant in the model", role);
  }
  return *content;
}

Ints Operation::integers(size_t index, std::string_view role) {
  require(!is_float(dtype(input(index))), "its {} must be integers, not {}", role, name_of(dtype(input(index))));
  return constant_input(index, role).integers();
}

int64_t Operation::integer(size_t index, std::string_view role) {
  const Ints values = integers(index, role);
  require(values.size() == 1, "its {} must be one number, not {}", role, to_string(values));
  return values[0];
}

int64_t Operation::axis(size_t index, int64_t of_rank) { return normalize_axis(integer(index, "axis"), of_rank); }

Shape Operation::sizes(size_t index, std::string_view role) {
  Shape dims = to_dims(*this, input(index));
  require_not_negative(*this, dims, fmt::format("its {} must not be negative, but is {}", role, to_string(dims)));
  return dims;
}

Dim Operation::size(size_t index, std::string_view role) {
  const Shape dims = sizes(index, role);
  require(dims.size() == 1, "its {} must be one number, not {}", role, to_string(dims));
  return dims[0];
}

std::pair<Shape, Shape> Operation::margins(size_t index, int64_t axes, std::string_view role) {
  const Shape pairs = sizes(index, role);
  require(std::ssize(pairs) == 2 * axes, "its {} must be {} pairs of numbers", role, axes);
  std::pair<Shape, Shape> sides;
  for (int64_t axis = 0; axis < axes; ++axis) {
    sides.first.push_back(pairs[2 * axis]);
    sides.second.push_back(pairs[2 * axis + 1]);
  }
  return sides;
}

DType Operation::real_type(std::string_view attribute, std::optional<DataType> fallback) {
  const DataType named = attributes.type(attribute, fallback);
  const std::optional<DType> stored = storage_of(named);
  if (!stored || tensorflow::is_complex(named))
    unsupported("its {} is {}, which is not supported; use a real number type", attribute, name_of(named));
  return *stored;
}

}  // namespace kiln::tensorflow
