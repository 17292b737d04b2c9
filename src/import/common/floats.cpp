#include "import/common/floats.h"

#include "import/common/dimensions.h"

namespace kiln {

Value real_of(Builder& b, Dim dim, DType dtype) { return b.cast(scalar_of(b, dim, DType::i64), dtype); }

Value widened(Builder& b, Value x) {
  return b.dtype(x) == DType::f16 || b.dtype(x) == DType::bf16 ? b.cast(x, DType::f32) : x;
}

Value in_floats(Builder& b, Value x, const std::function<Value(Value)>& function) {
  const DType dtype = b.dtype(x);
  const Value result = function(b.cast(x, dtype == DType::f32 || size_of(dtype) < 4 ? DType::f32 : DType::f64));
  return b.cast(is_float(dtype) ? result : b.apply(Op::round, {result}), dtype);
}

}  // namespace kiln
