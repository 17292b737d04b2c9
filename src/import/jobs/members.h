// Members of a request's objects, with errors that name the key.
#pragma once

#include <algorithm>

#include "support/integers.h"
#include "support/json.h"
#include "support/text.h"

namespace kiln::jobs {

/// Null if the key is absent, or its value is null.
inline const Json* find_member(const Json& object, const std::string& key) {
  const auto found = object.find(key);
  return found == object.end() || found->is_null() ? nullptr : &*found;
}

inline const Json& member(const Json& object, const std::string& key) {
  const Json* value = find_member(object, key);
  require(value != nullptr, "the key {} is missing", quote(key));
  return *value;
}

inline void expect(bool holds, const std::string& key, const Json& value, std::string_view expected) {
  constexpr size_t kShown = 80;
  if (!holds) fail("{} must be {}, not {}", quote(key), expected, printable(to_text(value).substr(0, kShown)));
}

inline const Json& object_member(const Json& object, const std::string& key) {
  const Json& value = member(object, key);
  expect(value.is_object(), key, value, "an object");
  return value;
}

inline const Json& list_member(const Json& object, const std::string& key) {
  const Json& value = member(object, key);
  expect(value.is_array(), key, value, "a list");
  return value;
}

inline bool is_int64(const Json& value) {
  return value.is_number_unsigned() ? value.get<uint64_t>() <= INT64_MAX : value.is_number_integer();
}

/// Without the library's conversions, which would take 1.5 or true for an integer.
template <class T>
T read_as(const std::string& key, const Json& value) {
  if constexpr (std::is_same_v<T, bool>) {
    expect(value.is_boolean(), key, value, "true or false");
  } else if constexpr (std::is_same_v<T, int64_t>) {
    expect(is_int64(value), key, value, "an integer");
  } else if constexpr (std::is_same_v<T, double>) {
    expect(value.is_number(), key, value, "a number");
  } else if constexpr (std::is_same_v<T, Ints>) {
    expect(value.is_array() && std::ranges::all_of(value, is_int64), key, value, "a list of integers");
  } else {
    // The system would end a path at a null character.
    expect(value.is_string() && value.get_ref<const std::string&>().find('\0') == std::string::npos, key, value,
           "a string without null characters");
  }
  return value.get<T>();
}

template <class T>
T required(const Json& object, const std::string& key) {
  return read_as<T>(key, member(object, key));
}

template <class T>
T value_or(const Json& object, const std::string& key, T fallback) {
  const Json* value = find_member(object, key);
  return value == nullptr ? std::move(fallback) : read_as<T>(key, *value);
}

inline std::string text_or_empty(const Json& object, const std::string& key) {
  return value_or<std::string>(object, key, "");
}

}  // namespace kiln::jobs
