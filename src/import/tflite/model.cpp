#include "import/tflite/model.h"

#include <algorithm>

#include "import/tflite/builtins.h"
#include "ir/limits.h"
#include "ir/tensor.h"
#include "support/text.h"
#include "tflite_schema_generated.h"

namespace kiln::tflite {
namespace {

constexpr std::string_view kRemedy = "the model is damaged, so export or download it again";

struct TypeInfo {
  std::string_view name;
  std::optional<DType> dtype;
  int packed_bits = 0;
};

constexpr TypeInfo kTypes[] = {
    {"float32", DType::f32},   {"float16", DType::f16}, {"int32", DType::i32},
    {"uint8", DType::u8},      {"int64", DType::i64},   {"string", {}},
    {"bool", DType::boolean},  {"int16", DType::i16},   {"complex64", DType::f32},
    {"int8", DType::i8},       {"float64", DType::f64}, {"complex128", {}},
    {"uint64", DType::u64},    {"resource", {}},        {"variant", {}},
    {"uint32", DType::u32},    {"uint16", DType::u16},  {"int4", DType::i8, 4},
    {"bfloat16", DType::bf16}, {"int2", DType::i8, 2},  {"uint4", {}},
    {"float8_e4m3fn", {}},     {"float8_e5m2", {}},
};

TypeInfo type_of(const TensorInfo& tensor) {
  if (tensor.type_code < 0 || tensor.type_code >= std::ssize(kTypes)) return {"unknown to this release", {}};
  TypeInfo type = kTypes[tensor.type_code];
  // Only a constant can be unpacked ahead of time.
  if (type.packed_bits > 0 && tensor.content.size() == 0) type.dtype.reset();
  return type;
}

template <class T>
size_t count_of(const flatbuffers::Vector<T>* items) {
  return items != nullptr ? items->size() : 0;
}

int checked_index(int64_t index, size_t count, std::string_view kind) {
  require(index >= 0 && std::cmp_less(index, count), "it refers to {} {}, but there are {}; {}", kind, index, count,
          kRemedy);
  return static_cast<int>(index);
}

class Reader {
 public:
  explicit Reader(Bytes file) : file_(std::move(file)), model_(*wire::GetModel(file_.data())), budget_(file_.size()) {}

  Model read() const {
    require(model_.version() == 3,
            "this is version {} of the TFLite format, not 3; export the model again with a current converter",
            model_.version());
    Model model;
    require(count_of(model_.subgraphs()) > 0, "it has no subgraph; {}", kRemedy);
    size_t nodes = 0;
    for (const wire::Subgraph* subgraph : *model_.subgraphs())
      check_source_nodes(nodes += count_of(subgraph->operators()));
    for (const wire::Subgraph* subgraph : *model_.subgraphs()) model.subgraphs.push_back(read_subgraph(*subgraph));
    model.has_resources = std::ranges::any_of(model.subgraphs, [](const Subgraph& subgraph) {
      return std::ranges::any_of(subgraph.tensors, &TensorInfo::is_resource);
    });
    for (size_t i = 0; i < count_of(model_.signatures()); ++i) {
      const wire::Signature& signature = *model_.signatures()->Get(i);
      in_context([&] { return "signature " + quote(text_of(signature.key())); },
                 [&] { model.signatures.push_back(read_signature(signature, model)); });
    }
    return model;
  }

 private:
  std::string text_of(const flatbuffers::String* text) const {
    budget_.spend(count_of(text));
    return text != nullptr ? text->str() : "";
  }

  /// Copies bytes, since converters do not always align 64-bit numbers.
  template <class T>
  std::vector<T> numbers_of(const flatbuffers::Vector<T>* stored) const {
    budget_.spend(count_of(stored) * sizeof(int64_t));
    std::vector<T> numbers(count_of(stored));
    if (!numbers.empty()) std::memcpy(numbers.data(), stored->Data(), numbers.size() * sizeof(T));
    return numbers;
  }

  Ints ints_of(const flatbuffers::Vector<int32_t>* stored) const {
    const std::vector<int32_t> numbers = numbers_of(stored);
    return {numbers.begin(), numbers.end()};
  }

  Bytes bytes_of(const flatbuffers::Vector<uint8_t>* stored) const {
    if (stored == nullptr) return {};
    return file_.slice(reinterpret_cast<const std::byte*>(stored->Data()) - file_.data(), stored->size());
  }

  Bytes read_buffer(uint32_t index) const {
    if (index == 0 && count_of(model_.buffers()) == 0) return {};
    checked_index(index, count_of(model_.buffers()), "buffer");
    const wire::Buffer& buffer = *model_.buffers()->Get(index);
    // An offset of 1 is the converter's mark for "none".
    if (buffer.file_offset() <= 1) return bytes_of(buffer.content());
    require(file_.contains(buffer.file_offset(), buffer.file_size()),
            "its {} bytes at offset {} lie outside the file of {}; {}", buffer.file_size(), buffer.file_offset(),
            file_.size(), kRemedy);
    return file_.slice(buffer.file_offset(), buffer.file_size());
  }

  Ints read_sparse_indices(int kind, const wire::Opaque* table) const {
    constexpr DType kKinds[] = {DType::i32, DType::u16, DType::u8};
    const DType dtype = kKinds[checked_index(kind - 1, std::size(kKinds), "index type")];
    const Bytes bytes = Options(file_, table).vector(0, size_of(dtype));
    budget_.spend(bytes.size() / size_of(dtype) * sizeof(int64_t));
    return Tensor(dtype, {static_cast<int64_t>(bytes.size()) / size_of(dtype)}, bytes).integers();
  }

  Sparsity read_sparsity(const wire::Sparsity& stored) const {
    Sparsity sparsity{ints_of(stored.traversal()), ints_of(stored.blocked_axes())};
    for (size_t i = 0; i < count_of(stored.axes()); ++i) {
      const wire::SparseAxis& axis = *stored.axes()->Get(i);
      SparseLevel& level = sparsity.levels.emplace_back(SparseLevel{axis.compressed() != 0, axis.dense_extent()});
      if (!level.compressed) continue;
      level.segments = read_sparse_indices(axis.segments_kind(), axis.segments());
      level.indices = read_sparse_indices(axis.indices_kind(), axis.indices());
    }
    return sparsity;
  }

  TensorInfo read_tensor(const wire::Tensor& stored) const {
    budget_.spend(sizeof(TensorInfo));
    TensorInfo tensor{text_of(stored.name()),        stored.type(),
                      ints_of(stored.extents()),     read_buffer(stored.buffer()),
                      stored.external_buffer() != 0, stored.is_variable()};
    if (const wire::Quantization* q = stored.quantization()) {
      tensor.quantization = {numbers_of(q->scales()), numbers_of(q->zero_points()), q->axis(), q->details_kind() != 0};
    }
    if (stored.sparsity() != nullptr) tensor.sparsity = read_sparsity(*stored.sparsity());
    tensor.extents_signature = ints_of(stored.extents_signature());
    tensor.has_rank = stored.has_rank();
    return tensor;
  }

  std::vector<int> tensor_indices(const flatbuffers::Vector<int32_t>* stored, size_t tensors,
                                  bool optional = false) const {
    std::vector<int> indices = numbers_of(stored);
    for (const int index : indices) {
      if (!optional || index != kAbsent) checked_index(index, tensors, "tensor");
    }
    return indices;
  }

  OperatorInfo read_operator(const wire::Operator& stored, size_t tensors) const {
    const int index = checked_index(stored.opcode(), count_of(model_.opcodes()), "operator code");
    const wire::Opcode& opcode = *model_.opcodes()->Get(index);
    // Old files have only the one-byte code; new ones cap it at 127.
    const std::string builtin = builtin_name(std::max<int>(opcode.short_code(), opcode.code()));
    const bool custom = builtin == "CUSTOM";
    const bool later = stored.later_options_kind() != 0;
    return {custom ? text_of(opcode.custom_name()) : builtin,
            custom,
            tensor_indices(stored.inputs(), tensors, true),
            tensor_indices(stored.outputs(), tensors),
            tensor_indices(stored.intermediates(), tensors),
            later ? 256 + stored.later_options_kind() : stored.options_kind(),
            Options(file_, later ? stored.later_options() : stored.options()),
            bytes_of(stored.custom_options())};
  }

  Subgraph read_subgraph(const wire::Subgraph& stored) const {
    Subgraph subgraph;
    const size_t tensors = count_of(stored.tensors());
    for (size_t i = 0; i < tensors; ++i) {
      const wire::Tensor& tensor = *stored.tensors()->Get(i);
      in_context([&] { return fmt::format("tensor {} ({})", i, quote(text_of(tensor.name()))); },
                 [&] { subgraph.tensors.push_back(read_tensor(tensor)); });
    }
    for (size_t i = 0; i < count_of(stored.operators()); ++i) {
      in_context([&] { return fmt::format("node {}", i); },
                 [&] { subgraph.operators.push_back(read_operator(*stored.operators()->Get(i), tensors)); });
    }
    in_context([] { return "the list of inputs"; },
               [&] { subgraph.inputs = tensor_indices(stored.inputs(), tensors); });
    in_context([] { return "the list of outputs"; },
               [&] { subgraph.outputs = tensor_indices(stored.outputs(), tensors); });
    return subgraph;
  }

  Signature read_signature(const wire::Signature& stored, const Model& model) const {
    const int subgraph = checked_index(stored.subgraph(), model.subgraphs.size(), "subgraph");
    const auto keyed = [&](const auto* entries) {
      std::map<std::string, int> tensors;
      for (size_t i = 0; i < count_of(entries); ++i) {
        const wire::SignatureTensor& entry = *entries->Get(i);
        tensors[text_of(entry.key())] =
            checked_index(entry.tensor(), model.subgraphs[subgraph].tensors.size(), "tensor");
      }
      return tensors;
    };
    return {text_of(stored.key()), subgraph, keyed(stored.inputs()), keyed(stored.outputs())};
  }

  Bytes file_;
  const wire::Model& model_;
  mutable CopyBudget budget_;
};

}  // namespace

bool TensorInfo::has_dtype() const { return type_of(*this).dtype.has_value(); }

int TensorInfo::packed_bits() const { return type_of(*this).packed_bits; }

DType TensorInfo::dtype() const {
  const TypeInfo type = type_of(*this);
  if (type.dtype) return *type.dtype;
  unsupported("the type of tensor {} is {}, which is not supported; export the model with float32 in its place",
              quote(name), type.name);
}

bool TensorInfo::is_complex() const { return type_of(*this).name == "complex64"; }

bool TensorInfo::is_resource() const { return type_name() == "resource"; }

bool TensorInfo::is_list() const { return type_name() == "variant"; }

std::string_view TensorInfo::type_name() const { return type_of(*this).name; }

Type TensorInfo::type_for(Shape shape) const {
  Type type{dtype(), std::move(shape)};
  if (is_complex()) type.shape.emplace_back(2);
  return type;
}

bool TensorInfo::is_quantized() const {
  return has_dtype() && is_integer(dtype()) && (!quantization.scales.empty() || quantization.has_details);
}

Model read_model(const Bytes& file) {
  // Beyond 2 GB a file holds only raw buffers, which the tables reach by offset.
  const size_t size = std::min<size_t>(file.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1);
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(file.data()), size, 64,
                                 static_cast<flatbuffers::uoffset_t>(size));
  require(wire::VerifyModelBuffer(verifier),
          "this TFLite model is truncated or damaged: a table or vector lies outside its {} bytes; export or download "
          "it again",
          file.size());
  return Reader(file).read();
}

}  // namespace kiln::tflite
