#include <algorithm>
#include <cmath>

#include "support/text.h"
#include "tosa/validate/rules.h"

namespace kiln::tosa {
namespace {

using kiln::to_string;

/// Holds an operand to a range, if it is a constant.
void check_values(const Use& use, size_t index, std::string_view name, int64_t lowest, int64_t highest) {
  const std::optional<Tensor>& data = use.input(index).data;
  for (int64_t i = 0, count = data ? data->size() : 0; i < count; ++i) {
    const int64_t value = data->integer(i);
    require(value >= lowest && value <= highest, "has the {} {}, outside [{}, {}]", name, value, lowest, highest);
  }
}

size_t checked_axis(const Use& use) {
  const int64_t axis = use.op.attributes.axis;
  if (axis < 0 || axis >= std::ssize(use.input().shape))
    fail("has the axis {}, which {} lacks", axis, to_string(use.input()));
  return axis;
}

/// A shape operand with `count` values for each of the input's axes.
Ints per_axis(const Use& use, size_t index, std::string_view name, size_t count = 1) {
  Ints values = use.values(index);
  const size_t needed = count * use.input().shape.size();
  if (values.size() != needed) fail("has the {} {}, which must have {} values", name, to_string(values), needed);
  return values;
}

void check_broadcast(const Use& use, size_t count) {
  Ints result = use.input().shape;
  for (size_t i = 1; i < count; ++i) {
    const Ints& shape = use.input(i).shape;
    if (shape.size() != result.size())
      fail("has inputs of the shapes {} and {}, whose ranks must be equal", to_string(result), to_string(shape));
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (result[axis] != shape[axis] && result[axis] != 1 && shape[axis] != 1)
        fail("cannot broadcast the extents {} and {} of axis {}", result[axis], shape[axis], axis);
      result[axis] = std::max(result[axis], shape[axis]);
    }
  }
  check_result(use, result);
}

void check_binary(const Use& use) {
  check_broadcast(use, 2);
  const Element element = use.input().element;
  const auto any_constant = [&](size_t index, const auto& test) {
    return use.input(index).data && std::ranges::any_of(use.input(index).data->reals(), test);
  };
  switch (use.op.opcode) {
    case Opcode::arithmetic_right_shift:
    case Opcode::logical_left_shift:
    case Opcode::logical_right_shift: return check_values(use, 1, "shift", 0, 8 * size_of(storage_of(element)) - 1);
    case Opcode::mul: return check_values(use, 2, "shift", 0, element == Element::int32 ? 63 : 0);
    case Opcode::intdiv: return require(!any_constant(1, [](double x) { return x == 0; }), "divides by zero");
    case Opcode::pow: return require(!any_constant(0, [](double x) { return x < 0; }), "has a negative base");
    default: return;
  }
}

void check_reduction(const Use& use) {
  Ints result = use.input().shape;
  const size_t axis = checked_axis(use);
  result[axis] = 1;
  if (use.op.opcode == Opcode::argmax) result.erase(result.begin() + static_cast<ptrdiff_t>(axis));
  check_result(use, result);
}

void check_matmul(const Use& use) {
  const Ints& a = use.input(0).shape;
  const Ints& b = use.input(1).shape;
  if (a[0] != b[0] || a[2] != b[1]) fail("cannot multiply {} by {}", to_string(a), to_string(b));
  check_zero_point(use, 2);
  check_zero_point(use, 3);
  check_result(use, {a[0], a[1], b[2]});
}

void check_clamp(const Use& use) {
  const double low = use.op.attributes.min_val;
  const double high = use.op.attributes.max_val;
  require(low <= high, "has the bounds {} and {}, which are not in order", low, high);
  const DType dtype = storage_of(use.input().element);
  for (const double bound : {low, high}) {
    require(is_float(dtype) || (bound == std::trunc(bound) && bound >= lowest_of(dtype) && bound <= highest_of(dtype)),
            "has the bound {}, which is not an {}", bound, name_of(dtype));
  }
}

void check_table(const Use& use) {
  const int64_t needed = use.input().element == Element::int8 ? 256 : 513;
  require(use.input(1).shape[0] == needed, "has {} entries, and needs {}", use.input(1).shape[0], needed);
}

void check_concat(const Use& use) {
  const size_t axis = checked_axis(use);
  Ints result = use.input().shape;
  for (size_t i = 1; i < use.op.inputs.size(); ++i) {
    const Ints& shape = use.input(i).shape;
    Ints expected = result;
    if (shape.size() == expected.size()) expected[axis] = shape[axis];
    if (shape != expected)
      fail("cannot join {} and {} along axis {}", to_string(use.input().shape), to_string(shape), axis);
    result[axis] = checked_add(result[axis], shape[axis]);
  }
  check_result(use, result);
}

void check_pad(const Use& use) {
  const Ints padding = per_axis(use, 1, "padding", 2);
  Ints result = use.input().shape;
  for (size_t i = 0; i < padding.size(); ++i) {
    require(padding[i] >= 0, "has a negative padding of {}", padding[i]);
    result[i / 2] = checked_add(result[i / 2], padding[i]);
  }
  check_result(use, result);
}

void check_reshape(const Use& use) {
  check_result(use, use.values(1));
  if (product(use.input().shape) != product(use.output().shape))
    fail("cannot make {} from {}", to_string(use.output().shape), to_string(use.input().shape));
}

void check_slice(const Use& use) {
  const Ints starts = per_axis(use, 1, "start");
  const Ints sizes = per_axis(use, 2, "size");
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    const int64_t extent = use.input().shape[axis];
    require(starts[axis] >= 0 && sizes[axis] > 0 && sizes[axis] <= extent - starts[axis],
            "cannot take {} elements, starting at {}, from an extent of {}", sizes[axis], starts[axis], extent);
  }
  check_result(use, sizes);
}

void check_tile(const Use& use) {
  Ints result = per_axis(use, 1, "multiples");
  std::ranges::transform(result, use.input().shape, result.begin(), checked_mul);
  check_result(use, result);
}

void check_transpose(const Use& use) {
  const Ints& perms = use.op.attributes.perms;
  const Ints& shape = use.input().shape;
  Ints result = perms;
  std::ranges::sort(result);
  if (result != iota(std::ssize(shape)))
    fail("has the perms {}, which must name each of {} axes once", to_string(perms), shape.size());
  std::ranges::transform(perms, result.begin(), [&](int64_t axis) { return shape[axis]; });
  check_result(use, result);
}

/// The shape of the rows that GATHER reads or SCATTER writes.
Ints indexed_rows(const Use& use) {
  const Ints& values = use.input().shape;
  const Ints& indices = use.input(1).shape;
  if (indices.size() != 2 || indices[0] != values[0])
    fail("has indices of the shape {}, which must be one row for each of {} batches", to_string(indices), values[0]);
  check_values(use, 1, "index", 0, values[1] - 1);
  return {values[0], indices[1], values[2]};
}

void check_scatter(const Use& use) {
  const Ints rows = indexed_rows(use);
  if (use.input(2).shape != rows)
    fail("has updates of the shape {}, and needs {}", to_string(use.input(2).shape), to_string(rows));
  const int64_t places = use.input().shape[1];
  require(rows[1] <= places, "writes {} rows into {}, and may write each only once", rows[1], places);
  if (use.input(1).data) {
    Ints indices = use.input(1).data->integers();
    for (auto batch = indices.begin(); batch != indices.end(); batch += rows[1]) {
      std::sort(batch, batch + rows[1]);
      const auto repeated = std::adjacent_find(batch, batch + rows[1]);
      if (repeated != batch + rows[1]) fail("writes row {} twice", *repeated);
    }
  }
  check_result(use, use.input().shape);
}

void check_rescale(const Use& use) {
  const Attributes& attributes = use.op.attributes;
  const RoundingMode rounding = attributes.rounding_mode;
  const Element from = use.input().element;
  require(rounding >= RoundingMode::single_round && rounding <= RoundingMode::double_round,
          "has an unknown rounding_mode");
  require(!attributes.scale32 || from != Element::int48, "has 32-bit multipliers for int48, which needs 16-bit ones");
  require(attributes.scale32 || rounding != RoundingMode::double_round, "rounds twice, which needs 32-bit multipliers");
  require(!attributes.input_unsigned || !attributes.output_unsigned,
          "has both an unsigned input and an unsigned output");
  require((!attributes.input_unsigned && !attributes.output_unsigned) ||
              std::max(from, use.output().element) <= Element::int16,
          "has an unsigned side, so both must be of 8 or 16 bits");
  check_zero_point(use, 3, attributes.input_unsigned);
  check_zero_point(use, 4, attributes.output_unsigned);

  require(!attributes.per_channel || !use.input().shape.empty(), "is per channel, and its input has no axis");
  const int64_t channels = attributes.per_channel ? use.input().shape.back() : 1;
  require(use.input(1).shape[0] == channels && use.input(2).shape[0] == channels,
          "has {} multipliers and {} shifts, and needs {} of each", use.input(1).shape[0], use.input(2).shape[0],
          channels);
  check_values(use, 1, "multiplier", 0, std::numeric_limits<int32_t>::max());
  check_values(use, 2, "shift", 2, 62);
}

/// The types of a list of tensors, in a form to compare and to show.
std::string types_of(const Block& block, std::span<const TensorId> ids) {
  return "(" + join(ids, ", ", [&](TensorId id) { return to_string(block.tensors[id]); }) + ")";
}

void check_control_flow(const Use& use) {
  const Operator& op = use.op;
  const bool loops = op.opcode == Opcode::while_loop;
  const Block& decider = loops ? op.regions[0] : use.block;
  const TensorIds& decision = loops ? decider.outputs : op.inputs;
  require(loops ? decision.size() == 1 : !decision.empty(), "needs one condition");
  const TensorInfo& condition = decider.tensors[decision[0]];
  if (condition.element != Element::boolean || std::ranges::any_of(condition.shape, [](int64_t n) { return n != 1; }))
    fail("has the condition {}, which must be a single bool", to_string(condition));

  const std::string inputs = types_of(use.block, std::span(op.inputs).subspan(loops ? 0 : 1));
  const std::string outputs = types_of(use.block, op.outputs);
  require(!loops || inputs == outputs, "takes {} and gives {}, which must be the same", inputs, outputs);
  for (const Block& region : op.regions) {
    const std::string taken = types_of(region, region.inputs);
    const std::string given = types_of(region, region.outputs);
    require(taken == inputs, "passes {} to a region that takes {}", inputs, taken);
    require(given == outputs || &region == &decider, "expects {} from a region that gives {}", outputs, given);
  }
}

}  // namespace

void check_result(const Use& use, const Ints& shape, size_t index) {
  if (use.output(index).shape != shape)
    fail("has a result of the shape {}, which must be {}", to_string(use.output(index).shape), to_string(shape));
}

void check_zero_point(const Use& use, size_t index, bool is_unsigned) {
  const TensorInfo& tensor = use.input(index);
  if (!tensor.data || tensor.element == Element::int8) return;
  const double value = tensor.data->real(0);
  if (is_unsigned) {
    require(value == 0 || value == -32768, "has the zero point {} for uint16, which allows only 0 and 32768",
            value < 0 ? value + 65536 : value);
  } else {
    const bool negative_fp8_zero = tensor.data->dtype() == DType::u8 && value == 0x80;
    require(value == 0 || negative_fp8_zero, "has the zero point {} for {}, and only int8 may have one", value,
            name_of(tensor.element));
  }
}

void check_conditions(const Use& use) {
  const Opcode opcode = use.op.opcode;
  const NanMode nan_mode = use.op.attributes.nan_mode;
  require(nan_mode == NanMode::propagate || nan_mode == NanMode::ignore, "has an unknown nan_mode");
  const auto between = [&](Opcode first, Opcode last) { return opcode >= first && opcode <= last; };
  if (between(Opcode::add, Opcode::sub) || between(Opcode::equal, Opcode::greater_equal)) return check_binary(use);
  if (between(Opcode::reduce_all, Opcode::reduce_sum) || opcode == Opcode::argmax) return check_reduction(use);
  switch (opcode) {
    case Opcode::conv2d:
    case Opcode::conv3d:
    case Opcode::depthwise_conv2d:
    case Opcode::transpose_conv2d: return check_convolution(use);
    case Opcode::avg_pool2d:
    case Opcode::max_pool2d: return check_pool(use);
    case Opcode::fft2d:
    case Opcode::rfft2d: return check_fft(use);
    case Opcode::matmul: return check_matmul(use);
    case Opcode::select: return check_broadcast(use, 3);
    case Opcode::concat: return check_concat(use);
    case Opcode::pad: return check_pad(use);
    case Opcode::reshape: return check_reshape(use);
    case Opcode::slice: return check_slice(use);
    case Opcode::tile: return check_tile(use);
    case Opcode::transpose: return check_transpose(use);
    case Opcode::gather: return check_result(use, indexed_rows(use));
    case Opcode::scatter: return check_scatter(use);
    case Opcode::resize: return check_resize(use);
    case Opcode::cond_if:
    case Opcode::while_loop: return check_control_flow(use);
    case Opcode::constant:
    case Opcode::const_shape:
    case Opcode::custom:
    case Opcode::variable_read:
    case Opcode::variable_write: return;
    // The rest keep their input's shape.
    case Opcode::clamp: check_clamp(use); break;
    case Opcode::table: check_table(use); break;
    case Opcode::reverse: checked_axis(use); break;
    case Opcode::rescale: check_rescale(use); break;
    case Opcode::negate:
      check_zero_point(use, 1);
      check_zero_point(use, 2);
      break;
    default: break;
  }
  check_result(use, use.input().shape);
}

}  // namespace kiln::tosa
