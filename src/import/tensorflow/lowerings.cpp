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
  for (const Lowerings family :
       {activation_lowerings(), arithmetic_lowerings(),    audio_lowerings(),     block_lowerings(),
        complex_lowerings(),    convolution_lowerings(),   detection_lowerings(), fake_quantization_lowerings(),
        image_lowerings(),      indexing_lowerings(),      logic_lowerings(),     matrix_lowerings(),
        movement_lowerings(),   normalization_lowerings(), pool_lowerings(),      recurrent_lowerings(),
        reduction_lowerings(),  scatter_lowerings(),       selection_lowerings(), shape_lowerings(),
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
  for (int64_t i = 0; half && i < std::ssize(results); ++i) {
    if (b.dtype(results[i].value) == DType::f32 && result_type(node, i) != DataType::float32)
      results[i].value = b.cast(results[i].value, *half);
  }
  return results;
}

}  // namespace kiln::tensorflow
