#include "import/common/tables.h"

#include <algorithm>
#include <cmath>

#include "import/common/constants.h"

namespace kiln {
namespace {

constexpr int64_t kEntries = 256;

Tensor entries_of(DType from, DType to, const std::function<double(int64_t)>& function) {
  std::vector<double> entries(kEntries);
  for (int64_t i = 0; i < kEntries; ++i) {
    const double entry = function(static_cast<int64_t>(lowest_of(from)) + i);
    entries[i] = std::isnan(entry) ? 0 : std::clamp(entry, lowest_of(to), highest_of(to));
  }
  return Tensor::of_reals(to, {kEntries}, entries);
}

}  // namespace

Value tabulate(Builder& b, Value x, DType to, const std::function<double(int64_t)>& function) {
  return b.emit(Op::table, {x}, TableAttrs{entries_of(b.dtype(x), to, function)});
}

Value tabulate(Builder& b, Value x, const std::function<Value(Builder&, Value)>& compute) {
  Graph graph;
  Builder scratch(graph);
  const Tensor arguments = entries_of(b.dtype(x), b.dtype(x), [](int64_t value) { return static_cast<double>(value); });
  std::optional<Tensor> entries = evaluate_constant(graph, compute(scratch, scratch.constant(arguments)));
  if (!entries) internal_error("a table depends on more than its argument");
  return b.emit(Op::table, {x}, TableAttrs{*std::move(entries)});
}

Neighbours neighbours(Builder& b, const Ints& entries, Value index) {
  const Value list = b.constant(Tensor::of_integers(DType::i32, {std::ssize(entries)}, entries));
  return {b.gather(list, index, 0), b.gather(list, b.apply(Op::add, index, 1), 0)};
}

}  // namespace kiln
