#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

namespace kiln {

/// Every failure that a user can cause. The message is complete and ready to show.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The input is well formed, but asks for something that Tensorkiln does not do.
class Unsupported : public Error {
 public:
  using Error::Error;
};

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
[[noreturn]] void unsupported(fmt::format_string<Args...> format, Args&&... args) {
  throw Unsupported(fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void require(bool condition, fmt::format_string<Args...> format, Args&&... args) {
  if (!condition) fail(format, std::forward<Args>(args)...);
}

/// For states that no input should be able to reach.
[[noreturn]] inline void internal_error(const char* what) {
  fail("internal error: {}; please report it with the model", what);
}

/// Runs `body`; an Error that escapes keeps its class and gains "`context()`: " in front.
template <class Context, class Body>
decltype(auto) in_context(const Context& context, const Body& body) {
  try {
    return body();
  } catch (const Unsupported& error) {
    unsupported("{}: {}", context(), error.what());
  } catch (const Error& error) {
    fail("{}: {}", context(), error.what());
  }
}

}  // namespace kiln
