// What the command says, on standard output and standard error.
#pragma once

#include "cli/arguments.h"
#include "driver/model_file.h"
#include "remote/place.h"
#include "support/json.h"

namespace kiln::cli {

void print(std::string_view text);
/// As JSON, if the arguments ask for it.
void print(const Arguments& arguments, const Json& report, std::string (*format)(const Json&));

/// As `print` does. On a terminal, the last line that is not indented is green or red, as the answer is.
void print_answer(const Arguments& arguments, const Json& report, std::string (*format)(const Json&), bool is_yes);

enum class Severity : uint8_t { notice, warning, error };

/// Writes a line on standard error.
void tell(Severity severity, std::string_view message);

/// Replaces the line of progress on standard error, if that is a terminal. An empty text removes it.
void show_progress(std::string_view text);

/// For work that cannot say how far it is. It gives way to the lines that --dump-passes writes.
void show_stage(const Arguments& arguments, std::string_view stage);

/// The arguments' options for the CPU of `place`, unless they name a target, with progress and notices shown.
CompileOptions options_for(const Arguments& arguments, Place& place);

/// Beside the working folder's other files, whatever the model's path: `models/net/` and ".so" give `net.so`.
Path default_output_path(const ModelFile& model, const std::string& extension);

}  // namespace kiln::cli
