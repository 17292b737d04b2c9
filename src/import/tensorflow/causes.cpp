#include "import/tensorflow/causes.h"

#include <unordered_set>
#include <utility>
#include <vector>

namespace kiln::tensorflow {

/// One source, or the union of other parts.
struct Causes::Part {
  using Parts = std::vector<std::shared_ptr<Part>>;

  explicit Part(int64_t only) : source(only) {}
  explicit Part(Parts united) : parts(std::move(united)) {}
  Part(const Part&) = delete;
  Part& operator=(const Part&) = delete;

  /// Without recursion, as unions nest as deep as the graph is long.
  ~Part() {
    while (!parts.empty()) {
      const std::shared_ptr<Part> last = std::move(parts.back());
      parts.pop_back();
      if (last.use_count() > 1) continue;
      for (std::shared_ptr<Part>& inner : std::exchange(last->parts, {})) parts.push_back(std::move(inner));
    }
  }

  int64_t source = 0;
  Parts parts;
};

Causes::Causes(int64_t source) : root_(std::make_shared<Part>(source)) {}

void Causes::add(const Causes& others) {
  if (others.empty() || others.root_ == root_) return;
  root_ = empty() ? others.root_ : std::make_shared<Part>(Part::Parts{root_, others.root_});
}

std::set<int64_t> Causes::sources() const {
  std::set<int64_t> found;
  std::unordered_set<const Part*> seen;
  std::vector<const Part*> pending;
  if (!empty()) pending.push_back(root_.get());
  while (!pending.empty()) {
    const Part* part = pending.back();
    pending.pop_back();
    if (!seen.insert(part).second) continue;
    if (part->parts.empty()) found.insert(part->source);
    for (const std::shared_ptr<Part>& inner : part->parts) pending.push_back(inner.get());
  }
  return found;
}

}  // namespace kiln::tensorflow
