#include "support/text.h"
#include "tosa/validate/rules.h"

namespace kiln::tosa {
namespace {

bool is_known(Element element) { return element >= Element::boolean && element <= Element::fp8e5m2; }

/// For the integers that are stored in a wider type.
void check_width(const TensorInfo& tensor, int bits) {
  const int64_t half = int64_t{1} << (bits - 1);
  for (int64_t i = 0, count = tensor.data->size(); i < count; ++i) {
    const int64_t value = tensor.data->integer(i);
    require(value >= -half && value < half, "has the value {}, which is not an int{}", value, bits);
  }
}

class Definitions {
 public:
  explicit Definitions(const Block& block) : block_(block), defined_(block.tensors.size()) {}

  void define(TensorId id, bool is_constant) {
    check_index(id);
    if (defined_[id]) fail("defines {} a second time", describe(id));
    defined_[id] = true;
    if (is_constant && !block_.tensors[id].data) fail("has no values for {}", describe(id));
    if (!is_constant && block_.tensors[id].data) fail("defines {}, which holds a constant's values", describe(id));
  }

  void read(TensorId id) const {
    check_index(id);
    if (!defined_[id]) fail("uses {} before anything defines it", describe(id));
  }

 private:
  void check_index(TensorId id) const {
    require(id >= 0 && id < std::ssize(defined_), "refers to tensor {}, and the block has {}", id, defined_.size());
  }

  std::string describe(TensorId id) const {
    const std::string& name = block_.tensors[id].name;
    return name.empty() ? fmt::format("tensor {}", id) : "the tensor " + quote(name);
  }

  const Block& block_;
  std::vector<bool> defined_;
};

}  // namespace

std::optional<Malformation> find_malformation(const Block& block) {
  const Operator* culprit = nullptr;
  try {
    for (const TensorInfo& tensor : block.tensors) require(is_known(tensor.element), "has a tensor of an unknown type");
    Definitions definitions(block);
    for (const TensorId id : block.inputs) definitions.define(id, false);
    for (const Operator& op : block.operators) {
      culprit = nullptr;
      require(op.opcode <= Opcode::const_shape, "has an unknown operator");
      culprit = &op;
      require(is_known(op.attributes.acc_type), "has an unknown acc_type");
      for (const TensorId id : op.inputs) definitions.read(id);
      for (const TensorId id : op.outputs)
        definitions.define(id, op.opcode == Opcode::constant || op.opcode == Opcode::const_shape);
    }
    culprit = nullptr;
    for (const TensorId id : block.outputs) definitions.read(id);
    for (const TensorIds* ports : {&block.inputs, &block.outputs}) {
      for (const TensorId id : *ports)
        require(block.tensors[id].element != Element::shape, "has a shape among its inputs and outputs");
    }
  } catch (const Error& error) {
    if (culprit == nullptr) return Malformation{{}, fmt::format("a block {}", error.what())};
    return Malformation{culprit->provenance, fmt::format("{} {}", name_of(culprit->opcode), error.what())};
  }
  return std::nullopt;
}

void check_tensor(const TensorInfo& tensor) {
  require(is_known(tensor.element), "has an unknown type");
  if (tensor.element == Element::shape) {
    require(tensor.shape.size() == 1 && tensor.data, "has a shape that is not a constant list");
  } else {
    for (const int64_t extent : tensor.shape) {
      if (extent < 1) fail("has the tensor {}, and every extent must be at least 1", to_string(tensor));
    }
  }
  if (tensor.data && (tensor.data->dtype() != storage_of(tensor.element) || tensor.data->extents() != tensor.shape))
    fail("has values of {} for {}", kiln::to_string(tensor.data->type()), to_string(tensor));
  bytes_of(tensor);
  if (tensor.data && tensor.element == Element::int4) check_width(tensor, 4);
  if (tensor.data && tensor.element == Element::int48) check_width(tensor, 48);
}

int64_t bytes_of(const TensorInfo& tensor) {
  int64_t bytes = tensor.element == Element::int48 ? 6 : size_of(storage_of(tensor.element));
  for (const int64_t extent : tensor.shape) {
    if (__builtin_mul_overflow(bytes, extent, &bytes))
      fail("has the tensor {}, whose size overflows 64 bits", to_string(tensor));
  }
  return bytes;
}

}  // namespace kiln::tosa
