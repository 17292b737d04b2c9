// The numbers of the fields that are read from ONNX's messages.
#pragma once

#include <cstdint>

namespace kiln::onnx::fields {

// clang-format off
namespace model { enum : uint32_t { graph = 7, opsets = 8, functions = 25 }; }
namespace opset { enum : uint32_t { domain = 1, version = 2 }; }
namespace function {
enum : uint32_t {
  name = 1, inputs = 4, outputs = 5, attributes = 6, nodes = 7, opsets = 9, domain = 10, defaults = 11, value_info = 12,
  overload = 13
};
}
namespace graph {
enum : uint32_t { nodes = 1, initializers = 5, inputs = 11, outputs = 12, value_info = 13, sparse_initializers = 15 };
}
namespace node { enum : uint32_t { inputs = 1, outputs = 2, name = 3, op = 4, attributes = 5, domain = 7, overload = 8 }; }
namespace attribute {
enum : uint32_t {
  name = 1, real = 2, integer = 3, text = 4, tensor = 5, graph = 6, reals = 7, integers = 8, texts = 9, type = 14,
  kind = 20, reference = 21, sparse_tensor = 22
};
}
namespace value_info { enum : uint32_t { name = 1, type = 2 }; }
namespace type { enum : uint32_t { tensor = 1, sequence = 4, optional = 9 }; }
namespace container { enum : uint32_t { element = 1 }; }
namespace tensor_type { enum : uint32_t { element_type = 1, shape = 2 }; }
namespace shape { enum : uint32_t { axes = 1 }; }
namespace axis { enum : uint32_t { extent = 1, name = 2 }; }
namespace tensor {
enum : uint32_t {
  dims = 1, element_type = 2, segment = 3, floats = 4, int32s = 5, int64s = 7, name = 8, raw = 9, doubles = 10,
  uint64s = 11, external = 13, location = 14
};
}
namespace sparse_tensor { enum : uint32_t { values = 1, indices = 2, dims = 3 }; }
// clang-format on

}  // namespace kiln::onnx::fields
