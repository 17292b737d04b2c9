// The planner's decisions that tuning can overrule. Each has a name that says what is decided for which kind of layer,
// and a list of named ways that are all correct. Tuning records hold these names, so they must keep their meaning.
#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace kiln {

/// From a decision to the way that it is to go.
using Choices = std::map<std::string, std::string>;

/// Whichever way the cost model prefers.
constexpr std::string_view kUsualChoice = "default";

/// The earlier kinds settle which kernels there are for the later ones to shape.
enum class Aspect : uint8_t { algorithm, depth_part, queries, tile, block, unroll, prefetch, split_rows, threads };

struct Decision {
  Aspect aspect;
  std::string taken;
  std::vector<std::string> ways;  ///< The cost model's first, and then the more promising.
  std::vector<Provenance> layers{};
};

using Decisions = std::map<std::string, Decision>;

class Chooser {
 public:
  /// With `log`, every decision that has more than one way is written there.
  Chooser(const Choices& choices, Decisions* log) : choices_(choices), log_(log) {}

  void set_layer(const Provenance& layer) { layer_ = layer; }

  /// `usual`, unless the choices name one of `list_ways()`. Without choices or a log, none of the functions is called.
  template <class Way, class Subject, class List, class Name>
  Way choose(Aspect aspect, const Subject& subject, const Way& usual, const List& list_ways, const Name& name) const {
    if (choices_.empty() && log_ == nullptr) return usual;
    std::vector<Way> ways = {usual};
    std::vector<std::string> names = {name(usual)};
    for (const Way& way : list_ways()) {
      if (std::ranges::count(names, name(way)) > 0) continue;
      ways.push_back(way);
      names.push_back(name(way));
    }
    return ways[decide(aspect, subject(), std::move(names))];
  }

  /// The numbers that are nearest to `usual` count as the more promising.
  int64_t choose_number(Aspect aspect, const std::function<std::string()>& subject, int64_t usual,
                        const std::function<Ints()>& list_ways) const;
  bool choose_whether(Aspect aspect, const std::function<std::string()>& subject, bool usual) const;

 private:
  size_t decide(Aspect aspect, const std::string& subject, std::vector<std::string> ways) const;

  const Choices& choices_;
  Decisions* log_;
  Provenance layer_;
};

/// "1x56x?x64", for a subject: the names of run-time extents differ from model to model.
std::string extents_text(const Shape& extents);

}  // namespace kiln
