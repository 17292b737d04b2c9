// float64 functions as straight-line vector code. They use plain series: accuracy matters here, and speed hardly.
#pragma once

#include "codegen/emitter.h"

namespace kiln::codegen::float64 {

Val exp(Val x);
Val log(Val x);
/// sin(x + offset * pi), for an offset of 0 or 1/2.
Val shifted_sine(Val x, double offset);
Val tanh(Val x);
Val erf(Val x);

}  // namespace kiln::codegen::float64
