#pragma once

#include <span>
#include <string>

#include "kernel/schedule.h"
#include "target/target.h"

namespace kiln::codegen {

/// Follows from everything that shapes the kernel's code, so equal names mean interchangeable code.
std::string kernel_symbol(const ScheduledKernel& kernel, const Target& target);

/// An ELF object that defines `kernel_symbol`. Safe to call from several threads.
std::string compile_kernel(const ScheduledKernel& kernel, const Target& target);

enum class Listing : uint8_t { llvm, assembly };

std::string list_kernels(std::span<const ScheduledKernel> kernels, const Target& target, Listing listing);

}  // namespace kiln::codegen
