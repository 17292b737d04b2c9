#include "tosa/flatbuffer/order.h"

#include <algorithm>
#include <queue>

#include "support/text.h"

namespace kiln::tosa {
namespace {

constexpr int kNobody = -1;
constexpr int kCaller = -2;

bool uses_variables(const Operator& op) {
  return op.opcode == Opcode::variable_read || op.opcode == Opcode::variable_write ||
         std::ranges::any_of(op.regions,
                             [](const Block& region) { return std::ranges::any_of(region.operators, uses_variables); });
}

std::vector<int> find_producers(const Block& block) {
  std::vector<int> producers(block.tensors.size(), kNobody);
  const auto define = [&](const TensorIds& tensors, int producer) {
    for (const TensorId id : tensors) {
      require(producers[id] == kNobody, "the tensor {} gets a value twice", quote(block.tensors[id].name));
      producers[id] = producer;
    }
  };
  define(block.inputs, kCaller);
  for (int i = 0; i < std::ssize(block.operators); ++i) define(block.operators[i].outputs, i);
  const auto use = [&](const TensorIds& tensors) {
    for (const TensorId id : tensors) {
      if (producers[id] == kNobody) fail("the tensor {} never gets a value", quote(block.tensors[id].name));
    }
  };
  for (const Operator& op : block.operators) use(op.inputs);
  use(block.outputs);
  return producers;
}

}  // namespace

void put_in_order(Block& block) {
  const std::vector<int> producers = find_producers(block);
  const auto count = static_cast<int>(block.operators.size());
  std::vector<std::vector<int>> followers(count);
  std::vector<int> awaited(count);
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  int last_with_variables = kNobody;
  for (int i = 0; i < count; ++i) {
    const auto follow = [&](int earlier) {
      if (earlier < 0) return;
      followers[earlier].push_back(i);
      ++awaited[i];
    };
    for (const TensorId id : block.operators[i].inputs) follow(producers[id]);
    if (uses_variables(block.operators[i])) follow(std::exchange(last_with_variables, i));
    if (awaited[i] == 0) ready.push(i);
  }

  std::vector<Operator> ordered;
  while (!ready.empty()) {
    const int next = ready.top();
    ready.pop();
    ordered.push_back(std::move(block.operators[next]));
    for (const int follower : followers[next]) {
      if (--awaited[follower] == 0) ready.push(follower);
    }
  }
  require(std::ssize(ordered) == count, "its operators form a cycle");
  block.operators = std::move(ordered);
}

}  // namespace kiln::tosa
