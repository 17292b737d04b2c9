// A key covers all that can change an entry, the build of the compiler included.
#pragma once

#include "driver/model_file.h"
#include "kernel/schedule.h"
#include "plan/chooser.h"
#include "target/target.h"

namespace kiln {

/// False if the compiler was linked without a build id. Then nothing can be cached.
bool build_is_known();

std::string kernel_key(const ScheduledKernel& kernel, const Target& target);

/// It leaves out the model's side files, which only importing it names.
std::string library_key(const ModelFile& model, const CompileOptions& options,
                        std::span<const std::pair<Target, Choices>> variants);

}  // namespace kiln
