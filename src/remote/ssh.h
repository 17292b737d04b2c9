#pragma once

#include "remote/remote_model.h"
#include "target/detect.h"

namespace kiln {

struct SshAddress {
  std::string user;  ///< Where this and the port are empty, the user's configuration decides.
  std::string host;
  std::string port;

  /// Reads ssh://[USER@]HOST[:PORT].
  static SshAddress parse(std::string_view text);
};

/// A board's `sh`, at the other end of one connection. It is only ever sent text that is written here, and hashes.
class BoardShell {
 public:
  /// Connects, and asks what the board is. `name` stands for it in errors.
  BoardShell(const SshAddress& address, std::string name);

  DetectedCpu cpu() const { return detect(arch_, files_); }

  /// Uploads what the board lacks, and turns the shell into a runner on the library.
  RunningRunner start(const LibraryFacts& library) &&;

 private:
  void probe();
  /// Returns the folder that has the file, as a word of the shell.
  std::string upload(std::string_view content, std::string_view file_name);

  std::string name_;
  std::unique_ptr<Process> shell_;
  Arch arch_ = kHostArch;
  SystemFiles files_;
};

}  // namespace kiln
