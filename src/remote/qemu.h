#pragma once

#include "remote/remote_model.h"
#include "target/target.h"

namespace kiln {

/// The name of qemu's CPU model that is nearest to the target's, for a program of `arch`.
std::string nearest_qemu_cpu(const Target& target, Arch arch);

/// Starts a runner on the library, on an emulated `cpu` or else on the library's own target. `folder` must
/// last as long as the runner.
RunningRunner start_under_qemu(const LibraryFacts& library, const std::optional<Target>& cpu,
                               const TemporaryDirectory& folder);

}  // namespace kiln
