#include "cli/terminal.h"

#include <unistd.h>

#include "cli/colour.h"
#include "support/text.h"

namespace kiln::cli {
namespace {

/// A failure has nowhere to be reported.
void write_to_stderr(std::string_view text) { std::ignore = std::fwrite(text.data(), 1, text.size(), stderr); }

}  // namespace

void print(std::string_view text) {
  show_progress("");
  require(std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0,
          "cannot write to standard output");
}

void print(const Arguments& arguments, const Json& report, std::string (*format)(const Json&)) {
  print(arguments.json ? to_text(report, 2) + "\n" : format(report));
}

void print_answer(const Arguments& arguments, const Json& report, std::string (*format)(const Json&), bool is_yes) {
  if (arguments.json) {
    print(arguments, report, format);
    return;
  }
  std::string text = format(report);
  size_t verdict = 0;
  for (size_t at = 1; at < text.size(); ++at) {
    if (text[at - 1] == '\n' && text[at] != ' ' && text[at] != '\n') verdict = at;
  }
  const size_t length = text.find('\n', verdict) - verdict;
  print(text.replace(
      verdict, length,
      paint(text.substr(verdict, length), is_yes ? Colour::green : Colour::red, shows_colour(STDOUT_FILENO))));
}

void tell(Severity severity, std::string_view message) {
  constexpr std::pair<const char*, Colour> kStarts[] = {
      {"kiln: notice:", Colour::cyan}, {"kiln: warning:", Colour::yellow}, {"kiln:", Colour::red}};
  const auto [start, colour] = kStarts[static_cast<size_t>(severity)];
  show_progress("");
  write_to_stderr(fmt::format("{} {}\n", paint(start, colour, shows_colour(STDERR_FILENO)), message));
}

void show_progress(std::string_view text) {
  static size_t shown = 0;
  if (isatty(STDERR_FILENO) == 0 || (shown == 0 && text.empty())) return;
  // Blanks wipe the old text out on any terminal.
  write_to_stderr(fmt::format("\r{:{}}\r{}", "", std::exchange(shown, text.size()), text));
}

void show_stage(const Arguments& arguments, std::string_view stage) {
  if (arguments.compile.dump_passes.empty()) show_progress(stage);
}

CompileOptions options_for(const Arguments& arguments, Place& place) {
  CompileOptions options = arguments.compile;
  options.target = place.choose_target(options.target);
  show_stage(arguments, "translating and optimising");
  options.on_progress = [](size_t ready, size_t kernels) {
    show_progress(ready < kernels ? fmt::format("compiling: {} of {} kernels", ready, kernels) : "");
  };
  options.on_notice = [](const std::string& notice) { tell(Severity::notice, notice); };
  return options;
}

Path default_output_path(const ModelFile& model, const std::string& extension) {
  if (!model.zoo_network.empty()) return model.zoo_network + extension;
  const Path absolute = std::filesystem::absolute(model.name).lexically_normal();
  Path name = (absolute.has_filename() ? absolute : absolute.parent_path()).filename();
  if (to_lower(name.extension().string()) == ".gz") name.replace_extension();
  return name.replace_extension(extension);
}

}  // namespace kiln::cli
