#pragma once

#include "tosa/legalize.h"
#include "tosa/legalize/block_builder.h"
#include "tosa/legalize/ranges.h"

namespace kiln::tosa {

/// Where a value of the IR is. An integer is the stored one plus `offset`, which is how uint8 lives in int8, and how a
/// zero point waits for an operator that can take it.
struct Held {
  TensorId tensor = -1;
  int64_t offset = 0;
};

/// What the translators of one function's graphs share.
struct Translation {
  const Module& module;
  const std::set<int64_t>& missing;
  Legalized result{};
  std::set<Provenance> noted_inexact{};
  /// The module's variables that the graph does not have yet, by name.
  std::map<std::string_view, const StateVariable*> undeclared{};
};

/// Turns one graph, a function's or a region, into a block.
///
/// Every node is translated, and one that cannot be leaves a stand-in. Where several nodes together are one operator,
/// the last of them looks back and emits it, and pruning then drops what the others left, stand-ins included.
class Translator : private BlockBuilder {
 public:
  Translator(Translation& translation, const kiln::Graph& graph);

  Block translate_function(const Function& function) &&;

 private:
  struct Known {
    Held held;
    std::optional<TensorId> wide{};
    std::optional<TensorId> native{};
    std::optional<Scaling> scaling{};  ///< If the value is this and nothing more.
    bool approximate = false;          ///< A float whose last bits depend on the implementation.
    const Node* sole_reader = nullptr;
  };

  // translator.cpp
  void translate_nodes();
  void translate(const Node& node);
  void translate_supported(const Node& node);
  void stand_in(const Node& node, const std::string& reason);
  void admit(const Port& port, Value input);
  TensorId deliver(const Port& port, Value output);
  void note_inexact(std::string reason);
  Block finish();

  // control.cpp
  /// The `carried` variables follow its operands, and its results too unless it is a loop's condition.
  Block translate_region(const std::vector<StateAttrs>& carried, bool is_condition) &&;
  void translate_control(const Node& node);
  void translate_state(const Node& node);
  /// The tensor that TOSA keeps it as.
  TensorInfo declare_variable(const StateAttrs& variable);
  TensorId read_variable(const StateAttrs& variable);
  void write_variable(const StateAttrs& variable, TensorId value);

  // forms.cpp
  DType dtype(Value value) const { return graph_.type(value).dtype; }
  Ints extents(Value value) const { return graph_.type(value).extents(); }
  /// The element type and offset that values of the type have, unless they are being computed with.
  static std::pair<Element, int64_t> native_form(DType dtype);
  Held held(Value value);
  /// In its type's native form.
  TensorId native(Value value);
  /// An integer as an int32 with no offset, and anything else as it is.
  TensorId wide(Value value);
  TensorId widen(Held value);
  /// As narrow as it is held, for an operator that only moves or orders elements.
  Held movable(Value value);
  bool is_narrow(Held value) const {
    return element(value.tensor) == Element::int8 || element(value.tensor) == Element::int16;
  }
  void define(Value value, Held held);
  /// For a result that was computed in int32, and may have to wrap.
  void define_computed(const Node& node, TensorId result);
  void define_native(Value value, TensorId tensor) { define(value, {tensor, native_form(dtype(value)).second}); }
  std::optional<double> number_of(Value value) const;
  /// A constant's values, if they vary along the last axis at most.
  const Tensor* per_channel(Value value) const;

  // elementwise.cpp
  void translate_elementwise(const Node& node);
  void translate_cast(const Node& node);
  void translate_clamp(const Node& node);
  void translate_table(const Node& node);
  TensorId float_operation(const Node& node);
  TensorId integer_operation(const Node& node);
  void note_rounding(Value real);
  TensorId comparison(const Node& node);
  TensorId shift_count(const Node& shift);
  void translate_reduction(const Node& node);
  bool fold_arg_extreme(const Node& node);

  // quantized.cpp
  /// Whether the node ends a group that it has emitted as one.
  bool fold_quantized(const Node& node);
  bool fold_offset(const Node& node);
  bool fold_scaled_shift(const Node& node);
  bool fold_saturating_shift(const Node& node);
  bool fold_wide_rescale(const Node& node);
  bool fold_stored(const Node& node);
  bool fold_rounded(const Node& node);
  void scale_by_reals(Value sums, const std::vector<double>& factors, Value result);
  void translate_rescale(const Node& node);
  TensorId rescale_by_tensors(const Node& node);
  Scaling scaling_of(Value value, Ints multipliers, Ints shifts);
  void define_scaled(Value value, const Scaling& scaling);

  // windows.cpp
  /// `result` is the sum of `node`, with `operands` in place of its own.
  void translate_contraction(const Node& node, const Values& operands, Value result);
  bool fold_split_contraction(const Node& node);
  /// The constant that is added to the sums straight away, if any, and the value that this gives.
  std::pair<const Tensor*, Value> find_bias(Value sums);
  TensorId convolve(const Node& node, TensorIds operands, Element sums);
  TensorId convolve_transposed(const Node& node, TensorIds operands, Element sums);
  TensorId multiply_matrices(const Node& node, TensorIds operands, Element sums);
  /// Cuts off what no window reaches, and fills in the window's attributes. `filler` is what padding stands for.
  TensorId fit_window(TensorId image, const WindowAttrs& window, Attributes& attributes, double filler = 0);
  Held pool(Opcode opcode, Held image, const WindowAttrs& window, const Ints& result);
  void translate_pool(const Node& node);

  // movement.cpp
  void translate_movement(const Node& node);
  void translate_routine(const Node& node);
  void translate_resize(const Node& node);

  Translation& translation_;
  const kiln::Graph& graph_;
  std::vector<Known> known_;                 // By value id.
  std::vector<Interval> ranges_;             // By value id.
  std::vector<double> index_bounds_;         // By value id.
  std::map<std::string, TensorId> written_;  // What this block last gave each variable.
  std::set<TensorId> ports_;                 // The tensors that have an input's or an output's name.
  std::set<std::string> carried_;            // The variables that are this region's operands.
  bool may_wrap_ = false;                    // Whether the current node's result can overflow its type.
};

/// A float64 that is no tensor of the model only makes an operator's own arithmetic more precise, and becomes fp32.
std::optional<std::string> why_not_a_tensor(const Type& type, bool is_the_models = true);
/// Whether AVG_POOL2D and MAX_POOL2D can have this window.
bool is_plain_pool(const WindowAttrs& window);

/// RESIZE's scale, offset and border, if they give the same samples.
std::optional<std::array<Ints, 3>> resize_operands(const Type& image, const ResizeAttrs& resize);

/// Rewrites in simpler operators those that have no counterpart in TOSA.
kiln::Graph expand(const kiln::Graph& graph);

/// SLICE starts at a constant, so a slice of a fixed size from a place that the run decides becomes a gather.
kiln::Graph gather_run_time_slices(const kiln::Graph& graph);

}  // namespace kiln::tosa
