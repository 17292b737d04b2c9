// Kernels whose extents are arguments, against the interpreter, at sizes around every edge of a vector or a tile.
#include <gtest/gtest.h>

#include "harness/cases.h"
#include "import/common/geometry.h"

namespace kiln::test {
namespace {

Dim n() { return Dim::symbol("n"); }
Dim h() { return Dim::symbol("h"); }
Dim w() { return Dim::symbol("w"); }

/// `n` is small, and 0 once if `least` is.
std::vector<DimBindings> sizes(Cases& cases, int64_t least, int64_t most) {
  std::vector<DimBindings> all = {{{"n", 1}, {"h", least}, {"w", least}}, {{"n", 0}, {"h", 7}, {"w", 8}}};
  for (int64_t width = least; width <= most; width += full_sweeps() || width < 9 ? 1 : cases.between(3, 8))
    all.push_back({{"n", cases.between(1, 2)}, {"h", cases.between(least, 9)}, {"w", width}});
  all.push_back({{"n", 1}, {"h", most}, {"w", least + 1}});
  return all;
}

WindowAttrs same_window(const Shape& image, int64_t size, int64_t stride, int64_t dilation = 1) {
  WindowAttrs window{{size, size}, {stride, stride}, {dilation, dilation}};
  pad_same(window, image);
  return window;
}

class DynamicShapes : public OnEveryMachine {};
class DynamicIntegers : public OnEveryMachine {};

TEST_P(DynamicShapes, MapsAndReductions) {
  Cases c;
  const Value x = c.open_input({n(), h(), w()});
  const Value row = c.open_input({w()});
  const Value bytes = c.open_input({h(), w()}, DType::i8);
  c.output(c.apply(Op::tanh, {c.apply(Op::add, {x, row})}));
  c.output(c.apply(Op::neg, {c.transpose(x, {0, 2, 1})}));
  c.output(c.transpose(c.apply(Op::exp, {x}), {2, 0, 1}));
  c.output(c.apply(Op::less, {x, c.cast(bytes, DType::f32)}));
  c.output(c.apply(Op::div, {bytes, c.slice(bytes, 1, w() - 1, w(), -1)}));
  c.output(c.concat({x, c.slice(x, 2, 0, ceil_div(w(), 2), 2), x}, 2));
  c.output(c.emit(Op::pad, {c.apply(Op::abs, {x})}, PadAttrs{{0, 1, h()}, {1, w(), 2}, 7}));
  c.output(c.reshape(c.transpose(x, {1, 0, 2}), {h() * n(), w()}));
  c.output(c.emit(Op::softmax, {x}, AxesAttrs{{2}}));
  c.output(c.emit(Op::cumulative_sum, {x}, AxisAttrs{1}));
  c.output(c.emit_all(Op::top_k, {x}, CountAttrs{floor_div(w(), 2)})[1]);
  for (const Ints& axes : {Ints{0}, Ints{1}, Ints{2}, Ints{1, 2}}) {
    c.output(c.reduce(Op::reduce_max, x, axes));
    c.output(c.apply(Op::add, c.reduce(Op::reduce_sum, x, axes), 3));
  }
  c.output(c.reduce(Op::reduce_min, bytes, {1}));
  c.expect_compiled_matches_at(machine(), sizes(c, 0, 70), GetParam() % 2 == 0);
}

TEST_P(DynamicShapes, AnExtentMayTurnOutToBeOne) {
  Cases c;
  const Value a = c.open_input({n(), h()});
  const Value b = c.open_input({2, w()});
  c.output(c.apply(Op::sub, {a, b}));
  c.output(c.broadcast(a, {2, 19}));
  c.expect_compiled_matches_at(machine(), {{{"n", 1}, {"h", 1}, {"w", 19}},
                                           {{"n", 2}, {"h", 19}, {"w", 1}},
                                           {{"n", 1}, {"h", 19}, {"w", 19}},
                                           {{"n", 2}, {"h", 1}, {"w", 0}}});
}

TEST_P(DynamicShapes, MatrixProducts) {
  Cases c;
  const Value queries = c.open_input({n(), w(), 12});
  const Value keys = c.open_input({n(), h(), 12});
  const Value scores = c.emit(Op::matmul, {keys, queries}, MatMulAttrs{true});
  c.output(c.apply(Op::add, {scores, c.open_input({w()})}));
  c.output(c.emit(Op::matmul, {scores, queries}, MatMulAttrs{}));
  c.output(c.emit(Op::matmul, {c.transpose(queries, {0, 2, 1}), c.transpose(scores, {0, 2, 1})}, MatMulAttrs{}));
  c.output(c.clamp(c.emit(Op::matmul, {queries, c.weights({1, 12, 37})}, MatMulAttrs{}), 0, 1));
  c.output(c.emit(Op::matmul, {keys, c.slice(c.weights({1, 12, 70}), 2, 0, w())}, MatMulAttrs{}));
  c.expect_compiled_matches_at(machine(), sizes(c, 0, 70), GetParam() % 2 == 1);
}

TEST_P(DynamicShapes, Windows) {
  Cases c;
  const Shape shape = {n(), h(), w(), 5};
  const Value x = c.open_input(shape);
  for (const auto& [size, stride, dilation] : {std::tuple{3, 1, 1}, {3, 2, 1}, {1, 2, 1}, {2, 3, 2}}) {
    c.output(c.emit(Op::conv, {x, c.weights({19, size, size, 5})}, same_window(shape, size, stride, dilation)));
  }
  WindowAttrs depthwise = same_window(shape, 3, 2);
  depthwise.groups = 5;
  c.output(c.emit(Op::conv, {c.clamp(x, 0, 6), c.weights({5, 3, 3, 1})}, depthwise));
  c.output(c.emit(Op::avg_pool, {x}, same_window(shape, 3, 1)));
  const Shape any_depth = {1, h(), 6, w()};
  c.output(c.emit(Op::max_pool, {c.open_input(any_depth)}, same_window(any_depth, 2, 2)));
  const Value filter = c.weights({3, 3, 3, 5});
  c.output(c.emit(Op::conv_transpose, {x, filter}, WindowAttrs{{3, 3}, {2, 2}, {1, 1}, {0, 1}, {1, -1}}));
  c.output(c.emit(Op::conv_transpose, {x, filter}, WindowAttrs{{3, 3}, {2, 2}, {1, 1}, {n(), 0}, {0, n() - 1}}));
  c.expect_compiled_matches_at(machine(), sizes(c, 1, 30), GetParam() % 2 == 0);
}

TEST_P(DynamicShapes, Resizing) {
  Cases c;
  const Value x = c.open_input({n(), h(), w(), 3});
  for (const Coordinates coordinates : {Coordinates::asymmetric, Coordinates::half_pixel, Coordinates::align_corners}) {
    c.output(c.emit(Op::resize, {x}, ResizeAttrs{{w(), h() * 2}, coordinates, Sampling::linear}));
    c.output(c.emit(Op::resize, {x}, ResizeAttrs{{4, h() + 1}, coordinates, Sampling::round_half_up}));
  }
  c.output(c.emit(Op::resize, {c.reduce(Op::reduce_max, x, {3})}, ResizeAttrs{{h(), w() * 3}, {}, Sampling::floor}));
  c.expect_compiled_matches_at(machine(), sizes(c, 1, 20));
}

TEST_P(DynamicShapes, DoublePrecision) {
  Cases c;
  const Shape shape = {n(), h(), w(), 4};
  const Value x = c.open_input(shape, DType::f64);
  c.output(c.emit(Op::conv, {x, c.weights({9, 3, 3, 4}, DType::f64)}, same_window(shape, 3, 1)));
  c.output(c.emit(Op::matmul, {x, x}, MatMulAttrs{true}));
  c.output(c.emit(Op::avg_pool, {x}, same_window(shape, 2, 2)));
  c.output(c.emit(Op::mean, {c.apply(Op::add, x, 3)}, AxesAttrs{{2}}));
  c.output(c.emit(Op::cumulative_sum, {x}, AxisAttrs{2}));
  c.output(c.emit_all(Op::top_k, {x}, CountAttrs{2})[0]);
  c.output(c.emit_all(Op::fft, {x, x})[1]);
  c.expect_compiled_matches_at(machine(), sizes(c, 1, 12));
}

TEST_P(DynamicIntegers, Contractions) {
  Cases c;
  const Shape shape = {n(), h(), w(), 3};
  WindowAttrs window = same_window(shape, 3, 2);
  window.input_zero_point = -7;
  c.output(c.emit(Op::conv, {c.open_input(shape, DType::i8), c.weights({10, 3, 3, 3}, DType::i8)}, window));
  const Value lhs = c.open_input({h(), w()}, DType::u8);
  c.output(c.emit(Op::matmul, {lhs, c.open_input({w(), w()}, DType::u8)}, MatMulAttrs{false, 100, 131}));
  c.expect_compiled_matches_at(machine(), sizes(c, 1, 40), GetParam() % 2 == 0);
}

KILN_ON_FLOAT_MACHINES(DynamicShapes);
KILN_ON_EVERY_MACHINE(DynamicIntegers);

}  // namespace
}  // namespace kiln::test
