#include <cmath>

#include "ir/text.h"
#include "support/text.h"

namespace kiln {
namespace {

constexpr int64_t kLargestListedConstant = 32;

class Printer {
 public:
  explicit Printer(LargeConstants constants) : constants_(constants) {}

  std::string print(const Module& module) && {
    out_ = fmt::format("{} {}\n", kTextMagic, kTextVersion);
    for (const Source& source : module.sources) declaration("", "source", source);
    for (const NamedDim& dim : module.dims) declaration("", "dim", dim);
    for (const StateVariable& variable : module.state) declaration("", "state", variable);
    for (const Function& function : module.functions) {
      out_ += "\nfunction ";
      write(function.name);
      out_ += '\n';
      for (const Port& port : function.inputs) declaration("  ", "input", port);
      for (const Port& port : function.outputs) declaration("  ", "output", port);
      write_graph(function.body, "");
      out_ += '\n';
    }
    return std::move(out_);
  }

 private:
  void write(bool value) { out_ += value ? "true" : "false"; }
  void write(int64_t value) { out_ += std::to_string(value); }
  void write(Dim value) { out_ += value.to_string(); }
  void write(double value) { out_ += fmt::format("{}", value); }
  void write(DType dtype) { out_ += name_of(dtype); }
  void write(const Ints& values) { out_ += to_string(values); }
  void write(const Shape& shape) { out_ += to_string(shape); }
  void write(const Type& type) { out_ += to_string(type); }

  void write(const std::vector<Type>& types) {
    out_ += "[" + join(types, ", ", [](const Type& type) { return to_string(type); }) + "]";
  }

  template <class Enum>
    requires std::is_enum_v<Enum>
  void write(Enum value) {
    out_ += enum_names(value)[static_cast<size_t>(value)];
  }

  void write(const std::string& text) {
    std::string escaped;
    for (const char c : text) escaped += c == '"' || c == '\\' ? fmt::format("\\x{:02x}", c) : std::string(1, c);
    out_ += '"' + printable(escaped) + '"';
  }

  void write(const Tensor& tensor) {
    write(tensor.type());
    if (tensor.size() <= kLargestListedConstant && has_exact_digits(tensor)) {
      out_ += " [" + join(iota(tensor.size()), ", ", [&](int64_t i) { return element_text(tensor, i); }) + "]";
    } else if (constants_ == LargeConstants::elided) {
      out_ += " elided";
    } else {
      constexpr std::string_view kDigits = "0123456789abcdef";
      out_ += " \"";
      for (const unsigned char byte : tensor.bytes().text()) out_ += {kDigits[byte / 16], kDigits[byte % 16]};
      out_ += '"';
    }
  }

  /// Digits would lose a NaN's payload.
  static bool has_exact_digits(const Tensor& tensor) {
    for (const double value : tensor.reals()) {
      if (std::isnan(value) || (tensor.dtype() == DType::u64 && value >= 0x1p63)) return false;
    }
    return true;
  }

  static std::string element_text(const Tensor& tensor, int64_t index) {
    if (!is_float(tensor.dtype())) return std::to_string(tensor.integer(index));
    if (tensor.dtype() == DType::f64) return fmt::format("{}", tensor.real(index));
    return fmt::format("{}", static_cast<float>(tensor.real(index)));
  }

  template <class Record>
  void write_fields(const Record& record) {
    std::string_view before = " {";
    auto visit = [&](std::string_view name, const auto& field) {
      out_ += fmt::format("{}{}=", std::exchange(before, ", "), name);
      write(field);
    };
    Record::fields(record, visit);
    if (before == ", ") out_ += '}';
  }

  template <class Record>
  void declaration(std::string_view indent, std::string_view keyword, const Record& record) {
    out_ += fmt::format("{}{}", indent, keyword);
    write_fields(record);
    out_ += '\n';
  }

  void write_uses(const Values& values) {
    out_ += "(" + join(values, ", ", [&](Value value) { return fmt::format("%{}", numbers_.back()[value.id]); }) + ")";
  }

  /// Numbers values in the order printed, which is the order in which the parser will define them.
  void write_definitions(const Graph& graph, const Values& values, size_t& next_number) {
    std::string_view before;
    for (const Value value : values) {
      numbers_.back()[value.id] = next_number;
      out_ += fmt::format("{}%{}", std::exchange(before, ", "), next_number++);
      if (!graph.name(value).empty()) {
        out_ += ' ';
        write(graph.name(value));
      }
      out_ += ": " + to_string(graph.type(value));
    }
  }

  void write_graph(const Graph& graph, const std::string& indent) {
    numbers_.emplace_back(graph.value_count());
    size_t next_number = 0;
    out_ += "graph (";
    write_definitions(graph, graph.inputs(), next_number);
    out_ += ") {\n";
    for (const Node& node : graph.nodes()) {
      out_ += indent + "  ";
      write_definitions(graph, node.outputs, next_number);
      out_ += fmt::format("{}{}", node.outputs.empty() ? "" : " = ", name_of(node.op));
      write_uses(node.inputs);
      std::visit([this](const auto& attributes) { write_fields(attributes); }, node.attributes);
      if (!node.provenance.empty()) out_ += " from " + to_string(node.provenance);
      for (const Graph& region : node.regions) {
        out_ += ' ';
        write_graph(region, indent + "  ");
      }
      out_ += '\n';
    }
    out_ += indent + "  return ";
    write_uses(graph.outputs());
    out_ += "\n" + indent + "}";
    numbers_.pop_back();
  }

  LargeConstants constants_;
  std::string out_;
  std::vector<std::vector<size_t>> numbers_;  // For each open graph, by value id.
};

}  // namespace

std::string print_module(const Module& module, LargeConstants constants) { return Printer(constants).print(module); }

}  // namespace kiln
