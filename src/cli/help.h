#pragma once

#include "cli/syntax.h"

namespace kiln::cli {

/// "kiln run MODEL [OPTIONS]".
std::string usage_of(const Verb& verb);
std::string format_overview(const Syntax& syntax, bool coloured);
std::string format_help(const Verb& verb, bool coloured);

/// What someone who typed this `word` may have meant. `verb` is null if none came before it.
std::string hint_for(const std::string& word, const Verb* verb, const Syntax& syntax);

}  // namespace kiln::cli
