// NumPy's arrays as libkiln's buffers.
#pragma once

#include "object.h"

#include <kiln_runtime.h>

#include <forward_list>
#include <vector>

namespace kiln::python {

void import_numpy();

/// An input or output with its name and type as Python objects, so that a run builds none.
struct Port {
  /// `name_and_dtype` is a pair.
  Port(const kiln_port& described, PyObject* name_and_dtype);

  bool is_open() const { return facts.byte_size < 0; }
  std::span<const int64_t> shape() const { return {facts.shape, static_cast<size_t>(facts.rank)}; }

  /// Whether it is a dense, aligned array with the port's type, rank and fixed extents.
  bool can_read(PyObject* object) const;
  bool can_write(PyObject* object) const;
  Object make_array(const int64_t* extents) const;

  kiln_port facts;
  Object name;
  Object dtype;
};

void* data_of(const Object& array);
std::span<const int64_t> shape_of(PyObject* array);

/// The buffers of one call. It keeps their arrays alive, whatever other threads do with the caller's containers.
class Buffers {
 public:
  explicit Buffers(size_t count);
  /// Of a list of dense arrays.
  static Buffers with_shapes(PyObject* list);

  /// The array must be dense. Only an open port's buffer needs a shape.
  void add(Object array, bool with_shape);
  /// An open output that has no array yet.
  void add_absent(const Port& port);

  size_t size() const { return buffers_.size(); }
  const kiln_buffer* from(size_t index) const { return buffers_.data() + index; }
  /// None if it is absent.
  PyObject* array(size_t index) const { return arrays_[index].get(); }
  bool overlaps_another(size_t index) const;

 private:
  int64_t* keep(std::span<const int64_t> shape);

  std::vector<Object> arrays_;
  std::vector<kiln_buffer> buffers_;
  std::forward_list<std::vector<int64_t>> shapes_;
};

}  // namespace kiln::python
