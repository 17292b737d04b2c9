#include "import/onnx/families.h"

#include <algorithm>
#include <utility>

namespace kiln::onnx {
namespace {

using Key = std::pair<std::string_view, std::string_view>;

Key key_of(const Lowering& row) { return {row.domain, row.name}; }

std::vector<Lowering> sorted_rows() {
  const std::vector<Lowerings> families = {
      constant_lowerings(),
      // Elements, shapes and indices.
      activation_lowerings(),
      arithmetic_lowerings(),
      indexing_lowerings(),
      logic_lowerings(),
      loss_lowerings(),
      matrix_lowerings(),
      movement_lowerings(),
      reduction_lowerings(),
      shape_lowerings(),

      // Layers.
      attention_lowerings(),
      convolution_lowerings(),
      detection_lowerings(),
      fused_attention_lowerings(),
      fused_lowerings(),
      normalization_lowerings(),
      pool_lowerings(),
      recurrent_lowerings(),
      resize_lowerings(),
      sampling_lowerings(),
      signal_lowerings(),

      // Quantisation.
      quantization_lowerings(),
      microsoft_quantization_lowerings(),

  };
  std::vector<Lowering> all;
  for (const Lowerings family : families) all.insert(all.end(), family.begin(), family.end());
  std::ranges::sort(all, {}, key_of);
  return all;
}

}  // namespace

const std::vector<Lowering>& all_lowerings() {
  static const std::vector<Lowering> kRows = sorted_rows();
  return kRows;
}

const Lowering* find_lowering(std::string_view domain, std::string_view op) {
  const auto rows = std::ranges::equal_range(all_lowerings(), Key{domain, op}, {}, key_of);
  return rows.empty() ? nullptr : &rows.front();
}

}  // namespace kiln::onnx
