// The IR's text form, described in docs/ir.md.
#pragma once

#include <string>
#include <string_view>

#include "ir/module.h"

namespace kiln {

constexpr std::string_view kTextMagic = "kiln_ir";
constexpr int64_t kTextVersion = 1;

enum class LargeConstants : uint8_t {
  printed,
  elided,  ///< For people to read; the result does not parse.
};

std::string print_module(const Module& module, LargeConstants constants = LargeConstants::printed);

/// The inverse of `print_module`. The result is verified; errors name the line.
Module parse_module(std::string_view text);

/// The inverse of `to_string(Shape)`.
Shape parse_shape(std::string_view text);

}  // namespace kiln
