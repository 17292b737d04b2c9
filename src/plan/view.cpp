#include "plan/view.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

namespace kiln {
namespace {

template <int64_t Size>
void copy_run(const std::byte* source, int64_t from_stride, std::byte* destination, int64_t to_stride, int64_t count) {
  for (int64_t i = 0; i < count; ++i)
    std::memcpy(destination + i * to_stride * Size, source + i * from_stride * Size, Size);
}

}  // namespace

bool View::is_dense() const {
  return empty() || same_elements({buffer, dtype, extents, dense_strides(extents), offset});
}

View View::sliced(int64_t axis, Dim start, Dim size, int64_t step) const {
  View result = *this;
  if (size != 0) result.offset = offset + start * strides[axis];
  result.extents[axis] = size;
  if (size != 0 && size != 1) result.strides[axis] = strides[axis] * step;
  return result;
}

View View::transposed(const Ints& axes) const {
  View result = *this;
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    result.extents[axis] = extents[axes[axis]];
    result.strides[axis] = strides[axes[axis]];
  }
  return result;
}

View View::broadcast(const Shape& to) const {
  View result = *this;
  result.extents = to;
  for (size_t axis = 0; axis < to.size(); ++axis) {
    if (extents[axis] == 1 || extents[axis] != to[axis])
      result.strides[axis] = strides[axis] * min(max(extents[axis] - 1, 0), 1);
  }
  return result;
}

View View::split(int64_t axis, Dim inner) const {
  View result = with_axis(axis, floor_div(extents[axis], inner), strides[axis] * inner);
  result.extents[axis + 1] = inner;
  return result;
}

View View::with_axis(int64_t axis, Dim extent, Dim stride) const {
  View result = *this;
  result.extents.insert(result.extents.begin() + axis, extent);
  result.strides.insert(result.strides.begin() + axis, stride);
  return result;
}

View View::without_axis(int64_t axis) const {
  View result = *this;
  result.extents.erase(result.extents.begin() + axis);
  result.strides.erase(result.strides.begin() + axis);
  return result;
}

std::optional<View> View::reshaped(const Shape& to) const {
  if (product(to) != product(extents)) return std::nullopt;
  View result{buffer, dtype, to, dense_strides(to), offset};
  if (is_dense()) return result;
  // Each new axis must fall within one evenly spaced run of the old elements.
  View runs = *this;
  int64_t run = coalesce({&runs, 1}, 0, rank()) - 1;
  Dim used = 1;
  for (int64_t axis = std::ssize(to) - 1; axis >= 0; --axis) {
    if (to[axis] == 1) continue;
    result.strides[axis] = runs.strides[run] * used;
    used = used * to[axis];
    if (floor_mod(runs.extents[run], used) != 0) return std::nullopt;
    if (runs.extents[run] == used) {
      --run;
      used = 1;
    }
  }
  return result;
}

bool View::same_elements(const View& other) const {
  if (buffer != other.buffer || offset != other.offset || extents != other.extents) return false;
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    if (extents[axis] != 1 && extents[axis] != 0 && strides[axis] != other.strides[axis]) return false;
  }
  return true;
}

int64_t coalesce(std::span<View> views, int64_t first, int64_t last) {
  for (int64_t axis = last - 1; axis >= first; --axis) {
    const Dim extent = views[0].extents[axis];
    const auto continues_next = [&](const View& view) {
      return view.strides[axis] == view.strides[axis + 1] * view.extents[axis + 1];
    };
    const bool merges = axis + 1 < last && std::ranges::all_of(views, continues_next);
    if (extent != 1 && !merges) continue;
    for (View& view : views) {
      if (merges) view.extents[axis + 1] = view.extents[axis + 1] * extent;
      view = view.without_axis(axis);
    }
    --last;
  }
  return last - first;
}

void copy_elements(const std::byte* source, const View& from, std::byte* destination, const View& to) {
  if (from.empty()) return;
  std::array views = {from, to};
  if (coalesce(views, 0, from.rank()) == 0) views = {views[0].with_axis(0), views[1].with_axis(0)};
  const auto& [in, out] = views;
  const int64_t size = size_of(from.dtype);
  const auto copy =
      std::array{copy_run<1>, copy_run<2>, copy_run<4>, copy_run<8>}[std::countr_zero(static_cast<uint64_t>(size))];
  const Ints extents = to_extents(in.extents);
  const Ints in_strides = to_extents(in.strides);
  const Ints out_strides = to_extents(out.strides);
  source += in.offset.constant() * size;
  destination += out.offset.constant() * size;
  for_each_index(std::span(extents).first(in.rank() - 1), [&](const Ints& index) {
    copy(source + dot(index, in_strides) * size, in_strides.back(), destination + dot(index, out_strides) * size,
         out_strides.back(), extents.back());
  });
}

}  // namespace kiln
