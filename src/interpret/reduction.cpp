#include "interpret/primitives.h"
#include "interpret/windows.h"

namespace kiln {
namespace {

/// Folds elements of one tensor with a reduction's or a pool's operator.
class Fold {
 public:
  Fold(Op op, const Tensor& input) : combiner_(combiner_of(op)), input_(input) {
    const Tensor identity = Tensor::filled(input.dtype(), {}, identity_of(combiner_, input.dtype()));
    real_ = identity.real(0);
    integer_ = identity.integer(0);
  }

  void include(int64_t index) {
    if (is_float(input_.dtype())) {
      real_ = real_binary(combiner_, real_, input_.real(index));
    } else {
      integer_ = integer_binary(combiner_, input_.dtype(), integer_, input_.integer(index));
    }
  }

  void write(TensorBuffer& output, int64_t index) const {
    if (is_float(input_.dtype())) {
      output.set_real(index, real_);
    } else {
      output.set_integer(index, integer_);
    }
  }

 private:
  Op combiner_;
  const Tensor& input_;
  double real_;
  int64_t integer_;
};

}  // namespace

Tensor evaluate_pool(const Node& node, const Tensor& image, const Type& result) {
  const Fold empty(node.op, image);
  TensorBuffer output(result.dtype, result.extents());
  int64_t out = 0;
  for_each_index(output.extents(), [&](const Ints& index) {
    Fold fold = empty;
    for_each_tap(node, image.extents(), index,
                 [&](int64_t /*tap*/, int64_t pixel) { fold.include(pixel * image.extents()[3] + index[3]); });
    fold.write(output, out++);
  });
  return std::move(output).finish();
}

Tensor evaluate_reduction(const Node& node, const Tensor& input, const Type& result) {
  TensorBuffer output(result.dtype, result.extents());
  std::vector<Fold> folds(output.size(), Fold(node.op, input));
  const Ints strides = broadcast_strides(output.extents());
  int64_t in = 0;
  for_each_index(input.extents(), [&](const Ints& index) { folds[dot(index, strides)].include(in++); });
  for (int64_t out = 0; out < std::ssize(folds); ++out) folds[out].write(output, out);
  return std::move(output).finish();
}

}  // namespace kiln
