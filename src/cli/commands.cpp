#include "cli/commands.h"

#include "cli/feeds.h"
#include "cli/results.h"
#include "cli/terminal.h"
#include "codegen/compile_kernel.h"
#include "io/npy.h"
#include "ir/text.h"
#include "load/library_file.h"
#include "report/bench.h"
#include "report/check.h"
#include "report/inspect.h"
#include "report/page.h"
#include "report/table.h"
#include "report/targets.h"
#include "report/tosa.h"
#include "report/tosa_export.h"
#include "report/verify.h"
#include "support/text.h"
#include "tune/tuner.h"

namespace kiln::cli {
namespace {

ModelFile read_model(const Arguments& arguments, const std::string& location) {
  show_stage(arguments, "reading");
  return ModelFile::read(location);
}

/// A verb that runs a library may also choose one of its signatures.
bool is_library(const Arguments& arguments, const ModelFile& file, bool runs) {
  if (!is_elf(file.content)) return false;
  std::vector<std::string> flags = arguments.compile_flags;
  if (runs) std::erase(flags, "--signature");
  require(flags.empty(), "{}: {} cannot change a library that is already compiled; name the model instead", file.name,
          join(flags, " and "));
  return true;
}

Compilation start(const Arguments& arguments, const ModelFile& file, Place& place) {
  return {file, options_for(arguments, place)};
}

void write_outputs(const Path& path, std::span<const kiln_port> ports, const std::vector<Tensor>& outputs) {
  if (to_lower(path.extension().string()) == ".npy") {
    require(outputs.size() == 1, "{}: the model has {} outputs; write them to an .npz file", path.string(),
            outputs.size());
    write_file(path, encode_npy(outputs[0]));
    return;
  }
  std::vector<NamedTensor> arrays;
  for (const Tensor& output : outputs) arrays.push_back({ports[arrays.size()].name, output});
  write_npz(path, arrays);
}

std::string listing(Compilation& compilation, const std::string& kind) {
  require(compilation.target_count() == 1, "--emit {} shows the work for one target; give --target one", kind);
  if (kind == "ir") return print_module(compilation.optimized());
  const Plan& plan = compilation.plan();
  if (kind == "plan") return to_string(plan);
  return codegen::list_kernels(plan.kernels, plan.target,
                               kind == "llvm" ? codegen::Listing::llvm : codegen::Listing::assembly);
}

std::string format_compilation(const Json& report) {
  return fmt::format("{} ({}) and {}, for {}, in {}{}\n", report["library"].get<std::string>(),
                     format_bytes(report["library_bytes"]), report["header"].get<std::string>(), format_target(report),
                     format_seconds(report["compile_ms"].get<double>() / 1e3),
                     report["cached"] ? ", from the cache" : "");
}

std::string format_cache(const Json& report) {
  const auto shelf = [&](const char* name) {
    return Row{name, fmt::format("{} ({})", report[name]["entries"].dump(), format_bytes(report[name]["bytes"]))};
  };
  const std::string folder = printable(report["folder"].get<std::string>());
  return format_table(
      {{"folder", folder.empty() ? "none; set KILN_CACHE_DIR" : folder},
       shelf("kernels"),
       shelf("libraries"),
       {"size", fmt::format("{} of {}", format_bytes(report["bytes"]), format_bytes(report["limit_bytes"]))}},
      "ll");
}

std::string format_export(const Json& report) {
  return fmt::format("{} ({}), which needs {}\n", report["file"].get<std::string>(), format_bytes(report["bytes"]),
                     format_tosa_needs(report["tosa"]));
}

void emit_tosa(const Arguments& arguments, Compilation& compilation) {
  const bool prints = arguments.output.empty() || arguments.output == "-";
  const TosaExport exported =
      export_tosa(compilation, arguments.device, prints ? TosaFormat::mlir : tosa_format_of(arguments.output));
  prints ? print(exported.content.text()) : write_file(arguments.output, exported.content.text());
  for (const std::string& warning : format_tosa_warnings(exported.tosa))
    tell(Severity::warning, compilation.name() + ": " + warning);
  if (prints) return;
  print(arguments, {{"file", arguments.output}, {"bytes", exported.content.size()}, {"tosa", exported.tosa}},
        format_export);
}

Json measure(const Arguments& arguments, const ModelFile& file, Place& place, const std::string& stage) {
  BenchOptions options{arguments.threads, arguments.runs, arguments.seconds, arguments.profile};
  const auto make_inputs = [&](const LoadedModel& model, int entry) {
    return gather_inputs(file, model, entry, arguments, Missing::made_up).tensors;
  };
  if (is_library(arguments, file, /*runs=*/true)) {
    options.signature = arguments.compile.selection.signature;
    show_stage(arguments, stage);
    return benchmark(place, file.name, file.name, options, make_inputs);
  }
  const TemporaryDirectory folder;
  CompileOptions compiling = options_for(arguments, place);
  compiling.use_cache = false;  // Compiling is one of the things measured.
  Compilation compilation(file, std::move(compiling));
  const Stopwatch stopwatch;
  compilation.library().save(folder / "model.so");
  const double seconds = stopwatch.seconds();
  show_stage(arguments, stage);
  Json report = benchmark(place, folder / "model.so", file.name, options, make_inputs);
  report["compile_ms"] = 1e3 * seconds;
  return report;
}

}  // namespace

ExitStatus inspect(const Arguments& arguments) {
  const ModelFile file = read_model(arguments, arguments.model);
  std::string summary;
  if (is_library(arguments, file, /*runs=*/false)) {
    summary = in_context([&] { return file.name; }, [&] { return read_summary(file.content); });
  } else {
    Place place(arguments.on);
    summary = start(arguments, file, place).summary();
  }
  require(Json::accept(summary), "{}: the library is damaged; copy or compile it again", file.name);
  print(arguments, Json::parse(summary), format_summary);
  return kDone;
}

ExitStatus check(const Arguments& arguments) {
  Place place(arguments.on);
  Compilation compilation = start(arguments, read_model(arguments, arguments.model), place);
  const bool shows_tensors = arguments.json || !arguments.html.empty();
  const Json report = (shows_tensors ? check_model : check_verdicts)(compilation, arguments.device);
  if (!arguments.html.empty()) write_file(arguments.html, format_page(report));
  print_answer(arguments, report, format_check, report["compiles"]);
  return (arguments.asks_tosa ? report["tosa"]["compatible"] : report["compiles"]) ? kDone : kAnswerIsNo;
}

ExitStatus compile(const Arguments& arguments) {
  const Stopwatch stopwatch;
  Place place(arguments.on);
  Compilation compilation = start(arguments, read_model(arguments, arguments.model), place);
  if (arguments.emit == "tosa") {
    emit_tosa(arguments, compilation);
    return kDone;
  }
  require(!arguments.asks_tosa,
          "a TOSA device means nothing to a native library; add --emit tosa, or choose a CPU with --target");
  if (!arguments.emit.empty()) {
    const std::string text = listing(compilation, arguments.emit);
    arguments.output.empty() || arguments.output == "-" ? print(text) : write_file(arguments.output, text);
    return kDone;
  }

  const Path path = arguments.output.empty() ? default_output_path(compilation.file(), ".so") : Path(arguments.output);
  check_library_name(path, arguments.prefix);
  const Library library = compilation.library();
  const Path header = library.save(path, arguments.prefix);
  compilation.log().finished("link");
  std::error_code not_a_file;
  const uintmax_t size = std::filesystem::file_size(path, not_a_file);
  const Json summary = Json::parse(library.summary());
  Json report = {{"library", path},
                 {"header", header},
                 {"library_bytes", not_a_file ? 0 : size},
                 {"target", summary["target"]},
                 {"compile_ms", 1e3 * stopwatch.seconds()}};
  report.update(describe_origin(library));
  // The fallbacks come last, and repeat the targets.
  for (size_t i = 0; compilation.target_count() > 1 && i < compilation.target_count(); ++i)
    report["variants"].push_back({{"target", summary["variants"][i]["target"]}});
  print(arguments, report, format_compilation);
  return kDone;
}

ExitStatus run(const Arguments& arguments) {
  const ModelFile file = read_model(arguments, arguments.model);
  const bool compiled = is_library(arguments, file, /*runs=*/true);
  Place place(arguments.on);
  const std::shared_ptr<const LoadedModel> model =
      compiled ? place.load(arguments.model, file.name) : start(arguments, file, place).library().load(place);
  const int entry = compiled ? model->find_entry(arguments.compile.selection.signature) : 0;
  const auto [inputs, picture] = gather_inputs(file, *model, entry, arguments, Missing::refused);
  require(arguments.draw.empty() || picture, "--draw needs a picture, and no input is one");
  show_stage(arguments, "running");
  Instance instance(model, with_threads(arguments.threads));
  if (const std::string& reason = instance.device().fallback_reason; !reason.empty())
    tell(Severity::notice, fmt::format("{}: it runs on the CPU, because {}", file.name, reason));
  const std::vector<Tensor> outputs = instance.run(inputs, entry);
  const Json results = describe_results(file, model->outputs(entry), outputs, arguments);
  if (!arguments.draw.empty()) write_file(arguments.draw, draw_results(results, *picture));
  if (!arguments.output.empty()) write_outputs(arguments.output, model->outputs(entry), outputs);
  print(arguments, results, format_results);
  return kDone;
}

ExitStatus bench(const Arguments& arguments) {
  // A misspelt last name should not cost the time of all before it.
  std::vector<ModelFile> files = {read_model(arguments, arguments.model)};
  for (const std::string& model : arguments.further_models) files.push_back(read_model(arguments, model));
  Json reports = Json::array();
  Place place(arguments.on);
  for (const ModelFile& file : files) {
    const std::string stage = fmt::format("measuring: model {} of {}", reports.size() + 1, files.size());
    reports.push_back(measure(arguments, file, place, files.size() > 1 ? stage : "measuring"));
  }
  if (arguments.csv) {
    print(format_benchmarks_as_csv(reports));
  } else if (files.size() > 1) {
    print(arguments, reports, format_benchmarks);
  } else {
    print(arguments, reports[0], format_benchmark);
  }
  return kDone;
}

ExitStatus verify(const Arguments& arguments) {
  const ModelFile file = read_model(arguments, arguments.model);
  Place place(arguments.on);
  Compilation compilation = start(arguments, file, place);
  const std::shared_ptr<const LoadedModel> model = compilation.library().load(place);
  VerifyOptions options{arguments.threads, arguments.tolerance.value_or(usual_tolerance(compilation))};
  if (!arguments.expect.empty()) options.expected = read_expected(*model, arguments.expect);
  // Expected outputs mean nothing without the inputs that they came from.
  const Missing missing = arguments.expect.empty() ? Missing::made_up : Missing::refused;
  show_stage(arguments, "verifying");
  const Json report =
      verify_model(compilation, model, gather_inputs(file, *model, 0, arguments, missing).tensors, options);
  print_answer(arguments, report, format_verification, report["matches"]);
  return report["matches"] ? kDone : kAnswerIsNo;
}

ExitStatus tune(const Arguments& arguments) {
  const ModelFile file = read_model(arguments, arguments.model);
  Place place(arguments.on);
  CompileOptions compiling = options_for(arguments, place);
  const std::vector<std::string> records = std::exchange(compiling.records, {});
  require(records.size() <= 1, "tuning writes to one file; give --records once");
  tune::TuneOptions options{parse_duration(arguments.budget), arguments.threads,
                            records.empty() ? default_output_path(file, ".records.jsonl") : Path(records[0])};
  options.make_inputs = [&](const LoadedModel& model) {
    return gather_inputs(file, model, 0, arguments, Missing::made_up).tensors;
  };
  options.on_progress = [&](const tune::Progress& progress) {
    show_progress(fmt::format("tuning: {:.0f} of {:.0f} s, {} measured, {} kept", progress.seconds, options.seconds,
                              counted(progress.candidates, "candidate"), progress.kept));
  };
  Compilation compilation(file, std::move(compiling));
  const Json report = tune::tune_model(compilation, place, options);
  print(arguments, report, tune::format_tuning);
  return kDone;
}

ExitStatus cache(const Arguments& arguments) {
  const Cache store = Cache::from_environment();
  if (arguments.cache_action == "clear") store.clear();
  const Cache::Usage kernels = store.usage(Cache::Shelf::kernels);
  const Cache::Usage libraries = store.usage(Cache::Shelf::libraries);
  print(arguments,
        {{"folder", store.folder()},
         {"kernels", {{"entries", kernels.entries}, {"bytes", kernels.bytes}}},
         {"libraries", {{"entries", libraries.entries}, {"bytes", libraries.bytes}}},
         {"bytes", kernels.bytes + libraries.bytes},
         {"limit_bytes", store.limit()}},
        format_cache);
  return kDone;
}

ExitStatus targets(const Arguments& arguments) {
  Place place(arguments.on);
  print(arguments, describe_targets(place), format_targets);
  return kDone;
}

}  // namespace kiln::cli
