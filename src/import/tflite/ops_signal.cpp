// The builtins that rest on the IR's routines: spectra, ranking, running sums and scatters.
#include <algorithm>
#include <limits>

#include "import/common/constants.h"
#include "import/common/dimensions.h"
#include "import/common/fourier.h"
#include "import/common/geometry.h"
#include "import/common/scatter.h"
#include "import/common/selection.h"
#include "import/tflite/lowerings.h"
#include "ir/infer.h"
#include "support/text.h"

namespace kiln::tflite {
namespace {

void require_kind(const TensorInfo& tensor, bool complex) {
  require(tensor.is_complex() == complex, "tensor {} must be {}", quote(tensor.name), complex ? "complex" : "real");
}

template <Value (*Measure)(Builder&, Value)>
void from_complex(Operator& op) {
  require_kind(op.input_info(0), /*complex=*/true);
  require_kind(op.output_info(), /*complex=*/false);
  op.set_output(Measure(op, op.input()));
}

void rfft2d(Operator& op) {
  require_kind(op.input_info(0), /*complex=*/false);
  require_kind(op.output_info(), /*complex=*/true);
  const Shape lengths = op.sizes(1, "lengths");
  require(lengths.size() == 2, "it must have 2 lengths, not {}", lengths.size());
  op.set_output(real_fft_2d(op, op.input(), lengths[0], lengths[1]));
}

void top_k(Operator& op) {
  const Values results = op.emit_all(Op::top_k, {op.input()}, CountAttrs{op.size(1, "k")});
  op.set_output(results[0]);
  const bool narrow = op.output_info(1).dtype() == DType::i16;
  if (narrow) require_not_negative(op, {INT16_MAX + 1 - op.shape(op.input()).back()}, "int16 cannot hold its indices");
  op.set_output(narrow ? op.cast(results[1], DType::i16) : results[1], 1);
}

/// Version 5 adds sigma to the inputs, and the kept scores to the outputs.
template <bool Soft>
void non_max_suppression(Operator& op) {
  require(op.rank(op.input(1)) == 1, "its scores must have 1 axis, but are {}", to_string(op.type(op.input(1))));
  const Value sigma = Soft ? op.input(5) : op.scalar(DType::f32, 0);
  const Values results = op.emit_all(Op::suppress_boxes, {op.input(0), op.input(1), op.input(3), op.input(4), sigma},
                                     CountAttrs{op.size(2, "number of boxes to keep")});
  if (const std::optional<Tensor> known = evaluate_constant(op.graph(), sigma))
    require(known->real(0) >= 0, "its sigma must be 0 or more, not {}", known->real(0));
  op.set_output(results[0]);
  if (Soft) op.set_output(results[1], 1);
  op.set_output(results[2], Soft ? 2 : 1);
}

void lower_cumsum(Operator& op) {
  const int64_t axis = normalize_axis(op.integer(1, "axis"), op.rank(op.input()));
  op.set_output(cumulative_sum(op, op.input(), axis, op.options.flag(0), op.options.flag(1)));
}

/// LiteRT adds to stored zeros, whatever the zero point.
void lower_scatter_nd(Operator& op) {
  const Value updates = op.input(1);
  const Value zeros = op.filled(op.dtype(updates), op.sizes(2, "shape"), 0);
  const Update update = op.dtype(updates) == DType::boolean ? Update::max : Update::add;
  op.set_output(scatter_nd(op, zeros, op.input(0), updates, update));
}

void lower_sparse_to_dense(Operator& op) {
  op.options.skip(0);  // Asks for a check of the indices' order, which LiteRT does not make either.
  Value indices = op.input(0);
  require(op.rank(indices) <= 2, "its indices must have at most 2 axes, but are {}", to_string(op.type(indices)));
  if (op.rank(indices) < 2) indices = op.reshape(indices, {element_count(op.shape(indices)), 1});
  const Value background = op.broadcast(op.reshape(op.input(3), {}), op.sizes(1, "shape"));
  const Value values = op.broadcast(op.input(2), {op.shape(indices)[0]});
  op.set_output(scatter_nd(op, background, indices, values, Update::replace));
}

void segment_sum(Operator& op) {
  const std::string failure = "its segment ids must be a vector that ascends from 0 or more";
  const Value ids = op.input(1);
  require(op.rank(ids) == 1 && is_integer(op.dtype(ids)), "{}", failure);
  const Value from_zero = op.emit(Op::pad, {ids}, PadAttrs{{1}, {0}});
  const Value ascends = op.apply(Op::less_equal, {op.slice(from_zero, 0, 0, op.shape(ids)[0]), ids});
  const std::optional<Tensor> known = evaluate_constant(op.graph(), ascends);
  require(!known || std::ranges::count(known->integers(), 0) == 0, "{}", failure);
  require_true(op, ascends, failure);
  op.set_output(reduce_segments(op, op.input(), ids, count_ids(op, ids), Update::add, 0));
}

/// Each row of the result combines the weighted rows of the table whose positions share all but the last coordinate.
void lookup_sparse(Operator& op) {
  enum Combiner : uint8_t { kSum, kMean, kSquareRoot };
  const int64_t combiner = op.options.choice(0);
  if (combiner < kSum || combiner > kSquareRoot)
    unsupported("its combiner {} is not known; export the model again", combiner);
  const Value ids = op.input(0);
  const Value places = op.input(1);
  const Value table = op.input(4);
  Shape leading = op.sizes(2, "shape");
  require(op.rank(ids) == 1 && op.rank(table) >= 2 && !leading.empty(),
          "it needs a list of ids, a shape and a table, not {}, {} and {}", to_string(op.shape(ids)),
          to_string(leading), to_string(op.shape(table)));
  const Dim count = op.shape(ids)[0];
  require_equal(op, op.shape(places), {count, std::ssize(leading)}, "it needs one position in its shape for each id");
  leading.pop_back();

  Shape column(op.rank(table), 1);
  column[0] = count;
  const Value weights = op.reshape(op.input(3), column);
  const auto totals = [&](Value parts) {
    Shape shape = leading;
    shape.insert(shape.end(), op.shape(parts).begin() + 1, op.shape(parts).end());
    const Value rows = op.slice(places, 1, 0, std::ssize(leading));
    return scatter_nd(op, op.filled(op.dtype(parts), shape, 0), rows, parts, Update::add);
  };
  Value sums = totals(op.apply(Op::mul, {op.gather(table, ids, 0), weights}));
  if (combiner != kSum) {
    const Value divisor =
        combiner == kMean ? totals(weights) : op.apply(Op::sqrt, {totals(op.apply(Op::mul, {weights, weights}))});
    const Value is_empty = op.apply(Op::equal, totals(op.filled(DType::i32, column, 1)), 0);
    sums = op.apply(Op::select, {is_empty, sums, op.apply(Op::div, {sums, divisor})});
  }
  op.set_output(sums);
}

/// What a segment with no parts holds. For floats, LiteRT's extremes are finite.
double empty_segment(Update update, DType dtype) {
  constexpr double kLargest = std::numeric_limits<float>::max();
  if (update == Update::max) return std::max(lowest_of(dtype), -kLargest);
  if (update == Update::min) return std::min(highest_of(dtype), kLargest);
  return update == Update::mul ? 1 : 0;
}

/// For an einsum, converters merge axes by multiplying the segments of a shape. Those extents should stay known.
std::optional<Shape> merged_extents(Operator& op, Dim count) {
  const std::optional<Shape> extents = op.rank(op.input()) == 1 ? known_dims(op.graph(), op.input()) : std::nullopt;
  if (!extents || is_static(*extents) || op.shape(op.input(1)) != op.shape(op.input())) return std::nullopt;
  const std::optional<Tensor> ids = evaluate_constant(op.graph(), op.input(1));
  if (!ids || !count.is_constant() || count.constant() < 0 || count.constant() > kMaxRank) return std::nullopt;
  Shape products(count.constant(), 1);
  for (int64_t i = 0; i < ids->size(); ++i) {
    const int64_t id = ids->integer(i);
    if (id >= std::ssize(products)) return std::nullopt;
    if (id >= 0) products[id] = products[id] * (*extents)[i];
  }
  return products;
}

template <Update Kind>
void unsorted_segments(Operator& op) {
  const Value data = op.input();
  const Dim count = op.size(2, "number of segments");
  if (const std::optional<Shape> merged = Kind == Update::mul ? merged_extents(op, count) : std::nullopt) {
    op.set_output(vector_of(op, *merged, op.dtype(data)));
    return;
  }
  op.set_output(reduce_segments(op, data, op.input(1), count, Kind, empty_segment(Kind, op.dtype(data))));
}

using enum OptionsKind;

constexpr Lowering kLowerings[] = {
    {"COMPLEX_ABS", 1, none, from_complex<magnitude>, Takes::complex},
    {"CUMSUM", 2, cumsum, lower_cumsum},
    {"EMBEDDING_LOOKUP_SPARSE", 5, embedding_lookup_sparse, lookup_sparse},
    {"IMAG", 1, none, from_complex<imaginary_part>, Takes::complex},
    {"NON_MAX_SUPPRESSION_V4", 5, none, non_max_suppression<false>},
    {"NON_MAX_SUPPRESSION_V5", 6, none, non_max_suppression<true>},
    {"REAL", 1, none, from_complex<real_part>, Takes::complex},
    {"RFFT2D", 2, none, rfft2d, Takes::complex},
    {"SCATTER_ND", 3, none, lower_scatter_nd, Takes::either},
    {"SEGMENT_SUM", 2, none, segment_sum},
    {"SPARSE_TO_DENSE", 4, sparse_to_dense, lower_sparse_to_dense, Takes::either},
    {"TOPK_V2", 2, none, top_k, Takes::either},
    {"UNSORTED_SEGMENT_MAX", 3, none, unsorted_segments<Update::max>},
    {"UNSORTED_SEGMENT_MIN", 3, none, unsorted_segments<Update::min>},
    {"UNSORTED_SEGMENT_PROD", 3, none, unsorted_segments<Update::mul>},
    {"UNSORTED_SEGMENT_SUM", 3, none, unsorted_segments<Update::add>},
};

}  // namespace

Lowerings signal_lowerings() { return kLowerings; }

}  // namespace kiln::tflite
