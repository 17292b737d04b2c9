#include "cli/completion.h"

#include "import/zoo/architectures.h"
#include "report/targets.h"
#include "support/text.h"

namespace kiln::cli {
namespace {

enum class Paths : uint8_t { none, files, folders };

Paths paths_for(const Parameter& parameter) {
  if (parameter.value == "FOLDER") return Paths::folders;
  const bool is_file = parameter.value.starts_with("MODEL") || parameter.value.find("FILE") != std::string::npos;
  return is_file ? Paths::files : Paths::none;
}

/// These lists take too long to make for every run of the command.
void add_names_of_targets_and_networks(Syntax& syntax) {
  Place here;
  const Json known = describe_targets(here);
  std::vector<std::string> targets = {"host"};
  for (const char* kind : {"cpus", "boards"}) {
    for (const Json& target : known[kind]) targets.push_back(target["name"]);
  }
  std::vector<std::string> networks;
  for (const zoo::Architecture& network : zoo::architectures()) networks.push_back(fmt::format("zoo:{}", network.name));
  for (Verb& verb : syntax) {
    for (Parameter& option : verb.options) {
      if (option.value == "CPU") option.choices = targets;
    }
    for (Parameter& operand : verb.operands) {
      if (operand.value == "MODEL") operand.choices = networks;
    }
  }
}

std::string escaped(std::string_view text, std::string_view special) {
  std::string result;
  for (const char letter : text) {
    if (special.find(letter) != std::string_view::npos) result += '\\';
    result += letter;
  }
  return result;
}

/// For bash and zsh, where nothing can be escaped between single quotes.
std::string single_quoted(std::string_view text) {
  std::string result = "'";
  for (const char letter : text) result += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  return result + "'";
}

constexpr std::string_view kBashStart = R"bash(# Completes the kiln command in bash.
_kiln() {
  # Bash splits words at = and :, so put the current one together again.
  local at=$COMP_CWORD word=$2
  [[ ${COMP_WORDS[at]} != [=:] ]] || word=${COMP_WORDS[at]}
  while ((at > 1)) && [[ ${COMP_WORDS[at]} == [=:] || ${COMP_WORDS[at - 1]} == [=:] ]]; do
    word=${COMP_WORDS[--at]}$word
  done
  local verb=${COMP_WORDS[1]} flag=${COMP_WORDS[at - 1]} choices= paths=
  ((at > 1)) || verb=
  [[ $word != --*=* ]] || flag=${word%%=*} word=${word#*=}
  [[ $word != -* ]] || flag=-
  case "$verb $flag" in
)bash";

constexpr std::string_view kBashEnd = R"bash(  esac
  # Among files, the zoo's networks are offered only when asked for.
  [[ -z $paths || $word == zoo:* ]] || choices=
  local last=${word##*,} choice
  COMPREPLY=()
  for choice in $choices; do
    [[ $choice == "$last"* ]] && COMPREPLY+=("$2${choice#"$last"}")
  done
  [[ -z $paths ]] || compopt -o "$paths" 2>/dev/null
  return 0
}
complete -F _kiln kiln
)bash";

std::string bash_case(const std::string& patterns, const std::string& choices, Paths paths = Paths::none) {
  const char* kind = paths == Paths::files ? " paths=default" : paths == Paths::folders ? " paths=dirnames" : "";
  return fmt::format("    {}) choices={}{} ;;\n", patterns, single_quoted(choices), kind);
}

std::string bash_script(const Syntax& syntax) {
  std::string cases =
      bash_case("' -'", "--help --version") + bash_case("' '*", join(syntax, " ", std::mem_fn(&Verb::name)));
  for (const Verb& verb : syntax) {
    const auto pattern = [&](const std::string& flag) { return single_quoted(verb.name + " " + flag); };
    cases += bash_case(pattern("-"), join(verb.options, " ", [](const Parameter& it) { return join(it.flags, " "); }));
    for (const Parameter& option : verb.options) {
      if (!option.value.empty())
        cases += bash_case(join(option.flags, " | ", pattern), join(option.choices, " "), paths_for(option));
    }
    if (!verb.operands.empty())
      cases += bash_case(pattern("") + "*", join(verb.operands[0].choices, " "), paths_for(verb.operands[0]));
  }
  return fmt::format("{}{}{}", kBashStart, cases, kBashEnd);
}

/// The ":message:action" that `_arguments` takes for a value.
std::string zsh_value(const Parameter& parameter) {
  const std::string choices = join(parameter.choices, " ");
  std::string action = choices.empty() ? " " : "_sequence compadd - " + choices;
  if (parameter.flags.empty() && !choices.empty()) action = "(" + choices + ")";
  if (paths_for(parameter) == Paths::folders) action = "_files -/";
  if (paths_for(parameter) == Paths::files) action = "_kiln_files " + choices;
  return ":" + escaped(parameter.value, ":") + ":" + escaped(action, ":");
}

std::string zsh_arguments(const Verb& verb) {
  std::vector<std::string> specs;
  for (const Parameter& option : verb.options) {
    for (const std::string& flag : option.flags) {
      const std::string help = "[" + escaped(option.help, "[]:") + "]";
      const char* joiner = flag.starts_with("--") ? "=" : "+";
      specs.push_back(option.value.empty() ? flag + help : "*" + flag + joiner + help + zsh_value(option));
    }
  }
  if (!verb.operands.empty()) specs.push_back((verb.operands.size() > 1 ? "*" : "1") + zsh_value(verb.operands[0]));
  return fmt::format("    {})\n      _arguments -S \\\n        {} ;;\n", verb.name,
                     join(specs, " \\\n        ", single_quoted));
}

std::string zsh_script(const Syntax& syntax) {
  const auto entry = [](const Verb& verb) { return single_quoted(verb.name + ":" + verb.help); };
  return fmt::format(R"zsh(#compdef kiln
_kiln_files() {{
  if [[ $PREFIX == zoo:* ]]; then compadd - ${{(M)@:#zoo:*}}; else compset -P 1 '*='; _files; fi
}}
_kiln() {{
  if ((CURRENT == 2)); then
    local -a verbs=(
      {})
    if [[ $PREFIX == -* ]]; then compadd - --help --version; else _describe verb verbs; fi
    return
  fi
  shift words
  ((CURRENT--))
  case $words[1] in
{}  esac
}}
# The file may be sourced, or be found as _kiln on $fpath.
if [[ $funcstack[1] == _kiln ]]; then _kiln "$@"; else compdef _kiln kiln; fi
)zsh",
                     join(syntax, "\n      ", entry), join(syntax, "", zsh_arguments));
}

std::string fish_quoted(std::string_view text) { return "'" + escaped(text, "\\'") + "'"; }

std::string fish_line(const Verb& verb, const Parameter& parameter) {
  std::string line = fmt::format("complete -c kiln -n '__kiln_verb_is {}'", verb.name);
  for (const std::string& flag : parameter.flags)
    line += flag.starts_with("--") ? " -l " + flag.substr(2) : " -s " + flag.substr(1);
  if (!parameter.flags.empty()) line += (parameter.value.empty() ? " -d " : " -r -d ") + fish_quoted(parameter.help);
  const Paths paths = paths_for(parameter);
  if (!parameter.value.empty()) line += paths == Paths::files ? " -F" : " -f";
  if (paths == Paths::folders) line += " -a '(__fish_complete_directories)'";
  if (!parameter.choices.empty()) line += " -a " + fish_quoted(join(parameter.choices, " "));
  return line + "\n";
}

std::string fish_script(const Syntax& syntax) {
  std::string script = R"fish(# Completes the kiln command in fish.
function __kiln_verb_is
    set -l words (commandline -opc)
    test "$words[2]" = "$argv[1]"
end
complete -c kiln -e
complete -c kiln -n __kiln_verb_is -f -l help -l version
)fish";
  for (const Verb& verb : syntax) {
    script += fmt::format("complete -c kiln -n __kiln_verb_is -f -a {} -d {}\n", verb.name, fish_quoted(verb.help));
    for (const Parameter& option : verb.options) script += fish_line(verb, option);
    script += fish_line(verb, verb.operands.empty() ? Parameter{.value = "NOTHING"} : verb.operands[0]);
  }
  return script;
}

}  // namespace

std::string completion_script(const std::string& shell, Syntax syntax) {
  add_names_of_targets_and_networks(syntax);
  if (shell == "zsh") return zsh_script(syntax);
  return shell == "fish" ? fish_script(syntax) : bash_script(syntax);
}

}  // namespace kiln::cli
