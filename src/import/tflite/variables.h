// The two kinds of state in a TFLite model: tensors that are marked as variables, which recurrent operators change in
// place, and resource variables, which all subgraphs and signatures share by name.
#pragma once

#include <functional>
#include <set>

#include "import/tflite/model.h"
#include "ir/builder.h"
#include "ir/module.h"

namespace kiln::tflite {

class Variables {
 public:
  /// Variables are declared in `state` as they are first used. The resources in `frozen` become constants instead.
  Variables(std::vector<StateVariable>& state, std::set<std::string> frozen)
      : state_(state), frozen_(std::move(frozen)) {}

  /// For the tensor of that index in its subgraph, which is marked as a variable.
  StateAttrs state_of(const TensorInfo& variable, int index);

  /// A handle is a constant that numbers its variable, so branches and loops know which one they are handed.
  Value handle(Builder& b, const std::string& name);
  /// A variable that nothing has initialised takes the stored type of `tensor`, and starts as zeros.
  Value read(Builder& b, Value handle, const TensorInfo& tensor);
  void assign(Builder& b, Value handle, Value value, const TensorInfo& tensor);

  /// Takes what `lower` assigns as the variables' first values. Does nothing for a subgraph that it has seen before.
  void initialize(int64_t subgraph, const std::function<void(Builder&)>& lower);

  /// The resources that have been read, but assigned by an initialiser at most.
  std::set<std::string> never_assigned() const;

 private:
  struct Resource {
    std::string name;
    std::optional<Tensor> initial{};
    std::optional<StateAttrs> state{};
    bool is_assigned = false;
  };

  Resource& resource_of(Builder& b, Value handle);
  void set_initial(Builder& b, Resource& resource, Value value);
  const StateAttrs& state_of(Resource& resource, const Type& type);
  StateAttrs declare(std::string name, Tensor initial);
  /// For contents that take no room in the file. `what` names them in errors.
  void charge(const Type& type, const std::string& what, std::string_view remedy);

  std::vector<StateVariable>& state_;
  std::set<std::string> frozen_;
  std::set<std::string> state_names_;
  std::map<const TensorInfo*, StateAttrs> tensors_;
  std::vector<Resource> resources_;
  std::map<std::string, size_t> numbers_;
  std::set<int64_t> initializers_;
  const Graph* initializer_ = nullptr;  // While one is lowered.
  int64_t charged_bytes_ = 0;
};

}  // namespace kiln::tflite
