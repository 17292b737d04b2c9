#include "functions.h"

#include "arrays.h"
#include "call.h"

namespace kiln::python {
namespace {

/// For the functions whose last parameter receives a text.
template <class Function, class... Values>
Object text_from(Function function, Values... values) {
  const char* text = nullptr;
  call([&] { return function(values..., &text); });
  return make_text(text);
}

Object version(Arguments /*arguments*/) { return make_text(kiln_version()); }

Object pin_options(Arguments arguments) { return text_from(kiln_pin_options, arguments.text(0)); }

Object check(Arguments arguments) {
  const kiln_source source = source_in(arguments);
  return text_from(kiln_check, &source, arguments.text(2));
}

Object describe(Arguments arguments) {
  const kiln_source source = source_in(arguments);
  return text_from(kiln_describe, &source, arguments.text(2));
}

Object export_tosa(Arguments arguments) {
  const kiln_source source = source_in(arguments);
  return text_from(kiln_export_tosa, &source, arguments.text(2), arguments.text(3));
}

Object list_mlir(Arguments arguments) {
  const kiln_source source = source_in(arguments);
  return text_from(kiln_list_mlir, &source, arguments.text(2), arguments.text(3), arguments.flag(4) ? 1 : 0);
}

Object append_records(Arguments arguments) {
  const char* path = arguments.text(0);
  const char* lines = arguments.bytes(1).data();
  call([&] { return kiln_append_records(path, lines); });
  return Object::none();
}

int32_t tell_progress(void* progress, double seconds, int32_t candidates, int32_t kept) {
  const bool goes_on = with_gil([&] {
    checked(PyErr_CheckSignals());
    Object::own(PyObject_CallFunction(static_cast<PyObject*>(progress), "dii", seconds, candidates, kept));
  });
  return goes_on ? 0 : 1;
}

Object tune(Arguments arguments) {
  const kiln_source source = source_in(arguments);
  const Buffers inputs = Buffers::with_shapes(arguments[7]);
  const kiln_tuning tuning{.seconds = arguments.real(3),
                           .threads = arguments.integer(4),
                           .share = arguments.integer(5),
                           .shares = arguments.integer(6),
                           .input_count = static_cast<int32_t>(inputs.size()),
                           .inputs = inputs.size() > 0 ? inputs.from(0) : nullptr,
                           .progress = tell_progress,
                           .context = arguments[8]};
  return text_from(kiln_tune, &source, arguments.text(2), &tuning);
}

void append_layer(void* list, const char* layer, const kiln_port* tensor, const void* data) {
  constexpr const char* kTypes[] = {"bool",  "int8",   "uint8",   "int16",    "uint16",  "int32",  "uint32",
                                    "int64", "uint64", "float16", "bfloat16", "float32", "float64"};
  with_gil([&] {
    const Object result = Object::own(PyTuple_Pack(5, make_text(tensor->name).get(), make_text(layer).get(),
                                                   make_text(kTypes[tensor->dtype]).get(),
                                                   make_list({tensor->shape, static_cast<size_t>(tensor->rank)}).get(),
                                                   make_bytes(data, tensor->byte_size).get()));
    checked(PyList_Append(static_cast<PyObject*>(list), result.get()));
  });
}

Object trace(Arguments arguments) {
  const kiln_source source = source_in(arguments);
  const char* options = arguments.text(2);
  const Buffers inputs = Buffers::with_shapes(arguments[3]);
  Object results = Object::own(PyList_New(0));
  call([&] {
    return kiln_trace(&source, options, inputs.from(0), static_cast<int32_t>(inputs.size()), append_layer,
                      results.get());
  });
  return results;
}

}  // namespace

void add_functions(PyObject* module) {
  static PyMethodDef functions[] = {function<version>("version"),
                                    function<pin_options>("pin_options"),
                                    function<check>("check"),
                                    function<describe>("describe"),
                                    function<export_tosa>("export_tosa"),
                                    function<list_mlir>("list_mlir"),
                                    function<append_records>("append_records"),
                                    function<tune>("tune"),
                                    function<trace>("trace"),
                                    {}};
  checked(PyModule_AddFunctions(module, functions));
}

}  // namespace kiln::python
