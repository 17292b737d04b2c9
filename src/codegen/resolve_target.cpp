#include "codegen/resolve_target.h"

#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/TargetParser/Host.h>

#include <sys/auxv.h>

#include <algorithm>

#include "codegen/machine.h"
#include "support/error.h"
#include "support/text.h"
#include "target/arm_cpus.h"
#include "target/tvm_target.h"

namespace kiln::codegen {
namespace {

constexpr std::string_view kSeparators = "+-, ";

using Subtarget = std::unique_ptr<llvm::MCSubtargetInfo>;

Subtarget subtarget(Arch arch, const std::string& cpu) {
  return Subtarget(llvm_backend(arch).createMCSubtargetInfo(llvm::Triple(std::string(triple_of(arch))), cpu, ""));
}

struct NamedCpu {
  std::string name;
  Arch arch;
  std::string cpu;

  bool is_host() const { return name == "host" || name == "native"; }
};

NamedCpu plainest(std::string name, Arch arch) { return {std::move(name), arch, std::string(plainest_cpu(arch))}; }

/// Of two that share a name, the first counts.
std::vector<NamedCpu> list_cpus() {
  std::vector<NamedCpu> cpus = {
      plainest("host", kHostArch),      plainest("native", kHostArch),      plainest("generic", kHostArch),
      plainest("x86_64", Arch::x86_64), plainest("aarch64", Arch::aarch64), plainest("arm64", Arch::aarch64),
      plainest("armv7", Arch::arm),     plainest("armv7l", Arch::arm),      plainest("armhf", Arch::arm),
  };
  const auto add = [&](const std::string& name, Arch arch, const std::string& cpu) {
    if (std::ranges::count(cpus, name, &NamedCpu::name) == 0) cpus.push_back({name, arch, cpu});
  };
  const auto add_with_armhf = [&](std::string_view name, const ArmCpu& cpu) {
    add(std::string(name), cpu.arch, std::string(cpu.name));
    add(fmt::format("{}{}", name, kArmhfSuffix), Arch::arm, std::string(cpu.name));
  };
  for (const Board& board : boards()) add_with_armhf(board.name, *find_arm_cpu(board.cpu));
  for (const ArmCpu& cpu : arm_cpus()) add_with_armhf(cpu.name, cpu);
  for (const Arch arch : kArchs) {
    const Subtarget catalogue = subtarget(arch, std::string(plainest_cpu(arch)));
    for (const auto& cpu : catalogue->getAllProcessorDescriptions()) {
      const std::string name = cpu.Key;
      // The other 32-bit names are those of microcontrollers and of older architectures.
      if (arch != Arch::arm || name.starts_with("cortex-a") || name == "krait") add(name, arch, name);
    }
  }
  return cpus;
}

const std::vector<NamedCpu>& known_cpus() {
  static const std::vector<NamedCpu> kCpus = list_cpus();
  return kCpus;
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

const NamedCpu& find_cpu(const std::string& text) {
  std::vector<std::string> names;
  for (const NamedCpu& cpu : known_cpus()) names.push_back(cpu.name);
  const std::optional<size_t> match = longest_match(text, names);
  if (!match) fail("unknown CPU; {}", suggest(text.substr(0, text.find_first_of("+, ")), names));
  return known_cpus()[*match];
}

/// LLVM would name an Arm machine after whichever of its cores it meets first.
Cluster fastest_host_cores() {
  if (kHostArch != Arch::x86_64) {
    const DetectedCpu host = detect(kHostArch, read_system_files());
    if (!host.clusters.empty() && !host.clusters[0].cpu.empty()) return host.clusters[0];
  }
  return {"", llvm::sys::getHostCPUName().str(), {0}};
}

struct Host {
  Arch arch;
  std::string cpu;
  std::vector<std::string> features{};
  Caches caches{};  ///< 0 for one that is not known.
};

Host this_host() {
  const Cluster cores = fastest_host_cores();
  Host host{kHostArch, cores.cpu, {}, host_caches(cores.cores[0], {})};
  const llvm::StringMap<bool> present = llvm::sys::getHostCPUFeatures();
  for (const Feature& feature : usable_features(kHostArch)) {
    const bool has =
        kHostArch == Arch::x86_64 ? present.lookup(feature.name) : (getauxval(feature.leaf) >> feature.bit & 1U) != 0;
    if (has) host.features.emplace_back(feature.name);
  }
  return host;
}

/// "ARCH CPU LEVEL1 LEVEL2 FEATURE...".
Host parse_host(std::string_view text) {
  constexpr size_t kFirstFeature = 4;
  std::vector<std::string> words = split(text, " ");
  words.resize(std::max(words.size(), kFirstFeature));
  const auto* arch = std::ranges::find(kArchs, words[0], [](Arch each) { return name_of(each); });
  const Caches caches{parse_integer(words[2]).value_or(-1), parse_integer(words[3]).value_or(-1)};
  const auto is_size = [](int64_t bytes) { return bytes >= 0 && bytes <= INT32_MAX; };
  require(arch != std::end(kArchs) && subtarget(*arch, std::string(plainest_cpu(*arch)))->isCPUStringValid(words[1]) &&
              is_size(caches.level1) && is_size(caches.level2),
          "{} describes no machine; leave the option host out", quote(text));
  return {*arch, words[1], {words.begin() + kFirstFeature, words.end()}, caches};
}

Target build_target(const std::string& text, NamedCpu named, std::string_view flags, std::string_view described_host) {
  Host host{};
  if (named.is_host()) {
    host = described_host.empty() ? this_host() : parse_host(described_host);
    named = plainest(named.name, host.arch);
  }
  const Arch arch = named.arch;
  // All that matters of a 32-bit CPU is whether it has NEON, which is taken for granted unless a flag removes it.
  const Subtarget cpu = subtarget(arch, arch == Arch::arm ? std::string(plainest_cpu(arch)) : named.cpu);
  if (arch == Arch::arm) cpu->ApplyFeatureFlag("+neon");
  for (const std::string& feature : host.features) apply_feature_flags(*cpu, "+" + feature);
  apply_feature_flags(*cpu, flags);
  const std::string_view baseline = arch == Arch::x86_64 ? "+64bit,+sse2" : "+neon";
  require(cpu->checkFeatures(baseline), "the kernels need {}; choose a CPU that has it", baseline);

  const auto has = [&](std::string_view feature) { return cpu->checkFeatures("+" + std::string(feature)); };
  if (!named.is_host()) return make_target(arch, text, named.cpu, has);
  Target target = make_target(arch, text, host.cpu, has);
  if (host.caches.level1 > 0) target.caches.level1 = host.caches.level1;
  if (host.caches.level2 > 0) target.caches.level2 = host.caches.level2;
  return target;
}

NamedCpu cpu_of(const TvmTarget& asked) {
  const Arch arch = asked.arch.value_or(kHostArch);
  // Beside another architecture's triple, "native" means a machine of which nothing more is known.
  if (asked.cpu.empty() || asked.cpu == "generic" || (asked.cpu == "native" && arch != kHostArch))
    return plainest("generic", arch);
  NamedCpu named = find_cpu(asked.cpu);
  require(named.name == asked.cpu, "unknown CPU {}; the nearest is {}", quote(asked.cpu), quote(named.name));
  if (asked.arch == Arch::arm && named.arch == Arch::aarch64) named.arch = Arch::arm;
  require(!asked.arch || named.arch == arch, "{} is no {} CPU; change -mcpu or -mtriple", named.name, name_of(arch));
  return named;
}

Target resolve(std::string_view given, std::string_view host) {
  return in_context([&] { return "target " + quote(given); },
                    [&] {
                      const std::string text = to_lower(given);
                      if (const std::optional<TvmTarget> tvm = parse_tvm_target(text))
                        return build_target(text, cpu_of(*tvm), tvm->features, host);
                      const NamedCpu& named = find_cpu(text);
                      return build_target(text, named, std::string_view(text).substr(named.name.size()), host);
                    });
}

}  // namespace

Target resolve_target(std::string_view text) { return resolve(text, ""); }

std::string describe_host() {
  const Host host = this_host();
  return fmt::format("{} {} {} {} {}", name_of(host.arch), host.cpu, host.caches.level1, host.caches.level2,
                     join(host.features, " "));
}

std::vector<Target> resolve_targets(std::string_view text, std::string_view host) {
  std::vector<Target> targets;
  size_t start = 0;
  for (size_t comma = 0; (comma = text.find(',', comma)) != std::string_view::npos; ++comma) {
    // Commas also part a target's features, and the values of TVM's -keys.
    const size_t next = text.find_first_not_of(", ", comma);
    const std::string_view word = text.substr(text.find_last_of(' ', comma) + 1);
    if (next == std::string_view::npos || comma < start || text[next] == '+' || text[next] == '-' ||
        word.starts_with("-keys="))
      continue;
    targets.push_back(resolve(text.substr(start, comma - start), host));
    start = next;
  }
  targets.push_back(resolve(text.substr(start), host));
  for (const Target& target : targets) {
    require(target.arch == targets[0].arch,
            "the target {} is {} and {} is {}; compile one library for each architecture", quote(targets[0].name),
            name_of(targets[0].arch), quote(target.name), name_of(target.arch));
  }
  return targets;
}

std::string target_name_for(const DetectedCpu& cpu) {
  const auto has = [&](std::string_view feature) { return std::ranges::count(cpu.features, feature) > 0; };
  std::string name = cpu.arch == Arch::x86_64 ? "x86-64" : std::string(name_of(cpu.arch));
  if (const ArmCpu* known = cpu.clusters.empty() ? nullptr : find_arm_cpu(cpu.clusters[0].cpu))
    name = fmt::format("{}{}", known->name, known->arch != cpu.arch ? kArmhfSuffix : "");
  // Without NEON nothing would run, and the library's own check says so best.
  if (cpu.arch == Arch::arm) return name;
  for (const char* level : {"x86-64-v2", "x86-64-v3", "x86-64-v4"}) {
    if (cpu.arch == Arch::x86_64 && std::ranges::all_of(resolve_target(level).features, has, &Feature::name))
      name = level;
  }
  for (const Feature& feature : usable_features(cpu.arch)) {
    if (has(feature.name) != resolve_target(name).has(feature.name))
      name += fmt::format("{}{}", has(feature.name) ? "+" : "-", feature.name);
  }
  return name;
}

}  // namespace kiln::codegen
