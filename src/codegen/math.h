// Float functions as straight-line vector code, good to a few units in the last place. Infinities and NaN
// give what the C library gives. docs/numerics.md states the bounds that the tests hold them to.
#pragma once

#include "codegen/emitter.h"

namespace kiln::codegen {

/// `op` is floor, ceil or round.
Val round_to_integer(Op op, Val x);

Val exp(Val x);
Val log(Val x);
Val pow(Val x, Val y);
Val sin(Val x);
Val cos(Val x);
Val tanh(Val x);
Val sigmoid(Val x);
Val erf(Val x);

}  // namespace kiln::codegen
