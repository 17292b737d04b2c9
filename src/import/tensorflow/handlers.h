// The operators that are not plain: sources of values, and those on variables and lists, or with bodies.
#pragma once

#include <span>

#include "import/tensorflow/demand.h"
#include "import/tensorflow/item.h"

namespace kiln::tensorflow {

class Translator;

/// One step while it is translated: a builder that also knows the step's inputs and attributes.
class Site : public Builder {
 public:
  Site(const Builder& builder, Translator& owner, const Step& own_step, const Task& own_task, Items items)
      : Builder(builder),
        translator(owner),
        step(own_step),
        task(own_task),
        attributes(*own_step.node),
        inputs(std::move(items)) {}

  Translator& translator;
  const Step& step;
  const Task& task;
  NodeAttributes attributes;
  Items inputs;

  const std::string& op() const { return step.node->op; }
  // Each throws if the input is of another kind.
  Operand operand(size_t index) const;
  /// A real tensor.
  Value tensor(size_t index) const;
  const TensorList& list(size_t index) const;
  Handle handle(size_t index) const;
};

enum class FirstInput : uint8_t {
  value,
  unused,   ///< A tensor array's handle. Its contents travel with its flow.
  read,     ///< A variable.
  written,  ///< A variable.
};

struct Handler {
  std::string_view name;
  size_t input_count;
  Items (*translate)(Site&);
  FirstInput first = FirstInput::value;
};

using Handlers = std::span<const Handler>;

Handlers basic_handlers();
Handlers list_handlers();
Handlers variable_handlers();

/// Null for a plain operator, and for an unknown one.
const Handler* find_handler(std::string_view op);

/// The operators that are translated outside the table of lowerings, sorted.
std::vector<std::string_view> core_operators();

/// For the roles `branch` and `choice`.
Items translate_branches(Site& site);
Items translate_loop(Site& site);

}  // namespace kiln::tensorflow
