#include "import/tflite/option_names.h"

#include <cmath>

#include "import/tflite/lowerings.h"
#include "support/text.h"

namespace kiln::tflite {
namespace {

/// The slots in order, each as TYPE:NAME, or `-` for one that is not shown. The types are i(nteger), d (an integer
/// that is 1 by default), f(loat), b(oolean), p(adding) and a(ctivation).
struct Layout {
  OptionsKind kind;
  std::string_view slots;
};

using enum OptionsKind;
constexpr Layout kLayouts[] = {
    {conv, "p:padding i:stride_w i:stride_h a:fused_activation_function d:dilation_w_factor d:dilation_h_factor"},
    {depthwise_conv,
     "p:padding i:stride_w i:stride_h i:depth_multiplier a:fused_activation_function d:dilation_w_factor "
     "d:dilation_h_factor"},
    {transpose_conv, "p:padding i:stride_w i:stride_h a:fused_activation_function"},
    {pool, "p:padding i:stride_w i:stride_h i:filter_width i:filter_height a:fused_activation_function"},
    {fully_connected, "a:fused_activation_function - b:keep_num_dims b:asymmetric_quantize_inputs"},
    {batch_matmul, "b:adj_x b:adj_y b:asymmetric_quantize_inputs"},
    {add, "a:fused_activation_function"},
    {sub, "a:fused_activation_function"},
    {mul, "a:fused_activation_function"},
    {div, "a:fused_activation_function"},
    {l2_norm, "a:fused_activation_function"},
    {softmax, "f:beta"},
    {leaky_relu, "f:alpha"},
    {local_response_norm, "i:radius f:bias f:alpha f:beta"},
    {fake_quant, "f:min f:max i:num_bits b:narrow_range"},
    {concatenation, "i:axis a:fused_activation_function"},
    {pack, "i:values_count i:axis"},
    {unpack, "i:num i:axis"},
    {split, "i:num_splits"},
    {split_v, "i:num_splits"},
    {gather, "i:axis i:batch_dims"},
    {one_hot, "i:axis"},
    {reducer, "b:keep_dims"},
    {strided_slice, "i:begin_mask i:end_mask i:ellipsis_mask i:new_axis_mask i:shrink_axis_mask b:offset"},
    {space_to_depth, "i:block_size"},
    {depth_to_space, "i:block_size"},
    {reverse_sequence, "i:seq_dim i:batch_dim"},
    {resize_bilinear, "- - b:align_corners b:half_pixel_centers"},
    {resize_nearest, "b:align_corners b:half_pixel_centers"},
    {svdf, "i:rank a:fused_activation_function"},
    {rnn, "a:fused_activation_function"},
    {sequence_rnn, "b:time_major a:fused_activation_function"},
    {bidirectional_rnn, "b:time_major a:fused_activation_function b:merge_outputs"},
    {lstm, "a:fused_activation_function f:cell_clip f:proj_clip"},
    {sequence_lstm, "a:fused_activation_function f:cell_clip f:proj_clip b:time_major"},
    {bidirectional_lstm, "a:fused_activation_function f:cell_clip f:proj_clip b:merge_outputs b:time_major"},
    {if_else, "i:then_subgraph_index i:else_subgraph_index"},
    {while_loop, "i:cond_subgraph_index i:body_subgraph_index"},
};

std::string choose(int64_t choice, std::string_view names) {
  const std::vector<std::string> words = kiln::split(names, " ");
  return choice >= 0 && choice < std::ssize(words) ? '"' + words[choice] + '"' : std::to_string(choice);
}

std::string format_slot(Options& options, int slot, char type) {
  switch (type) {
    case 'p': return choose(options.choice(slot), "SAME VALID");
    case 'a': return choose(options.choice(slot), "NONE RELU RELU_N1_TO_1 RELU6 TANH SIGN_BIT");
    case 'b': return options.flag(slot) ? "true" : "false";
    case 'f':
      return std::isfinite(options.real(slot)) ? fmt::format("{:e} : f32", options.real(slot))
                                               : fmt::format("0x{:08X} : f32", options.scalar<uint32_t>(slot));
    default: return fmt::format("{} : i32", options.integer(slot, type == 'd' ? 1 : 0));
  }
}

}  // namespace

std::map<std::string, std::string> name_options(const OperatorInfo& op) {
  std::map<std::string, std::string> attributes;
  Options options = op.options;
  for (const Layout& layout : kLayouts) {
    if (static_cast<int>(layout.kind) != op.options_kind) continue;
    const std::vector<std::string> slots = kiln::split(layout.slots, " ");
    for (int slot = 0; slot < std::ssize(slots); ++slot) {
      if (slots[slot] != "-") attributes[slots[slot].substr(2)] = format_slot(options, slot, slots[slot][0]);
    }
  }
  return attributes;
}

}  // namespace kiln::tflite
