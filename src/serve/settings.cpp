#include "serve/settings.h"

#include "codegen/resolve_target.h"
#include "import/jobs/members.h"

namespace kiln::serve {
namespace {

using namespace jobs;

constexpr int64_t kMostWorkers = 24;

void read_path(const Json& object, const std::string& key, Path& path) {
  if (const std::string text = text_or_empty(object, key); !text.empty()) path = std::filesystem::absolute(text);
}

void read_target(const Json& soc, Settings& settings, Reply& reply) {
  const std::string version = text_or_empty(soc, "socVersion");
  if (version.empty() || version == settings.soc_version) return;
  settings.soc_version = version;
  if (to_lower(version).starts_with("ascend")) {
    settings.target = "host";
    reply.say(Level::warning, fmt::format("{} is no target of Tensorkiln, so kernels are compiled for this machine's "
                                          "CPU; `kiln targets` lists the names for socVersion",
                                          quote(version)));
    return;
  }
  in_context([] { return "socVersion"; }, [&] { codegen::resolve_targets(version); });
  settings.target = version;
}

void read_tuning(const Json& tuning, Settings& settings) {
  read_path(tuning, "tune_bank_path", settings.tuning_bank);
  read_path(tuning, "tune_dump_path", settings.tuning_reports);
  settings.tuning_seconds = value_or(tuning, "tune_seconds", settings.tuning_seconds);
  require(settings.tuning_seconds > 0, "'tune_seconds' must be positive");
  const Json* names = find_member(tuning, "tune_op_list");
  if (names == nullptr) return;
  if (names->is_string()) {
    settings.tuned_operators = split(names->get<std::string>(), ",");
    return;
  }
  for (const Json& name : list_member(tuning, "tune_op_list"))
    settings.tuned_operators.push_back(read_as<std::string>("tune_op_list", name));
}

}  // namespace

Settings Settings::read(const Json& content, Reply& reply) {
  Settings settings;
  const int64_t workers = value_or(content, "process_num", kMostWorkers);
  require(workers >= 1 && workers <= kMostWorkers, "'process_num' must be from 1 to {}, not {}", kMostWorkers, workers);
  settings.workers = workers;
  read_path(content, "para_debug_path", settings.requests_folder);
  settings.kernel_meta = std::filesystem::absolute("kernel_meta");
  if (find_member(content, "TuneInfo") != nullptr) read_tuning(object_member(content, "TuneInfo"), settings);
  object_member(content, "SocInfo");
  // The workers then inherit LLVM's tables of CPUs, ready made.
  codegen::resolve_targets(settings.target);
  return settings.for_job(content, reply);
}

Settings Settings::for_job(const Json& content, Reply& reply) const {
  Settings settings = *this;
  if (find_member(content, "SocInfo") == nullptr) return settings;
  const Json& soc = object_member(content, "SocInfo");
  read_target(soc, settings, reply);
  Path parent;
  read_path(soc, "op_debug_dir", parent);
  if (!parent.empty()) settings.kernel_meta = parent / "kernel_meta";
  if (const std::string level = text_or_empty(soc, "op_debug_level"); !level.empty()) {
    expect(level.size() == 1 && level >= "0" && level <= "4", "op_debug_level", level, R"(from "0" to "4")");
    settings.debug_level = level;
  }
  if (const std::string mode = text_or_empty(soc, "autoTilingMode"); !mode.empty())
    settings.tunes = mode.find("GA") != std::string::npos || mode.find("RL") != std::string::npos;
  settings.offline_tuning = value_or(soc, "offlineTune", offline_tuning);
  settings.updates_operator_bank = value_or(soc, "op_bank_update", updates_operator_bank);
  read_path(soc, "op_bank_path", settings.operator_bank);
  return settings;
}

}  // namespace kiln::serve
