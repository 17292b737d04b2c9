#include "report/bench.h"

#include <algorithm>
#include <numeric>

#include "report/inspect.h"
#include "report/layers.h"
#include "report/table.h"
#include "support/stopwatch.h"
#include "support/text.h"

namespace kiln {
namespace {

constexpr int kFewestRuns = 5;
constexpr int kMostRuns = 100'000;
constexpr double kBatchSeconds = 0.1;
constexpr double kLargestBatch = 1000;
constexpr const char* kEmulationNote = "emulated: these times say nothing about real hardware";

double quantile(std::vector<double> samples, double share) {
  const auto place = samples.begin() + std::lround(share * static_cast<double>(samples.size() - 1));
  std::ranges::nth_element(samples, place);
  return *place;
}

double mean(const std::vector<double>& samples) {
  return std::reduce(samples.begin(), samples.end()) / static_cast<double>(samples.size());
}

double deviation(std::vector<double> samples) {
  const double centre = mean(samples);
  for (double& sample : samples) sample = (sample - centre) * (sample - centre);
  return std::sqrt(mean(samples));
}

/// The arrays of one run, kept so that repeating it allocates nothing.
class Workload {
 public:
  Workload(const LoadedModel& model, int entry, std::vector<Tensor> inputs)
      : entry_(entry), buffers_(std::move(inputs), model.outputs(entry)) {}

  std::vector<Lap> time(Instance& instance, int runs) const {
    return instance.time(buffers_.inputs(), buffers_.outputs(), entry_, runs);
  }

  /// The runs go in batches, so that a board's are not spaced out by the network.
  void repeat(Instance& instance, const BenchOptions& options, const std::function<void(const Lap&)>& visit) const {
    const Stopwatch stopwatch;
    const int most = options.runs > 0 ? options.runs : kMostRuns;
    const auto has_time = [&](int done) {
      return options.runs > 0 || done < kFewestRuns || stopwatch.seconds() < options.seconds;
    };
    for (int done = 0, batch = 1; done < most && has_time(done);) {
      const std::vector<Lap> laps = time(instance, batch);
      std::ranges::for_each(laps, visit);
      done += batch;
      const double fitting = std::clamp(kBatchSeconds / std::max(laps.back().seconds, 1e-9), 1.0, kLargestBatch);
      batch = std::min(static_cast<int>(fitting), most - done);
    }
  }

 private:
  int entry_;
  RunBuffers buffers_;
};

struct LaunchTimes {
  std::vector<double> seconds;  ///< The median, over runs, of each launch's total in a run.
  Ints counts;  ///< How often each ran in the last run: many times in a loop, and never in a branch not taken.
};

LaunchTimes time_launches(Instance& instance, const Workload& workload, size_t launches, const BenchOptions& options) {
  const LaunchTimes empty{std::vector<double>(launches), Ints(launches)};
  LaunchTimes current = empty;
  LaunchTimes last = empty;
  std::vector<std::vector<double>> samples(launches);
  workload.repeat(instance, options, [&](const Lap& lap) {
    if (lap.launch != Lap::kWholeRun) {
      current.seconds.at(lap.launch) += lap.seconds;
      ++current.counts[lap.launch];
      return;
    }
    last = std::exchange(current, empty);
    for (size_t i = 0; i < launches; ++i) samples[i].push_back(last.seconds[i]);
  });
  for (size_t i = 0; i < launches; ++i) last.seconds[i] = quantile(samples[i], 0.5);
  return last;
}

/// With the target and the launches of the variant that the instance runs.
Json summary_of(const LoadedModel& model, const Instance& instance) {
  Json summary = Json::parse(model.descriptor().summary);
  if (summary.contains("variants")) summary.update(Json(summary["variants"].at(instance.variant())));
  return summary;
}

/// 0 for an emulator, whose peak says nothing.
double peak_flops(const LoadedModel& model, const Json& target) {
  if (model.is_emulated()) return 0;
  return model.peak_flops(target["vectors"] == "avx512" ? 64 : target["vectors"] == "avx2" ? 32 : 16);
}

double share_of(double rate, double peak) { return peak > 0 ? rate / peak : 0; }

Json describe_layers(const Json& summary, const LaunchTimes& times, double peak, const DeviceInUse& device) {
  Json layers = Json::array();
  for (Json layer : layers_of(summary)) {
    double time = 0;
    double flops = 0;
    for (const size_t launch : layer["launches"]) {
      time += times.seconds[launch];
      flops += summary["launches"][launch]["flops"].get<double>() * static_cast<double>(times.counts[launch]);
    }
    if (time == 0) continue;
    layer.erase("launches");
    layer.update({{"ms", 1e3 * time}, {"flops", flops}, {"share_of_peak", share_of(flops / time, peak)}});
    if (summary.contains("uses_device")) layer["on"] = layer.contains("layers") ? device.name : "cpu";
    layers.push_back(std::move(layer));
  }
  return layers;
}

std::string format_milliseconds(const Json& milliseconds) { return format_seconds(milliseconds.get<double>() / 1e3); }
std::string format_share(double share) { return fmt::format("{:.1f}%", 100 * share); }

/// A device's partition is timed as a whole, and its layers follow it.
std::string format_layers(const Json& layers) {
  double total = 0;
  for (const Json& layer : layers) total += layer["ms"].get<double>();
  std::vector<Row> rows = {{"node", "operators", "time", "of run", "work", "of peak", "on", "result"}};
  for (const Json& layer : layers) {
    const LayerNames names = name_layer(layer["nodes"]);
    const std::string time = format_milliseconds(layer["ms"]);
    const std::string share = format_share(layer["ms"].get<double>() / total);
    const Json inner_layers = layer.value("layers", Json::array());
    if (inner_layers.empty()) {
      rows.push_back({names.node, names.operators, time, share, format_flops(layer["flops"]),
                      format_share(layer["share_of_peak"]), "cpu", names.result});
      continue;
    }
    rows.push_back({"", "a partition of " + counted(inner_layers.size(), "layer"), time, share, "", "", "device", ""});
    for (const Json& inner : inner_layers) {
      const LayerNames own = name_layer(inner["nodes"]);
      rows.push_back({own.node, "  " + own.operators, "", "", format_flops(inner["flops"]), "", "device", own.result});
    }
  }
  if (!layers.empty() && layers[0].contains("on")) return format_table(rows, "rlrrrrll");
  for (Row& row : rows) row.erase(row.end() - 2);
  return format_table(rows, "rlrrrrl");
}

constexpr std::array<const char*, 4> kTimeColumns = {"mean_ms", "deviation_ms", "p50_ms", "p99_ms"};

std::string csv_field(const std::string& text) {
  if (text.find_first_of(",\"") == std::string::npos) return text;
  return '"' + join(text, "", [](char letter) { return std::string(letter == '"' ? 2 : 1, letter); }) + '"';
}

}  // namespace

Json benchmark(Place& place, const Path& library, const std::string& name, const BenchOptions& options,
               const std::function<std::vector<Tensor>(const LoadedModel&, int entry)>& make_inputs) {
  const std::shared_ptr<const LoadedModel> model = place.load(library, name);
  Instance instance(model, with_threads(options.threads));

  const int entry = model->find_entry(options.signature);
  require(entry == 0 || !options.profile,
          "{}: only a library's first signature can be profiled; name the model with --signature {}", name,
          printable(options.signature));
  const std::vector<Tensor> inputs = make_inputs(*model, entry);
  Json shapes = Json::object();
  for (size_t i = 0; i < inputs.size(); ++i) shapes[model->inputs(entry)[i].name] = inputs[i].extents();
  const Workload workload(*model, entry, inputs);
  const double first_run = workload.time(instance, 1).back().seconds;
  std::vector<double> samples;
  workload.repeat(instance, options, [&](const Lap& lap) { samples.push_back(lap.seconds); });

  const kiln_model& descriptor = model->descriptor();
  const Json summary = summary_of(*model, instance);
  const double peak = peak_flops(*model, summary["target"]) * options.threads;
  // The summary counts the first entry's launches once each, and leaves out work that is offloaded or depends on
  // shapes.
  const bool work_is_known =
      entry == 0 && summary.value("executor", "static") == "static" && !summary.contains("partitions");
  const Json flops = work_is_known ? summary["flops"] : Json(0);
  Json report = {{"model", name},
                 {"target", summary["target"]},
                 {"on", model->place().empty() ? place.name() : model->place()},
                 {"emulated", model->is_emulated()},
                 {"device", instance.device().name},
                 {"threads", options.threads},
                 {"runs", samples.size()},
                 {"start_up_ms", 1e3 * instance.start_up_seconds()},
                 {"first_run_ms", 1e3 * first_run},
                 {"p50_ms", 1e3 * quantile(samples, 0.5)},
                 {"p99_ms", 1e3 * quantile(samples, 0.99)},
                 {"mean_ms", 1e3 * mean(samples)},
                 {"deviation_ms", 1e3 * deviation(samples)},
                 {"flops", flops},
                 {"peak_flops_per_second", peak},
                 {"share_of_peak", share_of(flops.get<double>() / quantile(samples, 0.5), peak)},
                 {"library_bytes", std::filesystem::file_size(library)},
                 {"weight_bytes", descriptor.weights_size},
                 {"scratch_bytes", descriptor.scratch_size + options.threads * descriptor.thread_scratch_size},
                 {"state_bytes", descriptor.state_size}};
  if (std::ranges::any_of(model->inputs(entry), is_dynamic)) report["input_shapes"] = shapes;
  if (!instance.device().fallback_reason.empty()) report["fallback_reason"] = instance.device().fallback_reason;
  if (options.profile) {
    Instance timed(model, {.threads = options.threads, .times_launches = true});
    const Json own = summary_of(*model, timed);
    report["layers"] =
        describe_layers(own, time_launches(timed, workload, own["launches"].size(), options), peak, timed.device());
  }
  return report;
}

std::string format_benchmarks(const Json& reports) {
  std::string profiles;
  std::vector<Row> rows = {{"model", "mean", "deviation", "p50", "p99", "runs"}};
  for (const Json& report : reports) {
    const std::string name = printable(report["model"].get<std::string>());
    if (report.contains("layers")) profiles += fmt::format("{}\n{}\n", name, format_layers(report["layers"]));
    Row& row = rows.emplace_back(1, name);
    for (const char* column : kTimeColumns) row.push_back(format_milliseconds(report[column]));
    row.push_back(report["runs"].dump());
  }
  return profiles + format_table(rows, "lrrrrr") + (reports[0]["emulated"] ? fmt::format("{}\n", kEmulationNote) : "");
}

std::string format_benchmarks_as_csv(const Json& reports) {
  const bool is_emulated = reports[0]["emulated"];
  std::string text = fmt::format("model,{},runs,threads{}\n", join(kTimeColumns, ",", std::identity()),
                                 is_emulated ? ",emulated" : "");
  for (const Json& report : reports) {
    const auto time = [&](const char* column) { return fmt::format("{:.6g}", report[column].get<double>()); };
    text += fmt::format("{},{},{},{}{}\n", csv_field(printable(report["model"].get<std::string>())),
                        join(kTimeColumns, ",", time), report["runs"].dump(), report["threads"].dump(),
                        is_emulated ? ",true" : "");
  }
  return text;
}

std::string format_benchmark(const Json& report) {
  std::vector<Row> rows = {
      {"target", fmt::format("{}, {}", format_target(report), counted(report["threads"], "thread"))},
      {"start-up", format_milliseconds(report["start_up_ms"])},
      {"first run", format_milliseconds(report["first_run_ms"])},
      {"p50", fmt::format("{} over {}", format_milliseconds(report["p50_ms"]), counted(report["runs"], "run"))},
      {"p99", format_milliseconds(report["p99_ms"])},
      {"work", fmt::format("{}, at {} of this machine's peak of {}/s", format_flops(report["flops"]),
                           format_share(report["share_of_peak"]), format_flops(report["peak_flops_per_second"]))},
      {"memory", fmt::format("{} library, {} scratch, {} state", format_bytes(report["library_bytes"]),
                             format_bytes(report["scratch_bytes"]), format_bytes(report["state_bytes"]))},
  };
  if (report["flops"] == 0 || report["emulated"]) std::erase_if(rows, [](const Row& row) { return row[0] == "work"; });
  if (report["on"] != "local")
    rows.push_back(
        {"on", report["on"].get<std::string>() + (report["emulated"] ? fmt::format(", {}", kEmulationNote) : "")});
  if (report["device"] != "cpu") rows.push_back({"device", report["device"]});
  if (report.contains("fallback_reason"))
    rows.push_back({"device", "cpu, because " + report["fallback_reason"].get<std::string>()});
  const Json shapes = report.value("input_shapes", Json::object());
  for (const auto& [input, shape] : shapes.items())
    rows.push_back({"input", printable(input) + " " + to_string(shape.get<Ints>())});
  if (report.contains("compile_ms"))
    rows.insert(rows.begin() + 1, {"compile", format_milliseconds(report["compile_ms"])});
  return (report.contains("layers") ? format_layers(report["layers"]) + "\n" : "") + format_table(rows, "ll");
}

}  // namespace kiln
