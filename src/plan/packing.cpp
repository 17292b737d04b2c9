#include "plan/packing.h"

#include <cstring>

#include "plan/cost_model.h"

namespace kiln {
namespace {

constexpr int64_t kFilterAxes = 3;

struct Copy {
  View from;
  View to;
};

/// `count` runs of `length` positions from `first` on, each of which gets `room` positions.
struct Runs {
  Dim first;
  Dim count;
  Dim length;
  int64_t room;
};

/// The whole runs of `length` within `extent`, and the rest with its room rounded up to `granule`.
std::vector<Runs> runs_of(Dim extent, int64_t length, int64_t granule) {
  std::vector<Runs> runs = {{0, floor_div(extent, length), length, length}};
  Dim rest = floor_mod(extent, length);
  if (!extent.is_constant() && granule < length) {
    runs.push_back({extent - rest, floor_div(rest, granule), granule, granule});
    rest = floor_mod(extent, granule);
  }
  runs.push_back({extent - rest, 1, rest, extent.is_constant() ? round_up(rest.constant(), granule) : granule});
  std::erase_if(runs, [](const Runs& some) { return some.count == 0 || some.length == 0; });
  return runs;
}

const Tensor* constant_filter(const Launcher& launcher, const View& filter) {
  return filter.is_static() ? launcher.constant_behind(filter) : nullptr;
}

Copy panel_copy(const View& filter, const View& packed, const Stencil& stencil, const Runs& channels,
                const Runs& depth) {
  const int64_t axis = packed.rank() - 1;
  const auto cut = [](const View& view, int64_t along, const Runs& runs) {
    return view.sliced(along, runs.first, runs.count * runs.length).split(along, runs.length);
  };
  Ints order = iota(axis + 1);
  order.insert(order.end(), {axis + 2, axis + 3, axis + 4, axis + 1, axis + 5});
  const View from = cut(cut(filter, axis + 3, depth), axis, channels).transposed(order);

  View to = packed.sliced(axis, channels.first, 1).without_axis(axis);
  const Shape room = {
      channels.count, filter.extents[axis + 1], filter.extents[axis + 2], stencil.steps(), channels.room,
      stencil.group};
  for (const Dim stride : dense_strides(room)) to.strides.push_back(stride);
  to.extents = from.extents;
  to.offset = to.offset + depth.first * channels.room;
  return {from, to};
}

std::vector<Copy> panel_copies(const View& filter, const View& packed, const Stencil& stencil,
                               const Schedule& schedule) {
  std::vector<Copy> copies;
  for (const Runs& channels : runs_of(packed.extents.back(), schedule.panel_width(), schedule.lanes)) {
    for (const Runs& depth : runs_of(stencil.depth, stencil.group, stencil.group))
      copies.push_back(panel_copy(filter, packed, stencil, channels, depth));
  }
  return copies;
}

}  // namespace

std::function<void(const std::byte*, std::byte*)> packer(const View& filter, const View& packed, const Stencil& stencil,
                                                         const Schedule& schedule) {
  return [copies = panel_copies(filter, packed, stencil, schedule)](const std::byte* source, std::byte* destination) {
    for (const auto& [from, to] : copies) copy_elements(source, from, destination, to);
  };
}

View allocate_packed(Launcher& launcher, const View& filter, const Stencil& stencil) {
  const int64_t channel_axis = filter.rank() - kFilterAxes - 1;
  const Dim channels = filter.extents[channel_axis];
  Shape extents(filter.extents.begin(), filter.extents.begin() + channel_axis);
  extents.push_back(round_up(channels, widest_lanes(filter.dtype, launcher.target())));
  extents.push_back(stencil.packed_filter_size());
  const Space space = constant_filter(launcher, filter) != nullptr ? Space::weights : Space::scratch;
  return launcher.allocate(space, filter.dtype, extents)
      .without_axis(channel_axis + 1)
      .sliced(channel_axis, 0, channels);
}

int pack(Launcher& launcher, const View& filter, const View& packed, const Stencil& stencil, const Schedule& schedule) {
  const auto nothing = static_cast<int>(stencil.weight_zero_point);
  if (const Tensor* constant = constant_filter(launcher, filter)) {
    const int64_t size = launcher.buffer(packed).size;
    launcher.buffer(packed).write = [source = constant->bytes(), fill = packer(filter, packed, stencil, schedule), size,
                                     nothing](std::byte* destination) {
      if (nothing != 0) std::memset(destination, nothing, size);
      fill(source.data(), destination);
    };
    Ints description = {filter.buffer,          filter.offset.constant(), size,   stencil.group,
                        schedule.panel_width(), schedule.lanes,           nothing};
    for (const Shape& part : {filter.extents, filter.strides}) {
      for (const Dim dim : part) description.push_back(dim.constant());
    }
    return launcher.shared_buffer(description, packed.buffer);
  }
  if (floor_mod(stencil.depth, stencil.group) != 0) {
    View whole = packed.with_axis(packed.rank(), stencil.packed_filter_size(), 1);
    whole.extents[packed.rank() - 1] = round_up(packed.extents.back(), widest_lanes(filter.dtype, launcher.target()));
    launcher.fill(whole, nothing);
  }
  for (const auto& [from, to] : panel_copies(filter, packed, stencil, schedule)) launcher.copy(from, to);
  return packed.buffer;
}

}  // namespace kiln
