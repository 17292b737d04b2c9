// Operators that compute positions or read through them. Quantised elements are moved as they are stored.
#include <algorithm>

#include "import/common/geometry.h"
#include "import/common/indexing.h"
#include "import/common/selection.h"
#include "import/tflite/lowerings.h"
#include "import/tflite/quantization.h"
#include "support/text.h"

namespace kiln::tflite {
namespace {

template <Op Reduction>
void lower_arg_extreme(Operator& op) {
  constexpr int64_t kInt32 = 2;
  constexpr int64_t kInt64 = 4;
  const int64_t type = op.options.choice(0);
  require(type == kInt32 || type == kInt64, "its output type must be int32 or int64");
  const Value x = op.input();
  const Value first = arg_extreme(op, Reduction, x, normalize_axis(op.integer(1, "axis"), op.rank(x)));
  op.set_output(op.cast(first, type == kInt32 ? DType::i32 : DType::i64));
}

void lower_one_hot(Operator& op) {
  require(is_integer(op.dtype(op.input())), "its indices must be integers, not {}", name_of(op.dtype(op.input())));
  // LiteRT looks only at the low 32 bits of an index.
  op.set_output(kiln::one_hot(op, op.cast(op.input(), DType::i32), op.size(1, "depth"), op.reshape(op.input(2), {}),
                              op.reshape(op.input(3), {}), op.options.integer(0)));
}

/// A list with one entry for each of the rows, shaped to broadcast against them.
Value for_each_row(Builder& b, Value list, Value rows) {
  Shape column(b.rank(rows), 1);
  column[0] = b.shape(rows)[0];
  return b.reshape(list, column);
}

/// The table stays narrow: only the rows that were looked up are scaled.
Value dequantize_rows(Operator& op, Value rows, Value indices) {
  const TensorInfo& table = op.input_info(1);
  const std::vector<float> scales = channel_scales(table, 0);
  const bool symmetric = std::ranges::all_of(table.quantization.zero_points, [](int64_t zero) { return zero == 0; });
  if (!symmetric || size_of(op.dtype(rows)) != 1)
    unsupported("its table {} must be int8 with the zero point 0; quantise the model again", quote(table.name));
  // Early converters stored signed weights in uint8 tensors.
  if (op.dtype(rows) == DType::u8) rows = op.emit(Op::bitcast, {rows}, CastAttrs{DType::i8});

  const Tensor all_scales(DType::f32, {std::ssize(scales)},
                          Bytes::copy_of(scales.data(), scales.size() * sizeof(float)));
  const Value scale = table.quantization.scales.size() == 1
                          ? op.scalar(DType::f32, table.quantization.scales[0])
                          : for_each_row(op, op.gather(op.constant(all_scales), indices, 0), rows);
  return op.cast(op.apply(Op::mul, {op.cast(rows, DType::f32), scale}), op.output_info().dtype());
}

void embedding_lookup(Operator& op) {
  const Value indices = op.input(0);
  const Value table = op.input(1);
  require(op.rank(indices) == 1 && op.rank(table) >= 2, "it needs a list of indices and a table, not {} and {}",
          to_string(op.type(indices)), to_string(op.type(table)));
  const Value rows = op.gather(table, indices, 0);
  const bool hybrid = is_integer(op.dtype(table)) && is_float(op.output_info().dtype());
  op.set_output(hybrid ? dequantize_rows(op, rows, indices) : rows);
}

/// The keys ascend. A missing one gives a row of zeros, and a 0 in the second result.
void hashtable_lookup(Operator& op) {
  const Value wanted = op.input(0);
  const Value keys = op.input(1);
  const Value table = op.input(2);
  require(op.rank(wanted) == 1 && op.rank(table) >= 1 && may_agree(op.shape(keys), {op.shape(table)[0]}),
          "it needs a list to look up and one key for each row, not {}, {} and {}", to_string(op.shape(wanted)),
          to_string(op.shape(keys)), to_string(op.shape(table)));
  require_equal(op, op.shape(keys), {op.shape(table)[0]}, "it needs one key for each row");
  const Value nearest = op.apply(Op::max, op.apply(Op::sub, kiln::bucketize(op, wanted, keys), 1), 0);
  const Value found = op.apply(Op::equal, {op.gather(keys, nearest, 0), wanted});
  const Value rows = op.gather(table, nearest, 0);
  op.set_output(op.apply(Op::select, {for_each_row(op, found, rows), rows, op.scalar(op.dtype(rows), 0)}));
  op.set_output(op.cast(found, DType::u8), 1);
}

void lower_reverse_sequence(Operator& op) {
  const auto axis = [&](int slot) { return normalize_axis(op.options.integer(slot), op.rank(op.input())); };
  op.set_output(reverse_sequences(op, op.input(0), op.input(1), axis(1), axis(0)));
}

void matrix_diag(Operator& op) {
  const Value diagonal = op.input();
  require(op.rank(diagonal) >= 1, "its diagonal is a scalar");
  Shape shape = op.shape(diagonal);
  shape.push_back(op.shape(diagonal).back());
  // LiteRT stores 0 off the diagonal, whatever the zero point.
  op.set_output(with_diagonal(op, op.filled(op.dtype(diagonal), shape, 0), diagonal));
}

void lower_bucketize(Operator& op) {
  const Bytes stored = op.options.vector(0, sizeof(float));
  const Tensor boundaries(DType::f32, {static_cast<int64_t>(stored.size() / sizeof(float))}, stored);
  require(std::ranges::is_sorted(boundaries.reals()), "its boundaries do not ascend");
  // As in C, integers are compared with the boundaries as floats.
  const DType common = op.dtype(op.input()) == DType::f64 ? DType::f64 : DType::f32;
  op.set_output(kiln::bucketize(op, op.cast(op.input(), common), op.cast(op.constant(boundaries), common)));
}

void lower_unique(Operator& op) {
  op.options.skip(0);  // Repeats the second output's type.
  require(op.rank(op.input()) == 1, "its input must have 1 axis, but is {}", to_string(op.type(op.input())));
  const Distinct distinct = kiln::unique(op, op.input());
  op.set_output(distinct.values);
  op.set_output(op.cast(distinct.inverse, op.output_info(1).dtype()), 1);
}

using enum OptionsKind;

constexpr Lowering kLowerings[] = {
    {"ARG_MAX", 2, arg_max, lower_arg_extreme<Op::reduce_max>, Takes::either},
    {"ARG_MIN", 2, arg_min, lower_arg_extreme<Op::reduce_min>, Takes::either},
    {"BUCKETIZE", 1, bucketize, lower_bucketize},
    {"DYNAMIC_UPDATE_SLICE", 3, none,
     [](Operator& op) { op.set_output(update_slice(op, op.input(0), op.input(1), op.input(2))); }, Takes::either},
    {"EMBEDDING_LOOKUP", 2, none, embedding_lookup, Takes::either},
    {"GATHER_ND", 2, none, [](Operator& op) { op.set_output(gather_nd(op, op.input(0), op.input(1))); }, Takes::either},
    {"HASHTABLE_LOOKUP", 3, none, hashtable_lookup, Takes::either},
    {"MATRIX_DIAG", 1, none, matrix_diag, Takes::either},
    {"MATRIX_SET_DIAG", 2, none, [](Operator& op) { op.set_output(with_diagonal(op, op.input(0), op.input(1))); },
     Takes::either},
    {"ONE_HOT", 4, one_hot, lower_one_hot, Takes::either},
    {"REVERSE_SEQUENCE", 2, reverse_sequence, lower_reverse_sequence, Takes::either},
    {"UNIQUE", 1, unique, lower_unique, Takes::either},
    {"WHERE", 1, none, [](Operator& op) { op.set_output(nonzero(op, op.input())); }, Takes::either},
};

}  // namespace

Lowerings indexing_lowerings() { return kLowerings; }

}  // namespace kiln::tflite
