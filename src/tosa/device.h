#pragma once

#include <set>
#include <string>
#include <string_view>

namespace kiln::tosa {

enum class Profile : uint8_t { integer, floating };

enum class Extension : uint8_t {
  int16,
  int4,
  bf16,
  fp8e4m3,
  fp8e5m2,
  fft,
  variable,
  controlflow,
  doubleround,
  inexactround,
  dynamic
};

/// Each allows all that the one before it does.
enum class Level : uint8_t { eight_k, none };

std::set<Extension> all_extensions();

/// What an implementation of TOSA 1.0 offers, or what a graph needs of one.
struct Device {
  std::set<Profile> profiles = {Profile::integer, Profile::floating};
  std::set<Extension> extensions = all_extensions();
  Level level = Level::eight_k;

  bool operator==(const Device&) const = default;
};

/// The specification's spellings: "PRO-INT", "EXT-DOUBLEROUND", "8K" and "none".
std::string_view name_of(Profile profile);
std::string_view name_of(Extension extension);
std::string_view name_of(Level level);

/// From the user's words, in any case and with or without "PRO-" and "EXT-". Commas, spaces or '+' separate a list's
/// items; "all" is a list too, and for extensions so is "none". An empty text leaves the default. A wrong name is an
/// Error that gives the right ones.
Device parse_device(std::string_view profiles, std::string_view extensions, std::string_view level);

}  // namespace kiln::tosa
