#include "tosa/device.h"

#include <span>

#include "support/error.h"
#include "support/text.h"

namespace kiln::tosa {
namespace {

using Names = std::span<const std::string_view>;

constexpr std::string_view kProfiles[] = {"PRO-INT", "PRO-FP"};
constexpr std::string_view kExtensions[] = {"EXT-INT16",       "EXT-INT4",         "EXT-BF16",     "EXT-FP8E4M3",
                                            "EXT-FP8E5M2",     "EXT-FFT",          "EXT-VARIABLE", "EXT-CONTROLFLOW",
                                            "EXT-DOUBLEROUND", "EXT-INEXACTROUND", "EXT-DYNAMIC"};
constexpr std::string_view kLevels[] = {"8K", "none"};

/// What all spellings of a name have in common.
std::string essence(std::string_view word) {
  std::string text = to_lower(word);
  std::erase_if(text, [](char c) { return c == '-' || c == '_' || c == ' '; });
  for (const std::string_view prefix : {"tosa", "pro", "ext", "level"}) {
    if (text.starts_with(prefix)) text.erase(0, prefix.size());
  }
  if (text == "integer") return "int";
  return text == "float" || text == "floatingpoint" ? "fp" : text;
}

size_t find(std::string_view word, Names names, std::string_view what, std::string_view others = "") {
  for (size_t i = 0; i < names.size(); ++i) {
    if (essence(names[i]) == essence(word)) return i;
  }
  fail("TOSA 1.0 has no {} {}; choose from {}{}", what, quote(word), join(names, ", ", std::identity()), others);
}

template <class Enum>
std::set<Enum> parse_list(std::string_view text, Names names, std::string_view what, bool may_be_empty) {
  const std::string_view others = may_be_empty ? ", all, none" : ", all";
  std::set<Enum> result;
  for (const std::string& word : split(text, ", +")) {
    if (essence(word) == "all") {
      for (size_t i = 0; i < names.size(); ++i) result.insert(static_cast<Enum>(i));
    } else if (!may_be_empty || essence(word) != "none") {
      result.insert(static_cast<Enum>(find(word, names, what, others)));
    }
  }
  if (result.empty() && !may_be_empty) find(text, names, what, others);
  return result;
}

}  // namespace

std::set<Extension> all_extensions() {
  std::set<Extension> all;
  for (size_t i = 0; i < std::size(kExtensions); ++i) all.insert(static_cast<Extension>(i));
  return all;
}

std::string_view name_of(Profile profile) { return kProfiles[static_cast<size_t>(profile)]; }
std::string_view name_of(Extension extension) { return kExtensions[static_cast<size_t>(extension)]; }
std::string_view name_of(Level level) { return kLevels[static_cast<size_t>(level)]; }

Device parse_device(std::string_view profiles, std::string_view extensions, std::string_view level) {
  Device device;
  if (!profiles.empty()) device.profiles = parse_list<Profile>(profiles, kProfiles, "profile", false);
  if (!extensions.empty()) device.extensions = parse_list<Extension>(extensions, kExtensions, "extension", true);
  if (!level.empty()) device.level = static_cast<Level>(find(level, kLevels, "level"));
  return device;
}

}  // namespace kiln::tosa
