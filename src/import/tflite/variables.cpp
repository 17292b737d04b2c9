#include "import/tflite/variables.h"

#include "import/common/constants.h"
#include "import/common/geometry.h"
#include "ir/infer.h"
#include "support/text.h"

namespace kiln::tflite {
namespace {

/// A variable takes no room in the file, so a small model could otherwise ask for any amount of memory.
constexpr int64_t kMostStateBytes = int64_t{1} << 28;
constexpr std::string_view kRemedy = "export the model with its state as inputs and outputs";

Tensor zeros(const Type& type) { return TensorBuffer(type.dtype, type.extents()).finish(); }

/// Zeros, except that int8 starts at its zero point.
Tensor initial_value(const TensorInfo& variable, const Type& type) {
  const Ints& zero_points = variable.quantization.zero_points;
  if (type.dtype != DType::i8 || zero_points.size() != 1) return zeros(type);
  return Tensor::filled(type.dtype, type.extents(), static_cast<double>(zero_points[0]));
}

}  // namespace

void Variables::charge(const Type& type, const std::string& what, std::string_view remedy) {
  in_context([&] { return what; }, [&] { check_type(type); });
  if (charged_bytes_ + type.byte_size() > kMostStateBytes)
    unsupported("{} takes the variables over the limit of {} MiB; {}", what, kMostStateBytes >> 20, remedy);
  charged_bytes_ += type.byte_size();
}

StateAttrs Variables::declare(std::string name, Tensor initial) {
  const std::string stem = name;
  for (int copy = 2; !state_names_.insert(name).second; ++copy) name = fmt::format("{}_{}", stem, copy);
  state_.push_back({name, std::move(initial)});
  return {name, state_.back().initial.type()};
}

StateAttrs Variables::state_of(const TensorInfo& variable, int index) {
  if (const auto known = tensors_.find(&variable); known != tensors_.end()) return known->second;
  const Type type = variable.stored_type();
  charge(type, "tensor " + quote(variable.name), "name it among the inputs and the outputs");
  return tensors_[&variable] =
             declare(fmt::format("{}_{}", to_identifier(variable.name), index), initial_value(variable, type));
}

const StateAttrs& Variables::state_of(Resource& resource, const Type& type) {
  if (resource.state) return *resource.state;
  if (!resource.initial) charge(type, "the variable " + quote(resource.name), kRemedy);
  const std::string name = resource.name.empty() ? "variable" : to_identifier(resource.name);
  return resource.state.emplace(declare(name, resource.initial ? *resource.initial : zeros(type)));
}

Value Variables::handle(Builder& b, const std::string& name) {
  const auto [entry, is_new] = numbers_.try_emplace(name, resources_.size());
  if (is_new) resources_.push_back({name});
  return b.scalar(DType::i32, static_cast<double>(entry->second));
}

Variables::Resource& Variables::resource_of(Builder& b, Value handle) {
  const std::optional<Tensor> number = evaluate_constant(b.graph(), handle);
  if (!number)
    unsupported("which variable it uses is known only at run time; use each variable in a branch of its own");
  require(number->type() == Type{DType::i32} && number->integer(0) >= 0 && number->integer(0) < std::ssize(resources_),
          "its handle does not come from a VAR_HANDLE");
  return resources_[number->integer(0)];
}

Value Variables::read(Builder& b, Value handle, const TensorInfo& tensor) {
  Resource& resource = resource_of(b, handle);
  if (initializer_ == nullptr && !frozen_.contains(resource.name))
    return b.emit(Op::read_state, {}, state_of(resource, tensor.stored_type()));
  if (!resource.initial) {
    unsupported("it reads the variable {}, which nothing gives a value; if another signature does, compile both",
                quote(resource.name));
  }
  return b.constant(*resource.initial);
}

void Variables::set_initial(Builder& b, Resource& resource, Value value) {
  const std::string what = "the variable " + quote(resource.name);
  if (resource.state) unsupported("it initialises {} after its first use; export the model again", what);
  if (b.graph().constant(value) == nullptr && is_static(b.shape(value))) charge(b.type(value), what, kRemedy);
  resource.initial = &b.graph() == initializer_ ? evaluate_constant(b.graph(), value) : std::nullopt;
  if (!resource.initial)
    unsupported("the first value of {} must be known at compile time; make it a constant in the model", what);
}

void Variables::assign(Builder& b, Value handle, Value value, const TensorInfo& tensor) {
  Resource& resource = resource_of(b, handle);
  if (initializer_ != nullptr) {
    set_initial(b, resource, value);
    return;
  }
  const Type& given = b.type(value);
  const StateAttrs& state = state_of(resource, is_static(given.shape) ? given : tensor.stored_type());
  if (given.dtype != state.type.dtype || !may_agree(given.shape, state.type.shape)) {
    unsupported(
        "it assigns {} to the variable {}, which is {} and must stay so; keep the shapes that the model was exported "
        "with, or {}",
        to_string(given), quote(resource.name), to_string(state.type), kRemedy);
  }
  resource.is_assigned = true;
  b.emit_all(Op::write_state, {value}, state);
}

void Variables::initialize(int64_t subgraph, const std::function<void(Builder&)>& lower) {
  if (!initializers_.insert(subgraph).second) return;
  Graph graph;
  Builder b(graph);
  initializer_ = &graph;
  try {
    lower(b);
  } catch (const Error&) {
    initializer_ = nullptr;  // The import goes on after a blocker.
    throw;
  }
  initializer_ = nullptr;
}

std::set<std::string> Variables::never_assigned() const {
  std::set<std::string> names;
  for (const Resource& resource : resources_) {
    if (resource.state && !resource.is_assigned) names.insert(resource.name);
  }
  return names;
}

}  // namespace kiln::tflite
