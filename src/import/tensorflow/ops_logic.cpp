// Comparisons, booleans and bits.
#include <limits>

#include "import/common/arithmetic.h"
#include "import/common/dimensions.h"
#include "import/common/geometry.h"
#include "import/common/indexing.h"
#include "import/tensorflow/families.h"
#include "support/text.h"

namespace kiln::tensorflow {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

template <Op Kind>
void reversed(Operation& op) {
  op.give(op.apply(Kind, {op.input(1), op.input(0)}));
}

bool cannot_broadcast(const Shape& a, const Shape& b) {
  for (auto x = a.rbegin(), y = b.rbegin(); x != a.rend() && y != b.rend(); ++x, ++y) {
    if (x->is_constant() && y->is_constant() && *x != *y && *x != 1 && *y != 1) return true;
  }
  return false;
}

Value are_equal(Operation& op) {
  const bool tolerant = !op.attributes.flag("incompatible_shape_error", true);
  if (tolerant && cannot_broadcast(op.shape(op.input(0)), op.shape(op.input(1)))) return op.scalar(DType::boolean, 0);
  const Value same = op.apply(Op::equal, op.inputs());
  if (!op.is_complex()) return same;
  const Ints last = {op.rank(same) - 1};
  return op.reshape(op.reduce(Op::reduce_min, same, last), without_axes(op.shape(same), last));
}

void equal(Operation& op) { op.give(are_equal(op)); }
void not_equal(Operation& op) { op.give(logical_not(op, are_equal(op))); }

void approximately_equal(Operation& op) {
  const Value distance = op.apply(Op::abs, {op.apply(Op::sub, op.inputs())});
  op.give(op.apply(Op::less, distance, op.attributes.real("tolerance", 1e-5F)));
}

Value is_finite(Builder& b, Value x) { return b.apply(Op::less, b.apply(Op::abs, {x}), kInfinity); }

void check_numerics(Operation& op) {
  const std::string message = printable(op.attributes.text("message", ""));
  require_true(op, is_finite(op, op.input()), fmt::format("{}: the tensor holds NaN or infinity", message));
  op.give(op.input());
}

/// The first Select also takes a vector of conditions, one for each position of the first axis.
void select_rows(Operation& op) {
  const Value if_false = op.ensure_shape(op.input(2), op.shape(op.input(1)));
  Shape shape = op.shape(op.input(1));
  const int64_t axes = op.input_rank(0);
  require(axes == op.input_rank(1) || axes < std::min<int64_t>(2, op.input_rank(1)),
          "its condition {} does not fit its values {}", to_string(op.shape(op.input(0))), to_string(shape));
  shape.resize(axes);
  const Value condition = op.ensure_shape(op.input(0), shape);
  shape.resize(op.rank(if_false), 1);
  op.give(op.apply(Op::select, {op.reshape(condition, shape), op.input(1), if_false}), op.is_complex(1));
}

void select_elements(Operation& op) {
  Value condition = op.input();
  if (op.is_complex(1)) condition = op.reshape(condition, with_unit_axis(op.shape(condition), -1));
  op.give(op.apply(Op::select, {condition, op.input(1), op.input(2)}), op.is_complex(1));
}

void invert(Operation& op) {
  const Value all_bits = op.cast(op.scalar(DType::i64, -1), op.dtype(op.input()));
  op.give(op.apply(Op::bit_xor, {op.input(), all_bits}));
}

void population_count(Operation& op) {
  const DType dtype = op.dtype(op.input());
  const Value bits = op.cast(positions(op, 8 * size_of(dtype)), dtype);
  const Value shifted = op.apply(Op::shift_right, {op.reshape(op.input(), with_unit_axis(op.input_shape(), -1)), bits});
  const Value count =
      op.reduce(Op::reduce_sum, op.cast(op.apply(Op::bit_and, shifted, 1), DType::u8), {op.input_rank()});
  op.give(op.reshape(count, op.input_shape()));
}

/// As in Python, a scalar is true unless it is 0, and any other tensor unless it is empty.
void to_bool(Operation& op) {
  const Value x = op.input_rank() == 0 ? op.input() : scalar_of(op, element_count(op.input_shape()), DType::i64);
  op.give(op.cast(x, DType::boolean));
}

constexpr Lowering kLowerings[] = {
    {"ApproximateEqual", 2, approximately_equal},
    {"BitwiseAnd", 2, elementwise<Op::bit_and>},
    {"BitwiseOr", 2, elementwise<Op::bit_or>},
    {"BitwiseXor", 2, elementwise<Op::bit_xor>},
    {"CheckNumerics", 1, check_numerics},
    {"CheckNumericsV2", 1, check_numerics},
    {"Equal", 2, equal},
    {"Equal", 2, equal, Takes::complex},
    {"Greater", 2, reversed<Op::less>},
    {"GreaterEqual", 2, reversed<Op::less_equal>},
    {"Invert", 1, invert},
    {"IsFinite", 1, unary<is_finite>},
    {"IsInf", 1, [](Operation& op) { op.give(op.apply(Op::equal, op.apply(Op::abs, {op.input()}), kInfinity)); }},
    {"IsNan", 1, [](Operation& op) { op.give(logical_not(op, op.apply(Op::equal, {op.input(), op.input()}))); }},
    {"LeftShift", 2, elementwise<Op::shift_left>},
    {"Less", 2, elementwise<Op::less>},
    {"LessEqual", 2, elementwise<Op::less_equal>},
    {"LogicalAnd", 2, elementwise<Op::min>},
    {"LogicalNot", 1, unary<logical_not>},
    {"LogicalOr", 2, elementwise<Op::max>},
    {"NotEqual", 2, not_equal},
    {"NotEqual", 2, not_equal, Takes::complex},
    {"PopulationCount", 1, population_count},
    {"RightShift", 2, elementwise<Op::shift_right>},
    {"Select", 3, select_rows, Takes::anything},
    {"SelectV2", 3, select_elements, Takes::anything},
    {"ToBool", 1, to_bool, Takes::elements},
};

}  // namespace

Lowerings logic_lowerings() { return kLowerings; }

}  // namespace kiln::tensorflow
