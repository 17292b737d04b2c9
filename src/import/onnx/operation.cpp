#include "import/onnx/operation.h"

#include "import/common/constants.h"
#include "import/common/dimensions.h"
#include "import/common/geometry.h"
#include "import/onnx/model.h"
#include "support/text.h"

namespace kiln::onnx {

Operation::Operation(const Builder& builder, const NodeProto& node, Setting setting, Slots inputs)
    : Builder(builder), attributes(node), node_(node), setting_(setting), inputs_(std::move(inputs)) {
  while (!inputs_.empty() && !inputs_.back()) inputs_.pop_back();
}

const std::string& Operation::name() const { return node_.op; }

Value Operation::input(size_t index) const {
  if (const std::optional<Value> value = optional_input(index)) return *value;
  fail("it lacks input {}; export the model again", index);
}

Values Operation::inputs() const {
  Values values;
  for (size_t i = 0; i < input_count(); ++i) values.push_back(input(i));
  return values;
}

Value Operation::ranked(size_t index, int64_t wanted, std::string_view role) const {
  const Value value = input(index);
  if (rank(value) != wanted) fail("its {} must have rank {}, but is {}", role, wanted, to_string(type(value)));
  return value;
}

Value Operation::single(size_t index, std::string_view role) {
  const Value value = input(index);
  const Dim count = element_count(shape(value));
  if (count.is_constant() && count != 1) fail("its {} must be one number, but is {}", role, to_string(type(value)));
  return reshape(value, {});
}

Tensor Operation::constant_input(size_t index, std::string_view role) {
  if (const std::optional<Tensor> content = evaluate_constant(graph(), input(index))) return *content;
  unsupported(
      "its {} must be known at compile time, but {} is not; bind the inputs that decide it with --const, or fix their "
      "shapes with --shape",
      role, quote(node_.inputs.at(index)));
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

std::optional<Ints> Operation::attribute_or_input(std::string_view role, int64_t since, size_t index) {
  if (opset() >= since) return has_input(index) ? std::optional(integers(index, role)) : std::nullopt;
  require(!has_input(index), "its {} must be an attribute before opset {}; export the model again", role, since);
  return attributes.has(role) ? std::optional(attributes.integers(role)) : std::nullopt;
}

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

int64_t Operation::axis(int64_t of_rank, std::optional<int64_t> fallback) {
  return normalize_axis(attributes.integer("axis", fallback), of_rank);
}

size_t Operation::output_count() const { return node_.outputs.size(); }

bool Operation::wants(size_t index) const { return index < output_count() && !node_.outputs[index].empty(); }

void Operation::give(size_t index, Value value) {
  if (index >= results_.size()) results_.resize(index + 1);
  results_[index] = value;
}

}  // namespace kiln::onnx
