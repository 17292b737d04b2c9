#include "import/tflite/listing.h"

#include <algorithm>

#include "import/tflite/option_names.h"
#include "import/tflite/ordering.h"
#include "support/text.h"

namespace kiln::tflite {
namespace {

constexpr size_t kMostBytesShown = 64;
constexpr std::string_view kDigits = "0123456789ABCDEF";

void append_hex(std::string& text, char c) {
  const auto byte = static_cast<unsigned char>(c);
  text += {kDigits[byte >> 4U], kDigits[byte & 15U]};
}

std::string hex_literal(const Bytes& bytes) {
  std::string text = "\"0x";
  for (const char c : bytes.text()) append_hex(text, c);
  return text += '"';
}

std::string string_literal(std::string_view content) {
  std::string text = "\"";
  for (const char c : content) {
    const bool is_plain = c >= ' ' && c <= '~' && c != '"' && c != '\\';
    text += is_plain ? c : '\\';
    if (!is_plain) append_hex(text, c);
  }
  return text += '"';
}

std::string element_type(const TensorInfo& tensor) {
  const std::string name(tensor.type_name());
  if (name == "bool") return "i1";
  if (name == "bfloat16") return "bf16";
  if (name.starts_with("complex")) return name == "complex64" ? "complex<f32>" : "complex<f64>";
  if (name.starts_with("int")) return "i" + name.substr(3);
  if (name.starts_with("uint")) return "ui" + name.substr(4);
  if (name.starts_with("float") && tensor.has_dtype()) return "f" + name.substr(5);
  return "!tf_type." + to_identifier(name);
}

std::string tensor_type(const TensorInfo& tensor, bool with_quantization = true) {
  std::string element = element_type(tensor);
  const auto& [scales, zero_points, axis, has_details] = tensor.quantization;
  if (with_quantization && tensor.is_quantized() && !scales.empty() && zero_points.size() == scales.size()) {
    std::vector<std::string> pairs(scales.size());
    for (size_t i = 0; i < pairs.size(); ++i) pairs[i] = fmt::format("{:.9e}:{}", scales[i], zero_points[i]);
    const std::string stored = element.starts_with("ui") ? "u" + element.substr(2) : element;
    element = pairs.size() == 1 ? fmt::format("!quant.uniform<{}:f32, {}>", stored, pairs[0])
                                : fmt::format("!quant.uniform<{}:f32:{}, {{{}}}>", stored, axis, join(pairs, ","));
  }
  const auto extent = [](int64_t value) { return value < 0 ? "?x" : fmt::format("{}x", value); };
  return fmt::format("tensor<{}{}>", join(tensor.extents, "", extent), element);
}

std::string operator_name(const OperatorInfo& op) {
  if (op.is_custom) return "tfl.custom";
  const std::string name = to_lower(op.name);
  return name.starts_with("stablehlo_") ? "stablehlo." + name.substr(name.find('_') + 1) : "tfl." + name;
}

class FunctionWriter {
 public:
  FunctionWriter(const Subgraph& subgraph, bool elide_constants)
      : subgraph_(subgraph), elide_constants_(elide_constants), names_(subgraph.tensors.size()) {}

  std::string write(const std::string& name) && {
    std::vector<std::string> arguments;
    for (const int input : subgraph_.inputs) {
      names_[input] = fmt::format("%arg{}", arguments.size());
      arguments.push_back(fmt::format("{}: {} {}", names_[input], type_of(input), location_of(input)));
    }
    for (const OperatorInfo& op : subgraph_.operators) {
      for (const int output : op.outputs) names_[output] = fmt::format("%t{}", output);
    }
    for (int index = 0; index < std::ssize(subgraph_.operators); ++index) write_operator(index);
    const std::string results = operands(subgraph_.outputs);
    return fmt::format("  func.func @{}({}) -> ({}) {{\n{}    return {}{}{}\n  }}\n", name, join(arguments, ", "),
                       types_of(subgraph_.outputs), body_, results, results.empty() ? "" : " : ",
                       types_of(subgraph_.outputs));
  }

 private:
  std::string type_of(int tensor) const { return tensor == kAbsent ? "none" : tensor_type(subgraph_.tensors[tensor]); }

  std::string types_of(const std::vector<int>& tensors) const {
    return join(tensors, ", ", [&](int tensor) { return type_of(tensor); });
  }

  std::string location_of(int tensor) const {
    return fmt::format("loc({})", string_literal(printable(subgraph_.tensors[tensor].name)));
  }

  /// Declares the constants among them at their first use.
  std::string operands(const std::vector<int>& tensors) {
    return join(tensors, ", ", [&](int tensor) {
      std::string& name = tensor == kAbsent ? absent_ : names_[tensor];
      if (!name.empty()) return name;
      name = tensor == kAbsent ? "%none" : fmt::format("%t{}", tensor);
      body_ +=
          fmt::format("    {} = {}\n", name,
                      tensor == kAbsent ? R"("tfl.no_value"() {value} : () -> none loc(unknown))" : constant(tensor));
      return name;
    });
  }

  std::string constant(int index) const {
    const TensorInfo& tensor = subgraph_.tensors[index];
    const bool is_dense = tensor.has_dtype() && tensor.packed_bits() == 0 && !tensor.sparsity;
    const bool is_shown =
        is_dense && tensor.content.size() > 0 && (!elide_constants_ || tensor.content.size() <= kMostBytesShown);
    std::string value = is_shown ? fmt::format("dense<{}>", hex_literal(tensor.content)) : "dense_resource<__elided__>";
    if (is_shown && tensor.type_name() == "bool") value = booleans(tensor);
    return fmt::format(R"("tfl.pseudo_{}const"() {{value = {} : {}}} : () -> {} {})", tensor.is_quantized() ? "q" : "",
                       value, tensor_type(tensor, false), type_of(index), location_of(index));
  }

  /// MLIR's releases disagree on how hexadecimal packs them.
  static std::string booleans(const TensorInfo& tensor) {
    const std::string_view bytes = tensor.content.text();
    std::vector<std::string> items;
    for (const char c : bytes) items.emplace_back(c != 0 ? "true" : "false");
    for (auto extent = tensor.extents.rbegin(); extent != tensor.extents.rend() && *extent > 0; ++extent) {
      std::vector<std::string> rows;
      for (int64_t start = 0; start + *extent <= std::ssize(items); start += *extent)
        rows.push_back(fmt::format("[{}]", join(std::span(items).subspan(start, *extent), ", ")));
      items = std::move(rows);
    }
    return fmt::format("dense<{}>", join(items, ", "));
  }

  void write_operator(int index) {
    const OperatorInfo& op = subgraph_.operators[index];
    std::map<std::string, std::string> attributes = name_options(op);
    if (op.is_custom) {
      attributes["custom_code"] = string_literal(printable(op.name));
      attributes["custom_option"] = hex_literal(op.custom_options);
    }
    const std::string arguments = operands(op.inputs);
    const std::string results = join(op.outputs, ", ", [&](int tensor) { return names_[tensor]; });
    const std::string listed =
        join(attributes, ", ", [](const auto& item) { return item.first + " = " + item.second; });
    body_ += fmt::format("    {}{}\"{}\"({}){} : ({}) -> ({}) loc({})\n", results, results.empty() ? "" : " = ",
                         operator_name(op), arguments, listed.empty() ? "" : " {" + listed + "}", types_of(op.inputs),
                         types_of(op.outputs), string_literal(source_of(subgraph_, index).name));
  }

  const Subgraph& subgraph_;
  bool elide_constants_;
  std::vector<std::string> names_;
  std::string absent_;
  std::string body_;
};

}  // namespace

std::set<std::string> custom_operator_names(const Bytes& content) {
  std::set<std::string> names;
  for (const Subgraph& subgraph : read_model(content).subgraphs) {
    for (const OperatorInfo& op : subgraph.operators) {
      if (op.is_custom) names.insert(printable(op.name));
    }
  }
  return names;
}

std::string list_as_mlir(const Bytes& content, bool elide_constants) {
  const Model model = read_model(content);
  std::string text = "module {\n";
  for (size_t i = 0; i < model.subgraphs.size(); ++i)
    text += FunctionWriter(model.subgraphs[i], elide_constants).write(i == 0 ? "main" : fmt::format("subgraph{}", i));
  return text += "}\n";
}

}  // namespace kiln::tflite
