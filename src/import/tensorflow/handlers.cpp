#include "import/tensorflow/handlers.h"

#include <algorithm>

#include "import/common/constants.h"
#include "import/common/dimensions.h"
#include "import/tensorflow/linking.h"
#include "import/tensorflow/lowerings.h"
#include "import/tensorflow/translator.h"
#include "support/text.h"

namespace kiln::tensorflow {
namespace {

template <class Kind>
const Kind& input_as(const Site& site, size_t index, std::string_view wanted) {
  constexpr std::string_view kKinds[] = {"absent", "a tensor", "a list", "a variable"};
  require(index < site.inputs.size(), "it has too few inputs");
  const auto* item = std::get_if<Kind>(&site.inputs[index]);
  if (item == nullptr) {
    unsupported("its input {} is {}, where only {} is supported; cut the graph around it with --inputs and --outputs",
                index, kKinds[site.inputs[index].index()], wanted);
  }
  return *item;
}

Items constant(Site& site) {
  site.attributes.ignore({"dtype"});
  const TensorValue value = site.attributes.tensor("value");
  if (!storage_of(value.type)) unsupported("a compiled model cannot hold {} values", name_of(value.type));
  // A file holds a large tensor of equal elements as one of them, and so can the library.
  constexpr int64_t kLargestFill = 1 << 20;
  const bool is_fill = !is_complex(value.type) && std::ssize(value.elements) <= size_of(*storage_of(value.type));
  if (is_fill && product(value.extents) > kLargestFill) {
    const Value element = site.constant(TensorValue{value.type, {}, value.elements}.to_tensor());
    return {Operand{site.broadcast(element, to_shape(value.extents))}};
  }
  return {Operand{site.constant(value.to_tensor()), is_complex(value.type)}};
}

/// Those that are inputs have become parameters.
Items placeholder(Site& site) {
  const DataType type = site.attributes.type("dtype");
  if (type == DataType::resource)
    unsupported("it stands for a variable that is not in the graph; compile the SavedModel, or freeze the graph");
  if (!storage_of(type)) unsupported("a compiled model cannot take {} values", name_of(type));
  unsupported("the outputs need it, but it is not among the inputs; add it to --inputs");
}

Items assertion(Site& site) {
  site.attributes.ignore({"summarize"});
  require_true(site, site.tensor(0), fmt::format("the assertion {} does not hold", quote(site.step.name)));
  return {};
}

[[noreturn]] void refuse_dataflow() {
  unsupported("it is not part of a well-formed conditional or loop; name inputs and outputs outside of those");
}

/// Graph optimisers leave a Switch without its Merge when they remove the branch that is never taken.
Items lone_switch(Site& site) {
  const std::optional<Tensor> predicate = evaluate_constant(site.graph(), site.tensor(1));
  if (!predicate || predicate->size() != 1 || site.task.results != Ports{predicate->real(0) != 0 ? 1 : 0})
    refuse_dataflow();
  return {site.inputs[0], site.inputs[0]};
}

Items lone_merge(Site& site) {
  if (site.inputs.size() != 1) refuse_dataflow();
  return {site.inputs[0], Operand{site.scalar(DType::i32, 0)}};
}

Items stray(Site& /*site*/) { refuse_dataflow(); }

constexpr Handler kHandlers[] = {
    {"Const", 0, constant},
    {"Placeholder", 0, placeholder},
    {"Assert", kAnyNumber, assertion},
    {"Switch", 2, lone_switch},
    {"RefSwitch", 2, lone_switch},
    {"Merge", kAnyNumber, lone_merge},
    {"Enter", 1, stray},
    {"Exit", 1, stray},
    {"NextIteration", 1, stray},
    {"LoopCond", 1, stray},
};

}  // namespace

Operand Site::operand(size_t index) const { return input_as<Operand>(*this, index, "a tensor"); }

Value Site::tensor(size_t index) const {
  require(!operand(index).is_complex, "its input {} cannot be complex", index);
  return operand(index).value;
}

const TensorList& Site::list(size_t index) const { return input_as<TensorList>(*this, index, "a list"); }

Handle Site::handle(size_t index) const { return input_as<Handle>(*this, index, "a variable"); }

Handlers basic_handlers() { return kHandlers; }

const Handler* find_handler(std::string_view op) {
  for (const Handlers family : {basic_handlers(), list_handlers(), variable_handlers()}) {
    const auto found = std::ranges::find(family, op, &Handler::name);
    if (found != family.end()) return &*found;
  }
  return nullptr;
}

std::vector<std::string_view> core_operators() {
  std::vector<std::string_view> names = {
      "BatchFunction", "Case",           "If",   "PartitionedCall", "StatefulPartitionedCall", "StatelessCase",
      "StatelessIf",   "StatelessWhile", "While"};
  names.insert(names.end(), std::begin(kForwardingOperators), std::end(kForwardingOperators));
  for (const Handlers family : {basic_handlers(), list_handlers(), variable_handlers()}) {
    for (const Handler& handler : family) names.push_back(handler.name);
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace kiln::tensorflow
