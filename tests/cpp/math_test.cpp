// The generated functions against the C library's, element by element.
#include <cfloat>
#include <cmath>

#include "harness/cases.h"

namespace kiln::test {
namespace {

class Math : public OnEveryMachine {
 protected:
  /// Both signs of a geometric series over the whole range, a fine grid near 0, and the special values.
  static std::vector<double> arguments(double largest) {
    std::vector<double> values = {0, -0.0, HUGE_VAL, -HUGE_VAL, std::nan(""), 1, -1, 0.5, 1.5, 2.5, -2.5, 88.7, 88.8};
    for (int i = 0; 1e-30 * std::pow(1.01, i) < largest; ++i)
      values.insert(values.end(), {1e-30 * std::pow(1.01, i), -1e-30 * std::pow(1.01, i)});
    for (int i = -10000; i <= 10000; ++i) values.push_back(i * 1e-3);
    return values;
  }

  void expect_close(double relative, double absolute) const {
    const Tensor expected = c.interpret()[0];
    const Tensor got = machine().run(c.module(), c.feeds())[0];
    for (int64_t i = 0; i < got.size(); ++i) {
      const double want = expected.real(i);
      const bool close = std::isfinite(want) ? std::abs(got.real(i) - want) <= relative * std::abs(want) + absolute
                                             : got.real(i) == want || (std::isnan(want) && std::isnan(got.real(i)));
      ASSERT_TRUE(close) << "element " << i << " is " << got.real(i) << ", not " << want;
    }
  }

  void expect_unary(Op op, double relative, double largest = FLT_MAX, double absolute = 2 * FLT_MIN) {
    const std::vector<double> values = arguments(largest);
    c.output(c.apply(op, {c.input(floats({std::ssize(values)}, values))}));
    expect_close(relative, absolute);
  }

  Cases c;
};

TEST_P(Math, Exp) { expect_unary(Op::exp, 4e-7); }
TEST_P(Math, Log) { expect_unary(Op::log, 4e-7); }
TEST_P(Math, Tanh) { expect_unary(Op::tanh, 4e-7); }
TEST_P(Math, Sigmoid) { expect_unary(Op::sigmoid, 4e-7); }
TEST_P(Math, Erf) { expect_unary(Op::erf, 4e-7); }
TEST_P(Math, Sin) { expect_unary(Op::sin, 4e-7, 1e8); }
TEST_P(Math, Cos) { expect_unary(Op::cos, 4e-7, 1e8); }
TEST_P(Math, Sqrt) { expect_unary(Op::sqrt, 0); }
TEST_P(Math, Floor) { expect_unary(Op::floor, 0); }
TEST_P(Math, Ceil) { expect_unary(Op::ceil, 0); }
TEST_P(Math, Round) { expect_unary(Op::round, 0); }

TEST_P(Math, Pow) {
  const std::vector<double> values = {0,    1,    -1,  2,    -2, 3,        -3,        0.5,
                                      -0.5, 0.01, 7.3, -7.3, 20, HUGE_VAL, -HUGE_VAL, std::nan("")};
  c.output(c.apply(Op::pow, {c.input(floats({16, 1}, values)), c.input(floats({16}, values))}));
  expect_close(1e-5, 2 * FLT_MIN);
}

KILN_ON_FLOAT_MACHINES(Math);

}  // namespace
}  // namespace kiln::test
