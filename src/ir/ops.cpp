#include "ir/ops.h"

namespace kiln {
namespace {

template <class Attrs>
Attributes make_default() {
  return Attrs{};
}

constexpr OpInfo kOps[] = {
#define KILN_INFO(name, family, operands, domain, attrs) \
  {#name, Family::family, operands, Domain::domain, make_default<attrs>},
    KILN_OPS(KILN_INFO)
#undef KILN_INFO
};

}  // namespace

const OpInfo& info(Op op) { return kOps[static_cast<size_t>(op)]; }

std::optional<Op> parse_op(std::string_view name) {
  for (size_t i = 0; i < std::size(kOps); ++i) {
    if (kOps[i].name == name) return static_cast<Op>(i);
  }
  return std::nullopt;
}

Op combiner_of(Op reduction) {
  switch (reduction) {
    case Op::reduce_sum:
    case Op::sum_pool: return Op::add;
    case Op::reduce_product: return Op::mul;
    case Op::reduce_max:
    case Op::max_pool: return Op::max;
    case Op::reduce_min: return Op::min;
    default: internal_error("not a reduction");
  }
}

double identity_of(Op combiner, DType dtype) {
  switch (combiner) {
    case Op::add: return 0;
    case Op::mul: return 1;
    case Op::max: return lowest_of(dtype);
    case Op::min: return highest_of(dtype);
    default: internal_error("not a combiner");
  }
}

}  // namespace kiln
