#pragma once

#include "driver/options.h"
#include "io/picture.h"
#include "tosa/device.h"

namespace kiln::cli {

enum ExitStatus : uint8_t { kDone = 0, kAnswerIsNo = 1, kBadInput = 2 };

/// Everything on a command line. Each verb reads the members that it has flags for.
struct Arguments {
  std::string model;
  std::vector<std::string> further_models;
  CompileOptions compile;
  /// The flags given that only a model, not a compiled library, can obey.
  std::vector<std::string> compile_flags;
  bool json = false;
  int threads = 1;
  std::string on = "local";

  std::string output;
  std::string emit;
  std::string prefix;

  std::string html;
  bool asks_tosa = false;  ///< By --tosa, or by any flag that describes the device.
  tosa::Device device;

  std::vector<std::string> inputs;  ///< [NAME=]FILE.
  PixelScaling pixels;
  std::string labels;
  int top = 5;
  double threshold = 0.5;
  std::string draw;

  int runs = 0;
  double seconds = 1;
  bool profile = false;
  bool csv = false;

  std::string expect;
  std::optional<double> tolerance;
  uint32_t seed = 0;

  std::string budget = "2m";
  std::string cache_action;

  std::vector<int> descriptors;  ///< None, or those of the requests and the replies.
  double job_timeout = 600;      ///< In seconds.
};

/// Turns `help VERB` into `VERB --help`, and joins again a shape such as [1, 3] that the shell has split at its spaces.
std::vector<std::string> tidy_words(const std::vector<std::string>& words);

/// Reads "NAME=1x3x224x224". Commas and brackets will do too, and the name may be left out. An open axis is `?`, and
/// between commas an axis may be a name.
std::pair<std::string, Shape> parse_shape(std::string_view text);

/// Reads "NAME=8", "NAME=1..512" or "NAME=1..", into the name and the lowest and highest values.
std::pair<std::string, std::pair<int64_t, int64_t>> parse_dim(std::string_view text);

/// Reads "90s", "2m", "1.5h" or a number of seconds.
double parse_duration(const std::string& text);

/// Splits a flag's "NAME=VALUE" at the first '='. `form` shows in the error how to write it.
std::pair<std::string, std::string> split_binding(std::string_view flag, const std::string& text,
                                                  std::string_view form);

}  // namespace kiln::cli
