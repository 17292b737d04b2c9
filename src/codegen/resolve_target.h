#pragma once

#include <string_view>

#include "target/detect.h"

namespace kiln::codegen {

/// Reads "host", an architecture, a board or one of LLVM's CPU names, followed by any number of +feature and
/// -feature; or one of TVM's strings.
Target resolve_target(std::string_view text);

/// Reads one or more of those, between commas. All have one architecture. Unless `host` is empty, "host" means the
/// machine that it describes.
std::vector<Target> resolve_targets(std::string_view text, std::string_view host = {});

/// This machine's CPU in a few words, for another machine that compiles on its behalf.
std::string describe_host();

/// The name of the target for a machine's fastest cores.
std::string target_name_for(const DetectedCpu& cpu);

}  // namespace kiln::codegen
