#include "import/common/complex.h"

#include "import/common/arithmetic.h"
#include "import/common/geometry.h"
#include "import/common/movement.h"
#include "ir/infer.h"

namespace kiln {
namespace {

Value part(Builder& b, Value z, int64_t index) {
  const int64_t last = b.rank(z) - 1;
  require(last >= 0 && b.shape(z)[last] == 2, "its inputs mix real and complex numbers");
  const Shape shape = without_axes(b.shape(z), {last});
  // Parts that have just been joined are taken as they were, so a chain of operators never interleaves them.
  const Node* joined = b.graph().producer(z, Op::concat);
  if (joined != nullptr && joined->inputs.size() == 2 && b.shape(joined->inputs[0])[last] == 1)
    return b.reshape(joined->inputs[index], shape);
  return b.reshape(b.slice(z, last, index, 1), shape);
}

/// In double, the squares of floats neither overflow nor vanish.
Value squared_magnitude(Builder& b, Value z) {
  const auto squared = [&](int64_t index) { return square(b, b.cast(part(b, z, index), DType::f64)); };
  return b.apply(Op::add, {squared(0), squared(1)});
}

}  // namespace

Value make_complex(Builder& b, Value real, Value imaginary) {
  const int64_t rank = std::max(b.rank(real), b.rank(imaginary));
  const Shape shape = broadcast_shapes(b.shape(b.with_rank(real, rank)), b.shape(b.with_rank(imaginary, rank)));
  return stack(b, {b.broadcast(real, shape), b.broadcast(imaginary, shape)}, rank);
}

Value real_part(Builder& b, Value z) { return part(b, z, 0); }

Value imaginary_part(Builder& b, Value z) { return part(b, z, 1); }

Value magnitude(Builder& b, Value z) { return b.cast(b.apply(Op::sqrt, {squared_magnitude(b, z)}), b.dtype(z)); }

Value phase(Builder& b, Value z) { return arc_tangent(b, imaginary_part(b, z), real_part(b, z)); }

Value conjugate(Builder& b, Value z) {
  return make_complex(b, real_part(b, z), b.apply(Op::neg, {imaginary_part(b, z)}));
}

Value polar(Builder& b, Value radius, Value angle) {
  const auto along = [&](Op axis) { return b.apply(Op::mul, {radius, b.apply(axis, {angle})}); };
  return make_complex(b, along(Op::cos), along(Op::sin));
}

Value complex_product(Builder& b, Value x, Value y, const std::function<Value(Value, Value)>& product) {
  const auto term = [&](int64_t of_x, int64_t of_y) { return product(part(b, x, of_x), part(b, y, of_y)); };
  const Values terms = {term(0, 0), term(1, 1), term(0, 1), term(1, 0)};
  const Value real = b.apply(Op::sub, {terms[0], terms[1]});
  return make_complex(b, real, b.apply(Op::add, {terms[2], terms[3]}));
}

Value complex_multiply(Builder& b, Value x, Value y) {
  return complex_product(b, x, y, [&](Value p, Value q) { return b.apply(Op::mul, {p, q}); });
}

Value complex_divide(Builder& b, Value x, Value y) {
  const Value norm = squared_magnitude(b, y);
  const Value scaled = complex_product(b, x, conjugate(b, y), [&](Value p, Value q) {
    return b.apply(Op::mul, {b.cast(p, DType::f64), b.cast(q, DType::f64)});
  });
  const auto divided = [&](int64_t index) {
    return b.cast(b.apply(Op::div, {part(b, scaled, index), norm}), b.dtype(x));
  };
  const Value real = divided(0);
  return make_complex(b, real, divided(1));
}

Value complex_exp(Builder& b, Value z) { return polar(b, b.apply(Op::exp, {real_part(b, z)}), imaginary_part(b, z)); }

Value complex_log(Builder& b, Value z) { return make_complex(b, b.apply(Op::log, {magnitude(b, z)}), phase(b, z)); }

Value complex_sqrt(Builder& b, Value z) {
  return polar(b, b.apply(Op::sqrt, {magnitude(b, z)}), b.apply(Op::mul, phase(b, z), 0.5));
}

}  // namespace kiln
