#include "tune/contender.h"

#include <algorithm>

#include "report/verify.h"

namespace kiln::tune {
namespace {

constexpr size_t kFewestTurns = 5;
constexpr double kSecondsPerTurn = 0.004;
constexpr double kMostRunsPerTurn = 200;
/// A run this long pushes whatever came before it out of the caches by itself, and needs no other to warm them.
constexpr double kLongRun = 0.02;

double median(std::vector<double> values) {
  if (values.empty()) return 0;
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

class Runner {
 public:
  Runner(Contender& contender, const Course& course, Duel::Clock clock)
      : launches_(contender.plan().entries.front().launches),
        by_layer_(clock == Duel::Clock::each_layer),
        instance_(contender.model(), {.threads = course.threads, .times_launches = by_layer_}),
        buffers_(course.inputs, contender.model()->outputs()) {}

  double time_one_run() { return run(1).back().seconds; }

  /// The first `ignored` runs only warm the caches.
  LayerTimes take_turn(int ignored, int runs) {
    LayerTimes times;
    int done = -ignored;
    for (const Lap& lap : run(ignored + runs)) {
      const bool is_whole = lap.launch == Lap::kWholeRun;
      if (done >= 0 && is_whole != by_layer_) {
        std::vector<double>& samples = times[is_whole ? Provenance() : launches_.at(lap.launch).provenance];
        samples.resize(runs);
        samples.at(done) += lap.seconds;
      }
      if (is_whole) ++done;
    }
    return times;
  }

 private:
  std::vector<Lap> run(int runs) { return instance_.time(buffers_.inputs(), buffers_.outputs(), 0, runs); }

  const std::vector<Launch>& launches_;
  bool by_layer_;
  Instance instance_;
  RunBuffers buffers_;
};

}  // namespace

Contender::Contender(Compilation& model, Choices choices, Place& place)
    : compilation_(model.with_choices(std::move(choices))),
      library_(compilation_.library()),
      model_(library_.load(place)) {}

Duel::Duel(Contender& holder, Contender& challenger, const Course& course, Clock clock, double seconds) {
  std::array<Runner, 2> runners = {Runner(holder, course, clock), Runner(challenger, course, clock)};
  const Stopwatch stopwatch;
  // The first run pays for touching every page.
  runners[1].time_one_run();
  double run_seconds = runners[0].time_one_run();
  if (run_seconds < seconds / 2) run_seconds = runners[0].time_one_run();
  const auto runs = static_cast<int>(std::clamp(kSecondsPerTurn / std::max(run_seconds, 1e-9), 1.0, kMostRunsPerTurn));
  // With several threads, the other side's may also still be spinning.
  const int ignored = run_seconds < kLongRun ? std::max(runs / 4, 1) : 0;
  while (turns_[0].size() < kFewestTurns || stopwatch.seconds() < seconds) {
    for (size_t side = 0; side < 2; ++side) turns_[side].push_back(runners[side].take_turn(ignored, runs));
  }
}

std::vector<Provenance> Duel::all_layers() const {
  std::set<Provenance> layers;
  for (const std::vector<LayerTimes>& turns : turns_) {
    for (const auto& [layer, samples] : turns.front()) layers.insert(layer);
  }
  return {layers.begin(), layers.end()};
}

std::vector<double> Duel::turn_times(size_t side, std::span<const Provenance> layers) const {
  std::vector<double> times;
  for (const LayerTimes& turn : turns_[side]) {
    std::vector<double> sums;
    for (const Provenance& layer : layers) {
      const auto found = turn.find(layer);
      if (found == turn.end()) continue;
      sums.resize(found->second.size());
      std::ranges::transform(sums, found->second, sums.begin(), std::plus());
    }
    times.push_back(median(sums));
  }
  return times;
}

double Duel::speedup(std::span<const Provenance> layers) const {
  std::vector<double> ratios = turn_times(0, layers);
  std::ranges::transform(ratios, turn_times(1, layers), ratios.begin(),
                         [](double held, double other) { return held > 0 && other > 0 ? held / other : 1; });
  return median(ratios);
}

double Duel::speedup() const { return speedup(all_layers()); }

double Duel::holders_seconds(std::span<const Provenance> layers) const { return median(turn_times(0, layers)); }

bool agree(const Trace& got, const Trace& expected, double tolerance) {
  const auto is_close = [&](const LayerResult& a, const LayerResult& b) {
    return a.value == b.value || difference(a.value, b.value) <= (is_float(a.value.dtype()) ? tolerance : 0);
  };
  std::map<std::pair<std::string, std::string>, std::vector<const LayerResult*>> known;
  for (const LayerResult& layer : expected.layers) known[{layer.name, layer.layer}].push_back(&layer);
  const auto matches = [&](const LayerResult& layer) {
    const std::vector<const LayerResult*>& alike = known[{layer.name, layer.layer}];
    return alike.empty() ||
           std::ranges::any_of(alike, [&](const LayerResult* other) { return is_close(layer, *other); });
  };
  return std::ranges::equal(got.outputs, expected.outputs, is_close) && std::ranges::all_of(got.layers, matches);
}

}  // namespace kiln::tune
