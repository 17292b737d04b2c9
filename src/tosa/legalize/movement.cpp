// Data movement, resizing, and the routines that TOSA has.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/composites.h"
#include "tosa/legalize/translator.h"

namespace kiln::tosa {
namespace {

/// Output position i samples the input at (i * denominator + offset) / numerator.
struct Ratio {
  int64_t numerator;
  int64_t denominator;
  int64_t offset;
};

Ratio ratio_of(const ResizeAttrs& resize, int64_t from, int64_t to) {
  const int64_t inset = resize.coordinates == Coordinates::align_corners && to > 1 ? 1 : 0;
  Ratio ratio{2 * (to - inset), 2 * (from - inset), resize.coordinates == Coordinates::half_pixel ? from - to : 0};
  // RESIZE takes the nearer neighbour, so half a step back rounds down.
  if (resize.sampling == Sampling::floor) ratio.offset -= ratio.numerator / 2;
  const int64_t common = std::gcd(std::gcd(ratio.numerator, ratio.denominator), ratio.offset);
  return {ratio.numerator / common, ratio.denominator / common, ratio.offset / common};
}

/// The frameworks work in float, which near a tie may pick another pixel than exact fractions do.
bool picks_alike(const ResizeAttrs& resize, Ratio ratio, int64_t from, int64_t to) {
  const std::vector<float> positions = resize_coordinates(resize, from, to);
  const auto inside = [&](int64_t index) { return std::clamp<int64_t>(index, 0, from - 1); };
  return std::ranges::all_of(iota(to), [&](int64_t i) {
    const double position = std::floor(resize.sampling == Sampling::floor ? positions[i] : positions[i] + 0.5);
    const int64_t nearest =
        floor_div(2 * (i * ratio.denominator + ratio.offset) + ratio.numerator, 2 * ratio.numerator);
    return inside(static_cast<int64_t>(position)) == inside(nearest);
  });
}

}  // namespace

std::optional<std::array<Ints, 3>> resize_operands(const Type& image, const ResizeAttrs& resize) {
  constexpr int64_t kLargestNumerator = 2048;
  constexpr int64_t kLargestSide = 16383;
  constexpr int64_t kLargestScale = 256;
  constexpr int64_t kReach = 16;
  const bool has_type =
      (is_float(image.dtype) && image.dtype != DType::f64) || image.dtype == DType::i8 || image.dtype == DType::u8;
  if (!has_type || !is_static(image.shape) || !is_static(resize.size)) return std::nullopt;
  std::array<Ints, 3> operands;
  auto& [scales, offsets, borders] = operands;
  for (int axis = 0; axis < 2; ++axis) {
    const int64_t from = image.shape[axis + 1].constant();
    const int64_t to = resize.size[axis].constant();
    const auto [n, d, offset] = ratio_of(resize, from, to);
    const int64_t border = (to - 1) * d - (from - 1) * n + offset;
    const bool is_allowed = std::max(from, to) <= kLargestSide && n <= kLargestNumerator && d > 0 && d < kReach * n &&
                            n <= kLargestScale * d && offset >= -n && offset < kReach * n && border >= -kReach * n &&
                            border < n;
    if (!is_allowed || (resize.sampling != Sampling::linear && !picks_alike(resize, {n, d, offset}, from, to)))
      return std::nullopt;
    scales.insert(scales.end(), {n, d});
    offsets.push_back(offset);
    borders.push_back(border);
  }
  return operands;
}

void Translator::translate_resize(const Node& node) {
  const auto& resize = node.attrs<ResizeAttrs>();
  const std::optional<std::array<Ints, 3>> shapes = resize_operands(graph_.type(node.inputs[0]), resize);
  if (!shapes) internal_error("a resize was not expanded for TOSA");
  TensorIds operands = {native(node.inputs[0])};
  for (const Ints& values : *shapes) operands.push_back(shape_constant(values));
  const bool linear = resize.sampling == Sampling::linear;
  known_[node.output().id].approximate |= linear;
  define_native(node.output(), emit(Opcode::resize, operands, element(operands[0]), extents(node.output()),
                                    {.mode = linear ? ResizeMode::bilinear : ResizeMode::nearest}));
}

void Translator::translate_movement(const Node& node) {
  const Value result = node.output();
  const Ints size = extents(result);
  if (node.op == Op::concat) {
    TensorIds parts;
    for (const Value input : node.inputs) {
      if (product(extents(input)) > 0) parts.push_back(native(input));
    }
    return define_native(result, concat(parts, node.attrs<AxisAttrs>().axis));
  }
  if (node.op == Op::pad) {
    const auto& [before, after, value] = node.attrs<PadAttrs>();
    const auto offset = static_cast<double>(native_form(dtype(result)).second);
    return define_native(result, pad(native(node.inputs[0]), to_extents(before), to_extents(after), value - offset));
  }
  auto [x, offset] = movable(node.inputs[0]);
  if (node.op == Op::gather) {
    x = gather(x, wide(node.inputs[1]), node.attrs<AxisAttrs>().axis, size);
  } else if (node.op == Op::transpose) {
    x = transpose(x, node.attrs<AxesAttrs>().axes);
  } else if (node.op == Op::slice) {
    const auto& steps = node.attrs<SliceAttrs>().steps;
    const Ints starts = to_extents(node.attrs<SliceAttrs>().starts);
    Ints plain_starts = starts;
    Ints plain_sizes = size;
    for (size_t axis = 0; axis < size.size(); ++axis) {
      if (steps[axis] != 1) std::tie(plain_starts[axis], plain_sizes[axis]) = std::pair{0, shape(x)[axis]};
    }
    x = slice(x, plain_starts, plain_sizes);
    for (int64_t axis = 0; axis < rank(x); ++axis) {
      if (steps[axis] != 1) x = slice(x, axis, starts[axis], size[axis], steps[axis]);
    }
  } else {
    x = node.op == Op::broadcast ? broadcast(x, size) : reshape(x, size);
  }
  define(result, {x, offset});
}

void Translator::translate_routine(const Node& node) {
  if (node.op == Op::scatter) {
    const auto batched = [&](TensorId x) {
      Ints result = shape(x);
      result.insert(result.begin(), 1);
      return reshape(x, result);
    };
    const TensorIds operands = {batched(native(node.inputs[0])), batched(native(node.inputs[1])),
                                batched(native(node.inputs[2]))};
    const TensorId updated = emit(Opcode::scatter, operands, element(operands[0]), shape(operands[0]));
    define_native(node.output(), reshape(updated, extents(node.output())));
  } else if (node.op == Op::fft) {
    const Ints size = extents(node.output());
    const Ints rows = {product(size) / size.back(), 1, size.back()};
    const TensorIds operands = {reshape(native(node.inputs[0]), rows), reshape(native(node.inputs[1]), rows)};
    const TensorIds parts = {declare({element(operands[0]), rows}), declare({element(operands[0]), rows})};
    add({Opcode::fft2d, operands, parts});
    for (const size_t i : {0, 1}) {
      define(node.outputs[i], {reshape(parts[i], size)});
      known_[node.outputs[i].id].approximate = true;
    }
  } else if (node.op == Op::top_k) {
    unsupported(
        "TOSA cannot sort, and picking {} elements one by one is too many; cut the model before it with --outputs, and "
        "sort on the host",
        node.attrs<CountAttrs>().count.to_string());
  } else if (node.op == Op::suppress_boxes) {
    unsupported("TOSA has no non-maximum suppression; cut the model before it with --outputs, and run it on the host");
  } else {
    unsupported("it is a custom operator, and needs the device's own implementation");
  }
}

}  // namespace kiln::tosa
