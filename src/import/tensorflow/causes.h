#pragma once

#include <cstdint>
#include <memory>
#include <set>

namespace kiln::tensorflow {

/// Blocked nodes, as indices into `Module::sources`. Each result inherits those of all that came before it, so a long
/// union only points at its two parts: copying and adding take constant time, and `sources` does the work.
class Causes {
 public:
  Causes() = default;
  explicit Causes(int64_t source);

  bool empty() const { return root_ == nullptr; }
  void add(const Causes& others);
  std::set<int64_t> sources() const;

  bool operator==(const Causes& other) const { return root_ == other.root_ || sources() == other.sources(); }

 private:
  struct Part;

  std::shared_ptr<Part> root_;
};

}  // namespace kiln::tensorflow
