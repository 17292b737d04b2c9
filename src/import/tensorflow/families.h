// The files that the table of operators is made of, and what several of them share.
#pragma once

#include "import/tensorflow/lowerings.h"

namespace kiln::tensorflow {

Lowerings activation_lowerings();
Lowerings arithmetic_lowerings();
Lowerings audio_lowerings();
Lowerings block_lowerings();
Lowerings colour_lowerings();
Lowerings complex_lowerings();
Lowerings convolution_lowerings();
Lowerings detection_lowerings();
Lowerings fake_quantization_lowerings();
Lowerings image_lowerings();
Lowerings indexing_lowerings();
Lowerings logic_lowerings();
Lowerings matrix_lowerings();
Lowerings movement_lowerings();
Lowerings normalization_lowerings();
Lowerings pool_lowerings();
Lowerings recurrent_lowerings();
Lowerings reduction_lowerings();
Lowerings scatter_lowerings();
Lowerings selection_lowerings();
Lowerings shape_lowerings();
Lowerings sparse_lowerings();

template <Op Kind>
void elementwise(Operation& op) {
  op.give(op.apply(Kind, op.inputs()));
}

template <Value (*Lower)(Builder&, Value)>
void unary(Operation& op) {
  op.give(Lower(op, op.input()));
}

template <Value (*Lower)(Builder&, Value, Value)>
void binary(Operation& op) {
  op.give(Lower(op, op.input(0), op.input(1)));
}

}  // namespace kiln::tensorflow
