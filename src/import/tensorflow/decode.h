// From TensorFlow's binary messages to the structs of graph_def.h.
#pragma once

#include "import/tensorflow/graph_def.h"

namespace kiln::tensorflow {

DataType decode_type(int64_t number);
PartialShape decode_shape(const Bytes& message);
GraphDef decode_graph(const Bytes& message);

}  // namespace kiln::tensorflow
