// The LSTM with int8 inputs and weights, and int16 gates and cells. Values are held as int32 within a step.
#include <algorithm>
#include <cmath>

#include "import/common/gate_tables.h"
#include "import/common/integer_layer_norm.h"
#include "import/tflite/lstm.h"
#include "import/tflite/quantization.h"
#include "support/text.h"

namespace kiln::tflite {
namespace {

/// A gate's sums are 16 bits with this many before the point when they reach its activation.
constexpr int kGateIntegerBits = 3;
constexpr float kGateScale = 1.0F / (1 << (15 - kGateIntegerBits));

/// The intermediate tensors are the gates' sums before normalisation, and then the cell's output.
constexpr size_t kCellOutput = kGateCount;

/// The cell's bits before the point. Its scale must be a power of two.
int cell_integer_bits(const TensorInfo& cell) {
  const float exponent = std::log2(affine_of(cell).scale);
  const float bits = 15 + std::round(exponent);
  if (std::abs(exponent - std::round(exponent)) >= 1e-3F || bits < 0 || bits > 6) {
    unsupported(
        "its cell (tensor {}) has the scale {}, not a power of two from 2^-15 to 2^-9; quantise the model again",
        quote(cell.name), affine_of(cell).scale);
  }
  return static_cast<int>(bits);
}

/// Whole steps, rounded down. A clip of less than one step is none.
double clip_in_steps(std::optional<float> clip, float scale, double most) {
  return clip ? std::min<double>(std::trunc(*clip / scale), most) : 0;
}

class IntegerLstm {
 public:
  IntegerLstm(Operator& op, const Lstm& lstm)
      : op_(op),
        lstm_(lstm),
        at_(lstm.at),
        hidden_(affine_of(op.input_info(at_.hidden))),
        cell_output_(affine_of(op.intermediate_info(kCellOutput))),
        cell_bits_(cell_integer_bits(op.input_info(at_.cell()))),
        sigmoid_(fixed_point_sigmoid(op, kGateIntegerBits)),
        gate_tanh_(fixed_point_tanh(op, kGateIntegerBits)),
        cell_tanh_(fixed_point_tanh(op, cell_bits_)),
        recur_(gate_sums(at_.recurrent_weights(), hidden_, lstm.outputs, false)) {
    for (const Gate gate : lstm.peephole_gates)
      peepholes_[gate] = row_input(op, at_.peephole(gate), DType::i16, lstm.cells);
    for (const Gate gate : lstm.gates) {
      if (!lstm.norms) break;
      norms_[gate] = {row_input(op, *lstm.norms + gate, DType::i16, lstm.cells),
                      row_input(op, at_.biases() + gate, DType::i32, lstm.cells)};
      norm_scales_[gate] = weight_scale(op, *lstm.norms + gate);
    }
    if (lstm.has_projection) {
      // Before a projection, LiteRT stores the cell's output with its zero point negated.
      cell_output_.zero_point = -cell_output_.zero_point;
      project_ = with_projection_bias(
          op, lstm, integer_product(op, {at_.projection()}, {lstm.outputs, lstm.cells}, cell_output_.zero_point),
          DType::i32);
    }
  }

  Value run() {
    const Transform share = gate_sums(at_.weights, affine_of(op_.input_info(at_.sequence)),
                                      width_of(op_, at_.sequence, at_.weights + output_gate), !lstm_.norms);
    return run_lstm(op_, lstm_, saturate(share(op_.input(at_.sequence))), DType::i8, DType::i16,
                    std::bind_front(&IntegerLstm::step, this));
  }

 private:
  Value saturate(Value x) { return op_.clamp(x, INT16_MIN, INT16_MAX); }
  Value clip(Value x, double steps) { return steps > 0 ? op_.clamp(x, -steps, steps) : x; }

  /// x * y / 2^bits with ties away from zero. The multiplier is too close to 1 to change a product of two int16.
  Value shifted_product(Value x, Value y, int bits) {
    return rescale(op_, op_.apply(Op::mul, {x, y}), FixedPoint{INT32_MAX, -bits});
  }

  float sum_scale(Gate gate) const { return lstm_.norms ? affine_of(op_.intermediate_info(gate)).scale : kGateScale; }

  /// From an int8 operand to its share of all gates' sums, each in its gate's scale.
  Transform gate_sums(size_t weights, const Affine& operand, Dim columns, bool biased) {
    const Transform product = integer_product(op_, lstm_.of_gates(weights), {lstm_.cells, columns}, operand.zero_point);
    Ints multipliers;
    Ints shifts;
    for (const Gate gate : lstm_.gates) {
      const FixedPoint factor = to_fixed_point(weight_scale(op_, weights + gate) * operand.scale / sum_scale(gate));
      multipliers.insert(multipliers.end(), lstm_.cells.constant(), factor.multiplier);
      shifts.insert(shifts.end(), lstm_.cells.constant(), factor.shift);
    }
    // Made once, so that all steps share them.
    const auto row = [&](const Ints& values) {
      return op_.constant(Tensor::of_integers(DType::i32, {1, std::ssize(values)}, values));
    };
    return [this, product, biased, multiplier = row(multipliers), shift = row(shifts)](Value x) {
      x = product(x);
      if (biased)
        x = op_.apply(Op::add, {x, joined_inputs(op_, lstm_.of_gates(at_.biases()), {DType::i32, {lstm_.cells}})});
      return op_.apply(Op::rescale, {x, multiplier, shift}, RescaleAttrs{Rounding::twice});
    };
  }

  Value open(Gate gate, Value sums, Value cell) {
    Value x = gate_part(op_, sums, gate, lstm_.cells);
    if (const auto& weights = peepholes_[gate]) {
      const Value seen = op_.apply(Op::mul, {cell, *weights});
      const float factor = std::ldexp(weight_scale(op_, at_.peephole(gate)), cell_bits_ - 15) / sum_scale(gate);
      x = saturate(op_.apply(Op::add, {x, rescale(op_, seen, to_fixed_point(factor))}));
    }
    if (const auto& norm = norms_[gate]) x = integer_layer_norm(op_, x, *norm, norm_scales_[gate]);
    return gate == cell_gate ? gate_tanh_(x) : sigmoid_(x);
  }

  Value project(Value cell_output) {
    const float factor = weight_scale(op_, at_.projection()) * cell_output_.scale / hidden_.scale;
    // The clip is applied to the stored values, whatever their zero point.
    return clip(stored(op_, rescale(op_, project_(cell_output), to_fixed_point(factor)), hidden_),
                clip_in_steps(lstm_.projection_clip, affine_of(op_.output_info()).scale, INT8_MAX));
  }

  LstmState step(Value input_sums, LstmState state) {
    const Value sums = saturate(op_.apply(Op::add, {recur_(state.hidden), input_sums}));
    Value cell = op_.cast(state.cell, DType::i32);
    const Value kept = open(forget_gate, sums, cell);
    const Value admitted =
        lstm_.coupled() ? op_.apply(Op::sub, {op_.scalar(DType::i32, INT16_MAX), kept}) : open(input_gate, sums, cell);
    const Value added = shifted_product(admitted, open(cell_gate, sums, cell), 15 + cell_bits_);
    cell = clip(saturate(op_.apply(Op::add, {shifted_product(kept, cell, 15), added})),
                clip_in_steps(lstm_.cell_clip, affine_of(op_.input_info(at_.cell())).scale, INT16_MAX));
    state.cell = op_.cast(cell, DType::i16);

    cell = op_.cast(state.cell, DType::i32);  // Reading it back leaves one value to store, not two.
    const Value product = op_.apply(Op::mul, {open(output_gate, sums, cell), cell_tanh_(cell)});
    const FixedPoint factor = to_fixed_point(std::ldexp(1 / cell_output_.scale, -30));
    state.hidden = stored(op_, rescale(op_, product, factor), {DType::i8, cell_output_.scale, cell_output_.zero_point});
    if (project_) state.hidden = project(state.hidden);
    return state;
  }

  Operator& op_;
  const Lstm& lstm_;
  const LstmInputs& at_;
  Affine hidden_;
  Affine cell_output_;
  int cell_bits_;
  Transform sigmoid_;
  Transform gate_tanh_;
  Transform cell_tanh_;
  Transform recur_;
  Transform project_;
  PerGate<Value> peepholes_;
  PerGate<LayerNorm> norms_;
  std::array<float, kGateCount> norm_scales_{};
};

}  // namespace

Value lower_integer_lstm(Operator& op, const Lstm& lstm) {
  if (op.dtype(op.input(lstm.at.sequence)) != DType::i8 || op.info().intermediates.size() != kCellOutput + 1 ||
      lstm.diagonal) {
    unsupported(
        "an integer LSTM must have int8 inputs, full matrices and 16-bit gates, with 5 intermediate tensors; "
        "quantise the model that way, or keep this layer in float32");
  }
  if (!lstm.peephole_gates.empty() && lstm.outputs != lstm.cells) {
    unsupported(
        "LiteRT's integer kernel misplaces the peepholes when the projection changes the width; keep this layer "
        "in float32, or quantise only its weights");
  }
  return IntegerLstm(op, lstm).run();
}

}  // namespace kiln::tflite
