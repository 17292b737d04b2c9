#include "plan/chooser.h"

#include <array>
#include <cmath>

#include "support/text.h"

namespace kiln {

int64_t Chooser::choose_number(Aspect aspect, const std::function<std::string()>& subject, int64_t usual,
                               const std::function<Ints()>& list_ways) const {
  const auto nearest_first = [&] {
    Ints ways = list_ways();
    std::ranges::stable_sort(ways, {}, [&](int64_t way) {
      return std::abs(std::log(static_cast<double>(way + 1) / static_cast<double>(usual + 1)));
    });
    return ways;
  };
  return choose(aspect, subject, usual, nearest_first, [](int64_t number) { return std::to_string(number); });
}

bool Chooser::choose_whether(Aspect aspect, const std::function<std::string()>& subject, bool usual) const {
  return choose(
      aspect, subject, usual, [&] { return std::array{!usual}; }, [](bool yes) { return yes ? "yes" : "no"; });
}

size_t Chooser::decide(Aspect aspect, const std::string& subject, std::vector<std::string> ways) const {
  constexpr std::string_view kAspects[] = {"algorithm", "depth part", "queries",    "tile",   "block",
                                           "unroll",    "prefetch",   "split rows", "threads"};
  const std::string name = fmt::format("{} of {}", kAspects[static_cast<size_t>(aspect)], subject);
  const auto chosen = choices_.find(name);
  // A way that is not on the list may not be correct here, whatever a record says.
  const auto way = chosen != choices_.end() ? std::ranges::find(ways, chosen->second) : ways.end();
  const size_t index = way != ways.end() ? way - ways.begin() : 0;
  if (log_ != nullptr && ways.size() > 1) {
    std::vector<Provenance>& layers = log_->try_emplace(name, Decision{aspect, ways[index], ways}).first->second.layers;
    if (std::ranges::count(layers, layer_) == 0) layers.push_back(layer_);
  }
  return index;
}

std::string extents_text(const Shape& extents) {
  return join(extents, "x", [](const Dim& dim) { return dim.is_constant() ? dim.to_string() : "?"; });
}

}  // namespace kiln
