#pragma once

#include <set>

#include "import/common/imported.h"
#include "ir/builder.h"
#include "tosa/graph.h"

namespace kiln::tosa {

Type type_of(const TensorInfo& tensor);
/// The unsigned type of the same size.
DType unsigned_of(DType dtype);

/// Lowers the operators of validated blocks, and records their blockers.
class Lowerer {
 public:
  /// `refusals` has the reason, by source, for each operator that did not pass validation.
  Lowerer(const ImportOptions& options, std::map<int64_t, std::string> refusals, Imported& result)
      : options_(options), refusals_(std::move(refusals)), result_(result) {}

  const ImportOptions& options() const { return options_; }
  /// An argument or a result may have the unsigned type of its tensor's size.
  Values lower_block(const Builder& builder, const Block& block, const Values& arguments);

 private:
  void lower(const Builder& builder, const Block& block, const Operator& op, Values& values);

  const ImportOptions& options_;
  std::map<int64_t, std::string> refusals_;
  Imported& result_;
  std::set<int64_t> blocked_;  // A region may be lowered more than once.
};

/// A valid operator while it is being lowered.
class Call : public Builder {
 public:
  Call(const Builder& builder, Lowerer& owner, const Block& block, const Operator& called, Values& values)
      : Builder(builder), lowerer(owner), op(called), attributes(called.attributes), block_(block), values_(values) {}

  const TensorInfo& input_info(size_t index) const { return block_.tensors[op.inputs[index]]; }
  const TensorInfo& output_info(size_t index = 0) const { return block_.tensors[op.outputs[index]]; }
  DType output_dtype() const { return storage_of(output_info().element); }

  /// As its producer left it, which may be unsigned.
  Value raw_input(size_t index) const { return values_[op.inputs[index]]; }
  Value stored_input(size_t index) { return cast(raw_input(index), storage_of(input_info(index).element)); }
  Values stored_inputs();
  /// Ready for arithmetic: a narrow float becomes float32.
  Value input(size_t index = 0);
  /// The values of an operand that is a constant. With EXT-DYNAMIC, only a shape has to be one.
  std::optional<Ints> known_integers(size_t index);
  Ints shape_input(size_t index);

  /// Converts the value to the tensor's type.
  void set_output(Value value, size_t index = 0) {
    set_raw_output(cast(value, storage_of(output_info(index).element)), index);
  }
  void set_raw_output(Value value, size_t index = 0);

  Lowerer& lowerer;
  const Operator& op;
  const Attributes& attributes;

 private:
  const Block& block_;
  Values& values_;
};

// Each family returns whether the operator is one of its own.
bool lower_elementwise(Call& call);
bool lower_quantization(Call& call);
bool lower_window(Call& call);
bool lower_reduction(Call& call);
bool lower_movement(Call& call);
bool lower_control(Call& call);

}  // namespace kiln::tosa
