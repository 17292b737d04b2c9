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

  /// Fails unless the array is dense and has the port's shape.
  bool hold(nb::handle array, const kiln_port& port) {
    if (PyObject_GetBuffer(array.ptr(), &views_.emplace_back(), PyBUF_ND) != 0) {
      PyErr_Clear();
      views_.pop_back();
      return false;
    }
    const Py_buffer& view = views_.back();
    buffers_.push_back({view.buf, view.len, nullptr});
    return std::ranges::equal(std::span(view.shape, view.ndim), std::span(port.shape, port.rank)) &&
           reinterpret_cast<uintptr_t>(view.buf) % view.itemsize == 0;
  }

  const kiln_buffer* from(size_t index) const { return buffers_.data() + index; }

 private:
  std::vector<Py_buffer> views_;
  std::vector<kiln_buffer> buffers_;
};

class Session {
 public:
  Session(const Library& library, int threads) {
    open([&](kiln_session** session) { return kiln_session_create(library.handle.get(), threads, session); });
  }

  Session(const nb::bytes& path, int threads) {
    const char* text = path.c_str();
    open([&](kiln_session** session) { return kiln_session_open(text, threads, session); });
  }

  nb::str summary() const { return decode(kiln_session_model(handle_.get())->summary); }

  /// Takes each port's (name, shape, dtype) as Python objects, so that a run builds none.
  void bind(const nb::list& inputs, const nb::list& outputs) {
    for (const nb::handle port : inputs) inputs_.push_back({port[0], port[1], port[2]});
    for (const nb::handle port : outputs) outputs_.push_back({port[0], port[1], port[2]});
  }

  /// None, with nothing run, unless `feeds` is a list or a dict of exactly the arrays that the model takes.
  nb::object run(nb::handle feeds) const {
    const bool by_name = PyDict_CheckExact(feeds.ptr());
    if ((!by_name && !PyList_CheckExact(feeds.ptr())) || nb::len(feeds) != inputs_.size()) return nb::none();
    const kiln_entry& entry = kiln_session_model(handle_.get())->entries[0];

    HeldArrays arrays(inputs_.size() + outputs_.size());
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const nb::handle array = by_name ? PyDict_GetItem(feeds.ptr(), inputs_[i].name.ptr())
                                       : PyList_GetItem(feeds.ptr(), static_cast<Py_ssize_t>(i));
      const bool fits = array.is_valid() && array.type().is(array_type_) &&
                        array.attr(dtype_key_).equal(inputs_[i].dtype) && arrays.hold(array, entry.inputs[i]);
      if (!fits) return nb::none();
    }
    nb::dict results;
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const nb::object array = empty_(outputs_[i].shape, outputs_[i].dtype);
      if (!arrays.hold(array, entry.outputs[i])) throw std::bad_alloc();
      results[outputs_[i].name] = array;
    }
    call([&] { return kiln_session_run(handle_.get(), arrays.from(0), arrays.from(inputs_.size())); });
    return results;
  }

  void reset() const {
    call([&] { return kiln_session_reset(handle_.get()); });
  }

 private:
  struct Port {
    nb::object name;
    nb::object shape;
    nb::object dtype;
  };

  template <class Open>
  void open(const Open& function) {
    kiln_session* session = nullptr;
    call([&] { return function(&session); });
    handle_.reset(session);
  }

  std::unique_ptr<kiln_session, decltype(&kiln_session_free)> handle_{nullptr, kiln_session_free};
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  nb::object array_type_ = nb::module_::import_("numpy").attr("ndarray");
  nb::object empty_ = nb::module_::import_("numpy").attr("empty");
  nb::object dtype_key_ = nb::steal(PyUnicode_InternFromString("dtype"));
};

}  // namespace

NB_MODULE(_native, module) {
  // Sessions that are alive at exit are no leak worth a warning in someone else's program.
  nb::set_leak_warnings(false);
  module.def("version", kiln_version);
  module.def("check", [](const nb::bytes& model, bool is_path, const char* options) {
    const kiln_source source = source_of(model, is_path);
    const char* report = nullptr;
    call([&] { return kiln_check(&source, options, &report); });
    return decode(report);
  });

  nb::class_<Library>(module, "Library")
      .def(nb::init<const nb::bytes&, bool, const char*>())
      .def("summary", [](const Library& self) { return decode(kiln_library_summary(self.handle.get())); })
      .def("save", [](const Library& self, const nb::bytes& path, const nb::bytes& prefix) {
        const char* path_text = path.c_str();
        const char* prefix_text = prefix.c_str();
        call([&] { return kiln_library_save(self.handle.get(), path_text, prefix_text); });
      });

  nb::class_<Session>(module, "Session")
      .def(nb::init<const Library&, int>())
      .def(nb::init<const nb::bytes&, int>())
      .def("summary", &Session::summary)
      .def("bind", &Session::bind)
      .def("run", &Session::run, nb::arg("feeds").none())
      .def("reset", &Session::reset);
}
