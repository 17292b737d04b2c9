#pragma once

#include "serve/reply.h"
#include "support/files.h"
#include "support/json.h"

namespace kiln::serve {

/// What Initialize says. Paths are absolute, or empty if they were not given.
struct Settings {
  size_t workers = 24;
  Path requests_folder{};

  std::string soc_version{};
  std::string target = "host";
  Path kernel_meta{};
  std::string debug_level = "3";
  bool tunes = false;
  bool offline_tuning = false;
  bool updates_operator_bank = false;
  Path operator_bank{};

  std::vector<std::string> tuned_operators{};  ///< Their full names. Empty for all.
  Path tuning_bank{};
  Path tuning_reports{};
  double tuning_seconds = 5;

  static Settings read(const Json& content, Reply& reply);

  /// These settings, overruled by whatever the SocInfo of a later job's content says.
  Settings for_job(const Json& content, Reply& reply) const;

  /// Whether jobs add messages of the levels debug and info.
  bool is_verbose() const { return debug_level == "1" || debug_level == "2"; }
};

}  // namespace kiln::serve
