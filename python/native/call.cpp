#include "call.h"

#include <sys/syscall.h>
#include <unistd.h>

namespace kiln::python {
namespace {

/// Callbacks and signal handlers may call libkiln again.
thread_local int call_depth = 0;

/// Before 3.14, Python ends a daemon thread that asks for the GIL at exit by unwinding its stack, which would run
/// destructors without the GIL. Such a thread sleeps instead, as in later versions.
[[gnu::noinline]] void take_gil(PyThreadState* state) {
  struct SleepIfUnwound {
    bool has_gil = false;
    ~SleepIfUnwound() {
      while (!has_gil) pause();
    }
  } guard;
  PyEval_RestoreThread(state);
  guard.has_gil = true;
}

int32_t handle_signals(void* /*context*/) {
  // Only the main thread runs handlers, so the others need not wait for the GIL.
  if (syscall(SYS_gettid) != getpid()) return 0;
  return with_gil([] { checked(PyErr_CheckSignals()); }) ? 0 : 1;
}

}  // namespace

void raise_error(const Object& message, const char* type) {
  const Object errors = Object::own(PyImport_ImportModule("tensorkiln._errors"));
  PyErr_SetObject(Object::own(PyObject_GetAttrString(errors.get(), type)).get(), message.get());
  throw PythonError();
}

ReleasedGil::ReleasedGil() : state_(PyEval_SaveThread()) {
  if (call_depth++ == 0) kiln_set_interrupt_check(handle_signals, nullptr);
}

ReleasedGil::~ReleasedGil() {
  if (--call_depth == 0) kiln_set_interrupt_check(nullptr, nullptr);
  take_gil(state_);
}

void raise_failure(kiln_result result) {
  if (PyErr_Occurred() != nullptr) throw PythonError();
  if (result != KILN_DONE)
    raise_error(make_text(kiln_last_error()), result == KILN_REFUSED ? "UnsupportedError" : "Error");
}

bool with_gil(const std::function<void()>& body) {
  take_gil(PyGILState_GetThisThreadState());
  if (PyErr_Occurred() == nullptr) {
    Py_XDECREF(result_of([&] {
      body();
      return Object::none();
    }));
  }
  const bool has_raised = PyErr_Occurred() != nullptr;
  PyEval_SaveThread();
  return !has_raised;
}

}  // namespace kiln::python
