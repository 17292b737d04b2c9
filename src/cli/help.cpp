#include "cli/help.h"

#include <algorithm>
#include <filesystem>

#include "cli/colour.h"
#include "support/error.h"
#include "support/text.h"

namespace kiln::cli {
namespace {

constexpr size_t kWidth = 80;
constexpr size_t kFlagsWidth = 30;
constexpr size_t kVerbsWidth = 14;

struct Example {
  std::string_view verb;  ///< Empty for the overview.
  std::string_view purpose;
  std::string_view command;
};

constexpr Example kExamples[] = {
    {"", "See whether a model compiles", "kiln check model.tflite"},
    {"", "Try it on a picture", "kiln run model.tflite --input photo.jpg --labels labels.txt"},
    {"", "Make model.so and model.h", "kiln compile model.tflite"},
    {"inspect", "What a model takes, gives and costs", "kiln inspect model.tflite"},
    {"inspect", "The summary that a library carries", "kiln inspect model.so --json"},
    {"check", "List all that stops a model from compiling", "kiln check model.tflite"},
    {"check", "Ask about an integer TOSA device, and draw the graph",
     "kiln check model.tflite --tosa-profile PRO-INT --html report.html"},
    {"compile", "Make model.so and model.h for this machine", "kiln compile model.tflite"},
    {"compile", "A static library for a Raspberry Pi 4", "kiln compile model.tflite -o net.a --target rpi4"},
    {"compile", "One library for batches of 1 to 8",
     "kiln compile model.tflite -o net.so --shape n,224,224,3 --dim n=1..8"},
    {"compile", "One of several models in an archive", "kiln compile models.tgz/small.tflite"},
    {"run", "Classify a picture", "kiln run model.tflite --input photo.jpg --labels labels.txt"},
    {"run", "Give a library an array by name, and keep the outputs",
     "kiln run model.so --input image=x.npy -o out.npz"},
    {"bench", "See where the time goes", "kiln bench model.tflite --profile"},
    {"bench", "Compare two, on two threads", "kiln bench model.so zoo:squeezenet_v1.1 --threads 2 --runs 20"},
    {"verify", "Against the interpreter, on made-up inputs", "kiln verify model.tflite"},
    {"verify", "Against arrays that the model's framework gave",
     "kiln verify model.tflite --input in.npz --expect out.npz"},
    {"tune", "Search for two minutes", "kiln tune model.tflite --budget 2m --records tuned.jsonl"},
    {"tune", "Then use what was found", "kiln compile model.tflite --records tuned.jsonl"},
    {"targets", "This machine, and the names that --target takes", "kiln targets"},
    {"targets", "A board", "kiln targets --on ssh://pi@raspberrypi"},
    {"cache", "Where it is, and how large; KILN_CACHE_DIR and KILN_CACHE_SIZE set these", "kiln cache info"},
    {"cache", "Empty it", "kiln cache clear"},
    {"serve", "Take jobs on standard input", "kiln serve --job-timeout 60 < jobs.jsonl"},
    {"serve", "Or on inherited descriptors", "kiln serve 3 4 3< jobs.jsonl 4> replies.jsonl"},
    {"completion", "In ~/.bashrc", "source <(kiln completion bash)"},
    {"completion", "In ~/.zshrc, after compinit", "source <(kiln completion zsh)"},
    {"completion", "In ~/.config/fish/config.fish", "kiln completion fish | source"},
};

/// Fills lines with `text`. The first starts with `lead`, and all others with `indent` blanks.
std::string wrapped(std::string lead, const std::string& text, size_t indent) {
  std::string lines;
  if (indent > 0 && lead.size() + 2 > indent) lines = std::exchange(lead, "") + "\n";
  std::string line = fmt::format("{:{}}", lead, indent);
  for (const std::string& word : split(text, " ")) {
    if (line.size() > indent && line.size() + 1 + word.size() > kWidth)
      lines += std::exchange(line, std::string(indent, ' ')) + "\n";
    line += (line.size() > indent ? " " : "") + word;
  }
  return lines + line + "\n";
}

std::string heading(const std::string& title, bool coloured) {
  return "\n" + paint(title + ":", Colour::bold, coloured) + "\n";
}

std::string format_examples(std::string_view verb, bool coloured) {
  std::string text = heading("Examples", coloured);
  for (const Example& example : kExamples) {
    if (example.verb != verb) continue;
    text += fmt::format("  {}\n  {}\n", paint(fmt::format("# {}", example.purpose), Colour::faint, coloured),
                        example.command);
  }
  return text;
}

std::string format_parameter(const Parameter& parameter) {
  const char* gap = parameter.flags.empty() || parameter.value.empty() ? "" : " ";
  return wrapped("  " + join(parameter.flags, ", ") + gap + parameter.value, parameter.help, kFlagsWidth);
}

std::vector<std::string> flags_of(const Verb& verb) {
  std::vector<std::string> flags;
  for (const Parameter& option : verb.options) flags.insert(flags.end(), option.flags.begin(), option.flags.end());
  return flags;
}

std::string hint_for_flag(const std::string& flag, const Verb* verb, const Syntax& syntax) {
  if (verb == nullptr || std::ranges::count(flags_of(*verb), flag) > 0)
    return "a verb comes first, and its flags after it";
  std::vector<std::string> owners;
  for (const Verb& other : syntax) {
    if (std::ranges::count(flags_of(other), flag) > 0) owners.push_back("`kiln " + other.name + "`");
  }
  return owners.empty() ? suggest(flag, flags_of(*verb)) : fmt::format("{} is a flag of {}", flag, join(owners, ", "));
}

}  // namespace

std::string usage_of(const Verb& verb) {
  const auto shown = [](const Parameter& operand) {
    return operand.is_required ? " " + operand.value : " [" + operand.value + "]";
  };
  return fmt::format("kiln {}{} [OPTIONS]", verb.name, join(verb.operands, "", shown));
}

std::string format_overview(const Syntax& syntax, bool coloured) {
  std::string text = "Tensorkiln compiles a trained model into one small native library.\n\n" +
                     paint("Usage:", Colour::bold, coloured) +
                     " kiln VERB [MODEL] [OPTIONS]\n       kiln VERB --help\n       kiln --version\n" +
                     heading("Verbs", coloured);
  for (const Verb& verb : syntax) text += wrapped("  " + verb.name, verb.help, kVerbsWidth);
  return text + format_examples("", coloured) +
         "\nExit status: 0 done, 1 the answer is no (check, verify), 2 bad usage or input.\n";
}

std::string format_help(const Verb& verb, bool coloured) {
  std::string text =
      fmt::format("{}\n{} {}\n{}", wrapped("", verb.help + ".", 0), paint("Usage:", Colour::bold, coloured),
                  usage_of(verb), format_examples(verb.name, coloured));
  if (!verb.operands.empty()) text += heading("Arguments", coloured) + join(verb.operands, "", format_parameter);

  // The groups that few verbs have are declared last, and matter most.
  std::vector<std::string> groups = {"Options"};
  for (const Parameter& option : verb.options) {
    if (std::ranges::count(groups, option.group) == 0) groups.insert(groups.begin() + 1, option.group);
  }
  for (const std::string& group : groups) {
    const auto if_in_group = [&](const Parameter& option) {
      return option.group == group ? format_parameter(option) : "";
    };
    const std::string options = join(verb.options, "", if_in_group);
    if (!options.empty()) text += heading(group, coloured) + options;
  }
  return text;
}

std::string hint_for(const std::string& word, const Verb* verb, const Syntax& syntax) {
  if (word.starts_with('-')) return hint_for_flag(word.substr(0, word.find('=')), verb, syntax);
  std::error_code absent;
  const bool is_file = std::filesystem::exists(word, absent);
  if (verb == nullptr) {
    if (is_file) return fmt::format("a verb comes first, as in `kiln check {}`", printable(word));
    std::vector<std::string> names;
    for (const Verb& known : syntax) names.push_back(known.name);
    return suggest(word, names);
  }
  const auto has = [&](const char* flag) { return std::ranges::count(flags_of(*verb), flag) > 0; };
  if (is_file && has("--input")) return "each input needs its own --input";
  if (!is_file && has("-o") && word.find('.') != std::string::npos) return "an output is named with -o";
  return "a value that holds spaces needs quotes around it";
}

}  // namespace kiln::cli
