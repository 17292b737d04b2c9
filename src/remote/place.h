#pragma once

#include "load/loaded_model.h"
#include "target/detect.h"

namespace kiln {

class BoardShell;

/// Where libraries run: what `--on` names.
class Place {
 public:
  /// "local", "qemu", "qemu:CPU" or "ssh://[USER@]HOST[:PORT]". Nothing is started yet.
  explicit Place(std::string name = "local");
  Place(const Place&) = delete;
  Place& operator=(const Place&) = delete;
  ~Place();

  const std::string& name() const { return name_; }
  bool is_local() const { return kind_ == Kind::local; }
  bool is_emulated() const { return kind_ == Kind::qemu; }

  DetectedCpu cpu();
  /// `target`, unless that is "host" or "native", which mean this place's CPU.
  std::string choose_target(const std::string& target);

  /// `name` stands for the library in errors. The model needs neither the file nor the place afterwards.
  std::shared_ptr<const LoadedModel> load(const Path& library, const std::string& name);

 private:
  enum class Kind : uint8_t { local, qemu, ssh };

  BoardShell& shell();

  std::string name_;
  Kind kind_ = Kind::local;
  std::optional<Target> emulated_cpu_;
  std::unique_ptr<BoardShell> shell_;  // The connection that detection opened goes on to serve the first library.
};

}  // namespace kiln
