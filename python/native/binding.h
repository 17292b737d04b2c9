// Makes Python's functions and classes from C++ ones that take `Arguments` and return an `Object`.
#pragma once

#include "object.h"

#include <cstring>
#include <memory>
#include <new>
#include <string_view>
#include <vector>

namespace kiln::python {

/// The positional arguments of a call. What each getter returns is valid during the call.
class Arguments {
 public:
  Arguments(PyObject* const* items, Py_ssize_t count) : items_(items, count) {}

  size_t size() const { return items_.size(); }

  PyObject* operator[](size_t index) const {
    if (index >= items_.size()) raise(PyExc_TypeError, "an argument is missing");
    return items_[index];
  }

  /// A null character follows them.
  std::string_view bytes(size_t index) const {
    char* data = nullptr;
    Py_ssize_t size = 0;
    checked(PyBytes_AsStringAndSize((*this)[index], &data, &size));
    return {data, static_cast<size_t>(size)};
  }

  /// From a str or from bytes.
  const char* text(size_t index) const {
    PyObject* item = (*this)[index];
    Py_ssize_t size = 0;
    char* data = nullptr;
    if (PyBytes_Check(item)) checked(PyBytes_AsStringAndSize(item, &data, &size));
    const char* text = data != nullptr ? data : PyUnicode_AsUTF8AndSize(item, &size);
    if (text == nullptr) throw PythonError();
    if (std::cmp_not_equal(std::strlen(text), size)) raise(PyExc_ValueError, "a string holds a null character");
    return text;
  }

  int32_t integer(size_t index) const {
    const long value = PyLong_AsLong((*this)[index]);
    if (value == -1 && PyErr_Occurred() != nullptr) throw PythonError();
    if (!std::in_range<int32_t>(value)) raise(PyExc_OverflowError, "an integer needs more than 32 bits");
    return static_cast<int32_t>(value);
  }

  double real(size_t index) const {
    const double value = PyFloat_AsDouble((*this)[index]);
    if (value == -1 && PyErr_Occurred() != nullptr) throw PythonError();
    return value;
  }

  bool flag(size_t index) const {
    const int value = PyObject_IsTrue((*this)[index]);
    checked(value);
    return value != 0;
  }

 private:
  std::span<PyObject* const> items_;
};

/// The new reference that `body` gives, or null with Python's error indicator set.
template <class Body>
PyObject* result_of(const Body& body) {
  try {
    return body().release();
  } catch (const PythonError&) {
    return nullptr;
  } catch (const std::bad_alloc&) {
    return PyErr_NoMemory();
  }
}

inline PyMethodDef fast_call(const char* name, PyObject* (*body)(PyObject*, PyObject* const*, Py_ssize_t)) {
  // NOLINTNEXTLINE(bugprone-casting-through-void): Python keeps every kind of function as a PyCFunction.
  return {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(body)), METH_FASTCALL, nullptr};
}

template <Object (*Function)(Arguments)>
PyMethodDef function(const char* name) {
  return fast_call(name, [](PyObject* /*module*/, PyObject* const* items, Py_ssize_t count) {
    return result_of([&] { return Function({items, count}); });
  });
}

/// The Python class whose objects each own a `T`, which is constructed from the call's `Arguments`.
template <class T>
class Class {
 public:
  /// The name and the methods, which end with an empty one, must last for ever.
  static void add_to(PyObject* module, const char* name, PyMethodDef* methods) {
    PyType_Slot slots[] = {{Py_tp_new, reinterpret_cast<void*>(create)},
                           {Py_tp_dealloc, reinterpret_cast<void*>(destroy)},
                           {Py_tp_methods, methods},
                           {}};
    PyType_Spec spec{name, sizeof(Instance), 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE, slots};
    type_ = reinterpret_cast<PyTypeObject*>(Object::own(PyType_FromSpec(&spec)).release());
    checked(PyModule_AddType(module, type_));
  }

  template <auto Method>
  static PyMethodDef method(const char* name) {
    return fast_call(name, [](PyObject* self, PyObject* const* items, Py_ssize_t count) {
      return result_of([&] { return (value_in(self)->*Method)({items, count}); });
    });
  }

  static T& of(PyObject* object) {
    if (Py_TYPE(object) != type_) raise(PyExc_TypeError, "an argument is of the wrong class");
    return *value_in(object);
  }

 private:
  struct Instance {
    PyObject head;
    T* value;
  };

  static T*& value_in(PyObject* self) { return reinterpret_cast<Instance*>(self)->value; }

  static PyObject* create(PyTypeObject* type, PyObject* tuple, PyObject* /*keywords*/) {
    return result_of([&] {
      std::vector<PyObject*> items;
      for (Py_ssize_t i = 0; i < PyTuple_Size(tuple); ++i) items.push_back(PyTuple_GetItem(tuple, i));
      auto value = std::make_unique<T>(Arguments(items.data(), std::ssize(items)));
      Object self = Object::own(PyType_GenericAlloc(type, 0));
      value_in(self.get()) = value.release();
      return self;
    });
  }

  static void destroy(PyObject* self) {
    delete value_in(self);
    PyObject_Free(self);
    Py_DECREF(type_);
  }

  static inline PyTypeObject* type_ = nullptr;
};

}  // namespace kiln::python
