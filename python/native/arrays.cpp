#include "arrays.h"

// The oldest NumPy that the package accepts, whichever one's headers these are.
#define NPY_TARGET_VERSION NPY_1_24_API_VERSION
#define NPY_NO_DEPRECATED_API NPY_1_24_API_VERSION
#include <numpy/arrayobject.h>

#include <algorithm>

static_assert(NPY_ABI_VERSION >= 0x02000000, "only a build with the headers of NumPy 2 runs with both 1 and 2");

namespace kiln::python {
namespace {

PyArrayObject* as_array(PyObject* object) { return reinterpret_cast<PyArrayObject*>(object); }
PyArray_Descr* as_dtype(PyObject* object) { return reinterpret_cast<PyArray_Descr*>(object); }

bool is_dense_array(PyObject* object) { return PyArray_Check(object) && PyArray_ISCARRAY_RO(as_array(object)); }

}  // namespace

void import_numpy() { checked(PyArray_ImportNumPyAPI()); }

Port::Port(const kiln_port& described, PyObject* name_and_dtype)
    : facts(described),
      name(Object::share(PyTuple_GetItem(name_and_dtype, 0))),
      dtype(Object::share(PyTuple_GetItem(name_and_dtype, 1))) {
  if (!PyArray_DescrCheck(dtype.get())) raise(PyExc_TypeError, "a port's type must be a numpy.dtype");
}

bool Port::can_read(PyObject* object) const {
  if (!is_dense_array(object)) return false;
  PyArray_Descr* given = PyArray_DESCR(as_array(object));
  const auto agree = [](int64_t extent, int64_t wanted) { return wanted < 0 || extent == wanted; };
  return (given == as_dtype(dtype.get()) || PyArray_EquivTypes(given, as_dtype(dtype.get())) != 0) &&
         std::ranges::equal(shape_of(object), shape(), agree);
}

bool Port::can_write(PyObject* object) const { return can_read(object) && PyArray_ISWRITEABLE(as_array(object)); }

Object Port::make_array(const int64_t* extents) const {
  PyArray_Descr* stolen = as_dtype(Py_NewRef(dtype.get()));
  return Object::own(PyArray_NewFromDescr(&PyArray_Type, stolen, facts.rank, extents, nullptr, nullptr, 0, nullptr));
}

void* data_of(const Object& array) { return PyArray_DATA(as_array(array.get())); }

std::span<const int64_t> shape_of(PyObject* array) {
  return {PyArray_DIMS(as_array(array)), static_cast<size_t>(PyArray_NDIM(as_array(array)))};
}

Buffers::Buffers(size_t count) {
  arrays_.reserve(count);
  buffers_.reserve(count);
}

Buffers Buffers::with_shapes(PyObject* list) {
  if (!PyList_Check(list)) raise(PyExc_TypeError, "the inputs must be a list");
  Buffers buffers(PyList_Size(list));
  for (Py_ssize_t i = 0; i < PyList_Size(list); ++i) {
    Object array = Object::share(PyList_GetItem(list, i));
    if (!is_dense_array(array.get())) raise(PyExc_TypeError, "the inputs must be dense arrays");
    buffers.add(std::move(array), /*with_shape=*/true);
  }
  return buffers;
}

void Buffers::add(Object array, bool with_shape) {
  const std::span<const int64_t> shape = shape_of(array.get());
  int64_t size = PyArray_ITEMSIZE(as_array(array.get()));
  for (const int64_t extent : shape) size *= extent;
  buffers_.push_back({data_of(array), size, with_shape ? keep(shape) : nullptr});
  arrays_.push_back(std::move(array));
}

void Buffers::add_absent(const Port& port) {
  buffers_.push_back({nullptr, 0, keep(port.shape())});
  arrays_.push_back(Object::none());
}

bool Buffers::overlaps_another(size_t index) const {
  const auto start = [](const kiln_buffer& buffer) { return reinterpret_cast<intptr_t>(buffer.data); };
  const kiln_buffer& own = buffers_[index];
  return std::ranges::any_of(buffers_, [&](const kiln_buffer& other) {
    return &other != &own &&
           std::max(start(own), start(other)) < std::min(start(own) + own.byte_size, start(other) + other.byte_size);
  });
}

int64_t* Buffers::keep(std::span<const int64_t> shape) {
  return shapes_.emplace_front(shape.begin(), shape.end()).data();
}

}  // namespace kiln::python
