#include <algorithm>
#include <map>
#include <set>

#include "support/text.h"
#include "tosa/flatbuffer.h"
#include "tosa/flatbuffer/encoding.h"
#include "tosa_schema_generated.h"

namespace kiln::tosa {
namespace {

using flatbuffers::Offset;
using Name = Offset<flatbuffers::String>;

/// Leaves room for the tables that follow the last constant.
constexpr size_t kMostBytes = FLATBUFFERS_MAX_BUFFER_SIZE - (size_t{1} << 26);

int32_t narrowed(int64_t value) {
  if (!std::in_range<int32_t>(value)) unsupported("a .tosa file cannot hold the size {}; use smaller tensors", value);
  return static_cast<int32_t>(value);
}

/// Of the slots that hold a 32-bit number.
int32_t number_in(Slot slot, const Attributes& attributes) {
  switch (slot) {
    case Slot::axis: return narrowed(attributes.axis);
    case Slot::nan_mode: return static_cast<int32_t>(attributes.nan_mode);
    case Slot::acc_type: return static_cast<int32_t>(attributes.acc_type);
    case Slot::mode: return static_cast<int32_t>(attributes.mode);
    default: return static_cast<int32_t>(attributes.rounding_mode);
  }
}

class Writer {
 public:
  explicit Writer(const Graph& graph) : graph_(graph) {}

  Bytes write() {
    add_region(graph_.main, "main");
    const auto version = wire::CreateVersion(builder_, 1, 0, 0, false);
    wire::FinishGraphBuffer(builder_, wire::CreateGraph(builder_, version, builder_.CreateVector(regions_)));
    const auto file = std::make_shared<flatbuffers::DetachedBuffer>(builder_.Release());
    return {file, std::as_bytes(std::span(file->data(), file->size()))};
  }

 private:
  /// No two tensors of a file share a name, even in different regions.
  Name claim(const std::string& wanted) {
    const std::string stem = wanted.empty() ? "tensor" : printable(wanted);
    std::string name = stem;
    while (!taken_.insert(name).second) name = fmt::format("{}_{}", stem, ++copies_[stem] + 1);
    return builder_.CreateString(name);
  }

  /// Inputs and outputs have the first choice.
  std::vector<Name> name_tensors(const Block& block) {
    std::vector<Name> names(block.tensors.size());
    const auto name = [&](size_t id) {
      if (names.at(id).IsNull()) names[id] = claim(block.tensors[id].name);
    };
    std::ranges::for_each(block.inputs, name);
    std::ranges::for_each(block.outputs, name);
    for (size_t id = 0; id < names.size(); ++id) name(id);
    return names;
  }

  static std::vector<Name> names_of(const TensorIds& ids, const std::vector<Name>& names) {
    std::vector<Name> result;
    for (const TensorId id : ids) result.push_back(names.at(id));
    return result;
  }

  Offset<flatbuffers::Vector<int32_t>> add_list(const Ints& values) {
    std::vector<int32_t> narrow(values.size());
    std::ranges::transform(values, narrow.begin(), narrowed);
    return builder_.CreateVector(narrow);
  }

  Offset<flatbuffers::Vector<uint8_t>> add_bytes(const Bytes& bytes) {
    if (builder_.GetSize() + bytes.size() > kMostBytes) {
      unsupported(
          "the constants do not fit in a .tosa file of 2 GB; export the model in parts with --inputs and --outputs");
    }
    builder_.ForceVectorAlignment(bytes.size(), 1, 8);
    return builder_.CreateVector(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
  }

  Offset<flatbuffers::Vector<uint8_t>> add_data(const TensorInfo& tensor) {
    return add_bytes(tensor.data ? pack(tensor.element, *tensor.data) : Bytes());
  }

  Offset<wire::Tensor> add_tensor(const TensorInfo& tensor, Name name, bool is_variable) {
    const auto shape = add_list(tensor.shape);
    const auto data = add_data(tensor);
    const Name variable_name = is_variable ? name : builder_.CreateSharedString("");
    return wire::CreateTensor(builder_, name, shape, static_cast<uint32_t>(tensor.element), data, is_variable, false,
                              variable_name);
  }

  /// Null for a slot that holds its value in place.
  Offset<void> add_outside_table(Slot slot, const Operator& op, const Block& block) {
    const Attributes& attributes = op.attributes;
    if (const auto list = list_in(slot)) return add_list(attributes.*list).Union();
    switch (slot) {
      case Slot::min_val:
      case Slot::max_val: {
        const double bound = slot == Slot::min_val ? attributes.min_val : attributes.max_val;
        return add_bytes(pack_number(block.tensors.at(op.inputs.at(0)).element, bound)).Union();
      }
      case Slot::name: return builder_.CreateString(attributes.name).Union();
      case Slot::domain: return builder_.CreateString(attributes.domain).Union();
      case Slot::implementation:
        return add_bytes(Bytes::copy_of(attributes.implementation.data(), attributes.implementation.size())).Union();
      case Slot::first_region:
      case Slot::second_region:
        return add_region(op.regions.at(slot == Slot::first_region ? 0 : 1), fmt::format("region_{}", regions_.size()))
            .Union();
      default: return {};
    }
  }

  Offset<wire::Opaque> add_attributes(const Operator& op, const Block& block) {
    const std::vector<Slot> slots = slots_of(op.opcode);
    std::vector<Offset<void>> outside;
    for (const Slot slot : slots) outside.push_back(add_outside_table(slot, op, block));
    const flatbuffers::uoffset_t start = builder_.StartTable();
    for (size_t i = 0; i < slots.size(); ++i) {
      const auto field = flatbuffers::FieldIndexToOffset(static_cast<flatbuffers::voffset_t>(i));
      if (!outside[i].IsNull()) {
        builder_.AddOffset(field, outside[i]);
      } else if (const auto flag = flag_in(slots[i])) {
        builder_.AddElement<uint8_t>(field, op.attributes.*flag ? 1 : 0, 0);
      } else {
        builder_.AddElement<int32_t>(field, number_in(slots[i], op.attributes), 0);
      }
    }
    return builder_.EndTable(start);
  }

  /// A variable is a tensor of each block that uses it, which IDENTITY copies from or to.
  Offset<wire::Operator> add_operator(const Operator& op, const Block& block, const std::vector<Name>& names) {
    require(op.opcode != Opcode::stand_in, "the model is not TOSA; `kiln check` says why");
    std::vector<Name> inputs = names_of(op.inputs, names);
    std::vector<Name> outputs = names_of(op.outputs, names);
    if (op.opcode == Opcode::variable_read) inputs.push_back(variables_.at(op.attributes.name));
    if (op.opcode == Opcode::variable_write) outputs.push_back(variables_.at(op.attributes.name));
    const auto attributes = add_attributes(op, block);
    const auto input_list = builder_.CreateVector(inputs);
    const auto output_list = builder_.CreateVector(outputs);
    return wire::CreateOperator(builder_, static_cast<uint32_t>(uses_variable(op) ? Opcode::identity : op.opcode),
                                static_cast<uint8_t>(op.opcode), attributes, input_list, output_list);
  }

  static bool uses_variable(const Operator& op) {
    return op.opcode == Opcode::variable_read || op.opcode == Opcode::variable_write;
  }

  std::vector<Offset<wire::Tensor>> add_variables(const Block& block) {
    const bool is_main = &block == &graph_.main;
    std::set<std::string> used;
    for (const Operator& op : block.operators) {
      if (uses_variable(op)) used.insert(op.attributes.name);
    }
    std::vector<Offset<wire::Tensor>> tensors;
    for (const TensorInfo& variable : graph_.variables) {
      if (is_main) variables_[variable.name] = claim(variable.name);
      if (is_main || used.contains(variable.name))
        tensors.push_back(add_tensor(variable, variables_[variable.name], true));
    }
    return tensors;
  }

  Name add_region(const Block& block, const std::string& region_name) {
    const size_t place = regions_.size();
    regions_.emplace_back();
    const Name name = builder_.CreateString(region_name);
    const std::vector<Name> names = name_tensors(block);
    std::vector<Offset<wire::Tensor>> tensors = add_variables(block);
    std::vector<Offset<wire::Shape>> shapes;
    for (size_t id = 0; id < names.size(); ++id) {
      const TensorInfo& tensor = block.tensors[id];
      if (tensor.element == Element::shape) {
        shapes.push_back(wire::CreateShape(builder_, names[id], narrowed(product(tensor.shape)), add_data(tensor)));
      } else {
        tensors.push_back(add_tensor(tensor, names[id], false));
      }
    }
    std::vector<Offset<wire::Operator>> operators;
    for (const Operator& op : block.operators) operators.push_back(add_operator(op, block, names));

    // One at a time, since the order in which a call's arguments are evaluated would show in the bytes.
    const auto operator_list = builder_.CreateVector(operators);
    const auto tensor_list = builder_.CreateVector(tensors);
    const auto inputs = builder_.CreateVector(names_of(block.inputs, names));
    const auto outputs = builder_.CreateVector(names_of(block.outputs, names));
    const auto shape_list = builder_.CreateVector(shapes);
    const auto stored = wire::CreateBlock(builder_, name, operator_list, tensor_list, inputs, outputs, shape_list);
    regions_[place] = wire::CreateRegion(builder_, name, builder_.CreateVector(&stored, 1));
    return name;
  }

  const Graph& graph_;
  flatbuffers::FlatBufferBuilder builder_;
  std::vector<Offset<wire::Region>> regions_;
  std::set<std::string> taken_;
  std::map<std::string, int> copies_;
  std::map<std::string, Name> variables_;
};

}  // namespace

Bytes write_flatbuffer(const Graph& graph) { return Writer(graph).write(); }

}  // namespace kiln::tosa
