#include "import/common/scans.h"

#include "import/common/control_flow.h"
#include "import/common/dimensions.h"
#include "import/common/indexing.h"
#include "import/common/padding.h"

namespace kiln {

Value scan(Builder& b, Value x, int64_t axis, const Combiner& combine, double identity, bool exclusive, bool reverse) {
  const Dim length = b.shape(x).at(axis);
  const auto oriented = [&](Value value) { return reverse ? b.slice(value, axis, length - 1, length, -1) : value; };
  x = oriented(x);
  if (exclusive) x = pad_axis(b, x, axis, 1, -1, identity);

  // Each pass doubles the number of elements that a result covers.
  const RegionBody pass = [&](Builder& r, const Values& carried) {
    const Value partial = carried[0];
    const Value covered = carried[1];
    const Value earlier = r.apply(Op::sub, {positions(r, length, r.rank(partial) - 1 - axis), covered});
    const Value before = r.gather(partial, r.reshape(r.apply(Op::max, earlier, 0), {length}), axis);
    return Values{r.apply(Op::select, {r.apply(Op::less, earlier, 0), partial, combine(r, before, partial)}),
                  r.apply(Op::add, {covered, covered})};
  };
  Values carried = {x, b.scalar(DType::i32, 1)};
  if (length.is_constant()) {
    for (int64_t covered = 1; covered < length.constant(); covered *= 2) carried = pass(b, carried);
    return oriented(carried[0]);
  }
  const RegionBody is_unfinished = [&](Builder& r, const Values& values) {
    return Values{r.apply(Op::less, {values[1], scalar_of(r, length, DType::i32)})};
  };
  return oriented(loop(b, carried, {}, is_unfinished, pass)[0]);
}

}  // namespace kiln
