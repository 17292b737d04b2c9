#include "import/tensorflow/causes.h"

#include <algorithm>
#include <unordered_set>
#include <utility>
#include <vector>

namespace kiln::tensorflow {

namespace {

/// Up to this many are listed, so that a few blockers that every layer reads again make no deep union.
constexpr size_t kMostListed = 32;

}  // namespace

/// An ascending list of sources, or the union of other parts.
struct Causes::Part {
  using Parts = std::vector<std::shared_ptr<Part>>;

  explicit Part(std::vector<int64_t> sources) : listed(std::move(sources)) {}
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

  std::vector<int64_t> listed;
  Parts parts;
};

Causes::Causes(int64_t source) : root_(std::make_shared<Part>(std::vector{source})) {}

void Causes::add(const Causes& others) {
  if (others.empty() || others.root_ == root_) return;
  if (empty()) {
    root_ = others.root_;
    return;
  }
  std::vector<int64_t> both;
  std::ranges::set_union(root_->listed, others.root_->listed, std::back_inserter(both));
  const bool is_short = root_->parts.empty() && others.root_->parts.empty() && both.size() <= kMostListed;
  root_ = is_short ? std::make_shared<Part>(std::move(both)) : std::make_shared<Part>(Part::Parts{root_, others.root_});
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
    found.insert(part->listed.begin(), part->listed.end());
    for (const std::shared_ptr<Part>& inner : part->parts) pending.push_back(inner.get());
  }
  return found;
}

}  // namespace kiln::tensorflow
