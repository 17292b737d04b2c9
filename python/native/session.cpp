#include "session.h"

#include <algorithm>
#include <optional>

#include "arrays.h"
#include "library.h"

namespace kiln::python {
namespace {

using Ports = std::vector<Port>;

Ports read_ports(const kiln_port* described, int32_t count, PyObject* list) {
  Ports ports;
  for (int32_t i = 0; i < count; ++i) ports.emplace_back(described[i], Object::share(PyList_GetItem(list, i)).get());
  return ports;
}

/// The caller's arrays for some ports: a dict by name, or a list in their order.
class Given {
 public:
  Given(PyObject* container, const Ports& ports) : container_(container), ports_(ports) {}

  /// Null if there is none.
  PyObject* at(size_t index) {
    PyObject* item = nullptr;
    if (PyDict_CheckExact(container_)) item = PyDict_GetItem(container_, ports_[index].name.get());
    if (is_whole_list()) item = PyList_GetItem(container_, static_cast<Py_ssize_t>(index));
    if (item != nullptr) ++taken_;
    return item != Py_None ? item : nullptr;
  }

  bool are_all_taken() const {
    return PyDict_CheckExact(container_) ? PyDict_Size(container_) == taken_ : is_whole_list();
  }

 private:
  bool is_whole_list() const { return PyList_CheckExact(container_) && PyList_Size(container_) == std::ssize(ports_); }

  PyObject* container_;
  const Ports& ports_;
  Py_ssize_t taken_ = 0;
};

struct Entry {
  /// The buffers of the inputs and then of the outputs, with new arrays for those of fixed shape that `out` lacks.
  /// None unless all that is given can be used as it is.
  std::optional<Buffers> gather(PyObject* feeds, PyObject* out) const {
    Buffers buffers(inputs.size() + outputs.size());
    Given fed(feeds, inputs);
    for (size_t i = 0; i < inputs.size(); ++i) {
      PyObject* array = fed.at(i);
      if (array == nullptr || !inputs[i].can_read(array)) return std::nullopt;
      buffers.add(Object::share(array), inputs[i].is_open());
    }
    Given lent(out, outputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Port& port = outputs[i];
      if (PyObject* array = lent.at(i)) {
        if (!port.can_write(array)) return std::nullopt;
        buffers.add(Object::share(array), port.is_open());
        if (buffers.overlaps_another(buffers.size() - 1)) return std::nullopt;
      } else if (port.is_open()) {
        buffers.add_absent(port);
      } else {
        buffers.add(port.make_array(port.facts.shape), /*with_shape=*/false);
      }
    }
    if (!fed.are_all_taken() || (out != Py_None && !lent.are_all_taken())) return std::nullopt;
    return buffers;
  }

  int32_t index;
  Ports inputs;
  Ports outputs;
};

/// The results of one run, to which open outputs are added once their shapes are known.
struct Results {
  static void* allocate(void* context, int32_t output, int64_t /*byte_size*/) {
    const Results& self = *static_cast<Results*>(context);
    void* data = nullptr;
    with_gil([&] {
      const Object array = self.ports[output].make_array(self.buffers[output].shape);
      checked(PyDict_SetItem(self.arrays.get(), self.ports[output].name.get(), array.get()));
      data = data_of(array);
    });
    return data;
  }

  const Ports& ports;
  const kiln_buffer* buffers;
  Object arrays = Object::own(PyDict_New());
};

class Session {
 public:
  static void add_to(PyObject* module) {
    using Self = Class<Session>;
    static PyMethodDef methods[] = {Self::method<&Session::summary>("summary"),
                                    Self::method<&Session::device>("device"),
                                    Self::method<&Session::fallback_reason>("fallback_reason"),
                                    Self::method<&Session::set_ports>("set_ports"),
                                    Self::method<&Session::run>("run"),
                                    Self::method<&Session::reset>("reset"),
                                    {}};
    Self::add_to(module, "tensorkiln._native.Session", methods);
  }

  explicit Session(Arguments arguments) : name_(Object::share(arguments[3])) {
    const char* path = PyBytes_Check(arguments[0]) ? arguments.text(0) : nullptr;
    kiln_library* library = path == nullptr ? Class<Library>::of(arguments[0]).handle() : nullptr;
    const int32_t threads = arguments.integer(1);
    const char* place = arguments.text(2);
    kiln_session* session = nullptr;
    const kiln_result result = without_gil([&] {
      return path != nullptr ? kiln_session_open_on(path, place, threads, &session)
                             : kiln_session_create_on(library, place, threads, &session);
    });
    handle_.reset(session);
    raise_failure(result);
    // Runs refer to the entries without the GIL, so these must never move.
    entries_.reserve(model().entry_count);
  }

  kiln_session* handle() const { return handle_.get(); }

  const Entry& entry(int32_t index) const {
    if (index < 0 || index >= std::ssize(entries_)) raise(PyExc_IndexError, "there is no such entry");
    return entries_[index];
  }

 private:
  const kiln_model& model() const { return *kiln_session_model(handle()); }

  Object summary(Arguments /*arguments*/) const { return make_text(model().summary); }

  Object device(Arguments /*arguments*/) const { return make_text(kiln_session_device(handle())); }
  Object fallback_reason(Arguments /*arguments*/) const { return make_text(kiln_session_fallback_reason(handle())); }

  Object set_ports(Arguments arguments) {
    const auto index = static_cast<int32_t>(entries_.size());
    if (index == model().entry_count) raise(PyExc_IndexError, "every entry has its ports");
    const kiln_entry& described = model().entries[index];
    entries_.push_back({index, read_ports(described.inputs, described.input_count, arguments[0]),
                        read_ports(described.outputs, described.output_count, arguments[1])});
    return Object::none();
  }

  Object run(Arguments arguments) const {
    const Entry& chosen = entry(arguments.integer(1));
    const std::optional<Buffers> buffers = chosen.gather(arguments[0], arguments[2]);
    if (!buffers) return Object::none();
    const size_t first_output = chosen.inputs.size();
    Results results{chosen.outputs, buffers->from(first_output)};
    for (size_t i = 0; i < chosen.outputs.size(); ++i)
      checked(PyDict_SetItem(results.arrays.get(), chosen.outputs[i].name.get(), buffers->array(first_output + i)));

    call([&] {
      return kiln_session_run_entry(handle(), chosen.index, buffers->from(0), results.buffers, Results::allocate,
                                    &results);
    });
    for (size_t i = 0; i < chosen.outputs.size(); ++i)
      check_reported_shape(chosen.outputs[i], results.buffers[i], buffers->array(first_output + i));
    return std::move(results.arrays);
  }

  /// The shape of an open output is known only after the run.
  void check_reported_shape(const Port& port, const kiln_buffer& buffer, PyObject* array) const {
    if (!port.is_open() || array == Py_None) return;
    const std::span<const int64_t> reported(buffer.shape, port.facts.rank);
    if (std::ranges::equal(reported, shape_of(array))) return;
    raise_error(Object::own(PyUnicode_FromFormat(
        "%S: output %R has the shape %R in this run, not %R; give an array of that shape, or leave it out of out=",
        name_.get(), port.name.get(), make_list(reported).get(), make_list(shape_of(array)).get())));
  }

  Object reset(Arguments /*arguments*/) const {
    call([&] { return kiln_session_reset(handle()); });
    return Object::none();
  }

  Object name_;
  std::unique_ptr<kiln_session, decltype(&kiln_session_free)> handle_{nullptr, kiln_session_free};
  std::vector<Entry> entries_;
};

/// A run whose arrays are checked and held once.
class BoundRun {
 public:
  static void add_to(PyObject* module) {
    static PyMethodDef methods[] = {Class<BoundRun>::method<&BoundRun::run>("run"), {}};
    Class<BoundRun>::add_to(module, "tensorkiln._native.BoundRun", methods);
  }

  explicit BoundRun(Arguments arguments)
      : owner_(Object::share(arguments[0])),
        session_(Class<Session>::of(owner_.get())),
        entry_(session_.entry(arguments.integer(1))),
        buffers_(entry_.gather(arguments[2], arguments[3])) {
    if (!buffers_) raise(PyExc_ValueError, "an array does not fit its port");
  }

 private:
  Object run(Arguments /*arguments*/) const {
    call([&] {
      return kiln_session_run_entry(session_.handle(), entry_.index, buffers_->from(0),
                                    buffers_->from(entry_.inputs.size()), nullptr, nullptr);
    });
    return Object::none();
  }

  Object owner_;
  const Session& session_;
  const Entry& entry_;
  std::optional<Buffers> buffers_;
};

}  // namespace

void add_session_classes(PyObject* module) {
  Session::add_to(module);
  BoundRun::add_to(module);
}

}  // namespace kiln::python
