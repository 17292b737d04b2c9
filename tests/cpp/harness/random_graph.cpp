#include "harness/random_graph.h"

#include <algorithm>
#include <cmath>

#include "ir/infer.h"

namespace kiln::test {
namespace {

constexpr int64_t kLargestValue = 6000;

class GraphGrower {
 public:
  explicit GraphGrower(Cases& cases) : c_(cases) {
    pool_.push_back(c_.input({c_.between(1, 2), c_.between(3, 12), c_.between(3, 16), c_.between(1, 20)}));
  }

  void grow(int steps) {
    using Step = Value (GraphGrower::*)(Value);
    const std::vector<Step> kinds = {&GraphGrower::convolve, &GraphGrower::convolve, &GraphGrower::pool,
                                     &GraphGrower::activate, &GraphGrower::combine,  &GraphGrower::combine,
                                     &GraphGrower::scale,    &GraphGrower::view,     &GraphGrower::assemble,
                                     &GraphGrower::reduce,   &GraphGrower::multiply, &GraphGrower::resample};
    for (int i = 0; i < steps; ++i) {
      const Value value = (this->*c_.pick(kinds))(c_.chance(70) ? pool_.back() : c_.pick(pool_));
      if (product(extents(value)) <= kLargestValue) pool_.push_back(value);
    }
    c_.output(pool_.back());
    for (int i = 0; i < 3; ++i) c_.output(c_.pick(pool_));
  }

 private:
  Ints extents(Value x) const { return c_.type(x).extents(); }

  /// Scaled so that values stay near unit size.
  Value filter(const Ints& shape, int64_t fan_in) {
    return c_.apply(Op::mul, c_.chance(85) ? c_.weights(shape) : c_.input(shape), 1.5 / std::sqrt(fan_in));
  }

  Value convolve(Value x) {
    const int64_t channels = extents(x)[3];
    WindowAttrs window = c_.chance(30) ? WindowAttrs{} : random_window(c_, extents(x));
    window.groups = c_.pick<int64_t>({1, 1, channels, channels % 2 == 0 ? 2 : 1});
    const int64_t filters = window.groups * (window.groups > 2 ? c_.between(1, 2) : c_.between(1, 20));
    const int64_t depth = channels / window.groups;
    const Value sums = c_.emit(
        Op::conv, {x, filter({filters, window.size[0], window.size[1], depth}, depth * product(window.size))}, window);
    return c_.chance(70) ? c_.apply(Op::add, {sums, c_.weights({filters})}) : sums;
  }

  Value pool(Value x) {
    WindowAttrs window = random_window(c_, extents(x));
    if (window.dilations != Ints{1, 1}) return c_.emit(Op::sum_pool, {x}, window);
    for (int axis = 0; axis < 2; ++axis) window.pad_before[axis] = window.pad_after[axis] = window.size[axis] / 2;
    return c_.emit(c_.pick<Op>({Op::max_pool, Op::avg_pool}), {x}, window);
  }

  Value activate(Value x) {
    if (c_.chance(30)) return c_.clamp(x, -0.25, c_.pick<double>({1, HUGE_VAL}));
    if (c_.chance(20)) return c_.apply(Op::prelu, {x, c_.weights({extents(x)[3]})});
    return c_.apply(c_.pick<Op>({Op::tanh, Op::sigmoid, Op::hard_swish, Op::gelu, Op::elu, Op::abs, Op::neg}), {x});
  }

  Value combine(Value x) {
    Values partners = pool_;
    std::erase_if(partners, [&](Value other) {
      return !std::ranges::equal(extents(other), extents(x), [](int64_t a, int64_t b) { return a == b || a == 1; });
    });
    return c_.apply(c_.pick<Op>({Op::add, Op::add, Op::mul, Op::max, Op::min}), {c_.pick(partners), x});
  }

  Value scale(Value x) {
    Ints shape = extents(x);
    for (int64_t axis = 0; axis < 4; ++axis) shape[axis] = c_.chance(axis == 3 ? 80 : 15) ? shape[axis] : 1;
    Values operands = {x, c_.weights(shape)};
    if (c_.chance(30)) std::swap(operands[0], operands[1]);
    return c_.apply(c_.pick<Op>({Op::add, Op::mul, Op::sub, Op::max}), operands);
  }

  Value view(Value x) {
    const Ints e = extents(x);
    if (c_.chance(30)) return c_.transpose(x, c_.pick<Ints>({{0, 2, 1, 3}, {0, 3, 1, 2}, {1, 0, 2, 3}, {0, 1, 3, 2}}));
    if (c_.chance(40))
      return c_.reshape(
          x, c_.pick<Shape>({{e[0], e[2], e[1], e[3]}, {1, e[0] * e[1], e[3], e[2]}, {e[0], 1, e[1], e[2] * e[3]}}));
    const int64_t axis = c_.between(0, 3);
    const auto step = c_.pick<int64_t>({1, 1, 2, -1});
    const int64_t start = c_.between(0, e[axis] / 2);
    return c_.slice(x, axis, step > 0 ? start : e[axis] - 1 - start, ceil_div(e[axis] - start, std::abs(step)), step);
  }

  Value assemble(Value x) {
    if (c_.chance(50)) {
      PadAttrs pad{Shape(4, 0), Shape(4, 0), c_.pick<double>({0, 0, 0.5})};
      for (const int64_t axis : c_.pick<Ints>({{1, 2}, {3}, {0, 1, 2, 3}})) {
        pad.before[axis] = c_.between(0, 1);
        pad.after[axis] = c_.between(0, 2);
      }
      return c_.emit(Op::pad, {x}, pad);
    }
    const int64_t axis = c_.pick<int64_t>({3, 3, 1, 2});
    Values partners = pool_;
    std::erase_if(partners, [&](Value other) {
      Ints shape = extents(other);
      shape[axis] = extents(x)[axis];
      return shape != extents(x);
    });
    return c_.concat({c_.pick(partners), x, activate(x)}, axis);
  }

  Value reduce(Value x) {
    const Ints axes = c_.pick<Ints>({{3}, {1, 2}, {2}, {0, 1, 3}});
    if (c_.chance(30)) return c_.reduce(Op::softmax, x, axes);
    return c_.apply(Op::add, {x, c_.reduce(c_.pick<Op>({Op::mean, Op::reduce_max, Op::reduce_min}), x, axes)});
  }

  Value multiply(Value x) {
    const Ints e = extents(x);
    if (c_.chance(30))
      return c_.apply(Op::mul, c_.emit(Op::matmul, {x, x}, MatMulAttrs{true}), 1.0 / static_cast<double>(e[3]));
    return c_.emit(Op::matmul, {x, filter({1, c_.chance(30) ? e[1] : 1, e[3], c_.between(1, 20)}, e[3])},
                   MatMulAttrs{});
  }

  Value resample(Value x) {
    if (c_.chance(50)) {
      const ResizeAttrs resize{{c_.between(1, 14), c_.between(1, 14)},
                               static_cast<Coordinates>(c_.between(0, 2)),
                               static_cast<Sampling>(c_.between(0, 2))};
      return c_.emit(Op::resize, {x}, resize);
    }
    const WindowAttrs window{{c_.between(1, 3), c_.between(1, 4)}, {c_.between(1, 2), c_.between(1, 2)}};
    return c_.emit(Op::conv_transpose,
                   {x, filter({c_.between(1, 9), window.size[0], window.size[1], extents(x)[3]}, 2 * extents(x)[3])},
                   window);
  }

  Cases& c_;
  Values pool_;
};

}  // namespace

WindowAttrs random_window(Cases& cases, const Ints& image, int64_t widest) {
  WindowAttrs window;
  for (int axis = 0; axis < 2; ++axis) {
    window.size[axis] = cases.between(1, axis == 0 ? 3 : widest);
    window.strides[axis] = cases.pick<int64_t>({1, 1, 2, 3});
    window.dilations[axis] = cases.pick<int64_t>({1, 1, 1, 2, 4});
    const int64_t span = window_span(window, axis);
    const int64_t before = cases.between(0, span / 2 + 1);
    window.pad_before[axis] = before;
    window.pad_after[axis] = std::max(cases.between(0, span / 2), span - image[axis + 1] - before);
  }
  return window;
}

void add_random_graph(Cases& cases, int steps) { GraphGrower(cases).grow(steps); }

}  // namespace kiln::test
