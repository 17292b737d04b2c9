// The named dimensions in the shapes of a library's inputs.
#pragma once

#include "ir/module.h"
#include "load/loaded_model.h"

namespace kiln {

/// Collects what the inputs of one run make of each dimension.
class InputShapes {
 public:
  InputShapes(const LoadedModel& model, int entry);

  /// With symbols where the port has -1.
  const Type& type(size_t input) const { return types_[input]; }
  const NamedDim& bounds(const std::string& symbol) const { return dims_.at(symbol); }
  const DimBindings& bindings() const { return bindings_; }

  /// Throws, naming the input, for a wrong shape, a broken bound, or an extent that an earlier input contradicts.
  void bind(size_t input, std::span<const int64_t> extents);

  /// Binds the input, and gives its type. Open dimensions take the nearest to `wishes` that their bounds allow.
  Type settle(size_t input, const Ints& wishes);

  /// A library's account of a failed run, with numbers in its shapes. An extent that depends on data becomes `?`.
  std::string with_numbers(std::string_view failure) const;

 private:
  std::span<const kiln_port> ports_;
  std::vector<Type> types_;
  std::map<std::string, NamedDim> dims_;
  DimBindings bindings_;
  std::map<std::string, size_t> first_inputs_;
};

}  // namespace kiln
