#include "serve/handlers.h"

#include "codegen/digests.h"
#include "driver/pipeline.h"
#include "import/jobs/import.h"
#include "import/jobs/members.h"
#include "import/jobs/operators.h"
#include "import/jobs/read.h"
#include "io/json_options.h"
#include "ir/text.h"
#include "serve/kernel_meta.h"
#include "support/stopwatch.h"
#include "tune/tuner.h"

namespace kiln::serve {
namespace {

using namespace jobs;

constexpr const char* kRecordsName = "tensorkiln_records.jsonl";

Warn warnings_of(const Job& job) {
  return [&reply = job.reply](const std::string& text) { reply.say(Level::warning, text); };
}

std::string kernel_name(const Json& content) {
  auto name = required<std::string>(content, "fusion_op_name");
  check_kernel_name(name);
  return name;
}

OpList read_one_operator(const Json& content, Purpose purpose) {
  OpList list = read_op_list(content, purpose);
  require(list.entries.size() == 1, "this job takes one operator, not {}", list.entries.size());
  return list;
}

/// The file that tuning adds to.
Path own_records(const Settings& settings) {
  const bool in_operator_bank = settings.updates_operator_bank || settings.tuning_bank.empty();
  const Path bank = in_operator_bank && !settings.operator_bank.empty() ? settings.operator_bank : settings.tuning_bank;
  return (bank.empty() ? settings.kernel_meta : bank) / kRecordsName;
}

/// Adds what is the server's to decide.
CompileOptions completed(CompileOptions options, const Job& job) {
  options.workers = 1;
  options.use_cache = options.use_cache && job.server.use_cache;
  options.on_notice = warnings_of(job);
  // Later files overrule earlier ones.
  std::vector<std::string> records;
  for (const Path& bank :
       {job.settings.operator_bank, job.settings.tuning_bank, own_records(job.settings).parent_path()}) {
    const std::string file = (bank / kRecordsName).string();
    std::erase(records, file);
    if (std::error_code absent; !bank.empty() && std::filesystem::exists(file, absent)) records.push_back(file);
  }
  options.records.insert(options.records.begin(), records.begin(), records.end());
  return options;
}

/// As text, the kernel goes the way of any model: it is verified, held to the generators' limits, and cached.
ModelFile as_model(const OpList& list, const Job& job) {
  const std::string text = print_module(import_kernel(list, warnings_of(job)));
  return {job.reply.name, Bytes::copy_of(text.data(), text.size())};
}

Compilation start(ModelFile kernel, const Job& job) {
  return {std::move(kernel), completed({.target = job.settings.target}, job)};
}

std::string check_support(const Job& job) {
  try {
    start(as_model(read_one_operator(job.content, Purpose::check_support), job), job).plan();
    return "FULLY_SUPPORTED";
  } catch (const Unsupported& reason) {
    job.reply.say(Level::warning, reason.what());
    return "NOT_SUPPORTED";
  }
}

std::string select_format(const Job& job) {
  Json result = Json::object();
  const OpList list = read_one_operator(job.content, Purpose::select_format);
  for (const TensorForms& forms : select_formats(list, warnings_of(job))) {
    const std::string formats = join(forms.formats, ",");
    result[forms.tensor] = {{"name", forms.tensor},
                            {"dtype", join(forms.dtypes, ",", [](DType dtype) { return name_of(dtype); })},
                            {"format", formats},
                            {"unknownshape_format", formats}};
  }
  return to_text(result);
}

void require_known_operators(const OpList& list) {
  for (const jobs::Entry& entry : list.entries) {
    if (entry.file.empty()) find_operator(entry.type);
  }
}

void admit_operator(const Json& content) { require_known_operators(read_one_operator(content, Purpose::compile)); }

std::string precompile(const Job& job) {
  const OpList list = read_one_operator(job.content, Purpose::compile);
  start(as_model(list, job), job).optimized();
  return to_text({{"op_pattern", to_text({{"pattern", pattern_of(list.entries[0])}})},
                  {"op_params", Json::object()},
                  {"core_type", "CPU"}});
}

void admit_kernel(const Json& content) {
  kernel_name(content);
  require_known_operators(read_op_list(content, Purpose::compile));
}

Json build(Compilation& compilation, bool is_dynamic, const Job& job) {
  const Stopwatch stopwatch;
  const std::string name = kernel_name(job.content);
  Json description = publish(compilation.library(), name, is_dynamic, job.scratch, job.settings.kernel_meta);
  if (job.settings.is_verbose()) {
    job.reply.say(Level::info, fmt::format("compiled lib{}.so for {} in {:.3f} s", name, compilation.options().target,
                                           stopwatch.seconds()));
    job.reply.say(Level::debug, to_string(compilation.plan()));
  }
  return description;
}

std::string build_kernel(const OpList& list, ModelFile kernel, const Job& job) {
  Compilation compilation = start(std::move(kernel), job);
  const Json description = build(compilation, list.asks_dynamic || list.is_fuzzy, job);
  if (!description.contains("compileInfo")) return "";
  return to_text({{"version", kFormatVersion}, {"kernelName", description["kernelName"]}});
}

std::string compile(const Job& job) {
  const OpList list = read_op_list(job.content, Purpose::compile);
  return build_kernel(list, as_model(list, job), job);
}

bool wants_tuning(const Job& job) {
  const std::vector<std::string>& listed = job.settings.tuned_operators;
  if (!listed.empty() && std::ranges::count(listed, text_or_empty(job.content, "full_name")) == 0) return false;
  return job.settings.offline_tuning || job.settings.tunes;
}

void measure(const ModelFile& kernel, const Job& job) {
  tune::TuneOptions options;
  // The rest of the job's time is for compiling.
  options.seconds = std::min(job.settings.tuning_seconds, job.server.job_timeout / 2);
  options.records = own_records(job.settings);
  create_folder(options.records.parent_path());
  Compilation compilation = start(kernel, job);
  Place here;
  const Json report = tune::tune_model(compilation, here, options);
  job.reply.say(Level::info, fmt::format("tuning measured {} candidates and kept {}", to_text(report.at("candidates")),
                                         to_text(report.at("kept"))));
  if (job.settings.tuning_reports.empty()) return;
  create_folder(job.settings.tuning_reports);
  write_file(job.settings.tuning_reports / (kernel_name(job.content) + ".json"), to_text(report, 2) + '\n');
}

std::string tune_and_compile(const Job& job) {
  const OpList list = read_op_list(job.content, Purpose::compile);
  const ModelFile kernel = as_model(list, job);
  try {
    if (wants_tuning(job)) measure(kernel, job);
  } catch (const Error& error) {
    // Such as a target that cannot run here. The client needs its kernel all the same.
    job.reply.say(Level::warning, fmt::format("it was not tuned: {}", error.what()));
  }
  return build_kernel(list, kernel, job);
}

void admit_model(const Json& content) {
  const int64_t version = required<int64_t>(content, "version");
  require(version == kFormatVersion, "this server reads version {} of CompileModel, not {}", kFormatVersion, version);
  const std::vector<std::string> known = {"version", "model",          "options", "output",
                                          "prefix",  "fusion_op_name", "SocInfo"};
  for (const auto& [key, value] : content.items())
    require(std::ranges::count(known, key) > 0, "there is no key {}; {}", quote(key), suggest(key, known));
  required<std::string>(content, "model");
  if (const std::string output = text_or_empty(content, "output"); !output.empty()) {
    check_library_name(output, text_or_empty(content, "prefix"));
    return;
  }
  require(content.contains("fusion_op_name"), "give 'output' a path, or 'fusion_op_name' a name in kernel_meta");
  require(text_or_empty(content, "prefix").empty(), "'prefix' needs 'output'");
  kernel_name(content);
}

std::string compile_model(const Job& job) {
  ModelFile model = ModelFile::read(required<std::string>(job.content, "model"));
  Json options =
      find_member(job.content, "options") != nullptr ? object_member(job.content, "options") : Json::object();
  if (find_member(options, "target") == nullptr && find_member(options, "on") == nullptr)
    options["target"] = job.settings.target;
  const CompileOptions chosen = completed(read_options(options, model.name), job);
  Path path = text_or_empty(job.content, "output");
  std::error_code absent;
  require(!std::filesystem::equivalent(model.path, path, absent), "{}: the output would replace the model",
          path.string());

  Compilation compilation(std::move(model), chosen);
  if (path.empty()) {
    build(compilation, false, job);
    path = job.settings.kernel_meta / fmt::format("lib{}.so", kernel_name(job.content));
  } else {
    compilation.library().save(path, text_or_empty(job.content, "prefix"));
  }
  return to_text({{"version", kFormatVersion},
                  {"library", std::filesystem::absolute(path).string()},
                  {"sha256", codegen::sha256(read_file(path).text())}});
}

constexpr Handler kHandlers[] = {
    {"CheckSupport", check_support},
    {"SelectFormat", select_format},
    {"PreCompile", precompile, admit_operator},
    {"Compile", compile, admit_kernel},
    {"FusionOpCompile", compile, admit_kernel},
    {"Tune", tune_and_compile, admit_kernel},
    {"CompileModel", compile_model, admit_model},
};

}  // namespace

std::span<const Handler> handlers() { return kHandlers; }

}  // namespace kiln::serve
