// Python's stable ABI, with references that release themselves and errors that unwind.
#pragma once

#include <Python.h>

#include <cstdint>
#include <cstring>
#include <span>
#include <utility>

namespace kiln::python {

/// Unwinds to the interpreter. The exception itself is in the thread's error indicator.
struct PythonError {};

[[noreturn]] inline void raise(PyObject* type, const char* message) {
  PyErr_SetString(type, message);
  throw PythonError();
}

/// For the functions of Python that return a negative number when they fail.
inline void checked(int status) {
  if (status < 0) throw PythonError();
}

/// One reference. It must be made and destroyed under the GIL.
class Object {
 public:
  /// Takes what a function of Python returned: a new reference, or null if it failed.
  static Object own(PyObject* result) {
    if (result == nullptr) throw PythonError();
    return Object(result);
  }

  static Object share(PyObject* borrowed) { return own(Py_XNewRef(borrowed)); }
  static Object none() { return share(Py_None); }

  Object(Object&& other) noexcept : object_(other.release()) {}
  Object& operator=(Object&&) = delete;
  ~Object() { Py_XDECREF(object_); }

  PyObject* get() const { return object_; }
  PyObject* release() { return std::exchange(object_, nullptr); }

 private:
  explicit Object(PyObject* object) : object_(object) {}

  PyObject* object_;
};

/// Names in a model need not be well-formed UTF-8.
inline Object make_text(const char* text) {
  return Object::own(PyUnicode_DecodeUTF8(text, static_cast<Py_ssize_t>(std::strlen(text)), "backslashreplace"));
}

inline Object make_bytes(const void* data, size_t size) {
  return Object::own(PyBytes_FromStringAndSize(static_cast<const char*>(data), static_cast<Py_ssize_t>(size)));
}

inline Object make_list(std::span<const int64_t> numbers) {
  Object list = Object::own(PyList_New(0));
  for (const int64_t number : numbers)
    checked(PyList_Append(list.get(), Object::own(PyLong_FromLongLong(number)).get()));
  return list;
}

}  // namespace kiln::python
