#pragma once

#include <string>
#include <string_view>

namespace kiln {

/// 128 bits as 32 hexadecimal digits, the same in every run and on every machine. Not cryptographic.
std::string fingerprint(std::string_view content);

}  // namespace kiln
