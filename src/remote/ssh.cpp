#include "remote/ssh.h"

#include <algorithm>

#include "remote/runner_files.h"
#include "support/hash.h"
#include "support/text.h"

namespace kiln {
namespace {

constexpr size_t kElfHeaderBytes = 20;

/// The kind of program that /bin/sh is tells the system's ABI, which the kernel's need not. Uploads that have not been
/// used for a month go.
constexpr const char* kProbe = R"({{
umask 077; cache=${{XDG_CACHE_HOME:-$HOME/.cache}}/tensorkiln/uploads
find "$cache" -mindepth 1 -maxdepth 1 -mtime +30 -exec rm -rf {{}} +
echo; echo kiln:begin; head -c {bytes} /bin/sh || exit; echo
for loader in {loaders}; do [ -e "$loader" ] && echo "$loader:"; done
grep -H '' {files}; echo kiln:end
}} </dev/null 2>/dev/null
)";

/// After a failure the shell must end, or it would take the rest of the file for commands.
constexpr const char* kUpload = R"(file="$cache"/{hash}/{name}
if [ -f "$file" ] && [ $(wc -c <"$file") -eq {size} ]; then touch -c "${{file%/*}}"; else
  mkdir -p "${{file%/*}}" && : >"$file.$$" || exit; echo kiln:send
  head -c {size} >"$file.$$" && [ $(wc -c <"$file.$$") -eq {size} ] || {{ rm -f "$file.$$"; exit 1; }}
  sync "$file.$$" 2>/dev/null; mv -f "$file.$$" "$file" || exit
fi; echo kiln:have
)";

/// A user's configuration may hand these to a shell, as it does in ProxyCommand.
bool is_plain(std::string_view word, std::string_view punctuation) {
  const auto is_allowed = [&](char c) {
    return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') ||
           punctuation.find(c) != std::string_view::npos;
  };
  return !word.empty() && word[0] != '-' && std::ranges::all_of(word, is_allowed);
}

std::vector<std::string> ssh_command(const SshAddress& address) {
  // A board that goes silent is given up after about 15 seconds, which a shared connection would not do.
  std::vector<std::string> command = {"ssh", "-T", "-x", "-a"};
  for (const char* option : {"ConnectTimeout=15", "ServerAliveInterval=5", "ServerAliveCountMax=3", "ControlPath=none",
                             "ClearAllForwardings=yes", "RemoteCommand=none"})
    command.insert(command.end(), {"-o", option});
  if (!address.user.empty()) command.insert(command.end(), {"-l", address.user});
  if (!address.port.empty()) command.insert(command.end(), {"-p", address.port});
  command.insert(command.end(), {"--", address.host, "exec sh"});
  return command;
}

}  // namespace

SshAddress SshAddress::parse(std::string_view text) {
  std::string_view rest = text.substr(text.find("://") + 3);
  if (rest.ends_with('/')) rest.remove_suffix(1);
  SshAddress address;
  bool is_valid = true;
  if (const size_t at = rest.rfind('@'); at != std::string_view::npos) {
    address.user = rest.substr(0, at);
    is_valid = is_plain(address.user, "._-@");
    rest.remove_prefix(at + 1);
  }
  if (const size_t colon = rest.rfind(':'); colon != std::string_view::npos && !rest.ends_with(']')) {
    address.port = rest.substr(colon + 1);
    const int64_t port = is_plain(address.port, "") ? parse_integer(address.port).value_or(0) : 0;
    is_valid = is_valid && port > 0 && port <= UINT16_MAX;
    rest = rest.substr(0, colon);
  }
  const bool is_bracketed = rest.starts_with('[') && rest.ends_with(']');
  address.host = is_bracketed ? rest.substr(1, rest.size() - 2) : rest;
  require(is_valid && is_plain(address.host, is_bracketed ? ".:%" : "._-"),
          "{} is not an address; write ssh://[USER@]HOST[:PORT], with letters, digits, dots, hyphens and underscores",
          quote(text));
  return address;
}

BoardShell::BoardShell(const SshAddress& address, std::string name)
    : name_(std::move(name)),
      shell_(std::make_unique<Process>(ssh_command(address),
                                       "--on ssh:// needs ssh; on Debian, run: sudo apt-get install openssh-client")) {
  shell_->if_it_ends(name_ + ": cannot reach the board", fmt::format("check that `ssh {}` gives a shell", name_));
  probe();
  shell_->forward_messages();
}

void BoardShell::probe() {
  std::string loaders;
  for (const Arch arch : kArchs) loaders += join(loaders_of(arch), " ", std::identity()) + " ";
  shell_->write(fmt::format(kProbe, fmt::arg("bytes", kElfHeaderBytes), fmt::arg("loaders", loaders),
                            fmt::arg("files", join(kSystemFilePatterns, " ", std::identity()))));
  // Login scripts may print anything first.
  while (shell_->read_line() != "kiln:begin") {
  }
  std::string header(kElfHeaderBytes, '\0');
  shell_->read(header.data(), header.size());
  for (std::string line; (line = shell_->read_line()) != "kiln:end";) {
    if (const size_t colon = line.find(':'); colon != std::string::npos)
      files_[line.substr(0, colon)] += line.substr(colon + 1) + "\n";
  }
  const std::optional<Arch> arch = arch_of_elf(header);
  if (!arch)
    fail("{}: the board's system is of an architecture that has no kernels; use x86-64, AArch64 or ARMv7 Linux", name_);
  arch_ = *arch;
}

std::string BoardShell::upload(std::string_view content, std::string_view file_name) {
  const std::string hash = fingerprint(content);
  shell_->if_it_ends(fmt::format("{}: cannot upload {} bytes", name_, content.size()),
                     "check the connection, and make room in the board's ~/.cache");
  shell_->write(
      fmt::format(kUpload, fmt::arg("hash", hash), fmt::arg("name", file_name), fmt::arg("size", content.size())));
  for (std::string answer; (answer = shell_->read_line()) != "kiln:have";) {
    if (answer != "kiln:send") shell_->abandon("it said " + quote(answer));
    shell_->write(content);
  }
  return "\"$cache\"/" + hash;
}

RunningRunner BoardShell::start(const LibraryFacts& library) && {
  // A system may have the C library of a second architecture too.
  const auto loaders = loaders_of(library.arch());
  const auto* loader =
      std::ranges::find_if(loaders, [&](std::string_view path) { return files_.contains(std::string(path)); });
  const bool can_run =
      library.arch() == arch_ || (library.arch() != Arch::x86_64 && arch_ != Arch::x86_64 && loader != loaders.end());
  require(can_run,
          "{}: the library is for {}, and the system on {} is {}; compile the model with --on {} and no --target",
          library.name(), name_of(library.arch()), name_, name_of(arch_), name_);
  require(loader != loaders.end(), "{}: the board has neither {} nor {}; install glibc or musl{}", name_, loaders[0],
          loaders[1], arch_ == Arch::arm ? " for the hard-float ABI" : "");

  std::string command;
  if (const std::optional<Path> shim = bundled_shim(library)) {
    // One that was built on the board, for its own version of the back end, comes first.
    command = fmt::format("export LD_LIBRARY_PATH=\"${{LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}}\"/usr/local/lib:{}; ",
                          upload(read_file(*shim).text(), shim->filename().string()));
  }
  const std::string runner = upload(runner_for(library.arch()), "runner");
  const std::string model = upload(read_file(library.path()).text(), "model.so");
  shell_->if_it_ends(name_ + ": cannot start the runner", "check that the board's ~/.cache is not mounted noexec");
  shell_->write(
      fmt::format("{}exec {} {}/runner {}/model.so {}\n", command, *loader, runner, model, runner_flag(library)));
  return {std::move(shell_), name_, false};
}

}  // namespace kiln
