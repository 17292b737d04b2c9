// tensorkiln._native: libkiln's C interface for Python. The package around it checks arguments and words errors;
// only the path of a run with well-formed arrays is kept here, for speed.
#include <kiln.h>
#include <nanobind/nanobind.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <span>
#include <vector>

namespace nb = nanobind;

namespace {

nb::str decode(const char* text) {
  return nb::steal<nb::str>(PyUnicode_DecodeUTF8(text, static_cast<Py_ssize_t>(std::strlen(text)), "backslashreplace"));
}

/// Makes a call without the GIL, and raises what it reports.
template <class Call>
void call(const Call& function) {
  const kiln_result result = [&] {
    const nb::gil_scoped_release released;
    return function();
  }();
  if (result == KILN_DONE) return;
  const nb::object type =
      nb::module_::import_("tensorkiln._errors").attr(result == KILN_REFUSED ? "UnsupportedError" : "Error");
  PyErr_SetObject(type.ptr(), decode(kiln_last_error()).ptr());
  throw nb::python_error();
}

kiln_source source_of(const nb::bytes& model, bool is_path) {
  return is_path ? kiln_source{model.c_str(), nullptr, 0} : kiln_source{nullptr, model.data(), model.size()};
}

struct Library {
  std::unique_ptr<kiln_library, decltype(&kiln_library_free)> handle{nullptr, kiln_library_free};

  Library(const nb::bytes& model, bool is_path, const char* options) {
    const kiln_source source = source_of(model, is_path);
    kiln_library* library = nullptr;
    call([&] { return kiln_compile(&source, options, &library); });
    handle.reset(library);
  }

  explicit Library(const nb::bytes& packed) {
    const kiln_source source = source_of(packed, /*is_path=*/false);
    kiln_library* library = nullptr;
    call([&] { return kiln_library_unpack(source.data, source.size, &library); });
    handle.reset(library);
  }

  nb::bytes pack() const {
    std::string packed;
    const kiln_writer append = [](void* context, const void* data, size_t size) {
      static_cast<std::string*>(context)->append(static_cast<const char*>(data), size);
    };
    call([&] { return kiln_library_pack(handle.get(), append, &packed); });
    return nb::bytes(packed.data(), packed.size());
  }
};

/// The memory of the arrays of one run, held until it ends.
class HeldArrays {
 public:
  explicit HeldArrays(size_t count) {
    views_.reserve(count);
    buffers_.reserve(count);
  }
  HeldArrays(const HeldArrays&) = delete;
  HeldArrays& operator=(const HeldArrays&) = delete;

  ~HeldArrays() {
    for (Py_buffer& view : views_) PyBuffer_Release(&view);
  }

  /// Null unless the array is dense.
  const Py_buffer* hold(nb::handle array) {
    if (PyObject_GetBuffer(array.ptr(), &views_.emplace_back(), PyBUF_ND) == 0) return &views_.back();
    PyErr_Clear();
    views_.pop_back();
    return nullptr;
  }

  /// Fails unless the array is dense and has the port's rank and fixed extents.
  bool add(nb::handle array, const kiln_port& port) {
    const Py_buffer* view = hold(array);
    if (view == nullptr) return false;
    buffers_.push_back({view->buf, view->len, port.byte_size < 0 ? view->shape : nullptr});
    const auto agree = [](int64_t given, int64_t wanted) { return wanted < 0 || given == wanted; };
    return std::ranges::equal(std::span(view->shape, view->ndim), std::span(port.shape, port.rank), agree) &&
           reinterpret_cast<uintptr_t>(view->buf) % view->itemsize == 0;
  }

  /// An output whose shape the run will report.
  void add_open(const kiln_port& port) { buffers_.push_back({nullptr, 0, shapes_.emplace_back(port.rank).data()}); }

  const kiln_buffer* from(size_t index) const { return buffers_.data() + index; }

 private:
  std::vector<Py_buffer> views_;
  std::vector<kiln_buffer> buffers_;
  std::vector<std::vector<int64_t>> shapes_;
};

nb::tuple to_tuple(const int64_t* extents, int32_t rank) {
  nb::list list;
  for (const int64_t extent : std::span(extents, rank)) list.append(extent);
  return nb::tuple(list);
}

std::vector<kiln_buffer> hold_with_shapes(const nb::list& inputs, HeldArrays& arrays) {
  std::vector<kiln_buffer> buffers;
  for (const nb::handle array : inputs) {
    const Py_buffer* view = arrays.hold(array);
    if (view == nullptr) throw nb::type_error("the inputs must be dense arrays");
    buffers.push_back({view->buf, view->len, view->shape});
  }
  return buffers;
}

/// Whatever `progress` raises ends the tuning, and so does a signal such as Ctrl-C.
nb::str tune(const nb::bytes& model, bool is_path, const char* options, double seconds, int32_t threads, int32_t share,
             int32_t shares, const nb::list& inputs, const nb::callable& progress) {
  HeldArrays arrays(inputs.size());
  const std::vector<kiln_buffer> buffers = hold_with_shapes(inputs, arrays);
  std::exception_ptr raised;
  auto tell = [&](double spent, int32_t candidates, int32_t kept) {
    const nb::gil_scoped_acquire acquired;
    try {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      progress(spent, candidates, kept);
    } catch (const nb::python_error&) {
      raised = std::current_exception();
    }
    return raised ? 1 : 0;
  };
  const auto relay = [](void* context, double spent, int32_t candidates, int32_t kept) -> int32_t {
    return (*static_cast<decltype(tell)*>(context))(spent, candidates, kept);
  };
  const kiln_tuning tuning{
      seconds, threads, share, shares, static_cast<int32_t>(buffers.size()), buffers.empty() ? nullptr : buffers.data(),
      relay,   &tell};
  const kiln_source source = source_of(model, is_path);
  const char* report = nullptr;
  call([&] {
    const kiln_result result = kiln_tune(&source, options, &tuning, &report);
    return raised ? KILN_DONE : result;
  });
  if (raised) std::rethrow_exception(raised);
  return decode(report);
}

/// The (tensor, layer, dtype, shape, bytes) of each result of `kiln_trace`. The arrays must fit the model's inputs.
nb::list trace(const nb::bytes& model, bool is_path, const char* options, const nb::list& inputs) {
  HeldArrays arrays(inputs.size());
  const std::vector<kiln_buffer> buffers = hold_with_shapes(inputs, arrays);
  const kiln_layer_visitor visit = [](void* context, const char* layer, const kiln_port* tensor, const void* data) {
    constexpr const char* kTypes[] = {"bool",  "int8",   "uint8",   "int16",    "uint16",  "int32",  "uint32",
                                      "int64", "uint64", "float16", "bfloat16", "float32", "float64"};
    const nb::gil_scoped_acquire acquired;
    static_cast<nb::list*>(context)->append(nb::make_tuple(decode(tensor->name), decode(layer), kTypes[tensor->dtype],
                                                           to_tuple(tensor->shape, tensor->rank),
                                                           nb::bytes(data, tensor->byte_size)));
  };
  const kiln_source source = source_of(model, is_path);
  nb::list results;
  call([&] {
    return kiln_trace(&source, options, buffers.data(), static_cast<int32_t>(buffers.size()), visit, &results);
  });
  return results;
}

class Session {
 public:
  Session(const Library& library, int threads, const char* place) {
    open([&](kiln_session** session) { return kiln_session_create_on(library.handle.get(), place, threads, session); });
  }

  Session(const nb::bytes& path, int threads, const char* place) {
    const char* text = path.c_str();
    open([&](kiln_session** session) { return kiln_session_open_on(text, place, threads, session); });
  }

  nb::str summary() const { return decode(kiln_session_model(handle_.get())->summary); }

  /// Takes the (name, dtype) of each port of the next entry as Python objects, so that a run builds none.
  void bind(const nb::list& inputs, const nb::list& outputs) {
    const kiln_entry& described = kiln_session_model(handle_.get())->entries[entries_.size()];
    Entry& entry = entries_.emplace_back();
    for (const nb::handle port : inputs)
      entry.inputs.push_back({port[0], port[1], described.inputs[entry.inputs.size()]});
    for (const nb::handle port : outputs) {
      const kiln_port& output = described.outputs[entry.outputs.size()];
      entry.outputs.push_back({port[0], port[1], output, to_tuple(output.shape, output.rank)});
    }
  }

  /// None, with nothing run, unless `feeds` is a list or a dict of exactly the arrays that the entry takes.
  nb::object run(nb::handle feeds, int32_t index) const {
    const std::vector<Port>& inputs = entries_.at(index).inputs;
    const std::vector<Port>& outputs = entries_[index].outputs;
    const bool by_name = PyDict_CheckExact(feeds.ptr());
    if ((!by_name && !PyList_CheckExact(feeds.ptr())) || nb::len(feeds) != inputs.size()) return nb::none();

    HeldArrays arrays(inputs.size() + outputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      const nb::handle array = by_name ? PyDict_GetItem(feeds.ptr(), inputs[i].name.ptr())
                                       : PyList_GetItem(feeds.ptr(), static_cast<Py_ssize_t>(i));
      const bool fits = array.is_valid() && array.type().is(array_type_) &&
                        array.attr(dtype_key_).equal(inputs[i].dtype) && arrays.add(array, inputs[i].port);
      if (!fits) return nb::none();
    }
    nb::dict results;
    for (const Port& output : outputs) {
      const bool open = output.port.byte_size < 0;
      const nb::object array = open ? nb::none() : empty_(output.shape, output.dtype);
      if (open) arrays.add_open(output.port);
      if (!open && !arrays.add(array, output.port)) throw std::bad_alloc();
      results[output.name] = array;
    }

    const kiln_buffer* output_buffers = arrays.from(inputs.size());
    auto allocate = [&](int32_t i) -> void* {
      const nb::gil_scoped_acquire acquired;
      try {
        const nb::object array = empty_(to_tuple(output_buffers[i].shape, outputs[i].port.rank), outputs[i].dtype);
        results[outputs[i].name] = array;
        const Py_buffer* view = arrays.hold(array);
        return view != nullptr ? view->buf : nullptr;
      } catch (const nb::python_error&) {
        return nullptr;
      }
    };
    const kiln_allocator allocator = [](void* context, int32_t output, int64_t /*byte_size*/) {
      return (*static_cast<decltype(allocate)*>(context))(output);
    };
    call([&] {
      return kiln_session_run_entry(handle_.get(), index, arrays.from(0), output_buffers, allocator, &allocate);
    });
    return results;
  }

  kiln_session* handle() const { return handle_.get(); }

  void reset() const {
    call([&] { return kiln_session_reset(handle_.get()); });
  }

 private:
  struct Port {
    nb::object name;
    nb::object dtype;
    kiln_port port;
    nb::object shape{};  // Of an output.
  };

  struct Entry {
    std::vector<Port> inputs;
    std::vector<Port> outputs;
  };

  template <class Open>
  void open(const Open& function) {
    kiln_session* session = nullptr;
    call([&] { return function(&session); });
    handle_.reset(session);
  }

  std::unique_ptr<kiln_session, decltype(&kiln_session_free)> handle_{nullptr, kiln_session_free};
  std::vector<Entry> entries_;
  nb::object array_type_ = nb::module_::import_("numpy").attr("ndarray");
  nb::object empty_ = nb::module_::import_("numpy").attr("empty");
  nb::object dtype_key_ = nb::steal(PyUnicode_InternFromString("dtype"));
};

/// A run whose arrays are checked and held once. The package has fitted them to the entry's ports.
class BoundRun {
 public:
  BoundRun(const Session& session, int32_t entry, const nb::list& inputs, const nb::list& outputs)
      : session_(session.handle()), entry_(entry), arrays_(inputs.size() + outputs.size()) {
    const kiln_entry& ports = kiln_session_model(session_)->entries[entry];
    const auto hold = [&](const nb::list& arrays, std::span<const kiln_port> own) {
      for (size_t i = 0; i < own.size(); ++i) {
        if (!arrays_.add(arrays[i], own[i])) throw nb::value_error("an array does not fit its port");
      }
    };
    hold(inputs, {ports.inputs, static_cast<size_t>(ports.input_count)});
    hold(outputs, {ports.outputs, static_cast<size_t>(ports.output_count)});
    outputs_ = arrays_.from(ports.input_count);
  }

  void run() const {
    call([&] { return kiln_session_run_entry(session_, entry_, arrays_.from(0), outputs_, nullptr, nullptr); });
  }

 private:
  kiln_session* session_;
  int32_t entry_;
  HeldArrays arrays_;
  const kiln_buffer* outputs_ = nullptr;
};

}  // namespace

NB_MODULE(_native, module) {
  // Sessions that are alive at exit are no leak worth a warning in someone else's program.
  nb::set_leak_warnings(false);
  module.def("version", kiln_version);
  module.def("trace", trace);
  module.def("tune", tune);
  module.def("append_records", [](const nb::bytes& path, const nb::bytes& lines) {
    const char* path_text = path.c_str();
    const char* lines_text = lines.c_str();
    call([&] { return kiln_append_records(path_text, lines_text); });
  });
  module.def("pin_options", [](const char* options) {
    const char* pinned = nullptr;
    call([&] { return kiln_pin_options(options, &pinned); });
    return decode(pinned);
  });
  module.def("check", [](const nb::bytes& model, bool is_path, const char* options) {
    const kiln_source source = source_of(model, is_path);
    const char* report = nullptr;
    call([&] { return kiln_check(&source, options, &report); });
    return decode(report);
  });

  module.def("export_tosa", [](const nb::bytes& model, bool is_path, const char* options, const nb::bytes& path) {
    const kiln_source source = source_of(model, is_path);
    const char* path_text = path.c_str();
    const char* report = nullptr;
    call([&] { return kiln_export_tosa(&source, options, path_text, &report); });
    return decode(report);
  });
  module.def("list_mlir",
             [](const nb::bytes& model, bool is_path, const char* options, const char* dialect, bool elide) {
               const kiln_source source = source_of(model, is_path);
               const char* text = nullptr;
               call([&] { return kiln_list_mlir(&source, options, dialect, elide ? 1 : 0, &text); });
               return decode(text);
             });

  nb::class_<Library>(module, "Library")
      .def(nb::init<const nb::bytes&, bool, const char*>())
      .def(nb::init<const nb::bytes&>())
      .def("pack", &Library::pack)
      .def("report", [](const Library& self) { return decode(kiln_library_report(self.handle.get())); })
      .def("summary", [](const Library& self) { return decode(kiln_library_summary(self.handle.get())); })
      .def("save", [](const Library& self, const nb::bytes& path, const nb::bytes& prefix) {
        const char* path_text = path.c_str();
        const char* prefix_text = prefix.c_str();
        call([&] { return kiln_library_save(self.handle.get(), path_text, prefix_text); });
      });

  nb::class_<Session>(module, "Session")
      .def(nb::init<const Library&, int, const char*>())
      .def(nb::init<const nb::bytes&, int, const char*>())
      .def("summary", &Session::summary)
      .def("bind", &Session::bind)
      .def("run", &Session::run, nb::arg("feeds").none(), nb::arg("entry"))
      .def("reset", &Session::reset);

  nb::class_<BoundRun>(module, "BoundRun")
      .def(nb::init<const Session&, int32_t, const nb::list&, const nb::list&>(), nb::keep_alive<1, 2>())
      .def("run", &BoundRun::run);
}
