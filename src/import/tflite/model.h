// A TFLite file as plain data. Every index in it has been checked.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "import/tflite/options.h"
#include "ir/type.h"

namespace kiln::tflite {

constexpr int kAbsent = -1;

/// real = scale * (stored - zero_point), with one pair in all or one for each position along `axis`.
struct Quantization {
  std::vector<float> scales;
  Ints zero_points;
  int64_t axis = 0;
  bool has_details = false;  ///< Blockwise or custom parameters.
};

/// One level of a sparse tensor's traversal: dense, or compressed as in CSR.
struct SparseLevel {
  bool compressed;
  int64_t dense_extent;
  Ints segments{};
  Ints indices{};
};

struct Sparsity {
  Ints traversal;
  Ints blocked_axes;
  std::vector<SparseLevel> levels{};
};

struct TensorInfo {
  std::string name;
  int type_code;
  Ints extents;
  Bytes content{};  ///< Empty unless the tensor is constant.
  bool is_external = false;
  bool is_variable = false;
  Quantization quantization{};
  std::optional<Sparsity> sparsity{};
  Ints extents_signature{};  ///< If not empty, the extents with -1 for those that the exporter left open.
  bool has_rank = false;     ///< Tells a scalar from a tensor of unknown rank. Old converters never set it.

  bool is_open(size_t axis) const { return axis < extents_signature.size() && extents_signature[axis] < 0; }

  /// Throws Unsupported for a type that the IR lacks. Constants of fewer than 8 bits are widened to int8.
  DType dtype() const;
  bool has_dtype() const;
  /// The bits of each element if a byte holds several, or else 0.
  int packed_bits() const;
  bool is_quantized() const;
  /// In the IR, a complex64 tensor is float32 with a last axis of 2: the real part and the imaginary.
  bool is_complex() const;
  /// The handle of a resource variable. Its IR value is an int32 constant: see `Variables`.
  bool is_resource() const;
  /// A list of tensors. Its IR value is its elements, stacked.
  bool is_list() const;
  /// Whether the tensor's IR value may have elements of that type. Throws as `dtype` does.
  bool can_hold(DType given) const { return is_list() || given == (is_resource() ? DType::i32 : dtype()); }
  std::string_view type_name() const;
  /// The type of the tensor's IR value if it has this shape.
  Type type_for(Shape shape) const;
  Type stored_type() const { return type_for(to_shape(extents)); }
};

struct OperatorInfo {
  std::string name;  ///< The builtin's, or the custom operator's.
  bool is_custom;
  std::vector<int> inputs;  ///< kAbsent for an optional input that is left out.
  std::vector<int> outputs;
  std::vector<int> intermediates;
  int options_kind;  ///< Those of the format's second union count from 256.
  Options options;
  Bytes custom_options;
};

struct Subgraph {
  std::vector<TensorInfo> tensors;
  std::vector<int> inputs;
  std::vector<int> outputs;
  std::vector<OperatorInfo> operators;
};

struct Signature {
  std::string key;
  int subgraph;
  std::map<std::string, int> inputs;
  std::map<std::string, int> outputs;
};

struct Model {
  std::vector<Subgraph> subgraphs;
  std::vector<Signature> signatures;
  bool has_resources = false;
};

Model read_model(const Bytes& file);

}  // namespace kiln::tflite
