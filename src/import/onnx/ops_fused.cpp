// The activations and matrix products that ONNX Runtime's optimisers fuse.
#include <algorithm>

#include "import/common/arithmetic.h"
#include "import/common/contraction.h"
#include "import/common/geometry.h"
#include "import/onnx/families.h"
#include "import/onnx/named_activations.h"

namespace kiln::onnx {
namespace {

template <Op Gelu>
void biased_gelu(Operation& op) {
  op.give(op.apply(Gelu, {op.has_input(1) ? op.apply(Op::add, op.inputs()) : op.input()}));
}

void quick_gelu(Operation& op) {
  const Value gate = op.apply(Op::sigmoid, {op.apply(Op::mul, op.input(), op.attributes.real("alpha", 1.702F))});
  op.give(op.apply(Op::mul, {op.input(), gate}));
}

Value scaled(Operation& op, Value x, std::string_view attribute) {
  const double factor = op.attributes.real(attribute, 1);
  return factor == 1 ? x : op.apply(Op::mul, x, factor);
}

void fused_matmul(Operation& op) {
  const auto factor = [&](size_t index, std::string_view batch_attribute) {
    const Value x = op.input(index);
    require(op.rank(x) > 0, "its factors must have at least one axis");
    Ints order = iota(op.rank(x));
    if (op.attributes.flag(batch_attribute, false) && order.size() > 2)
      std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
    return op.with_rank(op.transpose(x, order), 2);
  };
  const bool has_rows = op.rank(op.input(0)) > 1;
  const bool has_columns = op.rank(op.input(1)) > 1;
  const Value lhs = factor(0, "transBatchA");
  const Value product = matmul(op, lhs, factor(1, "transBatchB"), op.attributes.flag("transA", false) && has_rows,
                               op.attributes.flag("transB", false) || !has_columns);
  Ints dropped;
  if (!has_rows) dropped.push_back(op.rank(product) - 2);
  if (!has_columns) dropped.push_back(op.rank(product) - 1);
  op.give(op.reshape(scaled(op, product, "alpha"), without_axes(op.shape(product), dropped)));
}

void fused_gemm(Operation& op) {
  const Value product = matmul(op, op.ranked(0, 2, "A"), op.ranked(1, 2, "B"), op.attributes.flag("transA", false),
                               op.attributes.flag("transB", false));
  Value sums = scaled(op, product, "alpha");
  if (op.attributes.real("beta", 1) != 0 && op.has_input(2))
    sums = op.apply(Op::add, {sums, scaled(op, op.input(2), "beta")});
  std::vector<double> parameters;
  for (const std::string_view name : {"activation_alpha", "activation_beta", "activation_gamma"}) {
    if (op.attributes.has(name)) parameters.push_back(op.attributes.real(name));
  }
  op.give(fused_activation(op, sums, parameters));
}

constexpr Lowering kLowerings[] = {
    {"BiasGelu", 2, 2, biased_gelu<Op::gelu>, Takes::numbers, kMicrosoft},
    {"FastGelu", 1, 2, biased_gelu<Op::gelu_tanh>, Takes::numbers, kMicrosoft},
    {"FusedGemm", 2, 3, fused_gemm, Takes::numbers, kMicrosoft},
    {"FusedMatMul", 2, 2, fused_matmul, Takes::numbers, kMicrosoft},
    {"Gelu", 1, 1, biased_gelu<Op::gelu>, Takes::numbers, kMicrosoft},
    {"QuickGelu", 1, 1, quick_gelu, Takes::numbers, kMicrosoft},
};

}  // namespace

Lowerings fused_lowerings() { return kLowerings; }

}  // namespace kiln::onnx
