#pragma once

#include <map>

#include "ir/module.h"

namespace kiln {

/// The part of a model that the user wants, in the model's own names.
struct ImportOptions {
  /// An extent may be a symbol, or -1 to leave it open. See `declare_input_shape`.
  std::map<std::string, Shape> shapes{};
  std::vector<std::string> inputs{};
  std::vector<std::string> outputs{};
  /// For TFLite, also several keys with commas between them, or "*" for all. Each becomes an entry function.
  std::string signature{};
  /// From a custom operator's name to the name of the C function that computes it.
  std::map<std::string, std::string> custom_functions{};
  /// From a symbol in the inputs' shapes to its lowest and highest value.
  std::map<std::string, std::pair<int64_t, int64_t>> dims{};
  /// The result must suit the static executor, so a sequence is unrolled even where a loop would be better.
  bool static_only = false;
  /// Inputs that are bound to values, and so are inputs no longer. The importer converts each to its input's type.
  std::map<std::string, Tensor> constants{};
};

/// A source node that cannot be compiled.
struct Blocker {
  int64_t source;      ///< An index into `Module::sources`.
  std::string reason;  ///< With its remedy.
};

/// With blockers, the module holds stand-ins for their results. It then describes the model, but must not run.
struct Imported {
  std::string format;
  Module module;
  std::vector<Blocker> blockers{};
  /// The number of trained values, where the source tells them from its other constants.
  std::optional<int64_t> parameters{};
};

}  // namespace kiln
