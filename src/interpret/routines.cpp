#include "interpret/routines.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>

#include "interpret/primitives.h"

namespace kiln {
namespace {

using Buffers = std::vector<TensorBuffer>;

/// How many vectors along the last axis the tensor holds.
int64_t row_count(const Tensor& tensor) {
  return product(std::span(tensor.extents()).first(tensor.extents().size() - 1));
}

void cumulative_sum(const Tensor& input, int64_t axis, TensorBuffer& sums) {
  const std::span<const int64_t> extents = input.extents();
  const int64_t length = extents[axis];
  const int64_t inner = product(extents.subspan(axis + 1));
  for_each_index(Ints{product(extents.first(axis)), inner}, [&](const Ints& at) {
    double real = 0;
    int64_t integer = 0;
    for (int64_t step = 0; step < length; ++step) {
      const int64_t i = (at[0] * length + step) * inner + at[1];
      if (is_float(input.dtype())) {
        sums.set_real(i, real += input.real(i));
      } else {
        sums.set_integer(i, integer = integer_binary(Op::add, input.dtype(), integer, input.integer(i)));
      }
    }
  });
}

bool exceeds(const Tensor& values, int64_t a, int64_t b) {
  if (values.dtype() == DType::u64)
    return static_cast<uint64_t>(values.integer(a)) > static_cast<uint64_t>(values.integer(b));
  if (!is_float(values.dtype())) return values.integer(a) > values.integer(b);
  return std::isnan(values.real(a)) ? !std::isnan(values.real(b)) : values.real(a) > values.real(b);
}

void top_k(const Tensor& input, int64_t count, TensorBuffer& values, TensorBuffer& indices) {
  const int64_t length = input.extents().back();
  for (int64_t row = 0, rows = row_count(input); row < rows; ++row) {
    const int64_t first = row * length;
    Ints order = iota(length);
    std::ranges::stable_sort(order, [&](int64_t a, int64_t b) { return exceeds(input, first + a, first + b); });
    for (int64_t place = 0; place < count; ++place) {
      values.set_element(row * count + place, input.element(first + order[place]));
      indices.set_integer(row * count + place, order[place]);
    }
  }
}

void scatter(const Tensor& data, const Tensor& indices, const Tensor& updates, Update update, TensorBuffer& result) {
  static const std::map<Update, Op> kCombiners = {
      {Update::add, Op::add}, {Update::mul, Op::mul}, {Update::max, Op::max}, {Update::min, Op::min}};
  const DType dtype = data.dtype();
  const int64_t rows = data.extents()[0];
  const int64_t width = data.extents()[1];
  std::copy_n(data.bytes().data(), data.bytes().size(), result.element(0));
  for (int64_t i = 0; i < indices.size(); ++i) {
    const int64_t row = indices.integer(i);
    require(row >= 0 && row < rows, "the index {} is outside an axis of {}", row, rows);
    for (int64_t column = 0; column < width; ++column) {
      const int64_t from = i * width + column;
      const int64_t to = row * width + column;
      if (update == Update::replace) {
        result.set_element(to, updates.element(from));
      } else if (is_float(dtype)) {
        result.set_real(to,
                        real_binary(kCombiners.at(update), read_real(dtype, result.element(to)), updates.real(from)));
      } else {
        const int64_t old = read_integer(dtype, result.element(to));
        result.set_integer(to, integer_binary(kCombiners.at(update), dtype, old, updates.integer(from)));
      }
    }
  }
}

/// The definition, term by term.
void fourier_transform(const Tensors& parts, Buffers& results) {
  const int64_t length = parts[0].extents().back();
  const std::vector<double> real = parts[0].reals();
  const std::vector<double> imaginary = parts[1].reals();
  std::vector<std::complex<double>> roots;
  for (int64_t k = 0; k < length; ++k)
    roots.push_back(std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(k) / static_cast<double>(length)));
  for (int64_t out = 0; out < std::ssize(real); ++out) {
    const int64_t frequency = out % length;
    const int64_t first = out - frequency;
    std::complex<double> sum;
    for (int64_t i = 0; i < length; ++i)
      sum += std::complex(real[first + i], imaginary[first + i]) * roots[i * frequency % length];
    results[0].set_real(out, sum.real());
    results[1].set_real(out, sum.imag());
  }
}

/// In float, since which side of the limit it falls on decides the whole result.
float intersection_over_union(const Tensor& boxes, int64_t a, int64_t b) {
  float area_a = 1;
  float area_b = 1;
  float intersection = 1;
  for (const int64_t axis : {0, 1}) {
    const auto ends = [&](int64_t box) {
      const auto one = static_cast<float>(boxes.real(4 * box + axis));
      const auto other = static_cast<float>(boxes.real(4 * box + axis + 2));
      return std::pair(std::min(one, other), std::max(one, other));
    };
    const auto [low_a, high_a] = ends(a);
    const auto [low_b, high_b] = ends(b);
    area_a *= high_a - low_a;
    area_b *= high_b - low_b;
    intersection *= std::max(std::min(high_a, high_b) - std::max(low_a, low_b), 0.0F);
  }
  return area_a <= 0 || area_b <= 0 ? 0 : intersection / (area_a + area_b - intersection);
}

void suppress_boxes(const Tensors& operands, int64_t count, Buffers& results) {
  const int64_t length = operands[1].extents().back();
  const double overlap_limit = operands[2].real(0);
  const double score_limit = operands[3].real(0);
  const double sigma = operands[4].real(0);
  std::vector<double> scores = operands[1].reals();
  const auto score_of = [&](int64_t box) { return scores[box]; };
  for (int64_t row = 0, rows = row_count(operands[1]); row < rows; ++row) {
    Ints remaining = iota(length);
    for (int64_t& box : remaining) box += row * length;
    int64_t kept = 0;
    for (; kept < count; ++kept) {
      std::erase_if(remaining, [&](int64_t box) { return !(scores[box] > score_limit); });
      if (remaining.empty()) break;
      const int64_t best = *std::ranges::max_element(remaining, {}, score_of);
      results[0].set_integer(row * count + kept, best - row * length);
      results[1].set_real(row * count + kept, scores[best]);
      const auto overlap = [&](int64_t box) -> double { return intersection_over_union(operands[0], box, best); };
      std::erase_if(remaining, [&](int64_t box) { return box == best || overlap(box) >= overlap_limit; });
      if (!(sigma > 0)) continue;
      for (const int64_t box : remaining) scores[box] *= std::exp(-overlap(box) * overlap(box) / (2 * sigma));
    }
    results[2].set_integer(row, kept);
  }
}

}  // namespace

Tensors evaluate_routine(const Node& node, const Tensors& operands, const std::vector<Type>& results) {
  if (node.op == Op::custom) {
    unsupported(
        "the reference interpreter cannot run your function {}; verify against saved outputs with --expect, or cut "
        "the graph around the node with --inputs and --outputs",
        node.attrs<CustomAttrs>().function);
  }
  if (node.op == Op::offload)
    unsupported("the reference interpreter cannot run a partition; start from the model itself");
  Buffers buffers;
  for (const Type& result : results) buffers.emplace_back(result.dtype, result.extents());
  switch (node.op) {
    case Op::cumulative_sum: cumulative_sum(operands[0], node.attrs<AxisAttrs>().axis, buffers[0]); break;
    case Op::top_k: top_k(operands[0], node.attrs<CountAttrs>().count.constant(), buffers[0], buffers[1]); break;
    case Op::scatter:
      scatter(operands[0], operands[1], operands[2], node.attrs<ScatterAttrs>().update, buffers[0]);
      break;
    case Op::fft: fourier_transform(operands, buffers); break;
    case Op::suppress_boxes: suppress_boxes(operands, node.attrs<CountAttrs>().count.constant(), buffers); break;
    default: internal_error("not a routine");
  }
  Tensors tensors;
  for (TensorBuffer& buffer : buffers) tensors.push_back(std::move(buffer).finish());
  return tensors;
}

}  // namespace kiln
