#include <algorithm>
#include <functional>

#include "import/common/dimensions.h"
#include "import/common/geometry.h"
#include "import/common/movement.h"
#include "import/common/padding.h"
#include "import/tflite/lowerings.h"
#include "import/tflite/quantization.h"
#include "import/tflite/quantized_conversion.h"
#include "import/tflite/row_update.h"
#include "support/text.h"

namespace kiln::tflite {
namespace {

struct Margins {
  Shape before;
  Shape after;
};

/// An input of shape [axes, 2].
Margins read_margins(Operator& op, size_t index, int64_t axes, std::string_view role) {
  const Shape pairs = op.sizes(index, role);
  require(std::ssize(pairs) == 2 * axes, "its {} must be {} pairs of numbers", role, axes);
  Margins margins;
  for (int64_t axis = 0; axis < axes; ++axis) {
    margins.before.push_back(pairs[2 * axis]);
    margins.after.push_back(pairs[2 * axis + 1]);
  }
  return margins;
}

Value pad_with(Operator& op, Value x, const Margins& margins, double value) {
  return op.emit(Op::pad, {x}, PadAttrs{margins.before, margins.after, value});
}

/// The stored value that stands for 0 in the output.
double zero_of(const Operator& op) {
  return op.output_info().is_quantized() ? static_cast<double>(affine_of(op.output_info()).zero_point) : 0;
}

/// Spreads input 0 out, with another input in the gaps. `spread` does that for a filler that is known now.
void fill_gaps(Operator& op, size_t filler_index, const std::function<Value(Value, double)>& spread) {
  const Value x = op.input();
  const Value filler = op.reshape(op.input(filler_index), {});
  const Tensor* constant = op.graph().constant(filler);
  if (const std::optional<double> value = constant != nullptr ? constant->uniform_value() : std::nullopt) {
    op.set_output(spread(x, *value));
    return;
  }
  const Value inside = spread(op.filled(DType::boolean, op.shape(x), 1), 0);
  op.set_output(op.apply(Op::select, {inside, spread(x, 0), filler}));
}

void pad(Operator& op) {
  const Margins margins = read_margins(op, 1, op.rank(op.input()), "paddings");
  if (op.has_input(2)) {
    fill_gaps(op, 2, [&](Value x, double filler) { return pad_with(op, x, margins, filler); });
  } else {
    op.set_output(pad_with(op, op.input(), margins, zero_of(op)));
  }
}

void lower_dilate(Operator& op) {
  const Shape dilations = op.sizes(1, "dilations");
  fill_gaps(op, 2, [&](Value x, double filler) { return dilate(op, x, dilations, filler); });
}

void lower_stablehlo_pad(Operator& op) {
  const Ints low = op.counts_by_axis(0, "edge_padding_low", -kLargestSymbol);
  const Ints high = op.counts_by_axis(1, "edge_padding_high", -kLargestSymbol);
  Shape dilations;
  for (const int64_t gap : op.counts_by_axis(2, "interior_padding", 0)) dilations.emplace_back(gap + 1);
  fill_gaps(op, 1, [&](Value x, double filler) {
    x = dilate(op, x, dilations, filler);
    for (int64_t axis = 0; axis < op.rank(x); ++axis) {
      require_not_negative(op, {op.shape(x)[axis] + low[axis] + high[axis]},
                           fmt::format("its negative padding cuts more than there is from axis {}", axis));
      x = pad_axis(op, x, axis, low[axis], high[axis], filler);
    }
    return x;
  });
}

void lower_mirror_pad(Operator& op) {
  const int64_t mode = op.options.choice(0);
  if (mode != 0 && mode != 1) unsupported("its mode {} is neither REFLECT nor SYMMETRIC; export the model again", mode);
  const auto [before, after] = read_margins(op, 1, op.rank(op.input()), "paddings");
  op.set_output(kiln::mirror_pad(op, op.input(), before, after, mode == 1));
}

void lower_concatenation(Operator& op) {
  const int64_t axis = normalize_axis(op.options.integer(0), op.rank(op.input()));
  Values parts = op.inputs();
  const auto joined = [&] {
    const std::optional<Value> updated = axis == 0 ? as_row_update(op, parts) : std::nullopt;
    return updated ? *updated : op.concat(parts, axis);
  };
  if (!op.output_info().is_quantized()) {
    op.set_output(activate(op, joined(), 1));
    return;
  }
  if (op.options.choice(1) != 0) unsupported("it has a fused activation; export that as an operator of its own");
  for (size_t i = 0; i < parts.size(); ++i) parts[i] = concatenated_part(op, i);
  op.set_output(joined());
}

void lower_pack(Operator& op) {
  require(std::cmp_equal(op.options.integer(0), op.input_count()), "its count of values is not its number of inputs");
  op.set_output(stack(op, op.inputs(), op.options.integer(1)));
}

void lower_unpack(Operator& op) {
  const Value x = op.input();
  const int64_t axis = normalize_axis(op.options.integer(1), op.rank(x));
  const int64_t count = op.options.integer(0);
  require_equal(op, {op.shape(x)[axis]}, {count},
                fmt::format("it unpacks {} parts from axis {} of {}", count, axis, to_string(op.shape(x))));
  for (int64_t i = 0; i < count; ++i)
    op.set_output(op.reshape(op.slice(x, axis, i, 1), without_axes(op.shape(x), {axis})), i);
}

/// The elements of a vector of sizes, in which -1 stands for `rest(i)`. None may be more than `limit(i)`.
Shape sizes_or_rest(Operator& op, Value given, const std::function<Value(size_t)>& rest,
                    const std::function<Dim(size_t)>& limit) {
  const Dim count = element_count(op.shape(given));
  given = op.cast(op.reshape(given, {count}), DType::i64);
  Shape sizes;
  for (int64_t i = 0; i < count.constant(); ++i) {
    Value size = op.slice(given, 0, i, 1);
    const std::optional<Shape> known = known_dims(op.graph(), size);
    if (!known || *known == Shape{-1}) size = op.apply(Op::select, {op.apply(Op::equal, size, -1), rest(i), size});
    sizes.push_back(to_count(op, size, limit(i)));
  }
  return sizes;
}

void split_into(Operator& op, Value x, int64_t axis, const Shape& sizes) {
  require(op.options.integer(0) == std::ssize(sizes), "its number of splits is not its number of parts");
  const Dim extent = op.shape(x)[axis];
  Shape starts = {0};
  for (const Dim& size : sizes) starts.push_back(starts.back() + size);
  require_equal(op, {starts.back()}, {extent},
                fmt::format("the parts {} do not make up an axis of {}", to_string(sizes), extent.to_string()));
  for (size_t i = 0; i < sizes.size(); ++i) op.set_output(op.slice(x, axis, starts[i], sizes[i]), i);
}

void lower_split(Operator& op) {
  const Value x = op.input(1);
  const int64_t axis = normalize_axis(op.integer(0, "axis"), op.rank(x));
  const auto parts = std::max<int64_t>(static_cast<int64_t>(op.output_count()), 1);
  split_into(op, x, axis, Shape(parts, floor_div(op.shape(x)[axis], parts)));
}

void lower_split_v(Operator& op) {
  const int64_t axis = normalize_axis(op.integer(2, "axis"), op.rank(op.input()));
  const Dim extent = op.shape(op.input())[axis];
  const Value given = op.integer_input(1, "sizes");
  require(op.rank(given) == 1 && may_agree(op.shape(given), {op.options.integer(0)}),
          "its number of splits is not its number of parts");
  const Value sizes = op.cast(op.ensure_shape(given, {op.options.integer(0)}), DType::i64);
  const Value rest = op.apply(Op::sub, {scalar_of(op, extent - 1, DType::i64), op.reduce(Op::reduce_sum, sizes, {0})});
  split_into(op, op.input(), axis,
             sizes_or_rest(op, sizes, [&](size_t) { return rest; }, [&](size_t) { return extent; }));
}

void slice(Operator& op) {
  const Value x = op.input();
  const Shape& shape = op.shape(x);
  const Shape starts = op.sizes(1, "begin");
  const Value given = op.integer_input(2, "size");
  require(starts.size() == shape.size() && element_count(op.shape(given)) == op.rank(x),
          "a slice needs a start and a size for each of the {} axes", shape.size());
  const auto rest = [&](size_t axis) { return scalar_of(op, shape[axis] - starts[axis], DType::i64); };
  const Shape sizes = sizes_or_rest(op, given, rest, [&](size_t axis) { return shape[axis]; });
  op.set_output(op.emit(Op::slice, {x}, SliceAttrs{starts, sizes, Ints(shape.size(), 1)}));
}

void lower_strided_slice(Operator& op) {
  const auto mask = [&](int slot) { return op.options.scalar<uint32_t>(slot); };
  StridedSlice slice{op.offsets(1, "begin"),
                     op.offsets(2, "end"),
                     op.offsets(3, "strides"),
                     mask(0),
                     mask(1),
                     mask(2),
                     mask(3),
                     mask(4)};
  if (op.options.flag(5)) {
    // "end" is an offset from "begin".
    for (size_t i = 0; i < std::min(slice.begin.size(), slice.end.size()); ++i)
      slice.end[i] = slice.end[i] + slice.begin[i];
  }
  op.set_output(kiln::strided_slice(op, op.input(), slice));
}

void transpose(Operator& op) {
  Ints axes = op.integers(1, "permutation");
  for (int64_t& axis : axes) axis = normalize_axis(axis, op.rank(op.input()));
  op.set_output(op.transpose(op.input(), axes));
}

void reverse(Operator& op) {
  Value x = op.input();
  for (const int64_t axis : normalize_axes(op.integers(1, "axes"), op.rank(x))) {
    x = op.slice(x, axis, op.shape(x)[axis] - 1, op.shape(x)[axis], -1);
  }
  op.set_output(x);
}

void lower_gather(Operator& op) {
  const int64_t axis = normalize_axis(op.options.integer(0), op.rank(op.input()));
  int64_t batch_axes = op.options.integer(1);
  if (batch_axes < 0) batch_axes += op.rank(op.input(1));
  op.set_output(gather_batches(op, op.input(0), op.input(1), axis, batch_axes));
}

void space_to_batch_nd(Operator& op) {
  const Value x = op.input();
  const Shape block = op.sizes(1, "block shape");
  Margins margins = read_margins(op, 2, std::ssize(block), "paddings");
  for (Shape* amounts : {&margins.before, &margins.after}) {
    amounts->insert(amounts->begin(), 0);
    amounts->resize(op.rank(x), 0);
  }
  op.set_output(space_to_batch(op, pad_with(op, x, margins, zero_of(op)), block));
}

void batch_to_space_nd(Operator& op) {
  const Shape block = op.sizes(1, "block shape");
  const auto [before, after] = read_margins(op, 2, std::ssize(block), "crops");
  op.set_output(batch_to_space(op, op.input(), block, before, after));
}

using enum OptionsKind;

constexpr Lowering kLowerings[] = {
    {"BATCH_TO_SPACE_ND", 3, none, batch_to_space_nd, Takes::either},
    {"CONCATENATION", kAnyNumber, concatenation, lower_concatenation, Takes::either},
    {"DEPTH_TO_SPACE", 1, depth_to_space,
     [](Operator& op) { op.set_output(kiln::depth_to_space(op, op.input(), op.options.integer(0))); }, Takes::either},
    {"DILATE", 3, none, lower_dilate, Takes::either},
    {"GATHER", 2, gather, lower_gather, Takes::either},
    {"MIRROR_PAD", 2, mirror_pad, lower_mirror_pad, Takes::either},
    {"PACK", kAnyNumber, pack, lower_pack, Takes::either},
    {"PAD", 3, none, pad, Takes::either},
    {"PADV2", 3, none, pad, Takes::either},
    {"STABLEHLO_PAD", 2, stablehlo_pad, lower_stablehlo_pad, Takes::either},
    {"REVERSE_V2", 2, none, reverse, Takes::either},
    {"SLICE", 3, none, slice, Takes::either},
    {"SPACE_TO_BATCH_ND", 3, none, space_to_batch_nd, Takes::either},
    {"SPACE_TO_DEPTH", 1, space_to_depth,
     [](Operator& op) { op.set_output(kiln::space_to_depth(op, op.input(), op.options.integer(0))); }, Takes::either},
    {"SPLIT", 2, split, lower_split, Takes::either},
    {"SPLIT_V", 3, split_v, lower_split_v, Takes::either},
    {"STRIDED_SLICE", 4, strided_slice, lower_strided_slice, Takes::either},
    {"TILE", 2, none, [](Operator& op) { op.set_output(tile(op, op.input(), op.sizes(1, "multiples"))); },
     Takes::either},
    {"TRANSPOSE", 2, none, transpose, Takes::either},
    {"UNPACK", 1, unpack, lower_unpack, Takes::either},
};

}  // namespace

Lowerings movement_lowerings() { return kLowerings; }

}  // namespace kiln::tflite
