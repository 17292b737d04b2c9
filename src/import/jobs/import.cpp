#include "import/jobs/import.h"

#include <algorithm>

#include "import/common/floats.h"
#include "import/common/geometry.h"
#include "import/common/input_shapes.h"
#include "import/jobs/operators.h"
#include "support/text.h"

namespace kiln::jobs {
namespace {

Value reordered(Builder& b, Value x, Layout from, Layout to) {
  if (from == to) return x;
  return b.transpose(x, to == Layout::nhwc ? Ints{0, 2, 3, 1} : Ints{0, 3, 1, 2});
}

void require_described(const Type& type, const Descriptor& tensor) {
  const auto fits = [](Dim dim, int64_t extent) { return extent == -1 || may_agree({dim}, {extent}); };
  if (type.dtype == tensor.dtype && (!tensor.shape || std::ranges::equal(type.shape, *tensor.shape, fits))) return;
  fail("{} is {}, but its descriptor says {}{}", quote(tensor.name), to_string(type), name_of(tensor.dtype),
       to_string(tensor.shape.value_or(Ints{-2})));
}

void add_port(std::vector<Port>& ports, std::string name) {
  if (name.empty()) name = "tensor";
  const std::string stem = name;
  for (int copy = 2; std::ranges::count(ports, name, &Port::name) > 0; ++copy) name = fmt::format("{}_{}", stem, copy);
  ports.push_back({name});
}

bool has_wider_tensors(Typing typing) {
  return typing == Typing::normalized || typing == Typing::convolved || typing == Typing::multiplied;
}

/// The type in which the operator sums values of type `first`.
DType sum_type(DType first) {
  if (first == DType::i8) return DType::i32;
  return first == DType::f16 || first == DType::bf16 ? DType::f32 : first;
}

void check_types(const Operator& op, const Entry& entry) {
  require(!entry.inputs.empty() && !entry.inputs[0].is_omitted, "it needs an operand at position 0");
  const DType first = entry.inputs[0].dtype;
  const std::vector<DType> allowed = first_operand_types(op.typing);
  if (std::ranges::count(allowed, first) == 0)
    unsupported("it takes {}, not {}", join(allowed, ", ", [](DType type) { return name_of(type); }), name_of(first));
  const auto check = [&](const Descriptor& tensor) {
    if (tensor.is_omitted || tensor.dtype == first) return;
    if (has_wider_tensors(op.typing) && tensor.dtype == sum_type(first)) return;
    unsupported("{} cannot be {} beside an input of {}", quote(tensor.name), name_of(tensor.dtype), name_of(first));
  };
  for (size_t i = 1; i < entry.inputs.size(); ++i) {
    require(i < op.most_operands || entry.inputs[i].is_omitted, "it takes at most {}",
            counted(op.most_operands, "operand"));
    if (!op.takes_axes) check(entry.inputs[i]);
  }
  if (op.typing != Typing::converted) std::ranges::for_each(entry.outputs, check);
}

class Importer {
 public:
  Importer(const OpList& list, const Warn& warn) : list_(list), warn_(warn), b_(function_.body) {}

  Module run() && {
    for (const Descriptor& tensor : list_.data) edges_.push_back({tensor, add_input(tensor)});
    const size_t first_result = edges_.size();
    for (const Entry& entry : list_.entries) {
      const int64_t index = std::ssize(module_.sources);
      module_.sources.push_back({index, entry.type, entry.name});
      b_.set_provenance({index});
      in_context([&] { return describe(module_.sources.back()); }, [&] { add_entry(entry); });
    }
    Values results;
    for (const Edge& edge : std::span(edges_).subspan(first_result)) {
      if (edge.is_read && !edge.tensor.is_exported) continue;
      add_port(function_.outputs, edge.tensor.name);
      results.push_back(edge.value);
    }
    require(!results.empty(), "the kernel has no output");
    function_.body.set_outputs(results);
    module_.functions.push_back(std::move(function_));
    return std::move(module_);
  }

 private:
  struct Edge {
    Descriptor tensor;
    Value value;  ///< As stored.
    bool is_read = false;
  };

  Value add_input(const Descriptor& tensor) {
    if (!tensor.shape) unsupported("{} has an unknown rank; give it -1 for each open axis", quote(tensor.name));
    add_port(function_.inputs, tensor.name);
    const Shape shape = declare_input_shape(module_, {}, function_.inputs.back().name, to_shape(*tensor.shape));
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis].is_constant()) continue;
      NamedDim& dim = *std::ranges::find(module_.dims, *shape[axis].as_symbol(), &NamedDim::name);
      std::tie(dim.low, dim.high) = tensor.ranges[axis];
    }
    return in_context([&] { return quote(tensor.name); },
                      [&] { return function_.body.add_input({tensor.dtype, shape}); });
  }

  /// A tensor from outside has a Data entry for each use, and they are taken in turn.
  Value read_edge(Descriptor& tensor) {
    Edge* chosen = nullptr;
    for (Edge& edge : edges_) {
      if (edge.tensor.name == tensor.name && (chosen == nullptr || chosen->is_read)) chosen = &edge;
    }
    require(chosen != nullptr, "no entry before it has the output {}", quote(tensor.name));
    require_described(b_.type(chosen->value), tensor);
    chosen->is_read = true;
    if (!tensor.constant) tensor.constant = chosen->tensor.constant;
    return chosen->value;
  }

  Values lower(const Entry& entry, std::vector<std::optional<Value>> operands) {
    if (!entry.file.empty()) return lower_user_operator(b_, entry, std::move(operands), warn_);
    const Operator& op = find_operator(entry.type);
    check_types(op, entry);
    const bool computes = op.typing != Typing::moved && op.typing != Typing::converted;
    for (std::optional<Value>& operand : operands) {
      if (operand && computes) operand = widened(b_, *operand);
    }
    Values results = op.lower(Call(b_, entry, std::move(operands), split(op.attributes, " "), warn_));
    for (const Descriptor& tensor : entry.outputs) {
      if (tensor.slot < results.size() && !tensor.is_omitted && is_float(tensor.dtype))
        results[tensor.slot] = b_.cast(results[tensor.slot], tensor.dtype);
    }
    return results;
  }

  void add_entry(Entry entry) {
    require(!entry.outputs.empty(), "it has no output");
    const bool is_fused = list_.entries.size() > 1;
    std::vector<std::optional<Value>> operands;
    for (Descriptor& tensor : entry.inputs) {
      std::optional<Value>& operand = operands.emplace_back();
      if (!tensor.is_omitted)
        operand = reordered(b_, is_fused ? read_edge(tensor) : add_input(tensor), tensor.stored, tensor.logical);
    }
    const Values results = lower(entry, std::move(operands));
    for (Descriptor& tensor : entry.outputs) {
      if (tensor.is_omitted) continue;
      require(tensor.slot < results.size(), "it has only {}", counted(results.size(), "output"));
      if (tensor.name.empty())
        tensor.name = tensor.slot == 0 ? entry.name : fmt::format("{}_{}", entry.name, tensor.slot);
      const auto has_its_name = [&](const Edge& edge) { return edge.tensor.name == tensor.name; };
      require(!is_fused || std::ranges::none_of(edges_, has_its_name), "two tensors are named {}", quote(tensor.name));
      Value result = results[tensor.slot];
      if (b_.rank(result) == 0 && tensor.shape && tensor.shape->size() == 1) result = b_.reshape(result, {1});
      if (b_.rank(result) == 4) result = reordered(b_, result, tensor.logical, tensor.stored);
      require_described(b_.type(result), tensor);
      edges_.push_back({tensor, result});
    }
  }

  const OpList& list_;
  const Warn& warn_;
  Module module_;
  Function function_{"main"};
  Builder b_;
  std::vector<Edge> edges_;
};

/// What `tensor` must be if the first operand is `first`.
DType type_beside(const Operator& op, const Descriptor& tensor, bool is_output, DType first) {
  if (is_output ? op.typing == Typing::converted : op.takes_axes && tensor.slot > 0)
    return tensor.is_omitted ? DType::i64 : tensor.dtype;
  const bool holds_sums = has_wider_tensors(op.typing) && (is_output || tensor.slot == 2);
  return holds_sums && first == DType::i8 ? DType::i32 : first;
}

}  // namespace

Module import_kernel(const OpList& list, const Warn& warn) { return Importer(list, warn).run(); }

std::string_view pattern_of(const Entry& entry) {
  if (!entry.file.empty()) return "Opaque";
  const std::string_view pattern = find_operator(entry.type).pattern;
  const auto is_repeated = [&](const Descriptor& x) { return !x.is_omitted && x.shape != entry.inputs[0].shape; };
  return pattern == "ElemWise" && std::ranges::any_of(entry.inputs, is_repeated) ? "Broadcast" : pattern;
}

std::vector<TensorForms> select_formats(const OpList& list, const Warn& warn) {
  const Entry& entry = list.entries.front();
  const Operator* op = entry.file.empty() ? &find_operator(entry.type) : nullptr;
  if (op == nullptr) import_kernel(list, warn);  // A user's function has one set of types, which this checks.
  std::vector<DType> firsts = op != nullptr ? first_operand_types(op->typing) : std::vector{DType::f32};
  // The protocol has no name for these.
  std::erase_if(firsts, [](DType type) { return type == DType::boolean || type == DType::bf16; });

  const auto is_image = [](const Descriptor& tensor) { return tensor.shape && tensor.shape->size() == 4; };
  std::vector<std::string> formats = {"ND"};
  if (std::ranges::any_of(entry.inputs, is_image)) formats = {"NHWC", "NCHW", "ND"};
  std::vector<TensorForms> tensors;
  const auto add = [&](const Descriptor& tensor, bool is_output) {
    TensorForms forms{fmt::format("{}{}", is_output ? "output" : "input", tensor.slot)};
    if (!tensors.empty() && tensors.back().tensor == forms.tensor) return;
    for (const DType first : firsts) {
      for (const std::string& format : formats) {
        forms.dtypes.push_back(op != nullptr ? type_beside(*op, tensor, is_output, first) : tensor.dtype);
        forms.formats.push_back(is_image(tensor) ? format : "ND");
      }
    }
    tensors.push_back(std::move(forms));
  };
  for (const Descriptor& tensor : entry.inputs) add(tensor, false);
  for (const Descriptor& tensor : entry.outputs) add(tensor, true);
  return tensors;
}

}  // namespace kiln::jobs
