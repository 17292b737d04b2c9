// A round changes one decision in every layer at once, and times each layer in its place in the whole model. So the
// caches hold what they will hold in use, and a round costs one compilation, however many layers there are.
#pragma once

#include <set>

#include "tune/contender.h"

namespace kiln::tune {

struct Trial {
  std::string decision;
  std::string choice;
  std::vector<Provenance> layers;  ///< Those whose time it may change.
  double speedup = 0;
};

/// Pairs of a decision and a choice.
using Tried = std::set<std::pair<std::string, std::string>>;

/// The most promising trials that have not been tried and share no layer. `profile` has the plan as its holder.
/// Only decisions that are first met in one of `own_layers` count.
std::vector<Trial> plan_round(const Plan& plan, const Duel& profile, const std::set<Provenance>& own_layers,
                              const Tried& tried, int threads);

/// One of `shares` parts of the plan's layers. Layers that share a decision are in the same part.
std::set<Provenance> deal_layers(const Plan& plan, int share, int shares);

}  // namespace kiln::tune
