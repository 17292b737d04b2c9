#include "remote/place.h"

#include <dlfcn.h>

#include "codegen/resolve_target.h"
#include "load/library_file.h"
#include "load/native_model.h"
#include "remote/qemu.h"
#include "remote/runner_files.h"
#include "remote/ssh.h"
#include "support/text.h"
#include "target/tvm_target.h"

namespace kiln {
namespace {

constexpr std::string_view kQemuPrefix = "qemu:";
constexpr const char* kUsualEmulatedTarget = "aarch64";

/// Reports name qemu's own model with every feature, which stands in for this core.
constexpr const char* kTargetOfMax = "neoverse-v1";

/// If the target means whichever CPU runs the library, the feature flags that follow.
std::optional<std::string> flags_after_host(const std::string& target) {
  if (const std::optional<TvmTarget> tvm = parse_tvm_target(target))
    return tvm->cpu == "native" && !tvm->arch ? std::optional(tvm->features) : std::nullopt;
  const size_t end = std::min(target.find_first_of("+-, "), target.size());
  const std::string name = target.substr(0, end);
  return name == "host" || name == "native" ? std::optional(target.substr(end)) : std::nullopt;
}

/// A library asks for its shim by name, and so finds one that is loaded already.
void preload_shim(const Path& library, const std::string& name) {
  if (kHostArch == Arch::x86_64 || arch_of_elf(read_file(library).text()) != kHostArch) return;
  const std::optional<Path> shim = bundled_shim(LibraryFacts(library, name));
  if (shim && dlopen(shim->filename().c_str(), RTLD_NOW) == nullptr) dlopen(shim->c_str(), RTLD_NOW);
}

/// Keeps the files that a runner opens late, such as the link to a shim.
struct EmulatedModel {
  TemporaryDirectory folder;
  std::shared_ptr<const LoadedModel> model;
};

}  // namespace

Place::Place(std::string name) : name_(std::move(name)) {
  if (name_ == "qemu" || name_.starts_with(kQemuPrefix)) {
    kind_ = Kind::qemu;
    if (name_ != "qemu")
      emulated_cpu_ = codegen::resolve_target(name_ == "qemu:max" ? kTargetOfMax : name_.substr(kQemuPrefix.size()));
  } else if (name_.starts_with("ssh://")) {
    kind_ = Kind::ssh;
    SshAddress::parse(name_);
  } else {
    require(name_ == "local",
            "there is no place {} to run on; choose from 'local', 'qemu', 'qemu:CPU', 'ssh://[USER@]HOST[:PORT]'",
            quote(name_));
  }
}

Place::~Place() = default;

BoardShell& Place::shell() {
  if (!shell_) shell_ = std::make_unique<BoardShell>(SshAddress::parse(name_), name_);
  return *shell_;
}

DetectedCpu Place::cpu() {
  if (kind_ == Kind::local) return detect(kHostArch, read_system_files());
  if (kind_ == Kind::ssh) return shell().cpu();
  // Under qemu /proc and /sys are this machine's, so the answer comes from the model's name.
  const Target target = emulated_cpu_ ? *emulated_cpu_ : codegen::resolve_target(kUsualEmulatedTarget);
  DetectedCpu cpu{target.arch, {{nearest_qemu_cpu(target, target.arch), target.cpu}}, {}};
  for (const Feature& feature : target.features) cpu.features.emplace_back(feature.name);
  return cpu;
}

std::string Place::choose_target(const std::string& target) {
  const std::optional<std::string> flags = is_local() ? std::nullopt : flags_after_host(target);
  if (!flags) return target;
  if (kind_ == Kind::ssh) return codegen::target_name_for(cpu()) + *flags;
  return (emulated_cpu_ ? emulated_cpu_->name : kUsualEmulatedTarget) + *flags;
}

std::shared_ptr<const LoadedModel> Place::load(const Path& library, const std::string& name) {
  if (is_local()) {
    preload_shim(library, name);
    return load_here(library, name);
  }
  auto facts = std::make_unique<const LibraryFacts>(library, name);
  if (kind_ == Kind::ssh) {
    shell();
    RunningRunner runner = std::move(*std::exchange(shell_, nullptr)).start(*facts);
    return load_through(std::move(runner), std::move(facts));
  }
  const auto emulated = std::make_shared<EmulatedModel>();
  RunningRunner runner = start_under_qemu(*facts, emulated_cpu_, emulated->folder);
  emulated->model = load_through(std::move(runner), std::move(facts));
  return {emulated, emulated->model.get()};
}

}  // namespace kiln
