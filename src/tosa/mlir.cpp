#include "tosa/mlir.h"

#include <map>
#include <set>

#include "support/text.h"
#include "tosa/mlir/literals.h"
#include "tosa/mlir/narrow_pads.h"

// Operators are written in MLIR's generic syntax, since their own changes from one LLVM release to the next.

namespace kiln::tosa {
namespace {

using mlir::array_literal;
using mlir::string_literal;
using mlir::type_of;

std::string convolution_properties(const Operator& op) {
  const Attributes& a = op.attributes;
  const std::string steps =
      op.opcode == Opcode::transpose_conv2d
          ? "out_pad = " + array_literal("i64", a.pad)
          : fmt::format("dilation = {}, pad = {}", array_literal("i64", a.dilation), array_literal("i64", a.pad));
  return fmt::format("acc_type = {}, local_bound = {}, {}, stride = {}", type_of(a.acc_type), a.local_bound, steps,
                     array_literal("i64", a.stride));
}

/// Those that depend on the operator alone.
std::string properties_of(const Block& block, const Operator& op) {
  const Attributes& a = op.attributes;
  const auto axis = [&] { return fmt::format("axis = {} : i32", a.axis); };
  const auto nan_mode = [&] {
    return fmt::format("nan_mode = #tosa.nan_mode<{}>", a.nan_mode == NanMode::ignore ? "IGNORE" : "PROPAGATE");
  };
  const auto window = [&] {
    return fmt::format("kernel = {}, pad = {}, stride = {}", array_literal("i64", a.kernel),
                       array_literal("i64", a.pad), array_literal("i64", a.stride));
  };
  switch (op.opcode) {
    case Opcode::argmax:
    case Opcode::reduce_max:
    case Opcode::reduce_min: return axis() + ", " + nan_mode();
    case Opcode::reduce_all:
    case Opcode::reduce_any:
    case Opcode::reduce_product:
    case Opcode::reduce_sum:
    case Opcode::concat:
    case Opcode::reverse: return axis();
    case Opcode::maximum:
    case Opcode::minimum: return nan_mode();
    case Opcode::avg_pool2d: return fmt::format("acc_type = {}, {}", type_of(a.acc_type), window());
    case Opcode::max_pool2d: return window() + ", " + nan_mode();
    case Opcode::conv2d:
    case Opcode::conv3d:
    case Opcode::depthwise_conv2d:
    case Opcode::transpose_conv2d: return convolution_properties(op);
    case Opcode::fft2d: return fmt::format("inverse = {}, local_bound = {}", a.inverse, a.local_bound);
    case Opcode::rfft2d: return fmt::format("local_bound = {}", a.local_bound);
    case Opcode::clamp: {
      const Element element = op.inputs.empty() ? Element::fp32 : block.tensors[op.inputs[0]].element;
      return fmt::format("min_val = {}, max_val = {}, {}", mlir::number_literal(element, a.min_val),
                         mlir::number_literal(element, a.max_val), nan_mode());
    }
    case Opcode::arithmetic_right_shift: return fmt::format("round = {}", a.round);
    case Opcode::transpose: return "perms = " + array_literal("i32", a.perms);
    case Opcode::resize:
      return fmt::format("mode = #tosa.resize_mode<{}>",
                         a.mode == ResizeMode::nearest ? "NEAREST_NEIGHBOR" : "BILINEAR");
    case Opcode::rescale: {
      constexpr std::string_view kRoundings[] = {"SINGLE_ROUND", "INEXACT_ROUND", "DOUBLE_ROUND"};
      return fmt::format(
          "scale32 = {}, rounding_mode = #tosa.rounding_mode<{}>, per_channel = {}, input_unsigned = {}, "
          "output_unsigned = {}",
          a.scale32, kRoundings[static_cast<size_t>(a.rounding_mode) - 1], a.per_channel, a.input_unsigned,
          a.output_unsigned);
    }
    case Opcode::custom:
      return fmt::format("operator_name = {}, domain_name = {}, implementation_attrs = {}", string_literal(a.name),
                         string_literal(a.domain), string_literal(a.implementation));
    default: return "";
  }
}

class Writer {
 public:
  explicit Writer(const MlirOptions& options) : options_(options) {}

  std::string write(const Graph& graph) && {
    text_ = "module {\n";
    for (const TensorInfo& variable : graph.variables) write_variable(variable);
    Scope scope = enter(graph.main);
    const auto argument = [&](TensorId id) { return scope.names[id] + ": " + port(graph.main.tensors[id]); };
    const auto result = [&](TensorId id) { return port(graph.main.tensors[id]); };
    text_ += fmt::format("  func.func @main({}) -> ({}) {{\n", join(graph.main.inputs, ", ", argument),
                         join(graph.main.outputs, ", ", result));
    write_body(scope, "func.return", "    ");
    text_ += "  }\n}\n";
    return std::move(text_);
  }

 private:
  /// A block with the names of its values, which are distinct in the whole function.
  struct Scope {
    const Block& block;
    std::vector<std::string> names;

    std::string values(const TensorIds& ids) const {
      return join(ids, ", ", [&](TensorId id) { return names[id]; });
    }
    std::string types(const TensorIds& ids) const {
      return join(ids, ", ", [&](TensorId id) { return type_of(block.tensors[id]); });
    }
  };

  static std::string port(const TensorInfo& tensor) {
    if (tensor.name.empty()) return type_of(tensor);
    return fmt::format("{} {{tosa.tensor_name = {}}}", type_of(tensor), string_literal(tensor.name));
  }

  Scope enter(const Block& block) {
    Scope scope{block, std::vector<std::string>(block.tensors.size())};
    for (const TensorId id : block.inputs) scope.names[id] = fmt::format("%arg{}", arguments_++);
    return scope;
  }

  void write_variable(const TensorInfo& variable) {
    const std::string stem = variable.name.empty() ? "variable" : variable.name;
    std::string symbol = stem;
    for (int suffix = 1; !symbols_.insert(symbol).second; ++suffix) symbol = fmt::format("{}_{}", stem, suffix);
    symbol_of_[variable.name] = symbol;
    text_ += fmt::format("  \"tosa.variable\"() <{{sym_name = {}, type = {}, var_shape = ", string_literal(symbol),
                         type_of(variable.element));
    const Ints rank = {std::ssize(variable.shape)};
    mlir::append_values(text_, {Element::shape, rank, Tensor::of_integers(DType::i64, rank, variable.shape)}, false);
    if (variable.data) mlir::append_values(text_ += ", initial_value = ", variable, options_.elide_constants);
    text_ += "}> : () -> ()\n";
  }

  void write_properties(const Block& block, const Operator& op) {
    if ((op.opcode == Opcode::constant || op.opcode == Opcode::const_shape) && !op.outputs.empty()) {
      mlir::append_values(text_ += " <{values = ", block.tensors[op.outputs[0]], options_.elide_constants);
      text_ += "}>";
    } else if (op.opcode == Opcode::variable_read || op.opcode == Opcode::variable_write) {
      text_ += fmt::format(" <{{name = {}}}>", string_literal(symbol_of_[op.attributes.name]));
    } else if (const std::string properties = properties_of(block, op); !properties.empty()) {
      text_ += fmt::format(" <{{{}}}>", properties);
    }
  }

  void write_region(const Block& region, const std::string& indent) {
    Scope scope = enter(region);
    const auto argument = [&](TensorId id) { return scope.names[id] + ": " + type_of(region.tensors[id]); };
    text_ += "{\n";
    if (!region.inputs.empty()) text_ += fmt::format("{}^bb0({}):\n", indent, join(region.inputs, ", ", argument));
    write_body(scope, "tosa.yield", indent + "  ");
    text_ += indent + "}";
  }

  void write_operator(Scope& scope, const Operator& op, const std::string& indent) {
    for (const TensorId id : op.outputs) scope.names[id] = fmt::format("%{}", results_++);
    text_ += indent;
    if (!op.outputs.empty()) text_ += scope.values(op.outputs) + " = ";
    const std::string name = op.opcode == Opcode::stand_in ? "unsupported" : "tosa." + to_lower(name_of(op.opcode));
    text_ += fmt::format("\"{}\"({})", name, scope.values(op.inputs));
    write_properties(scope.block, op);
    for (size_t i = 0; i < op.regions.size(); ++i) {
      text_ += i == 0 ? " (" : ", ";
      write_region(op.regions[i], indent);
    }
    if (!op.regions.empty()) text_ += ")";
    const std::string results = scope.types(op.outputs);
    text_ +=
        fmt::format(" : ({}) -> {}", scope.types(op.inputs), op.outputs.size() == 1 ? results : "(" + results + ")");
    if (options_.location) {
      const std::string location = options_.location(op.provenance);
      text_ += fmt::format(" loc({})", location.empty() ? "unknown" : string_literal(location));
    }
    text_ += '\n';
  }

  void write_body(Scope& scope, std::string_view terminator, const std::string& indent) {
    for (const Operator& op : scope.block.operators) write_operator(scope, op, indent);
    const TensorIds& outputs = scope.block.outputs;
    text_ +=
        fmt::format("{}\"{}\"({}) : ({}) -> ()\n", indent, terminator, scope.values(outputs), scope.types(outputs));
  }

  const MlirOptions& options_;
  std::string text_;
  int64_t arguments_ = 0;
  int64_t results_ = 0;
  std::set<std::string> symbols_ = {"main"};
  std::map<std::string, std::string> symbol_of_;
};

}  // namespace

std::string write_mlir(const Graph& graph, const MlirOptions& options) {
  Graph respelled = graph;
  mlir::narrow_pads(respelled.main);
  return Writer(options).write(respelled);
}

}  // namespace kiln::tosa
