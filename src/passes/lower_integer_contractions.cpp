#include "passes/integer_forms.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace kiln {
namespace {

/// With so few channels, a kernel does better to take a whole row of taps as one run of inputs. It can only if
/// the padding at the sides is really there.
constexpr int64_t kFewChannels = 8;

template <class Attrs>
class ContractionLowering {
 public:
  ContractionLowering(Rewriter& r, const Node& node)
      : r_(r),
        op_(node.op),
        attrs_(node.attrs<Attrs>()),
        x_(node.inputs[0]),
        weights_(node.inputs[1]),
        input_zero_point_(std::exchange(attrs_.input_zero_point, 0)) {}

  Value lower(std::optional<DType> dot_input, bool stores_padding) {
    const bool bytes = size_of(r_.dtype(x_)) == 1 && size_of(r_.dtype(weights_)) == 1;
    return dot_input && bytes && suits_byte_products() ? with_bytes(*dot_input, stores_padding) : with_words();
  }

 private:
  static constexpr bool kWindowed = std::is_same_v<Attrs, WindowAttrs>;

  bool suits_byte_products() const {
    if constexpr (kWindowed) {
      const bool centred_weights = attrs_.weight_zero_point == (r_.dtype(weights_) == DType::u8 ? 128 : 0);
      return op_ == Op::conv && (attrs_.groups == 1 || (centred_weights && r_.shape(weights_)[3] != 1));
    }
    return true;
  }

  /// Stores the padding, along the width alone or along both axes.
  void pad_image(int64_t value, int first_axis) {
    if constexpr (kWindowed) {
      PadAttrs pad{Shape(4, 0), Shape(4, 0), static_cast<double>(value)};
      for (int axis = first_axis; axis < 2; ++axis) {
        pad.before[axis + 1] = std::exchange(attrs_.pad_before[axis], 0);
        pad.after[axis + 1] = std::exchange(attrs_.pad_after[axis], 0);
      }
      if (pad.before != Shape(4, 0) || pad.after != Shape(4, 0)) x_ = r_.emit(Op::pad, {x_}, pad);
    }
  }

  bool has_few_channels() const {
    if constexpr (kWindowed) {
      const int64_t channels = r_.shape(weights_)[3].constant();
      return op_ == Op::conv && attrs_.groups == 1 && channels < kFewChannels && channels % 4 != 0;
    }
    return false;
  }

  /// The input becomes int16 with no zero point, so padding can be skipped. The kernel centres the weights.
  Value with_words() {
    if (has_few_channels()) pad_image(input_zero_point_, 1);
    return r_.emit(op_, {change_form(r_, x_, {r_.dtype(x_), 0}, {DType::i16, input_zero_point_}), weights_}, attrs_);
  }

  static Form byte_form(DType from, DType to) { return {to, static_cast<int64_t>(lowest_of(from) - lowest_of(to))}; }

  /// sum((x - a)(w - b)) = sum(x w) - b sum(x) - a sum(w - b), of which the last part is constant.
  Value with_bytes(DType dot_input, bool stores_padding) {
    const Form input_form = byte_form(r_.dtype(x_), dot_input);
    const Form weight_form = byte_form(r_.dtype(weights_), DType::i8);
    const auto a = static_cast<double>(input_zero_point_ - input_form.offset);
    const auto b = static_cast<double>(std::exchange(attrs_.weight_zero_point, 0) - weight_form.offset);
    if (stores_padding || a != 0 || b != 0 || has_few_channels()) pad_image(input_zero_point_, 0);
    const Value x = change_form(r_, x_, {r_.dtype(x_), 0}, input_form);
    const Value weights = change_form(r_, weights_, {r_.dtype(weights_), 0}, weight_form);

    Value sums = r_.emit(op_, {x, weights}, attrs_);
    if (b != 0) {
      Shape one_filter = r_.shape(weights);
      one_filter[channel_axis()] = 1;
      const Value input_sums = r_.emit(op_, {x, r_.filled(DType::i8, one_filter, 1)}, attrs_);
      sums = r_.apply(Op::add, {sums, r_.apply(Op::mul, input_sums, -b)});
    }
    return a == 0 ? sums : r_.apply(Op::add, {sums, r_.apply(Op::mul, centred_filter_sums(weights, b), -a)});
  }

  int64_t channel_axis() const {
    if constexpr (kWindowed) {
      return 0;
    } else {
      return r_.rank(weights_) - (attrs_.transposed_rhs ? 2 : 1);
    }
  }

  /// Shaped to broadcast against the result.
  Value centred_filter_sums(Value weights, double zero_point) {
    const Shape& shape = r_.shape(weights);
    const int64_t rank = std::ssize(shape);
    const Ints axes = kWindowed ? Ints{1, 2, 3} : Ints{2 * rank - 3 - channel_axis()};
    Dim count = 1;
    for (const int64_t axis : axes) count = count * shape[axis];
    Shape result(shape.begin(), kWindowed ? shape.begin() : shape.end() - 2);
    result.insert(result.end(), {1, shape[channel_axis()]});
    const Value sums = r_.reshape(r_.reduce(Op::reduce_sum, r_.cast(weights, DType::i32), axes), result);
    if (count.is_constant()) return r_.apply(Op::add, sums, -zero_point * static_cast<double>(count.constant()));
    const Value total = r_.emit(Op::extents, {}, ShapeAttrs{{count * static_cast<int64_t>(zero_point)}});
    return r_.apply(Op::sub, {sums, r_.cast(total, DType::i32)});
  }

  Rewriter& r_;
  Op op_;
  Attrs attrs_;
  Value x_;
  Value weights_;
  int64_t input_zero_point_;
};

}  // namespace

Graph lower_integer_contractions(const Graph& graph, std::optional<DType> dot_input, bool stores_padding) {
  return rewrite(graph, [&](Rewriter& r, const Node& node) -> std::optional<Value> {
    if (family_of(node.op) != Family::contraction || is_float(r.result_type().dtype)) return std::nullopt;
    if (node.op == Op::matmul) return ContractionLowering<MatMulAttrs>(r, node).lower(dot_input, stores_padding);
    return ContractionLowering<WindowAttrs>(r, node).lower(dot_input, stores_padding);
  });
}

}  // namespace kiln
