#include "cli/terminal.h"

#include <unistd.h>

#include "support/text.h"

namespace kiln::cli {

void print(std::string_view text) {
  require(std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0,
          "cannot write to standard output");
}

void print(const Arguments& arguments, const Json& report, std::string (*format)(const Json&)) {
  print(arguments.json ? to_text(report, 2) + "\n" : format(report));
}

void show_progress(std::string_view text) {
  static size_t shown = 0;
  if (isatty(STDERR_FILENO) == 0 || (shown == 0 && text.empty())) return;
  // Blanks wipe the old text out on any terminal.
  fmt::print(stderr, "\r{:{}}\r{}", "", std::exchange(shown, text.size()), text);
}

CompileOptions options_for(const Arguments& arguments, Place& place) {
  CompileOptions options = arguments.compile;
  options.target = place.choose_target(options.target);
  options.on_progress = [](size_t ready, size_t kernels) {
    show_progress(ready < kernels ? fmt::format("compiling: {} of {} kernels", ready, kernels) : "");
  };
  options.on_notice = [](const std::string& notice) { fmt::print(stderr, "kiln: notice: {}\n", notice); };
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
