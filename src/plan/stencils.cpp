#include "plan/stencils.h"

#include <numeric>

#include "plan/cost_model.h"
#include "plan/packing.h"
#include "plan/winograd.h"

namespace kiln {
namespace {

/// One stencil launch over [outer..., y, x, channel]. All views but the filter have those extents.
struct StencilLaunch {
  Stencil stencil;
  Epilogue epilogue;
  View input{};
  std::optional<View> filter{};  ///< [outer..., channel, tap y, tap x, depth]; its outer axes may broadcast.

  template <class Change>
  void transform_result(const Change& change) {
    epilogue.draft.transform(change);
    if (epilogue.bias) epilogue.bias = change(*epilogue.bias);
  }
};

bool is_pointwise(const WindowAxis& axis, Dim positions) {
  return axis.taps == 1 && axis.pad == 0 && !axis.overhangs(positions);
}

/// Without a window, all pixels can form one long row, which tiles with the least waste.
void merge_pixel_axes(Draft& draft, Stencil& stencil) {
  int64_t axes = coalesce(draft.views, 0, std::ssize(draft.extents()) - 1);
  // All pixels of a tile share their weights.
  if (axes == 0 || (stencil.weighted() && draft.views[kWeightsOperand].strides[axes - 1] != 0)) {
    draft.transform([&](const View& view) { return view.with_axis(axes); });
    ++axes;
  }
  if (axes == 1) draft.transform([](const View& view) { return view.with_axis(0); });
  const Shape& extents = draft.extents();
  stencil.vertical = {.input_extent = extents[extents.size() - 3]};
  stencil.horizontal = {extents[extents.size() - 2], draft.views[kInputOperand].strides[extents.size() - 2]};
}

/// A row of taps whose inputs follow each other is one longer depth, which wastes less of its last group.
void merge_taps_into_depth(StencilLaunch& launch, Dim width) {
  Stencil& stencil = launch.stencil;
  WindowAxis& window = stencil.horizontal;
  const bool contiguous = window.dilation * window.input_stride == stencil.depth && stencil.depth_stride == 1;
  if (!contiguous || window.pad != 0 || (window.input_extent.is_constant() && window.overhangs(width))) return;
  Shape extents = launch.filter->extents;
  extents.back() = extents.back() * std::exchange(extents[extents.size() - 2], 1);
  if (const std::optional<View> merged = launch.filter->reshaped(extents)) {
    launch.filter = merged;
    stencil.depth = stencil.depth * std::exchange(window.taps, 1);
  }
}

int64_t group_for(const Launcher& launcher, DType input) {
  if (is_float(input)) return input == DType::bf16 ? 2 : 1;
  const VectorUnit& unit = launcher.target().vectors;
  if (input == DType::i16) return unit.word_group;
  return unit.byte_matrix ? kPairedGroup : 4;
}

/// Integer kernels load several neighbours along the last axis at once, and so may read a little past its end.
View readable_in_groups(Launcher& launcher, const View& input, Dim depth) {
  const int64_t group = group_for(launcher, input.dtype);
  const bool overreads = floor_mod(depth, group) != 0;
  const bool is_dense = group == 1 || input.extents.back() == 1 || input.strides.back() == 1;
  View result = input;
  if (!is_dense || (overreads && launcher.buffer(input).space != Space::scratch)) {
    result = launcher.allocate(Space::scratch, input.dtype, input.extents);
    launcher.copy(input, result);
  }
  if (overreads) launcher.buffer(result).slack = group * size_of(input.dtype);
  return result;
}

void submit_whole(Launcher& launcher, StencilLaunch launch) {
  auto& [stencil, epilogue, input, filter] = launch;
  Draft& draft = epilogue.draft;
  const Shape extents = draft.extents();
  const int64_t y_axis = std::ssize(extents) - 3;
  if (product(extents) == 0) return;

  if (stencil.kind == Stencil::Kind::contraction) stencil.group = group_for(launcher, input.dtype);
  const bool prefers_long_runs = stencil.group > 1 && launcher.target().vectors.matrix_unit;
  if (prefers_long_runs || floor_mod(stencil.depth, stencil.group) != 0)
    merge_taps_into_depth(launch, extents[y_axis + 1]);

  std::vector<View> core_views = {input};
  View packed;
  if (filter) {
    packed = allocate_packed(launcher, *filter, stencil);
    core_views.push_back(packed.with_axis(y_axis).with_axis(y_axis).broadcast(extents));
  }
  if (epilogue.bias) core_views.push_back(*epilogue.bias);
  stencil.biased = epilogue.bias.has_value();
  draft.insert_core_views(core_views);

  if (is_pointwise(stencil.vertical, extents[y_axis]) && is_pointwise(stencil.horizontal, extents[y_axis + 1])) {
    merge_pixel_axes(draft, stencil);
  } else {
    coalesce(draft.views, 0, y_axis);
  }
  draft.core = stencil;
  const Schedule schedule = launcher.schedule(draft);
  if (filter) draft.views[kWeightsOperand].buffer = pack(launcher, *filter, packed, stencil, schedule);
  launcher.launch(draft, schedule);
}

/// A long filter goes in parts of its depth, so that a panel of weights stays in the cache. Each part adds its sums
/// to those of the one before.
void submit(Launcher& launcher, StencilLaunch launch) {
  const Shape extents = launch.epilogue.draft.extents();
  const bool may_split = launch.stencil.kind == Stencil::Kind::contraction && launch.input.dtype == DType::f32 &&
                         launch.filter->is_static() && launcher.constant_behind(*launch.filter) != nullptr &&
                         product(extents) != 0 && !launcher.is_for_device();
  const int64_t part = may_split ? depth_per_part(launch.stencil, extents, launcher.target(), launcher.chooser()) : 0;
  std::optional<View> sums;
  while (part > 0 && launch.stencil.depth.constant() > part) {
    if (!sums) sums = launcher.allocate(Space::scratch, DType::f32, extents);
    const int64_t depth_axis = launch.filter->rank() - 1;
    StencilLaunch first = launch;
    first.stencil.depth = part;
    first.filter = launch.filter->sliced(depth_axis, 0, part);
    first.epilogue.draft = {{*sums}, {{Step::Kind::accumulator, DType::f32}}};
    submit_whole(launcher, std::move(first));

    launch.stencil.depth = launch.stencil.depth - part;
    launch.filter = launch.filter->sliced(depth_axis, part, launch.stencil.depth);
    launch.input.offset = launch.input.offset + part * launch.stencil.depth_stride;
    launch.epilogue.bias = sums;
  }
  submit_whole(launcher, std::move(launch));
}

WindowAxis window_axis(const WindowAttrs& window, const View& image, int axis) {
  return {image.extents[axis + 1], image.strides[axis + 1], window.size[axis],
          window.strides[axis],    window.dilations[axis],  window.pad_before[axis]};
}

/// The image as an operand: a step along y or x moves it by the window's stride.
View stepped(View image, const Stencil& stencil, const Shape& result_extents) {
  image.extents = result_extents;
  image.strides[1] = image.strides[1] * stencil.vertical.stride;
  image.strides[2] = image.strides[2] * stencil.horizontal.stride;
  return image;
}

bool is_depthwise(const View& filter, int64_t groups) {
  return groups > 1 && groups == filter.extents[0] && filter.extents[3] == 1;
}

/// `filter` is [channel, tap y, tap x, depth].
void convolve(Launcher& launcher, StencilLaunch launch, const View& image, const View& filter, int64_t groups) {
  const Shape extents = launch.epilogue.draft.extents();
  const Dim depth = filter.extents[3];
  if (product(extents) == 0) return;
  launch.input = stepped(image, launch.stencil, extents);
  if (is_depthwise(filter, groups)) {
    launch.stencil.kind = Stencil::Kind::depthwise;
    launch.filter = filter.with_axis(0);
  } else {
    const Dim channels = floor_div(extents[3], groups);
    const auto by_group = [&](const View& view) { return view.split(3, channels).transposed({3, 0, 1, 2, 4}); };
    launch.transform_result(by_group);
    launch.input = by_group(launch.input);
    launch.input.strides.front() = depth * image.strides[3];
    launch.input.strides.back() = 0;
    launch.filter = filter.split(0, channels).with_axis(1);
    launch.stencil.depth = depth;
    launch.stencil.depth_stride = depth == 1 ? 1 : image.strides[3];
  }
  submit(launcher, std::move(launch));
}

/// The outputs of a transposed convolution at `phase`, `phase + stride`, ... are an ordinary convolution with
/// every so-many-th tap, taken backwards.
struct Phase {
  WindowAxis window;
  int64_t last_tap = 0;
  int64_t tap_step = 1;

  Phase(const WindowAxis& transposed, int64_t phase) : window{transposed.input_extent, transposed.input_stride, 0} {
    const auto lag = [&](int64_t tap) { return tap * transposed.dilation - transposed.pad.constant() - phase; };
    tap_step = transposed.stride / std::gcd(transposed.stride, transposed.dilation);
    for (int64_t tap = 0; tap < transposed.taps; ++tap) {
      if (lag(tap) % transposed.stride != 0) continue;
      last_tap = tap;
      ++window.taps;
    }
    window.dilation = tap_step * transposed.dilation / transposed.stride;
    window.pad = window.taps > 0 ? lag(last_tap) / transposed.stride : 0;
  }

  View taps_of(const View& filter, int64_t axis) const { return filter.sliced(axis, last_tap, window.taps, -tap_step); }
};

void convolve_transposed(Launcher& launcher, const StencilLaunch& whole, const View& image, const View& filter) {
  const Shape& extents = whole.epilogue.draft.extents();
  const Ints strides = {whole.stencil.vertical.stride, whole.stencil.horizontal.stride};
  const auto phases = [&](int axis) {
    return extents[axis + 1].is_constant() ? std::min(strides[axis], extents[axis + 1].constant()) : strides[axis];
  };
  for_each_index(Ints{phases(0), phases(1)}, [&](const Ints& phase) {
    const Phase vertical(whole.stencil.vertical, phase[0]);
    const Phase horizontal(whole.stencil.horizontal, phase[1]);
    StencilLaunch launch{{Stencil::Kind::contraction, vertical.window, horizontal.window}, whole.epilogue};
    launch.stencil.weight_zero_point = whole.stencil.weight_zero_point;
    for (int axis = 0; axis < 2; ++axis) {
      const Dim count = ceil_div(extents[axis + 1] - phase[axis], strides[axis]);
      launch.transform_result(
          [&](const View& view) { return view.sliced(axis + 1, phase[axis], count, strides[axis]); });
    }
    convolve(launcher, std::move(launch), image, horizontal.taps_of(vertical.taps_of(filter, 1), 2), 1);
  });
}

void multiply(Launcher& launcher, const Node& node, const View& lhs, const View& rhs, const Epilogue& epilogue) {
  const int64_t rows = lhs.rank() - 2;
  const Dim depth = lhs.extents.back();
  StencilLaunch launch{
      {.kind = Stencil::Kind::contraction, .depth = depth, .depth_stride = depth == 1 ? 1 : lhs.strides.back()},
      epilogue};
  launch.stencil.weight_zero_point = node.attrs<MatMulAttrs>().weight_zero_point;
  launch.transform_result([&](const View& view) { return view.with_axis(rows); });
  const Shape& extents = launch.epilogue.draft.extents();
  launch.input = lhs.sliced(rows + 1, 0, 1).with_axis(rows).broadcast(extents);
  launch.stencil.horizontal.input_extent = extents[rows + 1];

  Ints channel_then_depth = iota(rhs.rank());
  if (!node.attrs<MatMulAttrs>().transposed_rhs) std::swap(channel_then_depth[rows], channel_then_depth[rows + 1]);
  launch.filter = rhs.transposed(channel_then_depth).with_axis(rows + 1).with_axis(rows + 1);
  submit(launcher, std::move(launch));
}

}  // namespace

void launch_stencil(Launcher& launcher, const Node& anchor, const std::vector<View>& inputs, const Epilogue& epilogue) {
  if (anchor.op == Op::matmul) {
    multiply(launcher, anchor, readable_in_groups(launcher, inputs[0], inputs[0].extents.back()), inputs[1], epilogue);
    return;
  }
  const auto& window = anchor.attrs<WindowAttrs>();
  if (anchor.op == Op::conv && launch_winograd(launcher, window, inputs[0], inputs[1], epilogue)) return;
  const bool contracts = inputs.size() > 1 && !is_depthwise(inputs[1], window.groups);
  const View image = contracts ? readable_in_groups(launcher, inputs[0], inputs[1].extents.back()) : inputs[0];
  StencilLaunch launch{{Stencil::Kind::contraction, window_axis(window, image, 0), window_axis(window, image, 1)},
                       epilogue};
  launch.stencil.weight_zero_point = window.weight_zero_point;
  if (anchor.op == Op::conv) {
    convolve(launcher, std::move(launch), image, inputs[1], window.groups);
  } else if (anchor.op == Op::conv_transpose) {
    convolve_transposed(launcher, launch, image, inputs[1]);
  } else {
    launch.stencil.kind = anchor.op == Op::max_pool ? Stencil::Kind::max_pool : Stencil::Kind::sum_pool;
    launch.input = stepped(image, launch.stencil, epilogue.draft.extents());
    submit(launcher, std::move(launch));
  }
}

}  // namespace kiln
