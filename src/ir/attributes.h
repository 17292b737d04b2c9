// The fixed parameters of operators. `fields` names each member once, for the printer and the parser.
#pragma once

#include <array>
#include <string_view>
#include <variant>

#include "ir/tensor.h"

namespace kiln {

struct NoAttrs {
  static void fields(auto& /*self*/, auto& /*visit*/) {}
};

struct ConstantAttrs {
  Tensor value;
  static void fields(auto& self, auto& visit) { visit("value", self.value); }
};

struct CastAttrs {
  DType to = DType::f32;
  static void fields(auto& self, auto& visit) { visit("to", self.to); }
};

struct ClampAttrs {
  double low = 0;
  double high = 0;
  static void fields(auto& self, auto& visit) {
    visit("low", self.low);
    visit("high", self.high);
  }
};

/// How `rescale` rounds x * multiplier * 2^(shift - 31).
enum class Rounding : uint8_t {
  once,   ///< To nearest, ties upward.
  twice,  ///< gemmlowp's: to 31 fewer bits with ties upward, then the right shift with ties away from zero.
};
constexpr auto enum_names(Rounding /*tag*/) { return std::to_array<std::string_view>({"once", "twice"}); }

struct RescaleAttrs {
  Rounding rounding = Rounding::twice;
  static void fields(auto& self, auto& visit) { visit("rounding", self.rounding); }
};

/// A window that slides over height and width. Every member has those two entries.
struct WindowAttrs {
  Ints size = {1, 1};
  Ints strides = {1, 1};
  Ints dilations = {1, 1};
  Shape pad_before = {0, 0};
  Shape pad_after = {0, 0};
  int64_t groups = 1;            ///< Convolution alone has more than one.
  int64_t input_zero_point = 0;  ///< An integer convolution takes these two from its operands first.
  int64_t weight_zero_point = 0;
  static void fields(auto& self, auto& visit) {
    visit("size", self.size);
    visit("strides", self.strides);
    visit("dilations", self.dilations);
    visit("pad_before", self.pad_before);
    visit("pad_after", self.pad_after);
    visit("groups", self.groups);
    visit("input_zero_point", self.input_zero_point);
    visit("weight_zero_point", self.weight_zero_point);
  }
};

struct MatMulAttrs {
  bool transposed_rhs = false;
  int64_t input_zero_point = 0;
  int64_t weight_zero_point = 0;
  static void fields(auto& self, auto& visit) {
    visit("transposed_rhs", self.transposed_rhs);
    visit("input_zero_point", self.input_zero_point);
    visit("weight_zero_point", self.weight_zero_point);
  }
};

struct AxisAttrs {
  int64_t axis = 0;
  static void fields(auto& self, auto& visit) { visit("axis", self.axis); }
};

struct AxesAttrs {
  Ints axes;
  static void fields(auto& self, auto& visit) { visit("axes", self.axes); }
};

struct ShapeAttrs {
  Shape shape;
  static void fields(auto& self, auto& visit) { visit("shape", self.shape); }
};

struct SliceAttrs {
  Shape starts;
  Shape sizes;
  Ints steps;
  static void fields(auto& self, auto& visit) {
    visit("starts", self.starts);
    visit("sizes", self.sizes);
    visit("steps", self.steps);
  }
};

struct PadAttrs {
  Shape before;
  Shape after;
  double value = 0;
  static void fields(auto& self, auto& visit) {
    visit("before", self.before);
    visit("after", self.after);
    visit("value", self.value);
  }
};

/// Where output position i of n samples an input of m positions.
enum class Coordinates : uint8_t {
  asymmetric,     ///< i * m / n
  half_pixel,     ///< (i + 0.5) * m / n - 0.5
  align_corners,  ///< i * (m - 1) / (n - 1)
};
constexpr auto enum_names(Coordinates /*tag*/) {
  return std::to_array<std::string_view>({"asymmetric", "half_pixel", "align_corners"});
}

enum class Sampling : uint8_t { linear, floor, round_half_up };
constexpr auto enum_names(Sampling /*tag*/) {
  return std::to_array<std::string_view>({"linear", "floor", "round_half_up"});
}

struct ResizeAttrs {
  Shape size;  ///< Height and width.
  Coordinates coordinates = Coordinates::asymmetric;
  Sampling sampling = Sampling::linear;
  static void fields(auto& self, auto& visit) {
    visit("size", self.size);
    visit("coordinates", self.coordinates);
    visit("sampling", self.sampling);
  }
};

struct StateAttrs {
  std::string name;
  Type type;
  static void fields(auto& self, auto& visit) {
    visit("name", self.name);
    visit("type", self.type);
  }
};

struct TableAttrs {
  Tensor entries;  ///< 256, for the operand's values from the lowest up.
  static void fields(auto& self, auto& visit) { visit("entries", self.entries); }
};

struct CountAttrs {
  Dim count = 0;
  static void fields(auto& self, auto& visit) { visit("count", self.count); }
};

/// What a scattered update does to the value that it lands on.
enum class Update : uint8_t { replace, add, mul, max, min };
constexpr auto enum_names(Update /*tag*/) {
  return std::to_array<std::string_view>({"replace", "add", "mul", "max", "min"});
}

struct ScatterAttrs {
  Update update = Update::replace;
  static void fields(auto& self, auto& visit) { visit("update", self.update); }
};

struct CustomAttrs {
  std::string function;  ///< The C function's name.
  Tensor options;        ///< Bytes from the model that the function is handed.
  std::vector<Type> results;
  static void fields(auto& self, auto& visit) {
    visit("function", self.function);
    visit("options", self.options);
    visit("results", self.results);
  }
};

struct BindAttrs {
  Shape symbols;
  Shape limits{};  ///< The most that each may be. Empty if that is not known.

  static void fields(auto& self, auto& visit) {
    visit("symbols", self.symbols);
    visit("limits", self.limits);
  }
};

struct RequireAttrs {
  Shape values;
  std::string failure;

  static void fields(auto& self, auto& visit) {
    visit("values", self.values);
    visit("failure", self.failure);
  }
};

struct FailureAttrs {
  std::string failure;

  static void fields(auto& self, auto& visit) { visit("failure", self.failure); }
};

struct BranchAttrs {
  std::vector<Type> results;  ///< May be empty if both regions give the same types.

  static void fields(auto& self, auto& visit) { visit("results", self.results); }
};

using Attributes =
    std::variant<NoAttrs, ConstantAttrs, CastAttrs, ClampAttrs, RescaleAttrs, WindowAttrs, MatMulAttrs, AxisAttrs,
                 AxesAttrs, ShapeAttrs, SliceAttrs, PadAttrs, ResizeAttrs, StateAttrs, TableAttrs, CountAttrs,
                 ScatterAttrs, CustomAttrs, BindAttrs, RequireAttrs, FailureAttrs, BranchAttrs>;

}  // namespace kiln
