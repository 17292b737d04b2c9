#pragma once

#include <nlohmann/json.hpp>

namespace kiln {

/// Keeps keys in the order written, which is the order in which people read them.
using Json = nlohmann::ordered_json;

/// Names from models and file systems need not be UTF-8; what is not becomes U+FFFD.
inline std::string to_text(const Json& value, int indent = -1) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace kiln
