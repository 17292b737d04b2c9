#include "plan/packing.h"

namespace kiln {
namespace {

constexpr int64_t kFilterAxes = 3;

struct Copy {
  View from;
  View to;
};

/// Moves `panels` panels of `channels` channels each, from channel `first` on, into rows of `width`.
Copy panel_copy(const View& filter, const View& packed, int64_t first, int64_t panels, int64_t channels,
                int64_t width) {
  const int64_t axis = packed.rank() - 1;
  Ints order = iota(axis + 1);
  order.insert(order.end(), {axis + 2, axis + 3, axis + 4, axis + 1});
  const View from = filter.sliced(axis, first, panels * channels).split(axis, channels).transposed(order);

  View to = packed.sliced(axis, first, 1).without_axis(axis);
  Ints padded(from.extents.begin() + axis, from.extents.end());
  padded.back() = width;
  for (const int64_t stride : dense_strides(padded)) to.strides.push_back(stride);
  to.extents = from.extents;
  return {from, to};
}

}  // namespace

View allocate_packed(Launcher& launcher, const View& filter) {
  const int64_t channel_axis = filter.rank() - kFilterAxes - 1;
  const int64_t channels = filter.extents[channel_axis];
  Ints extents(filter.extents.begin(), filter.extents.begin() + channel_axis);
  extents.push_back(round_up(channels, launcher.target().vectors.lanes()));
  extents.push_back(product(std::span(filter.extents).last(kFilterAxes)));
  const Space space = launcher.constant_behind(filter) != nullptr ? Space::weights : Space::scratch;
  return launcher.allocate(space, filter.dtype, extents)
      .without_axis(channel_axis + 1)
      .sliced(channel_axis, 0, channels);
}

void pack(Launcher& launcher, const View& filter, const View& packed, const Schedule& schedule) {
  const int64_t width = schedule.panel_width();
  const int64_t whole_panels = packed.extents.back() / width;
  const int64_t rest = packed.extents.back() % width;
  std::vector<Copy> copies;
  if (whole_panels > 0) copies.push_back(panel_copy(filter, packed, 0, whole_panels, width, width));
  if (rest > 0)
    copies.push_back(panel_copy(filter, packed, whole_panels * width, 1, rest, round_up(rest, schedule.lanes)));

  if (const Tensor* constant = launcher.constant_behind(filter)) {
    launcher.buffer(packed).write = [source = constant->bytes(), copies](std::byte* destination) {
      for (const auto& [from, to] : copies) copy_elements(source.data(), from, destination, to);
    };
  } else {
    for (const auto& [from, to] : copies) launcher.copy(from, to);
  }
}

}  // namespace kiln
