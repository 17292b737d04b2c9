#include "tune/rounds.h"

#include <algorithm>

namespace kiln::tune {
namespace {

/// The cost model is seldom so wrong that a way further down its list is the best.
constexpr size_t kMostWaysTried = 10;
/// Of the run. A layer with less is not worth generating kernels for.
constexpr double kLeastShare = 0.003;

/// Lower goes first. An algorithm brings kernels of its own, so whatever was learnt about the old ones is lost.
double place_in_queue(Aspect aspect, size_t rank) {
  return static_cast<double>(rank) * (aspect < Aspect::tile ? 0.3 : aspect == Aspect::tile ? 0.6 : 1);
}

/// A kernel's prefetches reach into the next layer's weights, and its threads leave that one's inputs in their caches.
std::vector<Provenance> affected_layers(const Plan& plan, const Decision& decision) {
  std::set<Provenance> layers(decision.layers.begin(), decision.layers.end());
  const std::vector<Launch>& launches = plan.entries.front().launches;
  for (size_t i = 1; decision.aspect >= Aspect::prefetch && i < launches.size(); ++i) {
    if (std::ranges::count(decision.layers, launches[i - 1].provenance) > 0) layers.insert(launches[i].provenance);
  }
  return {layers.begin(), layers.end()};
}

}  // namespace

std::vector<Trial> plan_round(const Plan& plan, const Duel& profile, const std::set<Provenance>& own_layers,
                              const Tried& tried, int threads) {
  const double least_seconds = kLeastShare * profile.holders_seconds();
  std::multimap<std::pair<double, double>, Trial> queue;
  for (const auto& [name, decision] : plan.decisions) {
    if ((threads == 1 && decision.aspect >= Aspect::split_rows) || !own_layers.contains(decision.layers[0])) continue;
    const double seconds = profile.holders_seconds(decision.layers);
    for (size_t rank = 0; seconds > least_seconds && rank < std::min(decision.ways.size(), kMostWaysTried); ++rank) {
      const std::string& way = decision.ways[rank];
      // The cost model's way has already lost to the one that is taken, unless that won on other threads.
      if (way == decision.taken || tried.contains({name, way}) || (rank == 0 && tried.contains({name, decision.taken})))
        continue;
      queue.emplace(std::pair(place_in_queue(decision.aspect, rank), -seconds),
                    Trial{name, way, affected_layers(plan, decision)});
      break;
    }
  }
  std::vector<Trial> trials;
  std::set<Provenance> busy;
  for (auto& [order, trial] : queue) {
    if (std::ranges::any_of(trial.layers, [&](const Provenance& layer) { return busy.contains(layer); })) continue;
    busy.insert(trial.layers.begin(), trial.layers.end());
    trials.push_back(std::move(trial));
  }
  return trials;
}

std::set<Provenance> deal_layers(const Plan& plan, int share, int shares) {
  std::map<Provenance, Provenance> leaders;
  const auto leader_of = [&](Provenance layer) {
    while (leaders.contains(layer)) layer = leaders.at(layer);
    return layer;
  };
  for (const auto& [name, decision] : plan.decisions) {
    for (const Provenance& layer : decision.layers) {
      const Provenance first = leader_of(decision.layers[0]);
      if (const Provenance own = leader_of(layer); own != first) leaders[own] = first;
    }
  }
  std::map<Provenance, int> dealt;
  std::set<Provenance> layers;
  for (const auto& [name, decision] : plan.decisions) {
    for (const Provenance& layer : decision.layers) {
      const int next = static_cast<int>(dealt.size()) % shares;
      if (dealt.try_emplace(leader_of(layer), next).first->second == share) layers.insert(layer);
    }
  }
  return layers;
}

}  // namespace kiln::tune
