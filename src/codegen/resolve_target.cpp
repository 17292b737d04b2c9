#include "codegen/resolve_target.h"

#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/TargetParser/Host.h>

#include <algorithm>

#include "codegen/machine.h"
#include "support/error.h"
#include "support/text.h"

namespace kiln::codegen {
namespace {

constexpr std::string_view kSeparators = "+-, ";

using Subtarget = std::unique_ptr<llvm::MCSubtargetInfo>;

Subtarget subtarget(Arch arch, const std::string& cpu) {
  return Subtarget(llvm_backend(arch).createMCSubtargetInfo(llvm::Triple(std::string(triple_of(arch))), cpu, ""));
}

std::string plainest_cpu(Arch arch) { return arch == Arch::x86_64 ? "x86-64" : "generic"; }

struct NamedCpu {
  std::string name;
  Arch arch;
  std::string cpu;
};

std::vector<NamedCpu> known_cpus() {
  std::vector<NamedCpu> cpus = {
      {"host", kHostArch, plainest_cpu(kHostArch)},    {"native", kHostArch, plainest_cpu(kHostArch)},
      {"generic", kHostArch, plainest_cpu(kHostArch)}, {"x86_64", Arch::x86_64, "x86-64"},
      {"aarch64", Arch::aarch64, "generic"},           {"arm64", Arch::aarch64, "generic"},
  };
  for (const Arch arch : {Arch::x86_64, Arch::aarch64}) {
    const Subtarget catalogue = subtarget(arch, plainest_cpu(arch));
    for (const auto& cpu : catalogue->getAllProcessorDescriptions()) cpus.push_back({cpu.Key, arch, cpu.Key});
  }
  return cpus;
}

/// Names hold hyphens too, so the longest that starts `text` and ends at a separator wins. Gives its index.
std::optional<size_t> longest_match(std::string_view text, const std::vector<std::string>& names) {
  std::optional<size_t> best;
  for (size_t i = 0; i < names.size(); ++i) {
    const size_t length = names[i].size();
    const bool matches = text.starts_with(names[i]) &&
                         (text.size() == length || kSeparators.find(text[length]) != std::string_view::npos);
    if (matches && (!best || length > names[*best].size())) best = i;
  }
  return best;
}

std::vector<std::string> feature_names(const llvm::MCSubtargetInfo& cpu) {
  std::vector<std::string> names;
  for (const auto& feature : cpu.getAllProcessorFeatures()) names.emplace_back(feature.Key);
  return names;
}

void apply_host_features(llvm::MCSubtargetInfo& cpu) {
  const llvm::StringMap<bool> present = llvm::sys::getHostCPUFeatures();
  for (const Feature& feature : usable_features(kHostArch)) {
    if (present.lookup(feature.name)) cpu.ApplyFeatureFlag("+" + std::string(feature.name));
  }
}

void apply_feature_flags(llvm::MCSubtargetInfo& cpu, std::string_view flags) {
  const std::vector<std::string> names = feature_names(cpu);
  while (!(flags = flags.substr(std::min(flags.find_first_not_of(", "), flags.size()))).empty()) {
    require(flags[0] == '+' || flags[0] == '-', "expected +feature or -feature at {}", quote(flags));
    const std::optional<size_t> match = longest_match(flags.substr(1), names);
    if (!match) {
      const std::string_view name = flags.substr(1, flags.find_first_of("+, ", 1) - 1);
      fail("unknown feature {}; {}", quote(name), suggest(name, names));
    }
    cpu.ApplyFeatureFlag(flags[0] + names[*match]);
    flags.remove_prefix(1 + names[*match].size());
  }
}

Target resolve(const std::string& text) {
  const std::vector<NamedCpu> cpus = known_cpus();
  std::vector<std::string> names;
  for (const NamedCpu& cpu : cpus) names.push_back(cpu.name);
  const std::optional<size_t> match = longest_match(text, names);
  if (!match) fail("unknown CPU; {}", suggest(text.substr(0, text.find_first_of("+, ")), names));

  const auto& [name, arch, llvm_cpu] = cpus[*match];
  const Subtarget cpu = subtarget(arch, llvm_cpu);
  const bool is_host = name == "host" || name == "native";
  if (is_host) apply_host_features(*cpu);
  apply_feature_flags(*cpu, std::string_view(text).substr(name.size()));
  const std::string_view baseline = arch == Arch::x86_64 ? "+64bit,+sse2" : "+neon";
  require(cpu->checkFeatures(baseline), "the kernels need {}; choose a CPU that has it", baseline);

  Target target = make_target(arch, text, is_host ? llvm::sys::getHostCPUName().str() : llvm_cpu,
                              [&](std::string_view feature) { return cpu->checkFeatures("+" + std::string(feature)); });
  if (is_host) target.caches = host_caches(target.caches);
  return target;
}

}  // namespace

Target resolve_target(std::string_view text) {
  return in_context([&] { return "target " + quote(text); }, [&] { return resolve(to_lower(text)); });
}

}  // namespace kiln::codegen
