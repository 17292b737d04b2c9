#pragma once

#include "report/trace.h"

namespace kiln::tune {

/// Seconds in one run, by the source nodes that spend them. Each has an entry for every run that was timed.
using LayerTimes = std::map<Provenance, std::vector<double>>;

/// Where and how all contenders run.
struct Course {
  Place& place;
  int threads;
  std::vector<Tensor> inputs{};
};

/// The model, compiled with one set of choices.
class Contender {
 public:
  Contender(Compilation& model, Choices choices, Place& place);

  const Choices& choices() const { return compilation_.choices(); }
  const Plan& plan() { return compilation_.plan(); }
  const std::shared_ptr<const LoadedModel>& model() const { return model_; }

  /// Maps the library anew, since the pages that it happens to get can favour a layer by some percent.
  void reload(Place& place) { model_ = library_.load(place); }
  Trace trace(const Course& course) { return trace_model(compilation_, model_, course.inputs, course.threads); }

 private:
  Compilation compilation_;
  Library library_;
  std::shared_ptr<const LoadedModel> model_;
};

/// Two contenders' times. They run in short turns, so that the machine's moods touch both alike.
class Duel {
 public:
  enum class Clock : uint8_t { each_layer, whole_run };

  Duel(Contender& holder, Contender& challenger, const Course& course, Clock clock, double seconds);

  /// The holder's time over the challenger's: the median over pairs of turns. 1 for layers that never ran.
  double speedup(std::span<const Provenance> layers) const;
  double speedup() const;
  /// The median. With `Clock::whole_run` all time belongs to the layer of no nodes.
  double holders_seconds(std::span<const Provenance> layers) const;
  double holders_seconds() const { return holders_seconds(all_layers()); }

 private:
  std::vector<Provenance> all_layers() const;
  /// For each turn of one side, the median of its runs' sums over the layers.
  std::vector<double> turn_times(size_t side, std::span<const Provenance> layers) const;

  std::array<std::vector<LayerTimes>, 2> turns_;
};

/// Whether every layer that both have gives the same integers, and floats within the tolerance of `kiln verify`.
bool agree(const Trace& got, const Trace& expected, double tolerance);

}  // namespace kiln::tune
