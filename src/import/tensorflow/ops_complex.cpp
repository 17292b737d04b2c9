// Arithmetic on complex numbers, and Fourier transforms.
#include "import/common/fourier.h"
#include "import/tensorflow/families.h"

namespace kiln::tensorflow {
namespace {

Values complex_inputs(Operation& op) {
  for (size_t i = 0; i < op.input_count(); ++i) require(op.is_complex(i), "its inputs mix real and complex numbers");
  return op.inputs();
}

template <Op Kind>
void part_by_part(Operation& op) {
  op.give(op.apply(Kind, complex_inputs(op)), true);
}

template <Value (*Lower)(Builder&, Value)>
void of_one(Operation& op) {
  op.give(Lower(op, op.input()), true);
}

template <Value (*Lower)(Builder&, Value, Value)>
void of_two(Operation& op) {
  const Values inputs = complex_inputs(op);
  op.give(Lower(op, inputs[0], inputs[1]), true);
}

Value one_like(Builder& b, Value z) { return make_complex(b, b.scalar(b.dtype(z), 1), b.scalar(b.dtype(z), 0)); }

Value complex_square(Builder& b, Value z) { return complex_multiply(b, z, z); }
Value complex_reciprocal(Builder& b, Value z) { return complex_divide(b, one_like(b, z), z); }
Value complex_rsqrt(Builder& b, Value z) { return complex_reciprocal(b, complex_sqrt(b, z)); }

/// `if_zero` where z is 0, and `otherwise` elsewhere.
Value unless_zero(Builder& b, Value z, Value if_zero, Value otherwise) {
  const Value is_zero = b.reduce(Op::reduce_min, b.apply(Op::equal, z, 0), {b.rank(z) - 1});
  return b.apply(Op::select, {is_zero, if_zero, otherwise});
}

Value complex_power(Builder& b, Value base, Value exponent) {
  const Value power = complex_exp(b, complex_multiply(b, exponent, complex_log(b, base)));
  return unless_zero(b, exponent, one_like(b, base), unless_zero(b, base, base, power));
}

Value divide_unless_by_zero(Builder& b, Value x, Value y) { return unless_zero(b, y, y, complex_divide(b, x, y)); }

Value direction(Builder& b, Value z) {
  return divide_unless_by_zero(b, z, make_complex(b, magnitude(b, z), b.scalar(b.dtype(z), 0)));
}

template <int64_t Axes, bool Inverse>
void transform(Operation& op) {
  op.give(complex_fft(op, op.input(), Axes, Inverse), true);
}

Shape read_lengths(Operation& op, size_t axes) {
  const Shape lengths = op.sizes(1, "fft_length");
  require(lengths.size() == axes, "its fft_length must have {} entries, not {}", axes, lengths.size());
  return lengths;
}

template <size_t Axes>
void from_real(Operation& op) {
  op.give(real_fft(op, op.input(), read_lengths(op, Axes)), true);
}

template <size_t Axes>
void to_real(Operation& op) {
  op.give(inverse_real_fft(op, op.input(), read_lengths(op, Axes)));
}

using enum Takes;

constexpr Lowering kLowerings[] = {
    {"Add", 2, part_by_part<Op::add>, complex},
    {"AddV2", 2, part_by_part<Op::add>, complex},
    {"Angle", 1, unary<phase>, complex},
    {"Complex", 2, [](Operation& op) { op.give(make_complex(op, op.input(0), op.input(1)), true); }},
    {"ComplexAbs", 1, unary<magnitude>, complex},
    {"Conj", 1, of_one<conjugate>, complex},
    {"Div", 2, of_two<complex_divide>, complex},
    {"DivNoNan", 2, of_two<divide_unless_by_zero>, complex},
    {"Exp", 1, of_one<complex_exp>, complex},
    {"FFT", 1, transform<1, false>, complex},
    {"FFT2D", 1, transform<2, false>, complex},
    {"FFT3D", 1, transform<3, false>, complex},
    {"IFFT", 1, transform<1, true>, complex},
    {"IFFT2D", 1, transform<2, true>, complex},
    {"IFFT3D", 1, transform<3, true>, complex},
    {"IRFFT", 2, to_real<1>, complex},
    {"IRFFT2D", 2, to_real<2>, complex},
    {"IRFFT3D", 2, to_real<3>, complex},
    {"Imag", 1, unary<imaginary_part>, complex},
    {"Log", 1, of_one<complex_log>, complex},
    {"Mul", 2, of_two<complex_multiply>, complex},
    {"Neg", 1, part_by_part<Op::neg>, complex},
    {"Pow", 2, of_two<complex_power>, complex},
    {"RFFT", 2, from_real<1>},
    {"RFFT2D", 2, from_real<2>},
    {"RFFT3D", 2, from_real<3>},
    {"Real", 1, unary<real_part>, complex},
    {"RealDiv", 2, of_two<complex_divide>, complex},
    {"Reciprocal", 1, of_one<complex_reciprocal>, complex},
    {"Rsqrt", 1, of_one<complex_rsqrt>, complex},
    {"Sign", 1, of_one<direction>, complex},
    {"Sqrt", 1, of_one<complex_sqrt>, complex},
    {"Square", 1, of_one<complex_square>, complex},
    {"Sub", 2, part_by_part<Op::sub>, complex},
};

}  // namespace

Lowerings complex_lowerings() { return kLowerings; }

}  // namespace kiln::tensorflow
