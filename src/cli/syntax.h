// The command's verbs and flags as plain data, for the help, the completion scripts and the hints about mistakes.
#pragma once

#include <string>
#include <vector>

namespace kiln::cli {

struct Parameter {
  std::vector<std::string> flags{};  ///< With their dashes, the short one first. None for an operand.
  std::string value{};               ///< What stands for it in the help, such as FILE. Empty if it takes none.
  std::string help{};
  std::string group{};
  std::vector<std::string> choices{};  ///< The usual values, which need not be all.
  bool is_required = false;
};

struct Verb {
  std::string name;
  std::string help;
  std::vector<Parameter> operands;
  std::vector<Parameter> options;
};

using Syntax = std::vector<Verb>;

}  // namespace kiln::cli
