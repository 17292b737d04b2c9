// tensorkiln._native: libkiln's C interface for Python, as _native.pyi describes it. The package around it checks
// arguments and words errors; only the path of a run with well-formed arrays is kept here, for speed.
#include "arrays.h"
#include "functions.h"
#include "library.h"
#include "session.h"

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming): Python looks for this name.
PyMODINIT_FUNC PyInit__native() {
  using namespace kiln::python;
  static PyModuleDef definition{PyModuleDef_HEAD_INIT, "tensorkiln._native", nullptr, -1};
  return result_of([] {
    import_numpy();
    Object module = Object::own(PyModule_Create(&definition));
    add_functions(module.get());
    Library::add_to(module.get());
    add_session_classes(module.get());
    return module;
  });
}
