#include "tune/tuner.h"

#include <algorithm>
#include <cmath>

#include "driver/records.h"
#include "load/made_up_inputs.h"
#include "offload/backends.h"
#include "report/table.h"
#include "report/verify.h"
#include "support/text.h"
#include "tune/rounds.h"

namespace kiln::tune {
namespace {

/// A layer must gain this much in both measurements.
constexpr double kLeastSpeedup = 1.02;
/// And the whole model this much. Two copies of one library can differ by less.
constexpr double kLeastWholeSpeedup = 1.01;
constexpr double kSecondsPerDuel = 0.35;
/// The final test gets this share of the budget, within bounds.
constexpr double kFinalShare = 0.06;
constexpr double kLongestFinal = 10;

Choices with_trials(Choices choices, std::span<const Trial> trials) {
  for (const Trial& trial : trials) choices[trial.decision] = trial.choice;
  return choices;
}

class Tuner {
 public:
  Tuner(Compilation& compilation, Place& place, const TuneOptions& options)
      : compilation_(compilation),
        options_(options),
        cpu_(cpu_in_records(compilation.target())),
        records_(open_records()),
        untuned_(compilation, {}, place),
        course_{place, options.threads, make_inputs()},
        expected_(untuned_.trace(course_)),
        tolerance_(usual_tolerance(compilation)),
        own_layers_(deal_layers(untuned_.plan(), options.share, options.shares)),
        best_(compilation, choices_for(compilation.target(), records_), place) {
    for (const Record& record : records_) {
      if (record.cpu == cpu_) note(record);
    }
  }

  Json run() {
    const double final_seconds = std::clamp(kFinalShare * options_.seconds, 2 * kSecondsPerDuel, kLongestFinal);
    // Wrong results from earlier choices would be laid at the door of every candidate.
    if (!best_.choices().empty() && !is_right(best_)) withdraw_choices(Whose::anyones);
    bool is_finished = false;
    double longest_round = 0;
    for (bool has_time = options_.seconds > 0; has_time && !is_finished;) {
      const Stopwatch round;
      is_finished = !play_round();
      longest_round = std::max(0.9 * longest_round, round.seconds());
      progress_.seconds = stopwatch_.seconds();
      if (options_.on_progress) options_.on_progress(progress_);
      has_time = progress_.seconds + 1.3 * longest_round + final_seconds < options_.seconds;
    }

    const Duel last = duel(untuned_, best_, Duel::Clock::whole_run, final_seconds / 2);
    double speedup = last.speedup();
    if (!choices_in_use(Whose::own).empty()) {
      untuned_.reload(course_.place);
      best_.reload(course_.place);
      speedup = std::sqrt(speedup * duel(untuned_, best_, Duel::Clock::whole_run, final_seconds / 2).speedup());
      // One share's gain may be small. All are judged together afterwards.
      if (speedup <= (options_.shares == 1 ? kLeastWholeSpeedup : 1)) withdraw_choices(Whose::own);
    }
    const size_t kept = choices_in_use(Whose::own).size();
    if (kept == 0) speedup = 1;
    return {{"model", compilation_.name()},
            {"records", options_.records},
            {"cpu", cpu_},
            {"threads", options_.threads},
            {"seconds", stopwatch_.seconds()},
            {"candidates", progress_.candidates},
            {"wrong", wrong_},
            {"kept", kept},
            {"finished", is_finished},
            {"untuned_ms", 1e3 * last.holders_seconds()},
            {"tuned_ms", 1e3 * last.holders_seconds() / speedup},
            {"speedup", speedup}};
  }

 private:
  /// A choice that won on another number of threads is not this tuner's to judge by speed.
  enum class Whose : uint8_t { own, anyones };

  void note(const Record& record) {
    if (record.threads == options_.threads) tried_.emplace(record.decision, record.choice);
    if (!record.kept) return;
    const auto [latest, is_first] = last_kept_.try_emplace(record.decision, record);
    // A way that has won its layer, and was withdrawn with all others, gets another chance in a later run.
    if (!is_first && record.choice == kUsualChoice) tried_.erase({record.decision, latest->second.choice});
    latest->second = record;
  }

  /// Whether the file can be written shows before any time is spent.
  std::vector<Record> open_records() const {
    append_records(options_.records, {});
    std::vector<Record> records = read_records(options_.records);
    for (const std::string& notice : foreign_records_notices(options_.records.string(), records, {&cpu_, 1})) {
      if (compilation_.options().on_notice) compilation_.options().on_notice(notice);
    }
    return records;
  }

  std::vector<Tensor> make_inputs() const {
    const LoadedModel& model = *untuned_.model();
    if (options_.make_inputs) return options_.make_inputs(model);
    InputShapes shapes(model, 0);
    std::mt19937 random(options_.threads);
    std::vector<Tensor> inputs;
    while (inputs.size() < model.inputs().size()) inputs.push_back(make_up_input(shapes, inputs.size(), random));
    return inputs;
  }

  Duel duel(Contender& holder, Contender& challenger, Duel::Clock clock = Duel::Clock::each_layer,
            double seconds = kSecondsPerDuel) const {
    return {holder, challenger, course_, clock, seconds};
  }

  Contender challenger_with(std::span<const Trial> trials) const {
    return {compilation_, with_trials(best_.choices(), trials), course_.place};
  }

  bool is_right(Contender& contender) const { return agree(contender.trace(course_), expected_, tolerance_); }

  Record record_of(const Trial& trial, bool kept) const {
    return {cpu_, options_.threads, trial.decision, trial.choice, kept, trial.speedup};
  }

  void write(std::span<const Trial> trials, bool kept) {
    std::vector<Record> records;
    for (const Trial& trial : trials) {
      note(records.emplace_back(record_of(trial, kept)));
    }
    append_records(options_.records, records);
    progress_.candidates += static_cast<int>(trials.size());
  }

  /// Of trials whose results are off together, finds one that makes the difference.
  size_t find_culprit(std::span<const Trial> trials) const {
    size_t right = 0;
    for (size_t wrong = trials.size(); wrong - right > 1;) {
      const size_t middle = (right + wrong) / 2;
      Contender some = challenger_with(trials.first(middle));
      (is_right(some) ? right : wrong) = middle;
    }
    return right;
  }

  /// Empty if the results are off. One of the trials is then ruled out, and the others wait for another round.
  std::optional<Contender> checked_challenger(std::span<const Trial> trials) {
    Contender challenger = challenger_with(trials);
    if (is_right(challenger)) return challenger;
    Trial culprit = trials[find_culprit(trials)];
    culprit.speedup = 0;
    write({&culprit, 1}, /*kept=*/false);
    ++wrong_;
    return std::nullopt;
  }

  /// Writes the losers down, and removes them.
  void drop_losers(std::vector<Trial>& trials, const Duel& measured) {
    for (Trial& trial : trials) trial.speedup = measured.speedup(trial.layers);
    const auto losers =
        std::ranges::stable_partition(trials, [](const Trial& trial) { return trial.speedup >= kLeastSpeedup; });
    write(losers, /*kept=*/false);
    trials.erase(losers.begin(), losers.end());
  }

  /// False if there was nothing left to try.
  bool play_round() {
    if (!profile_) profile_ = duel(best_, best_);
    std::vector<Trial> trials = plan_round(best_.plan(), *profile_, own_layers_, tried_, options_.threads);
    if (trials.empty()) return false;
    std::optional<Contender> challenger = checked_challenger(trials);
    if (!challenger) return true;
    profile_ = duel(best_, *challenger);
    drop_losers(trials, *profile_);
    if (trials.empty()) return true;

    challenger.reset();
    challenger = checked_challenger(trials);
    if (!challenger) return true;
    best_.reload(course_.place);
    const size_t hopeful = trials.size();
    drop_losers(trials, duel(best_, *challenger));
    if (trials.empty()) return true;
    // Rounding errors need not shrink when a change is left out, so whatever is kept has been checked as it is.
    if (trials.size() < hopeful) challenger = checked_challenger(trials);
    if (!challenger) return true;
    write(trials, /*kept=*/true);
    best_ = std::move(*challenger);
    progress_.kept = static_cast<int>(choices_in_use(Whose::own).size());
    return true;
  }

  /// The decisions of this tuner's layers that do not go the cost model's way.
  std::vector<std::string> choices_in_use(Whose whose) {
    std::vector<std::string> names;
    for (const auto& [name, decision] : best_.plan().decisions) {
      if (decision.taken == decision.ways[0] || !own_layers_.contains(decision.layers[0])) continue;
      if (whose == Whose::anyones || last_kept_.at(name).threads == options_.threads) names.push_back(name);
    }
    return names;
  }

  /// Going back on one choice can bring an older one into use again, for the kernel that returns.
  void withdraw_choices(Whose whose) {
    for (std::vector<std::string> names; !(names = choices_in_use(whose)).empty();) {
      std::vector<Record> records;
      Choices rest = best_.choices();
      for (const std::string& name : names) {
        records.push_back(record_of({name, std::string(kUsualChoice), {}, 1}, /*kept=*/true));
        rest.erase(name);
      }
      append_records(options_.records, records);
      best_ = Contender(compilation_, std::move(rest), course_.place);
    }
  }

  Stopwatch stopwatch_;
  Compilation& compilation_;
  const TuneOptions& options_;
  std::string cpu_;
  std::vector<Record> records_;  // As they were at the start.
  Contender untuned_;
  Course course_;
  Trace expected_;
  double tolerance_;
  std::set<Provenance> own_layers_;
  Contender best_;
  Tried tried_;
  std::map<std::string, Record> last_kept_;  // By decision.
  std::optional<Duel> profile_;
  Progress progress_;
  int wrong_ = 0;
};

}  // namespace

Json tune_model(Compilation& compilation, Place& place, const TuneOptions& options) {
  require(compilation.target_count() == 1, "{}: tuning is for one target at a time; give --target one",
          compilation.name());
  const std::string& offload = compilation.options().offload;
  require(
      offload.empty() || !find_backend(offload).link().uses_device,
      "{}: shaders are not tuned; tune without --offload, and the records will serve the layers that run on the CPU",
      compilation.name());
  require(!place.is_emulated(), "times under emulation say nothing, so there is no tuning on {}; use --on ssh://BOARD",
          place.name());
  require(options.seconds >= 0, "the budget must not be negative");
  require(options.share >= 0 && options.share < options.shares, "there is no share {} of {}", options.share,
          options.shares);
  std::error_code absent;
  require(!std::filesystem::equivalent(options.records, compilation.file().path, absent),
          "{}: this is the model; give --records another name", options.records.string());
  compilation.optimized();  // A bad model must not leave an empty file of records behind.
  return Tuner(compilation, place, options).run();
}

std::string format_tuning(const Json& report) {
  const auto time = [&](const char* key) { return format_seconds(report[key].get<double>() / 1e3); };
  const std::string records = printable(report["records"].get<std::string>());
  std::vector<Row> rows = {
      {"cpu", fmt::format("{}, {}", report["cpu"].get<std::string>(), counted(report["threads"], "thread"))},
      {"measured",
       fmt::format("{} in {}; {}", counted(report["candidates"], "candidate"), format_seconds(report["seconds"]),
                   report["finished"] ? "none is left to try" : "run it again to go on")},
      {"untuned", time("untuned_ms")},
      {"tuned", report["kept"] == 0 ? "no choice makes the model faster"
                                    : fmt::format("{}, {:.2f} times as fast, with {}", time("tuned_ms"),
                                                  report["speedup"].get<double>(), counted(report["kept"], "choice"))},
      {"records", fmt::format("{0}; compile with --records {0}", records)},
  };
  if (report["wrong"] != 0)
    rows.insert(rows.begin() + 2, {"ruled out", counted(report["wrong"], "candidate") + " with other results"});
  return format_table(rows, "ll");
}

}  // namespace kiln::tune
