#include "target/tvm_target.h"

#include <algorithm>

#include "support/error.h"
#include "support/text.h"

namespace kiln {
namespace {

constexpr const char* kHardFloatOnly = "32-bit Arm libraries are hard-float; use the triple armv7a-linux-gnueabihf";

Arch arch_of_triple(const std::string& triple) {
  require(triple.find("linux") != std::string::npos && triple.find("android") == std::string::npos,
          "the triple {} is not for Linux with glibc or musl; use one such as aarch64-linux-gnu", quote(triple));
  const std::string machine = triple.substr(0, triple.find('-'));
  if (machine == "x86_64" || machine == "amd64") return Arch::x86_64;
  if (machine == "aarch64" || machine == "arm64") return Arch::aarch64;
  const bool is_arm = machine == "arm" || machine.starts_with("armv7") || machine.starts_with("armv8");
  require(is_arm && !machine.ends_with("eb"), "there are no kernels for {}; choose from x86_64, aarch64, armv7a",
          quote(machine));
  if (!triple.ends_with("hf")) throw Error(kHardFloatOnly);
  return Arch::arm;
}

}  // namespace

std::optional<TvmTarget> parse_tvm_target(std::string_view text) {
  const std::vector<std::string> words = split(text, " \t\n");
  if (words.empty() || words[0] != "llvm") return std::nullopt;
  // After the first four, these only choose among TVM's own schedules and runtimes.
  const std::vector<std::string> keys = {"mtriple", "mcpu",      "mattr",      "mfloat-abi", "device",     "keys",
                                         "model",   "num-cores", "system-lib", "runtime",    "link-params"};
  TvmTarget target;
  for (const std::string& word : std::span(words).subspan(1)) {
    const size_t start = word.find_first_not_of('-');
    const size_t equals = std::min(word.find('='), word.size());
    require(start > 0 && start < equals, "expected -KEY=VALUE at {}", quote(word));
    std::string key = word.substr(start, equals - start);
    if (key == "target") key = "mtriple";
    require(std::ranges::count(keys, key) > 0, "unknown option {}; {}", quote(key), suggest(key, keys));
    const std::string value = join(split(word.substr(std::min(equals + 1, word.size())), "'\""), "");
    if (value.empty()) continue;
    if (key == "mtriple") target.arch = arch_of_triple(value);
    if (key == "mcpu") target.cpu = value;
    if (key == "mfloat-abi" && value != "hard") throw Error(kHardFloatOnly);
    if (key != "mattr") continue;
    // Scripts pass these to 64-bit CPUs too, and the kernels use neither.
    for (const std::string& flag : split(value, ",")) {
      if (flag != "+vfp4" && flag != "+thumb-mode") target.features += "," + flag;
    }
  }
  return target;
}

}  // namespace kiln
