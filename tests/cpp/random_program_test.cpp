// Seeded random programs that move integers through branches, loops and changing shapes. They look for values that
// are overwritten, or lose their memory, too early.
#include <gtest/gtest.h>

#include "harness/cases.h"
#include "import/common/control_flow.h"
#include "import/common/dimensions.h"

namespace kiln::test {
namespace {

/// Adds steps to a pool of int32 matrices. The same seed gives the same steps, as a region's body must.
class ProgramGrower {
 public:
  ProgramGrower(Builder& b, Values pool, uint32_t seed, int depth)
      : b_(b), pool_(std::move(pool)), random_(seed), depth_(depth) {}

  Values grow(int steps, size_t results) {
    using Step = Value (ProgramGrower::*)(Value);
    const std::vector<Step> kinds = {&ProgramGrower::compute, &ProgramGrower::compute, &ProgramGrower::view,
                                     &ProgramGrower::update,  &ProgramGrower::extend,  &ProgramGrower::shorten,
                                     &ProgramGrower::choose,  &ProgramGrower::repeat};
    for (int i = 0; i < steps; ++i) pool_.push_back((this->*kinds[below(kinds.size() - (depth_ < 2 ? 0 : 2))])(any()));
    return some(results);
  }

 private:
  uint32_t below(size_t count) { return static_cast<uint32_t>(random_() % count); }
  Value any() { return below(2) == 0 ? pool_.back() : pool_[below(pool_.size())]; }
  Values some(size_t count) {
    Values values(count);
    for (Value& value : values) value = any();
    return values;
  }
  Value total(Value x) { return b_.reduce(Op::reduce_sum, x, {0, 1}); }

  Value compute(Value x) {
    const Value other = any();
    return b_.apply(Op::sub, {b_.apply(Op::mul, x, 3), b_.shape(other) == b_.shape(x) ? other : total(other)});
  }

  Value view(Value x) {
    const Shape shape = b_.shape(x);
    switch (below(4)) {
      case 0: return b_.transpose(x, {1, 0});
      case 1: return b_.reshape(x, {shape[1], shape[0]});
      case 2: return b_.slice(x, 0, shape[0] - 1, shape[0], -1);
      default: return b_.slice(x, 0, min(shape[0], 1), shape[0] - min(shape[0], 1));
    }
  }

  Value rows_like(Value x, Dim count) { return b_.broadcast(total(any()), {count, b_.shape(x)[1]}); }

  Value update(Value x) {
    const Dim count = min(b_.shape(x)[0], 1);
    const Value rows = below(3) == 0 ? b_.slice(x, 0, b_.shape(x)[0] - count, count) : rows_like(x, count);
    return b_.emit(Op::scatter, {x, b_.filled(DType::i32, {count}, 0), rows}, ScatterAttrs{Update::add});
  }

  Value extend(Value x) {
    if (below(3) == 0) return b_.emit(Op::pad, {x}, PadAttrs{{below(2), 0}, {1, below(2)}, 5});
    const Value row = rows_like(x, 1);
    return below(3) == 0 ? b_.concat({row, x}, 0) : b_.concat({x, row}, 0);
  }

  Value shorten(Value x) {
    const Value wanted = b_.apply(Op::bit_and, total(any()), 7);
    const Dim rows = b_.shape(x)[0];
    return b_.slice(x, 0, 0, to_count(b_, b_.apply(Op::min, {wanted, scalar_of(b_, rows, DType::i32)}), rows));
  }

  RegionBody region(size_t results) {
    return [seed = below(1U << 30U), depth = depth_, results](Builder& inner, const Values& values) {
      return ProgramGrower(inner, values, seed, depth + 1).grow(static_cast<int>(seed % 5), results);
    };
  }

  Value keep(const Values& results) {
    pool_.insert(pool_.end(), results.begin() + 1, results.end());
    return results[0];
  }

  Value choose(Value x) {
    const Value condition = b_.cast(b_.apply(Op::bit_and, total(x), 2), DType::boolean);
    const Values arguments = some(3);
    const RegionBody if_true = region(2);
    return keep(branch(b_, condition, arguments, if_true, region(2)));
  }

  Value repeat(Value x) {
    const Values carried = {b_.apply(Op::bit_and, total(any()), 3), x, any(), any()};
    const Values fixed = some(1);
    const Values results = loop(
        b_, carried, fixed,
        [](Builder& inner, const Values& values) { return Values{inner.cast(values[0], DType::boolean)}; },
        [body = region(3)](Builder& inner, const Values& values) {
          Values next = body(inner, {values.begin() + 1, values.end()});
          next.insert(next.begin(), inner.apply(Op::sub, values[0], 1));
          return next;
        });
    return keep({results.begin() + 1, results.end()});
  }

  Builder& b_;
  Values pool_;
  std::mt19937 random_;
  int depth_;
};

TEST(RandomPrograms, CompiledMatchesInterpreted) {
  for (uint32_t seed = 0; seed < (full_sweeps() ? 300 : 15); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Cases c(seed);
    const Values inputs = {c.input({3, 4}, DType::i32), c.open_input({Dim::symbol("n"), 4}, DType::i32),
                           c.open_input({Dim::symbol("n"), Dim::symbol("m")}, DType::i32)};
    for (const Value result : ProgramGrower(c, inputs, seed, 0).grow(10, 4)) c.output(result);
    std::vector<DimBindings> sizes;
    for (int i = 0; i < 8; ++i) sizes.push_back({{"n", c.between(0, 3) * c.between(1, 4)}, {"m", c.between(0, 11)}});
    c.expect_compiled_matches_at(machines()[1], sizes, seed % 2 == 0);
  }
}

}  // namespace
}  // namespace kiln::test
