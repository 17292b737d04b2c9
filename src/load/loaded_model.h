#pragma once

#include <kiln_runtime.h>

#include <memory>

#include "ir/tensor.h"
#include "support/files.h"

namespace kiln {

/// A compiled shared library, mapped into this process.
class LoadedModel {
 public:
  /// `name` stands for the library in errors.
  LoadedModel(const Path& path, std::string name);
  LoadedModel(const LoadedModel&) = delete;
  LoadedModel& operator=(const LoadedModel&) = delete;
  ~LoadedModel();

  const std::string& name() const { return name_; }
  const kiln_model& descriptor() const { return *descriptor_; }
  std::span<const kiln_port> inputs(int entry = 0) const;
  std::span<const kiln_port> outputs(int entry = 0) const;
  /// The entry for a signature; the first if `name` is empty.
  int find_entry(std::string_view name) const;

  /// Throws the library's own words for a status other than success.
  void check(kiln_status status) const;

 private:
  std::string name_;
  void* handle_ = nullptr;
  const kiln_model* descriptor_ = nullptr;
};

/// With -1 for each run-time extent.
Type type_of(const kiln_port& port);

inline bool is_dynamic(const kiln_port& port) { return port.byte_size < 0; }

/// Whether the tensor has the port's type, rank and fixed extents.
bool fits(const Tensor& tensor, const kiln_port& port);

}  // namespace kiln
