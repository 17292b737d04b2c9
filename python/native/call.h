// Calls into libkiln, during which other threads run and signals are handled.
#pragma once

#include "binding.h"

#include <kiln.h>

#include <functional>

namespace kiln::python {

/// Raises the class of that name in `tensorkiln`.
[[noreturn]] void raise_error(const Object& message, const char* type = "Error");

/// Gives up the GIL for its lifetime, in which a signal handler that raises ends libkiln's work on this thread.
class ReleasedGil {
 public:
  ReleasedGil();
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  ~ReleasedGil();

 private:
  PyThreadState* state_;
};

template <class Function>
kiln_result without_gil(const Function& function) {
  const ReleasedGil released;
  return function();
}

/// Raises what a callback or a signal handler raised during the call, or else what libkiln reports.
void raise_failure(kiln_result result);

template <class Function>
void call(const Function& function) {
  raise_failure(without_gil(function));
}

/// For callbacks from libkiln: runs `body` under the GIL. False once it, or an earlier one of the call, has raised.
bool with_gil(const std::function<void()>& body);

/// From two arguments: the bytes of a file or of its path, and whether they are a path.
inline kiln_source source_in(Arguments arguments) {
  if (arguments.flag(1)) return {arguments.text(0), nullptr, 0};
  const std::string_view content = arguments.bytes(0);
  return {nullptr, content.data(), content.size()};
}

}  // namespace kiln::python
