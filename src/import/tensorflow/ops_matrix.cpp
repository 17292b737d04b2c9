// Matrix products, diagonals and bands.
#include "import/common/arithmetic.h"
#include "import/common/complex.h"
#include "import/common/contraction.h"
#include "import/common/dimensions.h"
#include "import/common/einsum.h"
#include "import/common/geometry.h"
#include "import/common/indexing.h"
#include "import/tensorflow/families.h"
#include "support/text.h"

namespace kiln::tensorflow {
namespace {

/// With `conjugates`, a complex factor that is transposed is conjugated too.
void give_product(Operation& op, Value lhs, Value rhs, bool transposed_lhs, bool transposed_rhs, bool conjugates) {
  const auto product = [&](Value x, Value y) { return matmul(op, x, y, transposed_lhs, transposed_rhs); };
  if (!op.is_complex()) {
    op.give(product(lhs, rhs));
    return;
  }
  require(op.is_complex(1), "its inputs mix real and complex numbers");
  if (conjugates && transposed_lhs) lhs = conjugate(op, lhs);
  if (conjugates && transposed_rhs) rhs = conjugate(op, rhs);
  op.give(complex_product(op, lhs, rhs, product), true);
}

void lower_matmul(Operation& op) {
  op.attributes.ignore({"grad_a", "grad_b"});
  give_product(op, op.ranked(0, 2, "first factor"), op.ranked(1, 2, "second factor"),
               op.attributes.flag("transpose_a", false), op.attributes.flag("transpose_b", false), false);
}

void batch_matmul(Operation& op) {
  op.attributes.ignore({"grad_x", "grad_y"});
  Values factors = op.inputs();
  if (op.attributes.has("Tout") && !op.is_complex()) {
    const DType result = op.real_type("Tout");
    for (Value& factor : factors)
      factor = is_float(op.dtype(factor)) ? factor : op.cast(factor, is_float(result) ? DType::f32 : result);
  }
  give_product(op, factors[0], factors[1], op.attributes.flag("adj_x", false), op.attributes.flag("adj_y", false),
               true);
}

void lower_einsum(Operation& op) { op.give(einsum(op, op.attributes.text("equation"), op.inputs())); }

void cross_product(Operation& op) {
  Shape shape = op.input_shape();
  const int64_t last = normalize_axis(-1, op.input_rank());
  shape.back() = 3;
  const auto term = [&](const Ints& of_first, const Ints& of_second) {
    return op.apply(Op::mul, {op.gather(op.ensure_shape(op.input(0), shape), of_first, last),
                              op.gather(op.ensure_shape(op.input(1), shape), of_second, last)});
  };
  op.give(op.apply(Op::sub, {term({1, 2, 0}, {2, 0, 1}), term({2, 0, 1}, {1, 2, 0})}));
}

/// The rows and columns of the matrices in the last two axes.
std::pair<Dim, Dim> matrix_size(Operation& op, Value matrices) {
  const Shape& shape = op.shape(matrices);
  require(shape.size() >= 2, "its matrices must have at least 2 axes, but are {}", to_string(op.type(matrices)));
  return {shape[shape.size() - 2], shape.back()};
}

/// For each cell of a matrix, its column less its row.
Value diagonal_numbers(Builder& b, Dim rows, Dim columns) {
  return b.apply(Op::sub, {positions(b, columns), positions(b, rows, 1)});
}

void band_part(Operation& op) {
  const Value x = op.input();
  const auto [rows, columns] = matrix_size(op, x);
  const Value above = op.cast(diagonal_numbers(op, rows, columns), DType::i64);
  const auto within = [&](Value distance, size_t index) {
    const Value limit = op.cast(op.single(index, "number of diagonals"), DType::i64);
    return op.apply(Op::max, {op.apply(Op::less, limit, 0), op.apply(Op::less_equal, {distance, limit})});
  };
  const Value inside = op.apply(Op::min, {within(op.apply(Op::neg, {above}), 1), within(above, 2)});
  op.give(op.apply(Op::select, {inside, x, op.scalar(op.dtype(x), 0)}));
}

/// Some neighbouring diagonals of a matrix, and how they are packed: from the highest down, each in a row of the
/// longest one's length.
struct Band {
  int64_t lowest = 0;
  int64_t highest = 0;
  bool upper_to_right = false;
  bool lower_to_right = false;

  /// The first versions of the operators have the main diagonal alone.
  Band(Operation& op, size_t index) {
    if (op.input_count() <= index) return;
    const Ints ends = op.integers(index, "choice of diagonals");
    require((ends.size() == 1 || ends.size() == 2) && ends.front() <= ends.back() && ends.front() > -INT32_MAX / 2 &&
                ends.back() < INT32_MAX / 2,
            "its diagonals must be one number or an ascending pair, not {}", to_string(ends));
    lowest = ends.front();
    highest = ends.back();
    if (!op.name().ends_with("V3")) return;
    const size_t align = op.attributes.choice("align", {"RIGHT_LEFT", "RIGHT_RIGHT", "LEFT_RIGHT", "LEFT_LEFT"});
    upper_to_right = align <= 1;
    lower_to_right = align == 1 || align == 2;
  }

  int64_t count() const { return highest - lowest + 1; }
  int64_t packed_axes() const { return count() > 1 ? 2 : 1; }
  Dim longest(Dim rows, Dim columns) const {
    return min(rows + std::min<int64_t>(highest, 0), columns - std::max<int64_t>(lowest, 0));
  }

  /// Where each diagonal starts in its packed row.
  Shape indents(Dim rows, Dim columns) const {
    constexpr int64_t kMostDiagonals = 1 << 16;
    if (count() > kMostDiagonals) unsupported("it has over {} diagonals; use MatrixBandPart", kMostDiagonals);
    Shape indents;
    for (int64_t number = highest; number >= lowest; --number) {
      const Dim length = min(rows + std::min<int64_t>(number, 0), columns - std::max<int64_t>(number, 0));
      const bool to_right = (number >= 0 && upper_to_right) || (number <= 0 && lower_to_right);
      indents.push_back(to_right ? longest(rows, columns) - length : 0);
    }
    return indents;
  }
};

/// The last two axes as one.
Value flattened(Builder& b, Value x, int64_t axes = 2) {
  Shape shape = b.shape(x);
  const Dim count = element_count({shape.end() - axes, shape.end()});
  shape.resize(shape.size() - axes);
  shape.push_back(count);
  return b.reshape(x, shape);
}

/// Picks from the last axis of `x` where `valid`, and takes `otherwise` elsewhere.
Value pick_where(Builder& b, Value valid, Value x, Value places, Value otherwise) {
  const Value safe = b.apply(Op::select, {valid, places, b.scalar(DType::i32, 0)});
  return b.apply(Op::select, {valid, b.gather(x, safe, b.rank(x) - 1), otherwise});
}

Value is_between(Builder& b, Value x, Dim low, Dim high) {
  return b.apply(Op::min, {b.apply(Op::less_equal, {scalar_of(b, low, DType::i32), x}),
                           b.apply(Op::less_equal, {x, scalar_of(b, high, DType::i32)})});
}

Value unpack_band(Builder& b, const Band& band, Value packed, Dim rows, Dim columns, Value background) {
  const Dim longest = band.longest(rows, columns);
  Shape expected = b.shape(packed);
  expected.back() = longest;
  if (band.count() > 1) expected[expected.size() - 2] = band.count();
  packed = flattened(b, b.ensure_shape(packed, expected), band.packed_axes());
  const Value numbers = diagonal_numbers(b, rows, columns);
  const Value row = b.clamp(b.apply(Op::sub, {b.scalar(DType::i32, static_cast<double>(band.highest)), numbers}), 0,
                            static_cast<double>(band.count() - 1));
  Shape starts = band.indents(rows, columns);
  for (int64_t i = 0; i < band.count(); ++i) starts[i] = starts[i] + longest * i;
  const Value along = b.apply(Op::min, {positions(b, rows, 1), positions(b, columns)});
  const Value places = b.apply(Op::add, {b.gather(vector_of(b, starts, DType::i32), row, 0), along});
  return pick_where(b, is_between(b, numbers, band.lowest, band.highest), packed, places, background);
}

void matrix_diag(Operation& op) {
  const Band band(op, 1);
  const Value packed = op.input();
  require(op.rank(packed) >= band.packed_axes(), "its diagonals {} have too few axes", to_string(op.shape(packed)));
  const Dim least_rows = op.shape(packed).back() - std::min<int64_t>(band.highest, 0);
  const Dim least_columns = op.shape(packed).back() + std::max<int64_t>(band.lowest, 0);
  if (op.input_count() == 1) {
    op.give(unpack_band(op, band, packed, least_rows, least_columns, op.scalar(op.dtype(packed), 0)));
    return;
  }
  // -1 leaves an extent open. If both are, the matrix is square.
  const Dim rows = to_signed_dims(op, op.single(2, "number of rows"))[0];
  const Dim columns = to_signed_dims(op, op.single(3, "number of columns"))[0];
  const auto settled = [&](Dim given, Dim least, Dim other) {
    const Dim inferred = least + is_negative(other) * (max(least_rows, least_columns) - least);
    return given + is_negative(given) * (inferred - given);
  };
  op.give(unpack_band(op, band, packed, settled(rows, least_rows, columns), settled(columns, least_columns, rows),
                      op.single(4, "padding")));
}

void matrix_set_diag(Operation& op) {
  const Band band(op, 2);
  const auto [rows, columns] = matrix_size(op, op.input());
  const Value packed = op.ranked(1, op.input_rank() - 2 + band.packed_axes(), "diagonals");
  op.give(op.ensure_shape(unpack_band(op, band, packed, rows, columns, op.input()), op.shape(op.input())));
}

void matrix_diag_part(Operation& op) {
  const Band band(op, 1);
  const Value x = op.input();
  const auto [rows, columns] = matrix_size(op, x);
  const Value indents = op.reshape(vector_of(op, band.indents(rows, columns), DType::i32), {band.count(), 1});
  const Value along = op.apply(Op::sub, {positions(op, band.longest(rows, columns)), indents});
  const Value below = op.apply(Op::sub, positions(op, band.count(), 1), static_cast<double>(band.highest));
  const Value row = op.apply(Op::add, {along, op.apply(Op::max, below, 0)});
  const Value column = op.apply(Op::sub, {along, op.apply(Op::min, below, 0)});
  const Value valid = op.apply(Op::min, {is_between(op, row, 0, rows - 1), is_between(op, column, 0, columns - 1)});
  const Value places = op.apply(Op::add, {op.apply(Op::mul, {row, scalar_of(op, columns, DType::i32)}), column});
  const Value padding = op.input_count() > 2 ? op.single(2, "padding") : op.scalar(op.dtype(x), 0);
  const Value packed = pick_where(op, valid, flattened(op, x), places, padding);
  op.give(band.count() > 1 ? packed : flattened(op, packed));
}

void diag(Operation& op) {
  const Shape half = op.shape(op.input());
  const Dim count = element_count(half);
  Shape whole = half;
  whole.insert(whole.end(), half.begin(), half.end());
  const Value on_diagonal = op.apply(Op::equal, diagonal_numbers(op, count, count), 0);
  const Value zero = op.scalar(op.dtype(op.input()), 0);
  op.give(op.reshape(op.apply(Op::select, {on_diagonal, op.reshape(op.input(), {count}), zero}), whole));
}

void diag_part(Operation& op) {
  Shape whole = op.shape(op.input());
  const Shape half(whole.begin(), whole.begin() + op.input_rank() / 2);
  whole = half;
  whole.insert(whole.end(), half.begin(), half.end());
  const Dim count = element_count(half);
  op.give(op.reshape(einsum(op, "ii->i", {op.reshape(op.ensure_shape(op.input(), whole), {count, count})}), half));
}

constexpr Lowering kLowerings[] = {
    {"BatchMatMul", 2, batch_matmul},
    {"BatchMatMul", 2, batch_matmul, Takes::complex},
    {"BatchMatMulV2", 2, batch_matmul},
    {"BatchMatMulV2", 2, batch_matmul, Takes::complex},
    {"BatchMatMulV3", 2, batch_matmul},
    {"BatchMatMulV3", 2, batch_matmul, Takes::complex},
    {"Cross", 2, cross_product},
    {"Diag", 1, diag, Takes::elements},
    {"DiagPart", 1, diag_part, Takes::elements},
    {"Einsum", kAnyNumber, lower_einsum},
    {"MatMul", 2, lower_matmul},
    {"MatMul", 2, lower_matmul, Takes::complex},
    {"MatrixBandPart", 3, band_part, Takes::elements},
    {"MatrixDiag", 1, matrix_diag, Takes::elements},
    {"MatrixDiagPart", 1, matrix_diag_part, Takes::elements},
    {"MatrixDiagPartV2", 3, matrix_diag_part, Takes::elements},
    {"MatrixDiagPartV3", 3, matrix_diag_part, Takes::elements},
    {"MatrixDiagV2", 5, matrix_diag, Takes::elements},
    {"MatrixDiagV3", 5, matrix_diag, Takes::elements},
    {"MatrixSetDiag", 2, matrix_set_diag, Takes::elements},
    {"MatrixSetDiagV2", 3, matrix_set_diag, Takes::elements},
    {"MatrixSetDiagV3", 3, matrix_set_diag, Takes::elements},
};

}  // namespace

Lowerings matrix_lowerings() { return kLowerings; }

}  // namespace kiln::tensorflow
