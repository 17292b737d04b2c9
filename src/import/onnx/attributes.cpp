#include "import/onnx/attributes.h"

#include <algorithm>

#include "import/onnx/element_types.h"
#include "import/onnx/tensors.h"
#include "support/text.h"

namespace kiln::onnx {
namespace {

template <class T>
T get(const NodeProto& node, std::string_view name, std::optional<T> fallback, std::string_view kind) {
  const auto found = node.attributes.find(name);
  if (found == node.attributes.end()) {
    if (!fallback) fail("it lacks the attribute {}; export the model again", quote(name));
    return *fallback;
  }
  const T* value = std::get_if<T>(&found->second);
  if (value == nullptr) fail("its attribute {} must be {}; export the model again", quote(name), kind);
  return *value;
}

}  // namespace

bool NodeAttributes::has(std::string_view name) const { return node_.attributes.contains(name); }

bool NodeAttributes::flag(std::string_view name, std::optional<bool> fallback) {
  const int64_t value = integer(name, fallback);
  require(value == 0 || value == 1, "its attribute {} must be 0 or 1, not {}; export the model again", quote(name),
          value);
  return value == 1;
}

int64_t NodeAttributes::integer(std::string_view name, std::optional<int64_t> fallback) {
  ignore({name});
  return get(node_, name, fallback, "an integer");
}

double NodeAttributes::real(std::string_view name, std::optional<double> fallback) {
  ignore({name});
  return get(node_, name, fallback, "a float");
}

std::string NodeAttributes::text(std::string_view name, std::optional<std::string> fallback) {
  ignore({name});
  return get(node_, name, std::move(fallback), "a string");
}

Ints NodeAttributes::integers(std::string_view name, std::optional<Ints> fallback) {
  ignore({name});
  return get(node_, name, std::move(fallback), "a list of integers");
}

std::vector<double> NodeAttributes::reals(std::string_view name, std::optional<std::vector<double>> fallback) {
  ignore({name});
  return get(node_, name, std::move(fallback), "a list of floats");
}

Names NodeAttributes::texts(std::string_view name, std::optional<Names> fallback) {
  ignore({name});
  return get(node_, name, std::move(fallback), "a list of strings");
}

Tensor NodeAttributes::tensor(std::string_view name) {
  ignore({name});
  return load_tensor(get<TensorProto>(node_, name, {}, "a tensor"));
}

const GraphProto& NodeAttributes::graph(std::string_view name) {
  ignore({name});
  return *get<std::shared_ptr<GraphProto>>(node_, name, {}, "a graph");
}

DType NodeAttributes::type(std::string_view name, std::optional<DType> fallback) {
  return fallback && !has(name) ? *fallback : to_dtype(integer(name));
}

size_t NodeAttributes::choice(std::string_view name, std::initializer_list<std::string_view> choices) {
  const std::string chosen = text(name, std::string(*choices.begin()));
  const auto* found = std::ranges::find(choices, chosen);
  if (found == choices.end())
    unsupported("its {} is {}; export the model with one of {}", name, quote(chosen), join(choices, ", ", quote));
  return found - choices.begin();
}

void NodeAttributes::ignore(std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) read_.emplace(name);
}

void NodeAttributes::check_all_read() const {
  for (const auto& [name, value] : node_.attributes) {
    if (read_.contains(name)) continue;
    unsupported("its attribute {} is not known for opset {}; upgrade Tensorkiln, or export the model without it",
                quote(name), node_.opset);
  }
}

}  // namespace kiln::onnx
