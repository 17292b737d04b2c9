#pragma once

#include "call.h"

namespace kiln::python {

/// `_native.Library`.
class Library {
 public:
  static void add_to(PyObject* module);

  /// Compiles a model, or unpacks the one argument.
  explicit Library(Arguments arguments);

  kiln_library* handle() const { return handle_.get(); }

 private:
  Object pack(Arguments arguments) const;
  Object report(Arguments arguments) const;
  Object summary(Arguments arguments) const;
  Object save(Arguments arguments) const;

  std::unique_ptr<kiln_library, decltype(&kiln_library_free)> handle_{nullptr, kiln_library_free};
};

}  // namespace kiln::python
