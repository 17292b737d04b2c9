#include "remote/qemu.h"

#include <algorithm>

#include "remote/runner_files.h"
#include "support/text.h"

namespace kiln {
namespace {

struct Emulator {
  const char* program;
  const char* root;  // Where Debian keeps the C library.
  const char* package;
};

Emulator emulator_for(Arch arch) {
  if (arch == Arch::x86_64) return {"qemu-x86_64", "/usr/x86_64-linux-gnu", "libc6-amd64-cross"};
  if (arch == Arch::aarch64) return {"qemu-aarch64", "/usr/aarch64-linux-gnu", "libc6-arm64-cross"};
  return {"qemu-arm", "/usr/arm-linux-gnueabihf", "libc6-armhf-cross"};
}

Target target_of(const LibraryFacts& library) {
  const Json& target = library.summary().at("target");
  const auto has = [&](std::string_view feature) {
    return std::ranges::count(target.at("features"), Json(feature)) > 0;
  };
  return make_target(library.arch(), target.at("name"), target.at("cpu"), has);
}

/// A root folder that has the architecture's C library, and the dynamic loader in it.
std::optional<std::pair<std::string, std::string>> find_loader(Arch arch) {
  const char* chosen = secure_getenv("QEMU_LD_PREFIX");
  const std::vector<std::string> roots =
      chosen != nullptr ? std::vector<std::string>{chosen} : std::vector<std::string>{emulator_for(arch).root, ""};
  for (const std::string& root : roots) {
    for (const std::string_view loader : loaders_of(arch)) {
      std::error_code absent;
      if (std::filesystem::exists(root + std::string(loader), absent))
        return std::pair(root, root + std::string(loader));
    }
  }
  return std::nullopt;
}

}  // namespace

std::string nearest_qemu_cpu(const Target& target, Arch arch) {
  const auto is_one_of = [&](std::initializer_list<std::string_view> models) {
    return std::ranges::count(models, target.cpu) > 0;
  };
  if (arch == Arch::arm) {
    if (is_one_of({"cortex-a8", "cortex-a9"})) return target.cpu;
    return target.core.in_order ? "cortex-a7" : "cortex-a15";
  }
  if (arch == Arch::x86_64 || target.has("i8mm")) return "max";
  if (!target.features.empty()) return target.cpu == "neoverse-n1" ? target.cpu : "cortex-a76";
  if (is_one_of({"cortex-a35", "cortex-a57"})) return target.cpu;
  return target.core.in_order ? "cortex-a53" : "cortex-a72";
}

RunningRunner start_under_qemu(const LibraryFacts& library, const std::optional<Target>& cpu,
                               const TemporaryDirectory& folder) {
  const Arch arch = library.arch();
  if (cpu && cpu->arch != arch && (arch != Arch::arm || cpu->arch != Arch::aarch64)) {
    fail("{}: the library is for {}, and {} is {}; compile with --target {}", library.name(), name_of(arch),
         quote(cpu->name), name_of(cpu->arch), printable(cpu->name));
  }
  const Emulator emulator = emulator_for(arch);
  const auto absence = [&](std::string_view what) {
    return fmt::format("--on qemu needs {}; on Debian, run: sudo apt-get install qemu-user {}", what, emulator.package);
  };
  const auto found = find_loader(arch);
  if (!found) throw Error(absence(fmt::format("the C library for {}", name_of(arch))));
  const auto& [root, loader] = *found;

  // The root's own libraries come first, since this machine's cache may list another build of them.
  std::string folders = root + "/lib";
  // qemu cuts a variable at each comma, and the loader at each colon, so the shim is reached through a plain name.
  if (const std::optional<Path> shim = bundled_shim(library)) {
    std::filesystem::create_symlink(*shim, folder / shim->filename());
    folders += ":" + (folder / "").string();
  }
  write_file(folder / "runner", runner_for(arch));
  const std::string model = nearest_qemu_cpu(cpu ? *cpu : target_of(library), arch);
  std::vector<std::string> command = {emulator.program, "-cpu", model, "-L", root + "/", loader};
  command.insert(command.end() - 1, {"-E", "LD_LIBRARY_PATH=" + folders});
  command.insert(command.end(), {folder / "runner", library.path()});
  if (!runner_flag(library).empty()) command.emplace_back(runner_flag(library));

  RunningRunner runner{std::make_unique<Process>(command, absence(emulator.program)), "qemu:" + model, true};
  runner.process->if_it_ends(fmt::format("{}: {} cannot start the library", library.name(), emulator.program),
                             "it takes qemu 7.1 or later");
  return runner;
}

}  // namespace kiln
