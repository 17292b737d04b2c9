#include <algorithm>
#include <map>
#include <unordered_map>

#include "ir/limits.h"
#include "support/text.h"
#include "tosa/flatbuffer.h"
#include "tosa/flatbuffer/attribute_table.h"
#include "tosa/flatbuffer/encoding.h"
#include "tosa/flatbuffer/order.h"
#include "tosa/unused_tensors.h"
#include "tosa_schema_generated.h"

namespace kiln::tosa {
namespace {

using Names = flatbuffers::Vector<flatbuffers::Offset<flatbuffers::String>>;

constexpr int kDeepestNesting = 32;
constexpr std::string_view kExportAgain = "export the graph for TOSA 1.0";

std::string_view text_of(const flatbuffers::String* text) {
  return text != nullptr ? std::string_view(text->c_str(), text->size()) : std::string_view();
}

/// A list that is left out is empty.
template <class T>
void for_each(const flatbuffers::Vector<T>* list, const auto& visit) {
  if (list == nullptr) return;
  for (const auto item : *list) visit(item);
}

/// A block as it is being read.
struct Scope {
  Block block{};
  std::unordered_map<std::string_view, TensorId> tensors{};
  /// Graph::variables, by the name that the block has for each.
  std::unordered_map<std::string_view, size_t> variables{};

  TensorId add(TensorInfo tensor) {
    block.tensors.push_back(std::move(tensor));
    return static_cast<TensorId>(block.tensors.size() - 1);
  }

  TensorId find(std::string_view name) const {
    const auto found = tensors.find(name);
    if (found == tensors.end()) fail("there is no tensor {}", quote(name));
    return found->second;
  }
};

class Reader {
 public:
  explicit Reader(const Bytes& file) : file_(file), budget_(file.size()) {}

  Graph read(const wire::Graph& stored) {
    // An operator names a region, or in early files a block.
    for_each(stored.regions(), [&](const wire::Region* region) {
      if (region->blocks() != nullptr && region->blocks()->size() > 0) {
        blocks_.emplace(text_of(region->name()), region->blocks()->Get(0));
      }
    });
    for_each(stored.regions(), [&](const wire::Region* region) {
      for_each(region->blocks(), [&](const wire::Block* block) { blocks_.emplace(text_of(block->name()), block); });
    });
    graph_.main = read_block("main", 0);
    return std::move(graph_);
  }

 private:
  Bytes bytes_of(const flatbuffers::Vector<uint8_t>* data) const {
    return data != nullptr ? file_.slice(position_of(data->data()), data->size()) : Bytes();
  }

  size_t position_of(const void* part) const {
    return part != nullptr ? static_cast<const std::byte*>(part) - file_.data() : 0;
  }

  TensorInfo read_tensor(const wire::Tensor& stored) {
    require(stored.element() != 0, "it has no type");
    if (stored.element() > static_cast<uint32_t>(Element::fp8e5m2) || stored.scale_element() != 0) {
      unsupported("its type is from a version after 1.0, as int64 and block-scaled types are; {}", kExportAgain);
    }
    if (stored.is_unranked()) unsupported("it has no rank; run MLIR's tosa-infer-shapes pass on the graph first");
    TensorInfo tensor{static_cast<Element>(stored.element()), {}};
    for_each(stored.shape(), [&](int32_t extent) { tensor.shape.push_back(extent); });
    budget_.spend(tensor.shape.size() * sizeof(int64_t));
    Bytes data = bytes_of(stored.data());
    if (stored.data_offset() > 1) {
      require(file_.contains(stored.data_offset(), stored.data_size()), "its data lies outside the file");
      data = file_.slice(stored.data_offset(), stored.data_size());
    }
    if (data.size() > 0 || (tensor.element == Element::shape && tensor.shape == Ints{0})) {
      require(std::ranges::all_of(tensor.shape, [](int64_t extent) { return extent >= 0; }),
              "it has data, but its shape is {}", kiln::to_string(tensor.shape));
      tensor.data = unpack(tensor.element, tensor.shape, data);
      if (tensor.data->bytes().data() != data.data()) budget_.spend(tensor.data->bytes().size());
    }
    return tensor;
  }

  TensorInfo read_shape(const wire::Shape& stored) const {
    TensorInfo shape{Element::shape, {stored.length()}};
    const Bytes data = bytes_of(stored.data());
    if (data.size() > 0 || stored.length() == 0) shape.data = unpack(shape.element, shape.shape, data);
    return shape;
  }

  /// Each block that uses a variable declares it again.
  size_t declare_variable(TensorInfo variable) {
    const auto [entry, is_new] = variables_.try_emplace(variable.name, graph_.variables.size());
    if (is_new) graph_.variables.push_back(variable);
    TensorInfo& first = graph_.variables[entry->second];
    require(first.element == variable.element && first.shape == variable.shape, "the variable is both {} and {}",
            to_string(first), to_string(variable));
    if (!first.data) first.data = std::move(variable.data);
    return entry->second;
  }

  void declare(Scope& scope, std::string_view name, const auto& read, const wire::Tensor* variable = nullptr) {
    in_context([&] { return "tensor " + quote(name); },
               [&] {
                 require(!scope.tensors.contains(name) && !scope.variables.contains(name), "it is declared twice");
                 TensorInfo tensor = read();
                 const std::string_view own_name = variable != nullptr ? text_of(variable->variable_name()) : "";
                 tensor.name = own_name.empty() ? name : own_name;
                 budget_.spend(sizeof(TensorInfo) + name.size() + own_name.size());
                 if (variable != nullptr) {
                   scope.variables.emplace(name, declare_variable(std::move(tensor)));
                 } else {
                   scope.tensors.emplace(name, scope.add(std::move(tensor)));
                 }
               });
  }

  /// The file's operators name a variable like any tensor. Here it is read or written through a new tensor, by an
  /// operator that is added to `accesses`.
  TensorIds read_operands(Scope& scope, const Names* names, Opcode access, std::vector<Operator>& accesses) {
    TensorIds ids;
    for_each(names, [&](const flatbuffers::String* name) {
      budget_.spend(sizeof(TensorId) + name->size());
      const auto found = scope.variables.find(text_of(name));
      if (found == scope.variables.end()) return ids.push_back(scope.find(text_of(name)));
      const TensorInfo& variable = graph_.variables[found->second];
      budget_.spend(sizeof(Operator) + variable.name.size() + variable.shape.size() * sizeof(int64_t));
      ids.push_back(scope.add({variable.element, variable.shape, {}, name->str()}));
      Operator& op = accesses.emplace_back(Operator{access, {}, {}, {.name = variable.name}});
      (access == Opcode::variable_read ? op.outputs : op.inputs) = {ids.back()};
    });
    return ids;
  }

  void read_attributes(const wire::Operator& stored, const Block& block, Operator& op, int depth) {
    require(stored.opcode() != 0, "it has no opcode");
    if (op.opcode == Opcode::stand_in) unsupported("it is operator {}, which TOSA 1.0 lacks", stored.opcode());
    const auto kind = static_cast<Opcode>(stored.attributes_kind());
    const bool is_access =
        op.opcode == Opcode::identity && (kind == Opcode::variable_read || kind == Opcode::variable_write);
    require(kind == op.opcode || is_access || stored.attributes_kind() == 0, "its attributes are another operator's");
    const Element element = op.inputs.empty() ? Element::fp32 : block.tensors[op.inputs[0]].element;
    AttributeTable table = read_attribute_table(file_, position_of(stored.attributes()), op.opcode, element);
    op.attributes = std::move(table.attributes);
    budget_.spend(op.attributes.name.size() + op.attributes.domain.size() + op.attributes.implementation.size());
    for (const std::string& name : table.region_names) {
      op.regions.push_back(
          in_context([&] { return "in region " + quote(name); }, [&] { return read_block(name, depth + 1); }));
    }
  }

  /// A copy from or to a variable needs no operator beside the access itself.
  static bool merge_copy(const Block& block, const Operator& op, std::vector<Operator>& reads,
                         std::vector<Operator>& writes) {
    const bool is_copy =
        op.opcode == Opcode::identity || op.opcode == Opcode::variable_read || op.opcode == Opcode::variable_write;
    if (!is_copy || op.inputs.size() != 1 || op.outputs.size() != 1) return false;
    const TensorInfo& from = block.tensors[op.inputs[0]];
    const TensorInfo& to = block.tensors[op.outputs[0]];
    if (from.element != to.element) return false;
    if (!writes.empty()) {
      writes[0].inputs = op.inputs;
    } else if (!reads.empty()) {
      reads[0].outputs = op.outputs;
    }
    return !reads.empty() || !writes.empty();
  }

  void read_operator(Scope& scope, const wire::Operator& stored, Opcode opcode, int64_t index, int depth) {
    budget_.spend(sizeof(Operator));
    if (opcode == Opcode::variable) return;
    std::vector<Operator> reads;
    std::vector<Operator> writes;
    Operator op{opcode, read_operands(scope, stored.inputs(), Opcode::variable_read, reads),
                read_operands(scope, stored.outputs(), Opcode::variable_write, writes)};
    if (opcode == Opcode::constant && !writes.empty()) return;  // A variable's first value.
    try {
      read_attributes(stored, scope.block, op, depth);
    } catch (const Unsupported& reason) {
      op.opcode = Opcode::stand_in;
      op.attributes = {.name = std::string(name_of(opcode)),
                       .implementation = fmt::format("{}; {}", reason.what(), kExportAgain)};
      op.regions.clear();
    }
    if (!merge_copy(scope.block, op, reads, writes)) reads.push_back(std::move(op));
    for (std::vector<Operator>* part : {&reads, &writes}) {
      for (Operator& added : *part) {
        added.provenance = {index};
        scope.block.operators.push_back(std::move(added));
      }
    }
  }

  /// Afterwards a tensor has data only as a constant's result, and none is left that nothing mentions.
  static void settle_tensors(Block& block) {
    std::vector<bool> is_defined(block.tensors.size());
    const auto define = [&](const TensorIds& ids, bool is_constant) {
      for (const TensorId id : ids) {
        is_defined[id] = true;
        if (!is_constant) block.tensors[id].data.reset();
      }
    };
    define(block.inputs, false);
    for (const Operator& op : block.operators)
      define(op.outputs, op.opcode == Opcode::constant || op.opcode == Opcode::const_shape);
    for (TensorId id = 0; id < std::ssize(block.tensors); ++id) {
      if (is_defined[id] || !block.tensors[id].data) continue;
      block.operators.push_back(
          {block.tensors[id].element == Element::shape ? Opcode::const_shape : Opcode::constant, {}, {id}});
    }
    drop_unused_tensors(block);
  }

  Block read_block(std::string_view name, int depth) {
    require(depth <= kDeepestNesting, "its regions contain themselves, or nest more than {} deep", kDeepestNesting);
    const auto found = blocks_.find(name);
    require(found != blocks_.end(), "there is no region {}", quote(name));
    const wire::Block& stored = *found->second;
    budget_.spend(sizeof(Scope));

    Scope scope;
    for_each(stored.tensors(), [&](const wire::Tensor* tensor) {
      declare(
          scope, text_of(tensor->name()), [&] { return read_tensor(*tensor); },
          tensor->is_variable() ? tensor : nullptr);
    });
    for_each(stored.shapes(), [&](const wire::Shape* shape) {
      declare(scope, text_of(shape->name()), [&] { return read_shape(*shape); });
    });
    Block& block = scope.block;
    for_each(stored.inputs(), [&](const flatbuffers::String* input) {
      budget_.spend(sizeof(TensorId) + input->size());
      block.inputs.push_back(scope.find(text_of(input)));
    });
    int64_t index = 0;
    check_source_nodes(stored.operators() != nullptr ? stored.operators()->size() : 0);
    for_each(stored.operators(), [&](const wire::Operator* op) {
      const bool is_known = op->opcode() <= static_cast<uint32_t>(Opcode::const_shape);
      const Opcode opcode = is_known ? static_cast<Opcode>(op->opcode()) : Opcode::stand_in;
      in_context([&] { return fmt::format("node {} ({})", index, name_of(opcode)); },
                 [&] { read_operator(scope, *op, opcode, index, depth); });
      ++index;
    });
    block.outputs = read_operands(scope, stored.outputs(), Opcode::variable_read, block.operators);
    settle_tensors(block);
    put_in_order(block);
    return std::move(block);
  }

  const Bytes& file_;
  CopyBudget budget_;
  Graph graph_;
  std::map<std::string_view, const wire::Block*> blocks_;
  std::map<std::string, size_t> variables_;
};

}  // namespace

bool is_flatbuffer(const Bytes& bytes) { return bytes.size() >= 8 && bytes.text().substr(4, 4) == "TOSA"; }

Graph read_flatbuffer(const Bytes& bytes) {
  // Beyond 2 GB a file holds only tensors' data, which the tables reach by offset.
  const size_t size = std::min<size_t>(bytes.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1);
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(bytes.data()), size, 64,
                                 static_cast<flatbuffers::uoffset_t>(size));
  require(wire::VerifyGraphBuffer(verifier),
          "this TOSA graph is truncated or damaged: a table or vector lies outside its {} bytes; export or download it "
          "again",
          bytes.size());
  const wire::Graph& stored = *wire::GetGraph(bytes.data());
  const wire::Version& version = *stored.version();
  // A later minor version only adds, and its additions are refused one by one.
  if (version.major_number() != 1) {
    unsupported("this graph is for TOSA {}.{}, whose operators differ; {}", version.major_number(),
                version.minor_number(), kExportAgain);
  }
  try {
    return Reader(bytes).read(stored);
  } catch (const Unsupported&) {
    throw;
  } catch (const Error& error) {
    fail("{}; the graph is damaged, so export or download it again", error.what());
  }
}

}  // namespace kiln::tosa
