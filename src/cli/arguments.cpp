#include "cli/arguments.h"

#include <algorithm>

#include "io/shape_text.h"
#include "support/text.h"

namespace kiln::cli {

std::vector<std::string> tidy_words(const std::vector<std::string>& words) {
  std::vector<std::string> tidy;
  bool in_shape = false;
  for (const std::string& word : words) {
    const auto opens = [](const std::string& text) {
      return std::ranges::count(text, '[') > std::ranges::count(text, ']');
    };
    if (in_shape && opens(tidy.back()) && (!word.starts_with('-') || word.starts_with("-1"))) {
      tidy.back() += " " + word;
      continue;
    }
    in_shape = word.starts_with("--shape=") || (!tidy.empty() && tidy.back() == "--shape");
    tidy.push_back(word);
  }
  if (!tidy.empty() && tidy[0] == "help") {
    tidy.erase(tidy.begin());
    tidy.emplace_back("--help");
  }
  return tidy;
}

std::pair<std::string, Shape> parse_shape(std::string_view text) {
  const size_t equals = text.rfind('=');
  const bool named = equals != std::string_view::npos;
  try {
    return {std::string(named ? text.substr(0, equals) : ""), shape_from_text(named ? text.substr(equals + 1) : text)};
  } catch (const Error& error) {
    fail("--shape {}: {}; write it as NAME=1x224x224x3, or to name axes as NAME=batch,224,224,3", quote(text),
         error.what());
  }
}

std::pair<std::string, std::pair<int64_t, int64_t>> parse_dim(std::string_view text) {
  const size_t equals = text.find('=');
  const std::string_view values = equals == std::string_view::npos ? "" : text.substr(equals + 1);
  const size_t dots = values.find("..");
  const std::string_view last = dots == std::string_view::npos ? values : values.substr(dots + 2);
  const std::optional<int64_t> low = parse_integer(values.substr(0, dots));
  const std::optional<int64_t> high = last.empty() ? kLargestSymbol : parse_integer(last);
  require(equals != 0 && low && high, "--dim {}: write it as NAME=8 or NAME=1..512", quote(text));
  return {std::string(text.substr(0, equals)), {*low, *high}};
}

double parse_duration(const std::string& text) {
  const std::map<std::string, double> units = {{"", 1}, {"s", 1}, {"m", 60}, {"min", 60}, {"h", 3600}};
  char* end = nullptr;
  const double count = std::strtod(text.c_str(), &end);
  require(end != text.c_str() && count >= 0 && count < 1e9 && units.contains(end),
          "{} is not a time; write it as 90s, 2m or 1h", quote(text));
  return count * units.at(end);
}

std::pair<std::string, std::string> split_binding(std::string_view flag, const std::string& text,
                                                  std::string_view form) {
  const size_t equals = text.find('=');
  require(equals != std::string::npos, "{} takes {}, not {}", flag, form, quote(text));
  return {text.substr(0, equals), text.substr(equals + 1)};
}

}  // namespace kiln::cli
