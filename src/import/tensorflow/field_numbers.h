// The numbers of the fields that are read from TensorFlow's messages.
#pragma once

#include <cstdint>

namespace kiln::tensorflow::fields {

// clang-format off
namespace saved_model { enum : uint32_t { meta_graphs = 2 }; }
namespace meta_graph { enum : uint32_t { info = 1, graph = 2, saver = 3, collections = 4, signatures = 5 }; }
namespace meta_info { enum : uint32_t { tags = 4 }; }
namespace saver { enum : uint32_t { restore_op = 3 }; }
namespace collection { enum : uint32_t { node_list = 1 }; }
namespace node_list { enum : uint32_t { value = 1 }; }
namespace signature { enum : uint32_t { inputs = 1, outputs = 2 }; }
namespace tensor_info { enum : uint32_t { name = 1, dtype = 2, shape = 3 }; }

namespace graph { enum : uint32_t { nodes = 1, library = 2, versions = 4 }; }
namespace versions { enum : uint32_t { producer = 1 }; }
namespace node { enum : uint32_t { name = 1, op = 2, inputs = 3, attributes = 5 }; }
namespace library { enum : uint32_t { functions = 1 }; }
namespace function {
enum : uint32_t { signature = 1, nodes = 3, returns = 4, attributes = 5, control_returns = 6, argument_attributes = 7 };
}
namespace argument_attributes { enum : uint32_t { attributes = 1 }; }
namespace op { enum : uint32_t { name = 1, arguments = 2, results = 3 }; }
namespace argument { enum : uint32_t { name = 1, type = 3 }; }
namespace function_name { enum : uint32_t { name = 1 }; }
namespace map { enum : uint32_t { key = 1, value = 2 }; }

/// A list has the same numbers as a single value, but for its functions.
namespace attribute {
enum : uint32_t {
  list = 1, string = 2, integer = 3, real = 4, boolean = 5, type = 6, shape = 7, tensor = 8, listed_function = 9,
  function = 10
};
}
namespace shape { enum : uint32_t { dims = 2, unknown_rank = 3 }; }
namespace dim { enum : uint32_t { size = 1 }; }
namespace tensor {
enum : uint32_t {
  dtype = 1, shape = 2, content = 4, floats = 5, doubles = 6, ints = 7, strings = 8, complex_floats = 9, int64s = 10,
  booleans = 11, complex_doubles = 12, halves = 13, uint32s = 16, uint64s = 17
};
}

namespace bundle_header { enum : uint32_t { shard_count = 1, endianness = 2 }; }
namespace bundle_entry { enum : uint32_t { dtype = 1, shape = 2, shard = 3, offset = 4, size = 5, crc = 6, slices = 7 }; }
namespace slice { enum : uint32_t { extents = 1 }; }
namespace slice_extent { enum : uint32_t { start = 1, length = 2 }; }
// clang-format on

}  // namespace kiln::tensorflow::fields
