#include "import/jobs/operators.h"

#include <algorithm>
#include <cmath>

#include "import/common/arithmetic.h"
#include "import/common/contraction.h"
#include "import/common/geometry.h"
#include "import/common/movement.h"
#include "import/common/normalization.h"
#include "import/common/reductions.h"
#include "support/text.h"

namespace kiln::jobs {
namespace {

Layout format_attribute(const Call& call) {
  const std::string format = call.has("format") ? call.word("format") : "ND";
  if (format == "ND") return Layout::unstated;
  if (format == "NHWC") return Layout::nhwc;
  if (format != "NCHW" && format != "NCDHW") unsupported("its format {} is not NCHW or NHWC", quote(format));
  return Layout::nchw;
}

Layout stated_or(Layout layout, Layout fallback) { return layout == Layout::unstated ? fallback : layout; }

/// Where the first operand has its channels.
Layout image_layout(const Call& call) {
  const Descriptor& x = call.entry().inputs[0];
  const Layout attribute = format_attribute(call);
  if (call.builder().rank(call.operand(0)) != 4) return stated_or(attribute, stated_or(x.logical, Layout::nchw));
  require(attribute != Layout::nhwc || x.logical != Layout::nchw || x.stored != Layout::nchw,
          "its format is NHWC, but its input's is NCHW");
  return stated_or(x.logical, stated_or(attribute, Layout::nchw));
}

Value channels_last(const Call& call, size_t operand) {
  Builder& b = call.builder();
  const Value x = call.operand(operand);
  require(b.rank(x) >= 2, "the operand {} has no axis of channels", to_string(b.type(x)));
  const Layout own = b.rank(x) == 4 ? call.entry().inputs[operand].logical : Layout::unstated;
  return stated_or(own, image_layout(call)) == Layout::nhwc ? x : move_axis(b, x, 1, b.rank(x) - 1);
}

Values in_result_layout(const Call& call, Value y) {
  Builder& b = call.builder();
  const Layout own = b.rank(y) == 4 ? call.entry().outputs[0].logical : Layout::unstated;
  return {stated_or(own, image_layout(call)) == Layout::nhwc ? y : move_axis(b, y, b.rank(y) - 1, 1)};
}

Value image_operand(const Call& call, size_t operand) {
  const Type& type = call.builder().type(call.operand(operand));
  require(type.rank() == 4, "the operand {} must have 4 axes", to_string(type));
  return channels_last(call, operand);
}

/// An operand that has one value for each position of the last axis of `x`.
Value per_channel(const Call& call, size_t operand, Value x) {
  Builder& b = call.builder();
  return in_context([&] { return fmt::format("operand {} needs one value for each channel", operand); },
                    [&] { return b.reshape(call.operand(operand), {b.shape(x).back()}); });
}

Value with_bias(const Call& call, Value sums) {
  if (call.has_operand(3) || call.integer("offset_x", 0) != 0)
    unsupported("offset_x and offset_w are not supported; subtract them beforehand");
  return call.has_operand(2) ? call.builder().apply(Op::add, {sums, per_channel(call, 2, sums)}) : sums;
}

/// The height and the width in a list of one, two or four numbers.
Ints spatial(const Call& call, const std::string& name, std::optional<Ints> fallback = {}) {
  const Ints list = call.integers(name, std::move(fallback));
  if (list.size() == 1 || list.size() == 2) return {list.front(), list.back()};
  require(list.size() == 4 && list[0] == 1 && (list[1] == 1 || list[3] == 1),
          "the attribute {} must be for the height and the width alone, not {}", quote(name), to_string(list));
  // Clients do not all order the list as the format says, so a number other than 1 overrules that.
  const bool is_nhwc = stated_or(format_attribute(call), image_layout(call)) == Layout::nhwc;
  return list[1] != 1 || (is_nhwc && list[3] == 1) ? Ints{list[1], list[2]} : Ints{list[2], list[3]};
}

Value filter_operand(const Call& call) {
  const Value filter = image_operand(call, 1);
  if (!is_static(call.builder().shape(filter))) unsupported("its filter must have a fixed shape");
  return filter;
}

Values convolve(const Call& call, Value x, Value filter, int64_t groups) {
  Builder& b = call.builder();
  const Ints extents = b.type(filter).extents();
  WindowAttrs window{{extents[1], extents[2]}, spatial(call, "stride"), spatial(call, "dilation", Ints{1})};
  window.groups = groups;
  const Ints pads = call.integers("pad_list");
  require(pads.size() == 4, "its padding must be top, bottom, left and right, not {}", to_string(pads));
  if (pads == Ints(4, -1)) {
    pad_same(window, b.shape(x));
  } else {
    window.pad_before = {pads[0], pads[2]};
    window.pad_after = {pads[1], pads[3]};
  }
  return in_result_layout(call, with_bias(call, b.emit(Op::conv, {x, filter}, window)));
}

Values conv2d(const Call& call) {
  const Value x = image_operand(call, 0);
  const int64_t groups = call.integer("groups", 1);
  require(groups > 0, "it cannot have {} groups", groups);
  return convolve(call, x, filter_operand(call), groups);
}

/// The filter's outputs and inputs are the multiplier and the channels, or their product and 1.
Values depthwise_conv2d(const Call& call) {
  Builder& b = call.builder();
  const Value x = image_operand(call, 0);
  const Value filter = filter_operand(call);
  const Ints extents = b.type(filter).extents();
  if (extents[3] == 1 && !b.shape(x)[3].is_constant()) unsupported("its input must have a fixed number of channels");
  const int64_t channels = extents[3] == 1 ? b.shape(x)[3].constant() : extents[3];
  const Shape grouped = {checked_mul(extents[0], extents[3]), extents[1], extents[2], 1};
  return convolve(call, x, b.reshape(move_axis(b, filter, 3, 0), grouped), channels);
}

template <Op Kind>
Values pool(const Call& call) {
  Builder& b = call.builder();
  if (call.has_operand(1) || call.has_operand(2) || call.integer("offset_x", 0) != 0)
    unsupported("a pool with a filter, a bias or an offset is not supported; leave them out");
  const Value x = image_operand(call, 0);
  WindowAttrs window{spatial(call, "kernel_size"), spatial(call, "strides")};
  const std::string mode = call.word("pad_mode");
  if (mode != "SAME" && mode != "VALID") unsupported("its padding {} is not SAME or VALID", quote(mode));
  if (mode == "SAME") pad_same(window, b.shape(x));
  return in_result_layout(call, b.emit(Kind, {x}, window));
}

Values multiply_matrices(const Call& call) {
  Builder& b = call.builder();
  const Value lhs = call.operand(0);
  const Value rhs = call.operand(1);
  const bool transposed_lhs = call.flag("transpose_x1");
  const bool transposed_rhs = call.flag("transpose_x2");
  return {with_bias(call, b.dtype(lhs) == DType::i32
                              ? matmul(b, lhs, rhs, transposed_lhs, transposed_rhs)
                              : contract(b, matrix_product(b, lhs, rhs, transposed_lhs, transposed_rhs)))};
}

Values bias_add(const Call& call) {
  const Value x = channels_last(call, 0);
  return in_result_layout(call, call.builder().apply(Op::add, {x, per_channel(call, 1, x)}));
}

Values bn_infer(const Call& call) {
  const Value x = channels_last(call, 0);
  const Value scale = per_channel(call, 1, x);
  const Value offset = per_channel(call, 2, x);
  const BatchNorm norm{per_channel(call, 3, x), per_channel(call, 4, x), scale, offset};
  return in_result_layout(call, batch_norm(call.builder(), x, norm, call.real("epsilon")));
}

Values layer_norm(const Call& call) {
  Builder& b = call.builder();
  const Value x = call.operand(0);
  Ints axes = iota(b.rank(x));
  axes.erase(axes.begin(), axes.begin() + normalize_axis(call.integer("begin_norm_axis"), b.rank(x)));
  const Shape scaled(b.shape(x).begin() + normalize_axis(call.integer("begin_params_axis"), b.rank(x)),
                     b.shape(x).end());
  const Value gamma = b.ensure_shape(call.operand(1), scaled);
  const Value beta = b.ensure_shape(call.operand(2), scaled);
  const Value average = mean(b, x, axes);
  const Value centred = b.apply(Op::sub, {x, average});
  const Value variance = mean(b, square(b, centred), axes);
  const Value factor = reciprocal_sqrt(b, b.apply(Op::add, variance, call.real("epsilon", 1e-7)));
  const Value standard = b.apply(Op::mul, {centred, factor});
  return {b.apply(Op::add, {b.apply(Op::mul, {standard, gamma}), beta}), average, variance};
}

template <Op Kind>
Values softmax(const Call& call) {
  Builder& b = call.builder();
  const Ints axes = normalize_axes(call.integers("axis", Ints{-1}), b.rank(call.operand(0)));
  require(!axes.empty(), "it needs an axis");
  return {b.reduce(Kind, call.operand(0), axes)};
}

/// From the second operand, or else from the attribute.
Ints axes_of(const Call& call, const std::string& attribute, std::optional<Ints> fallback = {}) {
  if (!call.has_operand(1)) return call.integers(attribute, std::move(fallback));
  const std::optional<Ints>& axes = call.entry().inputs[1].constant;
  if (!axes) unsupported("its second operand needs a const_value of integers");
  require(call.integers(attribute, axes) == *axes, "its second operand and its {} disagree", quote(attribute));
  return *axes;
}

template <Value (*Reduce)(Builder&, Value, const Ints&)>
Values reduce(const Call& call) {
  Builder& b = call.builder();
  const Value x = call.operand(0);
  Ints axes = normalize_axes(axes_of(call, "axis", Ints{}), b.rank(x));
  if (axes.empty() && !call.flag("skip_mode")) axes = iota(b.rank(x));
  const Value y = Reduce(b, x, axes);
  return {call.flag("keep_dims") ? y : b.reshape(y, without_axes(b.shape(y), axes))};
}

Values transpose(const Call& call) {
  Builder& b = call.builder();
  Ints order = axes_of(call, "perm");
  for (int64_t& axis : order) axis = normalize_axis(axis, b.rank(call.operand(0)));
  return {b.transpose(call.operand(0), order)};
}

Values variadic_operands(const Call& call) {
  Values parts = call.operands();
  require(call.integer("N", std::ssize(parts)) == std::ssize(parts), "its 'N' is not the number of its operands");
  return parts;
}

Values concat(const Call& call) {
  Builder& b = call.builder();
  return {b.concat(variadic_operands(call), normalize_axis(call.integer("axis"), b.rank(call.operand(0))))};
}

Values add_n(const Call& call) {
  const Values terms = variadic_operands(call);
  Value sum = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) sum = call.builder().apply(Op::add, {sum, terms[i]});
  return {sum};
}

/// By name, or by its number in Ascend's graph engine.
DType destination_type(const Call& call) {
  using enum DType;
  static const std::map<int64_t, DType> kNumbered = {{0, f32},  {1, f16},      {2, i8},   {3, i32}, {4, u8},
                                                     {6, i16},  {7, u16},      {8, u32},  {9, i64}, {10, u64},
                                                     {11, f64}, {12, boolean}, {27, bf16}};
  if (const std::optional<std::string>& name = call.attribute("dst_type").text) {
    if (const std::optional<DType> dtype = parse_dtype(to_lower(*name))) return *dtype;
  } else if (const auto found = kNumbered.find(call.integer("dst_type")); found != kNumbered.end()) {
    return found->second;
  }
  unsupported("its 'dst_type' is no supported type");
}

Values cast(const Call& call) {
  Builder& b = call.builder();
  const DType described = call.entry().outputs[0].dtype;
  const DType to = call.has("dst_type") ? destination_type(call) : described;
  // Booleans travel as int8.
  require(to == described || (to == DType::boolean && described == DType::i8),
          "its 'dst_type' is {}, but its output is {}", name_of(to), name_of(described));
  return {b.cast(b.cast(call.operand(0), to), described)};
}

/// base^(scale * x + shift), where a base of -1 stands for e.
Values exponential(const Call& call) {
  Builder& b = call.builder();
  const double base = call.real("base", -1);
  require(base == -1 || base > 0, "its base must be positive, or -1 for e");
  const double unit = base == -1 ? 1 : std::log(base);
  const double scale = unit * call.real("scale", 1);
  const double shift = unit * call.real("shift", 0);
  Value x = call.operand(0);
  if (scale != 1) x = b.apply(Op::mul, x, scale);
  if (shift != 0) x = b.apply(Op::add, x, shift);
  return {b.apply(Op::exp, {x})};
}

template <Op Kind>
Values unary(const Call& call) {
  return {call.builder().apply(Kind, {call.operand(0)})};
}

template <Value (*Function)(Builder&, Value)>
Values mapped(const Call& call) {
  return {Function(call.builder(), call.operand(0))};
}

template <Op Kind>
Values binary(const Call& call) {
  return {call.builder().apply(Kind, {call.operand(0), call.operand(1)})};
}

Value relu(Builder& b, Value x) { return b.apply(Op::max, x, 0); }
Value relu6(Builder& b, Value x) { return b.clamp(x, 0, 6); }

constexpr std::string_view kProduct = "transpose_x1|transpose_a|adj_x1 transpose_x2|transpose_b|adj_x2 offset_x";
constexpr std::string_view kPool = "kernel_size|ksize strides pad_mode|padding format|data_format offset_x";
constexpr std::string_view kReduction = "axis|axes keep_dims|keepdims skip_mode|noop_with_empty_axes";

using enum Typing;

constexpr Operator kOperators[] = {
    {"Conv2D", "Convolution", convolved, 4,
     "stride|strides pad_list|pads dilation|dilations groups|group format|data_format offset_x|offset_a", conv2d},
    {"DepthwiseConv2D DepthwiseConv2dNative", "DepthwiseConvolution", convolved, 4,
     "stride|strides dilation|dilations pad_list|pads format|data_format offset_x|offset_a", depthwise_conv2d},
    {"MatMul MatMulV2", "Matmul", multiplied, 4, kProduct, multiply_matrices},
    {"BatchMatMul BatchMatMulV2", "BatchMatmul", multiplied, 4, kProduct, multiply_matrices},
    {"MaxPool", "Pool2d", floats, 1, kPool, pool<Op::max_pool>},
    {"AvgPool", "Pool2d", floats, 3, kPool, pool<Op::avg_pool>},
    {"BiasAdd", "Broadcast", numbers, 2, "format|data_format", bias_add},
    {"BNInfer", "Broadcast", normalized, 5, "epsilon format|data_format", bn_infer},
    {"LayerNorm", "Norm", normalized, 3, "begin_norm_axis begin_params_axis epsilon", layer_norm},
    {"SoftmaxV2 Softmax", "Norm", floats, 1, "axis|axes", softmax<Op::softmax>},
    {"LogSoftmaxV2 LogSoftmax", "Norm", floats, 1, "axis|axes", softmax<Op::log_softmax>},
    {"ReduceSum ReduceSumD", "CommReduce", numbers, 2, kReduction, reduce<fold<Op::reduce_sum>>, true},
    {"ReduceMean ReduceMeanD", "CommReduce", numbers, 2, kReduction, reduce<mean>, true},
    {"ReduceMax ReduceMaxD", "CommReduce", numbers, 2, kReduction, reduce<fold<Op::reduce_max>>, true},
    {"Add TensorAdd", "ElemWise", numbers, 2, "", binary<Op::add>},
    {"Sub", "ElemWise", numbers, 2, "", binary<Op::sub>},
    {"Mul", "ElemWise", numbers, 2, "", binary<Op::mul>},
    {"RealDiv", "ElemWise", floats, 2, "", binary<Op::div>},
    {"Maximum", "ElemWise", numbers, 2, "", binary<Op::max>},
    {"Minimum", "ElemWise", numbers, 2, "", binary<Op::min>},
    {"AddN", "ElemWise", numbers, kVariadic, "N|n", add_n},
    {"Relu ReLU", "ElemWise", numbers, 1, "", mapped<relu>},
    {"Relu6 ReLU6", "ElemWise", numbers, 1, "", mapped<relu6>},
    {"Sigmoid", "ElemWise", floats, 1, "", unary<Op::sigmoid>},
    {"Tanh", "ElemWise", floats, 1, "", unary<Op::tanh>},
    {"Gelu GeLU", "ElemWise", floats, 1, "", unary<Op::gelu_tanh>},
    {"Exp", "ElemWise", floats, 1, "base scale shift", exponential},
    {"Neg", "ElemWise", numbers, 1, "", unary<Op::neg>},
    {"Abs", "ElemWise", numbers, 1, "", unary<Op::abs>},
    {"Square", "ElemWise", numbers, 1, "", mapped<square>},
    {"Sqrt", "ElemWise", floats, 1, "", unary<Op::sqrt>},
    {"Rsqrt", "ElemWise", floats, 1, "", mapped<reciprocal_sqrt>},
    {"Cast", "ElemWise", converted, 1, "dst_type", cast},
    {"Transpose TransposeD", "Transpose", moved, 2, "perm", transpose, true},
    {"Concat ConcatD", "Opaque", moved, kVariadic, "axis|concat_dim N|n", concat},
};

}  // namespace

const Operator& find_operator(std::string_view type) {
  std::vector<std::string> known;
  for (const Operator& candidate : kOperators) {
    const std::vector<std::string> names = split(candidate.types, " ");
    if (std::ranges::count(names, type) > 0) return candidate;
    known.push_back(names[0]);
  }
  unsupported("the operator {} is not known, and its py_module_path names no file; {}", quote(type),
              suggest(type, known));
}

std::vector<DType> first_operand_types(Typing typing) {
  using enum DType;
  if (typing == floats || typing == normalized) return {f32, f16, bf16, f64};
  if (typing == convolved) return {f32, f16, bf16, f64, i8};
  if (typing == multiplied) return {f32, f16, bf16, f64, i8, i32};
  std::vector<DType> types = {f32, f16, bf16, f64, i8, u8, i16, u16, i32, u32, i64, u64};
  if (typing != numbers) types.push_back(boolean);
  return types;
}

}  // namespace kiln::jobs
