#pragma once

#include "object.h"

namespace kiln::python {

/// Adds `Session` and `BoundRun`.
void add_session_classes(PyObject* module);

}  // namespace kiln::python
