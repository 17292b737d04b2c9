#include "library.h"

#include <string>

namespace kiln::python {

void Library::add_to(PyObject* module) {
  using Self = Class<Library>;
  static PyMethodDef methods[] = {Self::method<&Library::pack>("pack"),
                                  Self::method<&Library::report>("report"),
                                  Self::method<&Library::summary>("summary"),
                                  Self::method<&Library::save>("save"),
                                  {}};
  Self::add_to(module, "tensorkiln._native.Library", methods);
}

Library::Library(Arguments arguments) {
  kiln_library* library = nullptr;
  kiln_result result = KILN_DONE;
  if (arguments.size() == 1) {
    const std::string_view packed = arguments.bytes(0);
    result = without_gil([&] { return kiln_library_unpack(packed.data(), packed.size(), &library); });
  } else {
    const kiln_source source = source_in(arguments);
    const char* options = arguments.text(2);
    result = without_gil([&] { return kiln_compile(&source, options, &library); });
  }
  handle_.reset(library);
  raise_failure(result);
}

Object Library::pack(Arguments /*arguments*/) const {
  std::string packed;
  const kiln_writer append = [](void* context, const void* data, size_t size) {
    static_cast<std::string*>(context)->append(static_cast<const char*>(data), size);
  };
  call([&] { return kiln_library_pack(handle(), append, &packed); });
  return make_bytes(packed.data(), packed.size());
}

Object Library::report(Arguments /*arguments*/) const { return make_text(kiln_library_report(handle())); }

Object Library::summary(Arguments /*arguments*/) const { return make_text(kiln_library_summary(handle())); }

Object Library::save(Arguments arguments) const {
  const char* path = arguments.text(0);
  const char* prefix = arguments.text(1);
  call([&] { return kiln_library_save(handle(), path, prefix); });
  return Object::none();
}

}  // namespace kiln::python
