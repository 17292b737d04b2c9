#pragma once

#include "object.h"

namespace kiln::python {

/// Adds those functions of libkiln that need neither a library nor a session.
void add_functions(PyObject* module);

}  // namespace kiln::python
