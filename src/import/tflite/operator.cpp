#include "import/tflite/operator.h"

#include <algorithm>
#include <limits>

#include "import/common/constants.h"
#include "import/common/dimensions.h"
#include "import/tflite/tensor_content.h"
#include "ir/infer.h"
#include "support/text.h"

namespace kiln::tflite {

Value TensorValues::read_variable(int tensor) {
  const TensorInfo& variable = info(tensor);
  const std::string name = quote(variable.name);
  require(variable.content.size() == 0, "tensor {} is both a variable and a constant", name);
  if (role_ == Role::composite)
    unsupported("tensor {} is a variable; export the model with its state in the main graph", name);
  return builder_.emit(Op::read_state, {}, states_[tensor] = variables_.state_of(variable, tensor));
}

Value TensorValues::get(int tensor) {
  if (const std::optional<Value>& known = values_[tensor]) return *known;
  const TensorInfo& stored = info(tensor);
  if (stored.is_variable) return values_[tensor].emplace(read_variable(tensor));
  const bool has_elements = std::ranges::count(stored.extents, 0) == 0;
  if (stored.content.size() == 0 && has_elements && !stored.sparsity && !stored.is_external) {
    fail("tensor {} is not an input, a constant or a node's result; if you cut the graph, add it to the inputs",
         quote(stored.name));
  }
  return values_[tensor].emplace(builder_.constant(read_content(stored)));
}

void TensorValues::define(int tensor, Value value) {
  if (is_defined(tensor)) return;
  values_[tensor] = value;
  Graph& graph = builder_.graph();
  if (role_ == Role::entry && graph.name(value).empty()) graph.set_name(value, printable(info(tensor).name));
}

void TensorValues::update(int tensor, Value value) {
  values_[tensor] = value;
  // A variable that is also an input is the caller's to keep.
  if (states_.contains(tensor)) builder_.emit_all(Op::write_state, {value}, states_.at(tensor));
}

const TensorInfo& Operator::input_info(size_t index) const {
  require(has_input(index), "input {} is missing", index);
  return tensors_.info(info_.inputs[index]);
}

const TensorInfo& Operator::output_info(size_t index) const {
  require(index < output_count(), "output {} is missing", index);
  return tensors_.info(info_.outputs[index]);
}

const TensorInfo& Operator::intermediate_info(size_t index) const {
  require(index < info_.intermediates.size(), "intermediate tensor {} is missing", index);
  return tensors_.info(info_.intermediates[index]);
}

Value Operator::input(size_t index) {
  input_info(index);
  return tensors_.get(info_.inputs[index]);
}

Values Operator::inputs(size_t least) {
  Values values;
  for (size_t index = 0; index < std::max(input_count(), least); ++index) values.push_back(input(index));
  return values;
}

Value Operator::fixed_input(size_t index) {
  const Value value = input(index);
  const TensorInfo& stored = input_info(index);
  Shape fixed = shape(value);
  for (size_t axis = 0; axis < fixed.size() && fixed.size() == stored.extents.size(); ++axis) {
    if (!fixed[axis].is_constant() && !stored.is_open(axis)) fixed[axis] = stored.extents[axis];
  }
  return ensure_shape(value, fixed);
}

Value Operator::image(size_t index) {
  const Value value = input(index);
  require(rank(value) == 4, "tensor {} must have 4 axes, but is {}", quote(input_info(index).name),
          to_string(type(value)));
  return value;
}

Tensor Operator::constant_input(size_t index, std::string_view role) {
  std::optional<Tensor> content = evaluate_constant(graph(), input(index));
  if (!content) {
    unsupported("its {} (tensor {}) must be known at compile time; export the model with it fixed", role,
                quote(input_info(index).name));
  }
  return *std::move(content);
}

Ints Operator::integers(size_t index, std::string_view role) {
  const Tensor content = constant_input(index, role);
  require(is_integer(content.dtype()), "its {} must be integers, not {}", role, name_of(content.dtype()));
  return content.integers();
}

int64_t Operator::integer(size_t index, std::string_view role) {
  const Ints values = integers(index, role);
  require(values.size() == 1, "its {} must be one number, not {}", role, values.size());
  return values[0];
}

Value Operator::integer_input(size_t index, std::string_view role) {
  const Value value = fixed_input(index);
  require(is_integer(dtype(value)), "its {} must be integers, not {}", role, name_of(dtype(value)));
  return value;
}

Shape Operator::sizes(size_t index, std::string_view role) { return to_dims(*this, integer_input(index, role)); }

Dim Operator::size(size_t index, std::string_view role) {
  const Shape values = sizes(index, role);
  require(values.size() == 1, "its {} must be one number, not {}", role, values.size());
  return values[0];
}

Shape Operator::offsets(size_t index, std::string_view role) {
  return to_signed_dims(*this, integer_input(index, role));
}

Ints Operator::counts_by_axis(int slot, std::string_view role, int64_t least) {
  const Ints counts = options.long_integers(slot);
  require(std::ssize(counts) == rank(input()), "its {} needs one number for each of the {} axes", role, rank(input()));
  for (const int64_t count : counts)
    require(count >= least && count <= kLargestSymbol, "its {} has the count {}", role, count);
  return counts;
}

ClampAttrs Operator::activation_bounds(int slot) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  constexpr ClampAttrs kBounds[] = {{-kInfinity, kInfinity}, {0, kInfinity}, {-1, 1}, {0, 6}};
  const int64_t code = options.choice(slot);
  if (code >= 0 && code < std::ssize(kBounds)) return kBounds[code];
  unsupported("its fused activation {} is not a kind of ReLU; export the activation as an operator of its own", code);
}

void Operator::set_output(Value value, size_t index) {
  const TensorInfo& declared = output_info(index);
  require(declared.can_hold(dtype(value)), "its result is {}, but tensor {} is declared as {}", name_of(dtype(value)),
          quote(declared.name), declared.type_name());
  tensors_.define(info_.outputs[index], value);
}

void Operator::set_outputs(const Values& values, std::string_view origin) {
  require(values.size() == output_count(), "it has {}, but its {} has {}", counted(output_count(), "output"), origin,
          values.size());
  for (size_t i = 0; i < values.size(); ++i) set_output(values[i], i);
}

void Operator::update_input(size_t index, Value value) {
  const TensorInfo& declared = input_info(index);
  require(declared.is_variable, "it keeps its state in tensor {}, which is not a variable", quote(declared.name));
  tensors_.update(info_.inputs[index], reshape(value, shape(input(index))));
}

}  // namespace kiln::tflite
