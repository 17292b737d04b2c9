#include "import/tensorflow/lowerings.h"

#include <algorithm>

#include "import/tensorflow/families.h"
#include "import/tensorflow/refusals.h"
#include "support/text.h"

namespace kiln::tensorflow {
namespace {

constexpr std::string_view kCutRemedy = "cut the graph around it with --inputs and --outputs";

std::vector<Lowering> sorted_rows() {
  std::vector<Lowering> all;
  for (const Lowerings family : {activation_lowerings(),  arithmetic_lowerings(), audio_lowerings(),
                                 block_lowerings(),       colour_lowerings(),     complex_lowerings(),
                                 convolution_lowerings(), detection_lowerings(),  fake_quantization_lowerings(),
                                 image_lowerings(),       indexing_lowerings(),   logic_lowerings(),
                                 matrix_lowerings(),      movement_lowerings(),   normalization_lowerings(),
                                 pool_lowerings(),        recurrent_lowerings(),  reduction_lowerings(),
                                 scatter_lowerings(),     selection_lowerings(),  shape_lowerings(),
                                 sparse_lowerings()}) {
    all.insert(all.end(), family.begin(), family.end());
  }
  std::ranges::stable_sort(all, {}, &Lowering::name);
  return all;
}

Lowerings rows_of(std::string_view op) { return std::ranges::equal_range(all_lowerings(), op, {}, &Lowering::name); }

const Lowering& find_lowering(std::string_view op, bool has_complex_operand) {
  if (!has_lowering(op)) refuse_operation(op);
  for (const Lowering& row : rows_of(op)) {
    if (row.takes == Takes::anything || (row.takes == Takes::complex) == has_complex_operand) return row;
  }
  require(has_complex_operand, "its input must be complex");
  unsupported("this operator is not supported on complex tensors; apply it to their real and imaginary parts, or {}",
              kCutRemedy);
}

bool is_half(DType dtype) { return dtype == DType::f16 || dtype == DType::bf16; }

/// If an elementwise node works on an image whose channels have just been moved to the front, this moves those of all
/// its operands to the back, and gives the order that undoes it. The moves between layers then cancel.
std::optional<Ints> move_channels_last(Builder& b, const NodeDef& node, Operands& operands) {
  int64_t rank = 0;
  for (const Operand& operand : operands) rank = std::max(rank, b.rank(operand.value));
  if (rank < 4 || std::ranges::any_of(operands, &Operand::is_complex)) return std::nullopt;
  Ints to_front = iota(rank);
  std::rotate(to_front.begin() + 1, to_front.end() - 1, to_front.end());
  const auto was_moved = [&](const Operand& operand) {
    const Node* move = b.graph().producer(operand.value, Op::transpose);
    return move != nullptr && move->attrs<AxesAttrs>().axes == to_front;
  };
  if (std::ranges::none_of(operands, was_moved) || !is_elementwise(node.op)) return std::nullopt;
  Ints to_back = iota(rank);
  std::rotate(to_back.begin() + 1, to_back.begin() + 2, to_back.end());
  for (Operand& operand : operands) {
    operand.value = was_moved(operand) ? b.graph().producer(operand.value)->inputs[0]
                                       : b.transpose(b.with_rank(operand.value, rank), to_back);
  }
  return to_front;
}

}  // namespace

const std::vector<Lowering>& all_lowerings() {
  static const std::vector<Lowering> kRows = sorted_rows();
  return kRows;
}

bool has_lowering(std::string_view op) { return !rows_of(op).empty(); }

void refuse_operation(std::string_view op) {
  const Refusal* refusal = find_refusal(op);
  if (refusal == nullptr)
    unsupported("this operator is not supported by this release; upgrade Tensorkiln, or {}", kCutRemedy);
  unsupported("this operator is not supported: {}; {}, or {}", refusal->reason, refusal->remedy, kCutRemedy);
}

Operands lower_operation(const Builder& builder, const NodeDef& node, Operands operands) {
  const Lowering& lowering = find_lowering(node.op, std::ranges::any_of(operands, &Operand::is_complex));
  require(lowering.input_count == kAnyNumber || lowering.input_count == operands.size(), "it must have {}, not {}",
          counted(lowering.input_count, "input"), operands.size());
  Builder b = builder;
  const std::optional<Ints> order = move_channels_last(b, node, operands);
  std::optional<DType> half;
  for (Operand& operand : operands) {
    if (lowering.takes != Takes::numbers || !is_half(b.dtype(operand.value))) continue;
    half = b.dtype(operand.value);
    operand.value = b.cast(operand.value, DType::f32);
  }

  Operation op(b, node, std::move(operands));
  lowering.lower(op);
  op.attributes.check_all_read();

  Operands results = op.results();
  for (const auto& [value, is_complex] : results) {
    require(!is_complex || (is_float(b.dtype(value)) && b.rank(value) > 0 && b.shape(value).back() == 2),
            "its inputs do not fit together as complex numbers");
  }
  for (int64_t i = 0; half && i < std::ssize(results); ++i) {
    if (b.dtype(results[i].value) == DType::f32 && result_type(node, i) != DataType::float32)
      results[i].value = b.cast(results[i].value, *half);
  }
  if (order && b.rank(results[0].value) > 0) {
    Ints axes = *order;
    if (results[0].is_complex) axes.push_back(std::ssize(axes));
    results[0].value = b.transpose(results[0].value, axes);
  }
  return results;
}

}  // namespace kiln::tensorflow
