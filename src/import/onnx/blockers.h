#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace kiln::onnx {

/// The nodes that cannot be compiled. Those that a failed attempt at a branch or a loop found can be taken back.
class Blockers {
 public:
  /// From a source's number to the reason.
  using Reasons = std::map<int64_t, std::string>;

  const Reasons& reasons() const { return reasons_; }
  bool empty() const { return order_.empty(); }
  size_t size() const { return order_.size(); }

  /// A source keeps the first reason that it is given.
  void add(int64_t source, const std::string& reason) {
    if (reasons_.try_emplace(source, reason).second) order_.push_back(source);
  }

  /// Removes those that came after the first `count`, and gives them.
  Reasons take_after(size_t count) {
    Reasons taken;
    for (; order_.size() > count; order_.pop_back()) taken.insert(reasons_.extract(order_.back()));
    return taken;
  }

 private:
  Reasons reasons_;
  std::vector<int64_t> order_;
};

}  // namespace kiln::onnx
