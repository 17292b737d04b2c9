#include "ir/infer.h"

#include <algorithm>
#include <cmath>

#include "ir/infer_routine.h"
#include "support/text.h"

namespace kiln {
namespace {

using Types = std::span<const Type>;

/// Far above any real model, and low enough that no product of an index and a stride overflows.
constexpr int64_t kMaxWindowParameter = int64_t{1} << 20;

bool known_below(Dim dim, int64_t bound) { return dim.is_constant() && dim.constant() < bound; }

void require_rank(const Type& type, int64_t rank, std::string_view role) {
  if (type.rank() != rank) fail("the {} must have {} axes, but is {}", role, rank, to_string(type));
}

void require_axis(const Type& type, int64_t axis) {
  if (axis < 0 || axis >= type.rank()) fail("axis {} is outside {}", axis, to_string(type));
}

void require_one_dtype(Types operands) {
  for (const Type& operand : operands) {
    require(operand.dtype == operands[0].dtype, "the operands mix {} and {}", name_of(operands[0].dtype),
            name_of(operand.dtype));
  }
}

bool in_domain(DType dtype, Domain domain) {
  switch (domain) {
    case Domain::any: return true;
    case Domain::numbers: return dtype != DType::boolean;
    case Domain::floats: return is_float(dtype);
    case Domain::integers: return is_integer(dtype);
    case Domain::int32: return dtype == DType::i32;
    case Domain::bytes: return dtype == DType::i8 || dtype == DType::u8;
  }
  return false;
}

void check_signature(const Node& node, Types operands) {
  const OpInfo& op = info(node.op);
  require(op.operand_count < 0 || op.operand_count == std::ssize(operands), "{} takes {} operands, not {}", op.name,
          op.operand_count, operands.size());
  require(node.attributes.index() == op.default_attributes().index(), "{} has another operator's attributes", op.name);
  require(node.regions.size() == (op.family == Family::control ? 2 : 0), "{} has the wrong number of regions", op.name);
  if (op.family == Family::control) return;
  require(std::ranges::none_of(operands, &Type::is_list), "{} does not take a list", op.name);
  if (!operands.empty() && !in_domain(operands[0].dtype, op.domain)) {
    unsupported("{} does not take {} values", op.name, name_of(operands[0].dtype));
  }
}

Type infer_elementwise(const Node& node, Types operands) {
  const Types values = node.op == Op::select ? operands.subspan(1) : operands;
  require_one_dtype(values);
  Type result = values[0];
  for (const Type& operand : operands) result.shape = broadcast_shapes(result.shape, operand.shape);

  if (node.op == Op::select) require(operands[0].dtype == DType::boolean, "the condition must be boolean");
  if (node.op == Op::equal || node.op == Op::less || node.op == Op::less_equal) result.dtype = DType::boolean;
  if (node.op == Op::cast || node.op == Op::bitcast) result.dtype = node.attrs<CastAttrs>().to;
  if (node.op == Op::bitcast) {
    require(result.dtype != DType::boolean && size_of(result.dtype) == size_of(values[0].dtype), "cannot read {} as {}",
            name_of(values[0].dtype), name_of(result.dtype));
  }
  if (node.op == Op::table) {
    const Tensor& entries = node.attrs<TableAttrs>().entries;
    require(entries.extents() == Ints{256}, "a table must have 256 entries");
    result.dtype = entries.dtype();
  }
  if (node.op == Op::clamp) {
    const auto [low, high] = node.attrs<ClampAttrs>();
    require(low <= high, "the range [{}, {}] is empty", low, high);
  }
  return result;
}

/// `attributes` holds the zero points.
DType contraction_dtype(Types operands, const auto& attributes) {
  const std::array zero_points = {attributes.input_zero_point, attributes.weight_zero_point};
  for (size_t i = 0; i < operands.size(); ++i) {
    const DType dtype = operands[i].dtype;
    const auto zero_point = static_cast<double>(zero_points[i]);
    const bool is_byte = in_domain(dtype, Domain::bytes);
    require(zero_point == 0 || (is_byte && zero_point >= lowest_of(dtype) && zero_point <= highest_of(dtype)),
            "{} cannot have the zero point {}", name_of(dtype), zero_points[i]);
    if (is_float(dtype)) {
      require_one_dtype(operands);
    } else if (!is_byte && dtype != DType::i16) {
      unsupported("{} values cannot be convolved or multiplied as matrices; convert them to float32", name_of(dtype));
    }
  }
  if (operands[0].dtype == DType::bf16) return DType::f32;
  return is_float(operands[0].dtype) ? operands[0].dtype : DType::i32;
}

void check_window(const WindowAttrs& window) {
  const auto in_range = [](int64_t value) { return value >= 1 && value <= kMaxWindowParameter; };
  for (const auto& [values, role] : {std::pair{&window.size, "window size"}, std::pair{&window.strides, "strides"},
                                     std::pair{&window.dilations, "dilations"}}) {
    if (values->size() != 2 || !std::ranges::all_of(*values, in_range)) {
      fail("the {} must be two numbers from 1 to {}, not {}", role, kMaxWindowParameter, to_string(*values));
    }
  }
  require(window.pad_before.size() == 2 && window.pad_after.size() == 2, "the padding must have two entries");
  require(window.groups >= 1, "the number of groups must be positive");
}

Type infer_window(const Node& node, Types operands) {
  const auto& window = node.attrs<WindowAttrs>();
  check_window(window);
  require_rank(operands[0], 4, "input");
  require(window.groups == 1 || node.op == Op::conv, "only a convolution has groups");

  Type result = operands[0];
  for (int axis = 0; axis < 2; ++axis) {
    const Dim input = operands[0].shape[axis + 1];
    const Dim padding = window.pad_before[axis] + window.pad_after[axis];
    require(!known_below(window.pad_before[axis], 0), "the padding is negative");
    if (node.op == Op::conv_transpose) {
      result.shape[axis + 1] = (input - 1) * window.strides[axis] + window_span(window, axis) - padding;
      continue;
    }
    require(!known_below(window.pad_after[axis], 0), "the padding is negative");
    const Dim room = input + padding - window_span(window, axis);
    if (known_below(room, 0)) {
      fail("a window of {} does not fit in the input {}", to_string(window.size), to_string(operands[0].shape));
    }
    result.shape[axis + 1] = floor_div(room, window.strides[axis]) + 1;
  }
  if (operands.size() == 1) return result;

  result.dtype = contraction_dtype(operands, window);
  require_rank(operands[1], 4, "filter");
  const Ints filter = operands[1].extents();
  require(filter[1] == window.size[0] && filter[2] == window.size[1], "the filter's size is not the window's");
  if (operands[0].shape[3] != Dim(filter[3]) * window.groups || filter[0] % window.groups != 0) {
    fail("the filter {} does not match the {} channels of the input", to_string(filter),
         operands[0].shape[3].to_string());
  }
  result.shape[3] = filter[0];
  return result;
}

Type infer_matmul(const Node& node, Types operands) {
  const DType dtype = contraction_dtype(operands, node.attrs<MatMulAttrs>());
  Shape lhs = operands[0].shape;
  Shape rhs = operands[1].shape;
  require(lhs.size() >= 2 && lhs.size() == rhs.size(), "the factors must have the same rank, at least 2");
  const size_t rows = lhs.size() - 2;
  if (node.attrs<MatMulAttrs>().transposed_rhs) std::swap(rhs[rows], rhs[rows + 1]);
  if (lhs[rows + 1] != rhs[rows]) fail("cannot multiply {} by {}", to_string(lhs), to_string(rhs));
  lhs[rows + 1] = 1;
  rhs[rows] = 1;
  return {dtype, broadcast_shapes(lhs, rhs)};
}

Type infer_reduction(const Ints& axes, Type type) {
  for (size_t i = 0; i < axes.size(); ++i) {
    require_axis(type, axes[i]);
    require(i == 0 || axes[i - 1] < axes[i], "the axes must ascend");
    type.shape[axes[i]] = 1;
  }
  return type;
}

Type infer_transpose(const Ints& axes, const Type& input) {
  if (!std::ranges::is_permutation(axes, iota(input.rank()))) {
    fail("{} is not an order of the axes of {}", to_string(axes), to_string(input));
  }
  Type result{input.dtype};
  for (const int64_t axis : axes) result.shape.push_back(input.shape[axis]);
  return result;
}

Type infer_slice(const SliceAttrs& slice, const Type& input) {
  const size_t rank = input.shape.size();
  require(slice.starts.size() == rank && slice.sizes.size() == rank && slice.steps.size() == rank,
          "a slice needs a start, a size and a step for each axis");
  for (size_t axis = 0; axis < rank; ++axis) {
    require(slice.steps[axis] != 0, "a slice's step is 0");
    if (!always_at_most(1, slice.sizes[axis])) continue;
    for (const Dim end : {slice.starts[axis], slice.starts[axis] + (slice.sizes[axis] - 1) * slice.steps[axis]}) {
      if (known_below(end, 0) || known_below(input.shape[axis] - end, 1)) {
        fail("the slice of {} from {} leaves {}", to_string(slice.sizes), to_string(slice.starts), to_string(input));
      }
    }
  }
  return {input.dtype, slice.sizes};
}

Type infer_view(const Node& node, const Type& input) {
  if (node.op == Op::transpose) return infer_transpose(node.attrs<AxesAttrs>().axes, input);
  if (node.op == Op::slice) return infer_slice(node.attrs<SliceAttrs>(), input);
  const Shape& shape = node.attrs<ShapeAttrs>().shape;
  const auto may_be_equal = [](Dim a, Dim b) { return a == b || !(a - b).is_constant(); };
  const auto may_repeat = [&](Dim a, Dim b) { return a == 1 || !a.is_constant() || may_be_equal(a, b); };
  if (node.op == Op::ensure_shape && !std::ranges::equal(input.shape, shape, may_be_equal))
    fail("the shapes {} and {} disagree", to_string(input.shape), to_string(shape));
  const bool fits = node.op == Op::broadcast ? std::ranges::equal(input.shape, shape, may_repeat)
                                             : may_be_equal(element_count(shape), element_count(input.shape));
  if (!fits) fail("cannot {} {} to {}", name_of(node.op), to_string(input.shape), to_string(shape));
  return {input.dtype, shape};
}

Type infer_pad(const PadAttrs& pad, Type type) {
  require(pad.before.size() == type.shape.size() && pad.after.size() == type.shape.size(),
          "the padding needs two amounts for each of the {} axes", type.rank());
  for (size_t axis = 0; axis < type.shape.size(); ++axis) {
    require(!known_below(pad.before[axis], 0) && !known_below(pad.after[axis], 0), "the padding is negative");
    type.shape[axis] = pad.before[axis] + type.shape[axis] + pad.after[axis];
  }
  return type;
}

Type infer_concat(int64_t axis, Types operands) {
  require(!operands.empty(), "there is nothing to concatenate");
  require_one_dtype(operands);
  require_axis(operands[0], axis);
  Type result = operands[0];
  for (const Type& operand : operands.subspan(1)) {
    Shape expected = result.shape;
    if (operand.rank() == result.rank()) expected[axis] = operand.shape[axis];
    if (operand.shape != expected) {
      fail("cannot join {} and {} along axis {}", to_string(operands[0].shape), to_string(operand.shape), axis);
    }
    result.shape[axis] = result.shape[axis] + operand.shape[axis];
  }
  return result;
}

Type infer_gather(int64_t axis, Type data, const Type& indices) {
  require_axis(data, axis);
  require(is_integer(indices.dtype), "the indices must be integers, not {}", name_of(indices.dtype));
  data.shape.insert(data.shape.erase(data.shape.begin() + axis), indices.shape.begin(), indices.shape.end());
  return data;
}

Type infer_resize(const ResizeAttrs& resize, Type image) {
  require_rank(image, 4, "input");
  require(resize.size.size() == 2, "the new size must be a height and a width");
  if (resize.sampling == Sampling::linear && !is_float(image.dtype)) {
    unsupported("linear resizing does not take {} values", name_of(image.dtype));
  }
  for (int axis = 0; axis < 2; ++axis) {
    require(!known_below(resize.size[axis], 1) && image.shape[axis + 1] != 0, "cannot resize to or from nothing");
    image.shape[axis + 1] = resize.size[axis];
  }
  return image;
}

Type infer_composite(const Node& node, Types operands) {
  switch (node.op) {
    case Op::avg_pool: return infer_window(node, operands);
    case Op::resize: return infer_resize(node.attrs<ResizeAttrs>(), operands[0]);
    case Op::mean: return infer_reduction(node.attrs<AxesAttrs>().axes, operands[0]);
    case Op::softmax:
    case Op::log_softmax: infer_reduction(node.attrs<AxesAttrs>().axes, operands[0]); return operands[0];
    default: return infer_elementwise(node, operands);
  }
}

/// Where the shape that a control node declares differs from one that reaches it, the node binds a symbol.
bool can_hold(const Type& declared, const Type& given) {
  const auto holds = [](Dim wide, Dim dim) { return wide == dim || wide.as_symbol(); };
  return declared.dtype == given.dtype && declared.is_list == given.is_list &&
         std::ranges::equal(declared.shape, given.shape, holds);
}

std::vector<Type> infer_control(const Node& node, Types operands) {
  const auto is_condition = [](Types types) { return types.size() == 1 && types[0] == Type{DType::boolean}; };
  const Graph& first = node.regions[0];
  const Graph& second = node.regions[1];
  const auto gives = [](const Graph& region, Types declared) {
    return std::ranges::equal(declared, region.types(region.outputs()), can_hold);
  };
  std::vector<Type> results;
  if (node.op == Op::if_else) {
    require(!operands.empty() && is_condition(operands.first(1)), "the condition must be one boolean scalar");
    results = node.attrs<BranchAttrs>().results;
    const bool declared = !results.empty();
    if (!declared) results = second.types(second.outputs());
    require(declared ? gives(first, results) && gives(second, results) : first.types(first.outputs()) == results,
            "the two branches give different types");
    operands = operands.subspan(1);
  } else {
    require(is_condition(first.types(first.outputs())), "the condition must be one boolean scalar");
    results = second.types(second.inputs());
    require(std::ranges::equal(results, operands, can_hold), "a region's inputs are not the operands");
    require(gives(second, results), "the loop's body changes the types of its values");
    operands = results;
  }
  for (const Graph& region : node.regions) {
    require(std::ranges::equal(region.types(region.inputs()), operands), "a region's inputs are not the operands");
  }
  return results;
}

std::vector<Type> infer_dimension(const Node& node, Types operands) {
  if (node.op == Op::extents) return {{DType::i64, {std::ssize(node.attrs<ShapeAttrs>().shape)}}};
  if (node.op == Op::require_extents) return {};
  const auto& [symbols, limits] = node.attrs<BindAttrs>();
  require(operands[0] == Type{DType::i64, {std::ssize(symbols)}}, "it must take one int64 for each symbol, not {}",
          to_string(operands[0]));
  require(std::ranges::all_of(symbols, [](Dim dim) { return dim.as_symbol().has_value(); }),
          "it can bind only symbols");
  require(limits.empty() || limits.size() == symbols.size(), "it needs one limit for each symbol");
  return {};
}

std::vector<Type> infer_state(const Node& node, Types operands) {
  const auto& state = node.attrs<StateAttrs>();
  if (node.op == Op::read_state) return {state.type};
  require(operands[0] == state.type, "the state {} is {}, not {}", quote(state.name), to_string(state.type),
          to_string(operands[0]));
  return {};
}

std::vector<Type> infer_unchecked(const Node& node, Types operands) {
  switch (family_of(node.op)) {
    case Family::constant: return {node.attrs<ConstantAttrs>().value.type()};
    case Family::elementwise: return {infer_elementwise(node, operands)};
    case Family::contraction:
    case Family::pool: return {node.op == Op::matmul ? infer_matmul(node, operands) : infer_window(node, operands)};
    case Family::reduction: return {infer_reduction(node.attrs<AxesAttrs>().axes, operands[0])};
    case Family::view: return {infer_view(node, operands[0])};
    case Family::assembly:
      if (node.op == Op::pad) return {infer_pad(node.attrs<PadAttrs>(), operands[0])};
      return {infer_concat(node.attrs<AxisAttrs>().axis, operands)};
    case Family::lookup: return {infer_gather(node.attrs<AxisAttrs>().axis, operands[0], operands[1])};
    case Family::routine: return infer_routine(node, operands);
    case Family::control: return infer_control(node, operands);
    case Family::dimension: return infer_dimension(node, operands);
    case Family::state: return infer_state(node, operands);
    case Family::composite: return {infer_composite(node, operands)};
  }
  internal_error("unknown operator family");
}

}  // namespace

void check_type(const Type& type) {
  require(type.rank() <= kMaxRank, "a tensor has {} axes; the limit is {}", type.rank(), kMaxRank);
  auto bytes = static_cast<double>(size_of(type.dtype));
  for (const Dim& dim : type.shape) {
    if (known_below(dim, 0)) fail("the shape {} is negative", to_string(type.shape));
    // An empty axis counts as 1, so that the other axes' strides are bounded too.
    if (dim.is_constant()) bytes *= static_cast<double>(std::max<int64_t>(dim.constant(), 1));
  }
  if (bytes > kMaxTensorBytes) fail("{} is over the limit of {} GiB a tensor", to_string(type), kMaxTensorBytes >> 30);
}

std::vector<Type> infer_types(const Node& node, std::span<const Type> operands) {
  check_signature(node, operands);
  std::vector<Type> results = infer_unchecked(node, operands);
  for (const Type& result : results) check_type(result);
  return results;
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  Shape result = a;
  bool compatible = a.size() == b.size();
  for (size_t axis = 0; compatible && axis < a.size(); ++axis) {
    result[axis] = either(a[axis], b[axis]);
    compatible = !b[axis].is_constant() || b[axis] == 1 || b[axis] == result[axis];
  }
  if (!compatible) fail("the shapes {} and {} do not broadcast", to_string(a), to_string(b));
  return result;
}

int64_t window_span(const WindowAttrs& window, int axis) {
  return checked_mul(window.size[axis] - 1, window.dilations[axis]) + 1;
}

}  // namespace kiln
