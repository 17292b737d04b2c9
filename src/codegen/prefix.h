// A model is compiled once for any name: the start of its C names is filled in when it is linked.
#pragma once

#include <string>
#include <string_view>

#include "target/features.h"

namespace kiln::codegen {

/// Stands for the prefix. No name from a model reaches a symbol or a header with a control character in it.
inline std::string any_prefix() { return "\x02prefix"; }
constexpr std::string_view kWeightsSuffix = "_packed_weights";

std::string with_prefix(std::string text, const std::string& prefix);

/// Only a shared library keeps the name KILN_MODEL_SYMBOL, which two models in one program would share.
std::string descriptor_with_prefix(std::string object, Arch arch, const std::string& prefix, bool is_shared);

}  // namespace kiln::codegen
