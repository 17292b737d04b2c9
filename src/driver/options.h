#pragma once

#include <functional>
#include <span>

#include "import/common/imported.h"

namespace kiln {

struct CompileOptions {
  ImportOptions selection{};
  std::string target = "host";
  /// "static" or "dynamic" to force one. If empty, the executor is static wherever the model allows it.
  std::string executor{};
  int opt_level = 3;
  /// Allows nothing that costs more accuracy than a sum taken in another order.
  bool strict = false;
  /// "bfloat16" lets float32 convolutions and matrix products round their factors to that, and "float16" their sums
  /// too. Empty means "float32".
  std::string precision{};
  /// The back end that gets what it can take, or empty.
  std::string offload{};
  std::vector<std::string> disabled_passes{};
  /// A folder for the program's text after each pass. With it, each pass is also timed on standard error.
  std::string dump_passes{};
  bool verify_passes = false;
  /// From the name of a user's function to the file that defines it, where one was given.
  std::map<std::string, std::string> custom_files{};
  /// From an input to the output that becomes its next value.
  std::map<std::string, std::string> states{};
  /// For the zoo's networks.
  std::optional<int64_t> batch{};
  std::string dtype{};
  /// Files of tuning records. Of several choices for one kernel, the last holds.
  std::vector<std::string> records{};

  /// What the target "host" means, from another machine's `describe_host`. Empty for this machine.
  std::string host{};

  // None of these changes the library.
  bool use_cache = true;
  int workers = 0;  ///< The threads that compile; 0 for one on each CPU.
  /// Told how many of the kernels are ready, by one thread at a time.
  std::function<void(size_t ready, size_t kernels)> on_progress{};
  /// Told what is worth knowing but stops nothing.
  std::function<void(const std::string&)> on_notice{};

  /// `binding` is FUNCTION or FILE:FUNCTION.
  void bind_custom_op(const std::string& name, const std::string& binding);

  bool narrows_products() const { return !precision.empty() && precision != "float32"; }

  /// Throws for a level or a pass that does not exist.
  void validate() const;
  bool enables(std::string_view pass) const;
};

struct OptionalPass {
  std::string_view name;
  int lowest_level;
};

std::span<const OptionalPass> optional_passes();

}  // namespace kiln
