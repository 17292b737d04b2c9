// Norms, softmax and attention: that they fuse however they are spelled, and that the fused kernels are right.
#include "harness/cases.h"

namespace kiln::test {
namespace {

Value last_axis(Cases& c, Op op, Value x) { return c.emit(op, {x}, AxesAttrs{{c.rank(x) - 1}}); }

Value layer_norm(Cases& c, Value x) {
  const Value centred = c.apply(Op::sub, {x, last_axis(c, Op::mean, x)});
  const Value variance = last_axis(c, Op::mean, c.apply(Op::pow, centred, 2));
  return c.apply(Op::div, {centred, c.apply(Op::sqrt, {c.apply(Op::add, variance, 1e-5)})});
}

Value rms_norm(Cases& c, Value x) {
  const Value root = c.apply(Op::sqrt, {c.apply(Op::add, last_axis(c, Op::mean, c.apply(Op::mul, {x, x})), 1e-6)});
  return c.apply(Op::mul, {x, c.apply(Op::div, {c.scalar(c.dtype(x), 1), root})});
}

/// From and to [batch, tokens, heads * width], as exporters spell it.
Value attention(Cases& c, Value queries, Value keys, Value values, int64_t heads, std::optional<Value> mask = {}) {
  const auto by_head = [&](Value x, const Ints& axes) {
    const Shape& shape = c.shape(x);
    return c.transpose(c.reshape(x, {shape[0], shape[1], heads, floor_div(shape[2], heads)}), axes);
  };
  Value scores = c.emit(Op::matmul, {by_head(queries, {0, 2, 1, 3}), by_head(keys, {0, 2, 3, 1})}, MatMulAttrs{});
  scores = c.apply(Op::div, scores, 3);
  if (mask) scores = c.apply(Op::add, {scores, *mask});
  const Value mixed =
      c.emit(Op::matmul, {last_axis(c, Op::softmax, scores), by_head(values, {0, 2, 1, 3})}, MatMulAttrs{});
  return c.reshape(c.transpose(mixed, {0, 2, 1, 3}), {c.shape(queries)[0], c.shape(queries)[1], c.shape(values)[2]});
}

TEST(Transformers, EachLayerIsOneLaunchAtAnyLength) {
  for (const Dim tokens : {Dim(20), Dim::symbol("n")}) {
    Cases c;
    const auto dense = [&](Value x) {
      return c.apply(Op::add, {c.emit(Op::matmul, {x, c.weights({1, 32, 32})}, MatMulAttrs{}), c.weights({32})});
    };
    const Value x = rms_norm(c, c.open_input({2, tokens, 32}));
    const Value queries = dense(x);
    const Value keys = dense(x);
    const Value mixed = attention(c, queries, keys, dense(x), 2, c.open_input({2, 1, 1, tokens}));
    const Value normed = layer_norm(c, c.apply(Op::add, {c.apply(Op::gelu, {dense(mixed)}), x}));
    c.output(c.apply(Op::add, {c.apply(Op::mul, {normed, c.weights({32})}), c.weights({32})}));
    EXPECT_THAT(c.launches(), testing::MatchesRegex("(map )?rows (contraction ){3}attention contraction (map )?rows"));
  }
}

class FusedRows : public OnEveryMachine {};
KILN_ON_FLOAT_MACHINES(FusedRows);

void add_row_cases(Cases& c, Value x) {
  c.output(last_axis(c, Op::softmax, x), "softmax");
  c.output(last_axis(c, Op::log_softmax, x), "log softmax");
  c.output(layer_norm(c, x), "layer norm");
  c.output(rms_norm(c, c.apply(Op::tanh, {x})), "RMS norm of costly work");
  c.output(c.apply(Op::sqrt, {last_axis(c, Op::reduce_sum, c.apply(Op::mul, {x, x}))}), "one value a row");
}

TEST_P(FusedRows, MatchTheInterpreterAroundEachEdge) {
  Cases c;
  for (const int64_t length : {9, 4 * lanes(), 9 * lanes() + 3}) add_row_cases(c, c.input({2, 3, length}));
  add_row_cases(c, c.transpose(c.input({17, 3}), {1, 0}));
  const Value whole = c.input({3, 21}, DType::i32);
  c.output(c.apply(Op::sub, {whole, last_axis(c, Op::reduce_min, whole)}), "integers");

  // The result takes the place of `gate`, which the last pass has still to read.
  const Value gate = c.emit(Op::matmul, {c.input({4, 3}), c.weights({3, 32})}, MatMulAttrs{});
  c.output(c.reduce(Op::reduce_sum, gate, {0}));
  const Value gated = c.apply(Op::mul, {last_axis(c, Op::softmax, c.input({4, 32})), gate});
  c.output(c.reduce(Op::reduce_sum, gated, {0}), "in place");
  c.expect_compiled_matches(machine());
}

TEST_P(FusedRows, TakeAnyLength) {
  Cases c;
  add_row_cases(c, c.open_input({Dim::symbol("m"), Dim::symbol("n")}));
  c.expect_compiled_matches_at(machine(), {{{"m", 2}, {"n", 5}}, {{"m", 3}, {"n", 133}}, {{"m", 2}, {"n", 0}}});
}

TEST_P(FusedRows, AttentionMatchesInWholeAndPartialBlocks) {
  Cases c;
  for (const int64_t queries : {1, 13, 263, 300}) {
    const Value mask = c.input({1, 1, queries, 19});
    c.output(attention(c, c.input({2, queries, 12}), c.input({2, 19, 12}), c.input({2, 19, 10}), 2, mask));
  }
  const Value x = c.input({1, 11, 8});
  c.output(attention(c, x, x, x, 1), "of one tensor");
  c.expect_compiled_matches(machine());
}

TEST_P(FusedRows, AttentionTakesAnyLength) {
  const Dim batch = Dim::symbol("b");
  const Dim keys = Dim::symbol("k");
  for (const bool bounded : {false, true}) {
    Cases c;
    const Value queries = c.open_input({batch, Dim::symbol("q"), 16});
    const Value memory = c.open_input({batch, keys, 16});
    c.output(attention(c, queries, memory, memory, 2, c.open_input({batch, 1, 1, keys})));
    c.expect_compiled_matches_at(
        machine(), {{{"b", 1}, {"q", 1}, {"k", 3}}, {{"b", 2}, {"q", 130}, {"k", 77}}, {{"b", 1}, {"q", 56}, {"k", 0}}},
        bounded);
  }
}

}  // namespace
}  // namespace kiln::test
