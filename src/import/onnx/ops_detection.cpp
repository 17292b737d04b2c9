// Boxes: pooling regions of interest, and suppressing overlaps.
#include <array>
#include <cmath>

#include "import/common/arithmetic.h"
#include "import/common/control_flow.h"
#include "import/common/dimensions.h"
#include "import/common/fixed_point.h"
#include "import/common/floats.h"
#include "import/common/indexing.h"
#include "import/common/interpolation.h"
#include "import/common/selection.h"
#include "import/onnx/families.h"
#include "import/onnx/windows.h"

namespace kiln::onnx {
namespace {

constexpr int64_t kMostUnrolledRatio = 4;
/// Along one axis of one bin. It bounds the time that a wild box can take.
constexpr double kMostSamples = 4096;

/// The samples of all bins along one axis: the first, the distance between two, and how many there are. All three
/// broadcast to [regions, bin rows, bin columns].
struct Samples {
  Value first;
  Value spacing;
  Value count;
};

struct Regions {
  Value images;  ///< Channels last.
  Value image_numbers;
  std::array<Samples, 2> axes;
};

/// Reads one sample in each bin, given its row and column.
using Sampler = std::function<Value(Builder&, const Regions&, const std::array<Value, 2>&)>;

Value for_all_channels(Builder& b, Value x) {
  Shape shape = b.shape(x);
  shape.emplace_back(1);
  return b.reshape(x, shape);
}

/// Folds the sample with these two numbers into `total`, in the bins that have it.
Value add_sample(Builder& b, const Regions& regions, const std::array<Value, 2>& numbers, Value total, Op combiner,
                 const Sampler& sample) {
  std::array<Value, 2> point;
  Value exists = b.scalar(DType::boolean, 1);
  for (const size_t axis : {0, 1}) {
    const Samples& along = regions.axes[axis];
    const Value number = b.cast(numbers[axis], b.dtype(along.first));
    point[axis] = b.apply(Op::add, {along.first, b.apply(Op::mul, {number, along.spacing})});
    exists = b.apply(Op::min, {exists, b.apply(Op::less, {number, along.count})});
  }
  const Value folded = b.apply(combiner, {sample(b, regions, point), total});
  return b.apply(Op::select, {for_all_channels(b, exists), folded, total});
}

/// Each pass of the loop takes one sample of every bin, so memory does not grow with the boxes' sizes.
Value loop_over_samples(Builder& b, const Regions& regions, Value initial, Op combiner, const Sampler& sample) {
  Values fixed = {regions.images, regions.image_numbers};
  for (const Samples& along : regions.axes) {
    const Value most = b.reshape(b.reduce(Op::reduce_max, b.cast(along.count, DType::i32), {0, 1, 2}), {});
    require_true(b, b.apply(Op::less_equal, most, kMostSamples), "a region of interest is too large");
    fixed.insert(fixed.end(), {along.first, along.spacing, along.count, b.apply(Op::max, most, 0)});
  }
  enum Slot : uint8_t { kPass, kTotal, kImages, kNumbers, kRows, kMostRows = 7, kColumns, kMostColumns = 11 };
  const auto goes_on = [](Builder& r, const Values& v) {
    return Values{r.apply(Op::less, {v[kPass], r.apply(Op::mul, {v[kMostRows], v[kMostColumns]})})};
  };
  const auto advance = [&](Builder& r, const Values& v) {
    const auto samples_at = [&](size_t slot) { return Samples{v[slot], v[slot + 1], v[slot + 2]}; };
    const Regions inside{v[kImages], v[kNumbers], {samples_at(kRows), samples_at(kColumns)}};
    const Value row = r.apply(Op::div, {v[kPass], v[kMostColumns]});
    const Value column = r.apply(Op::sub, {v[kPass], r.apply(Op::mul, {row, v[kMostColumns]})});
    return Values{r.apply(Op::add, v[kPass], 1), add_sample(r, inside, {row, column}, v[kTotal], combiner, sample)};
  };
  return loop(b, {b.scalar(DType::i32, 0), initial}, fixed, goes_on, advance)[kTotal];
}

/// `ratio` is the number of samples along each axis of every bin, or 0 if that varies. An empty bin gives 0.
Value pool_regions(Builder& b, const Regions& regions, int64_t ratio, Op combiner, const Sampler& sample) {
  const auto& [rows, columns] = regions.axes;
  const DType dtype = b.dtype(regions.images);
  const Shape shape = {b.shape(rows.first)[0], b.shape(rows.first)[1], b.shape(columns.first)[2],
                       b.shape(regions.images)[3]};
  Value total = b.filled(dtype, shape, identity_of(combiner, dtype));
  if (ratio > 0 && ratio <= kMostUnrolledRatio) {
    for_each_index(Ints{ratio, ratio}, [&](const Ints& index) {
      const std::array numbers = {scalar_of(b, index[0], DType::i32), scalar_of(b, index[1], DType::i32)};
      total = add_sample(b, regions, numbers, total, combiner, sample);
    });
  } else {
    total = loop_over_samples(b, regions, total, combiner, sample);
  }
  const Value count =
      for_all_channels(b, b.apply(Op::mul, {b.apply(Op::max, rows.count, 0), b.apply(Op::max, columns.count, 0)}));
  if (combiner == Op::add) total = b.apply(Op::div, {total, count});
  return to_channels_first(b, b.apply(Op::select, {b.apply(Op::equal, count, 0), b.scalar(dtype, 0), total}));
}

/// One number of each box, as [boxes, 1, 1].
Value field(Builder& b, Value boxes, int64_t index) { return for_all_channels(b, b.slice(boxes, 1, index, 1)); }

Value bin_numbers(Builder& b, int64_t bins, int64_t axis, DType dtype) {
  require(bins > 0, "its result's height and width must be positive, not {}", bins);
  return b.cast(positions(b, bins, 1 - axis), dtype);
}

void roi_align(Operation& op) {
  const Value images = to_channels_last(op, op.ranked(0, 4, "input"));
  const DType dtype = op.dtype(images);
  const Dim count = op.shape(op.ranked(1, 2, "rois"))[0];
  const bool is_centred = op.opset() >= 16 && op.attributes.choice("coordinate_transformation_mode",
                                                                   {"half_pixel", "output_half_pixel"}) == 0;
  Value boxes = op.apply(Op::mul, op.ensure_shape(op.input(1), {count, 4}), op.attributes.real("spatial_scale", 1));
  if (is_centred) boxes = op.apply(Op::sub, boxes, 0.5);
  const int64_t ratio = op.attributes.integer("sampling_ratio", 0);
  const Op combiner = op.attributes.choice("mode", {"avg", "max"}) == 0 ? Op::add : Op::max;

  const auto along = [&](int64_t axis, int64_t bins) {
    const Value start = field(op, boxes, 1 - axis);
    const Value length = op.apply(Op::sub, {field(op, boxes, 3 - axis), start});
    const Value bin = op.apply(Op::div, is_centred ? length : op.apply(Op::max, length, 1), static_cast<double>(bins));
    const Value samples =
        ratio > 0 ? op.filled(dtype, {1, 1, 1}, static_cast<double>(ratio)) : op.apply(Op::ceil, {bin});
    const Value spacing = op.apply(Op::div, {bin, samples});
    const Value corner = op.apply(Op::add, {start, op.apply(Op::mul, {bin_numbers(op, bins, axis, dtype), bin})});
    return Samples{op.apply(Op::add, {corner, op.apply(Op::mul, spacing, 0.5)}), spacing, samples};
  };
  const auto sample = [&](Builder& b, const Regions& regions, const std::array<Value, 2>& point) {
    std::vector<Taps> taps;
    for (const size_t axis : {0, 1}) {
      // Up to a pixel beyond the image, a sample takes the edge's value. Further out, it is 0.
      const Dim extent = b.shape(regions.images)[axis + 1];
      const auto within = [&](double low, Dim high) {
        return b.apply(Op::min, {b.apply(Op::max, point[axis], low), real_of(b, high, dtype)});
      };
      const Value is_near = b.apply(Op::equal, {within(-1, extent), point[axis]});
      taps.push_back(linear_taps(b, b.apply(Op::select, {is_near, within(0, extent - 1), b.scalar(dtype, -2)})));
    }
    return sample_points(b, regions.images, regions.image_numbers, taps, Beyond::zero, combiner);
  };
  const Value numbers = checked_indices(op, op.ensure_shape(op.input(2), {count}), op.shape(images)[0]);
  const Regions regions{
      images,
      op.reshape(numbers, {count, 1, 1}),
      {along(0, op.attributes.integer("output_height", 1)), along(1, op.attributes.integer("output_width", 1))}};
  op.give(pool_regions(op, regions, ratio, combiner, sample));
}

void max_roi_pool(Operation& op) {
  const Value images = to_channels_last(op, op.ranked(0, 4, "input"));
  const DType dtype = op.dtype(images);
  const Value rois = op.ensure_shape(op.input(1), {op.shape(op.ranked(1, 2, "rois"))[0], 5});
  const Value boxes = round_half_away(op, op.apply(Op::mul, rois, op.attributes.real("spatial_scale", 1)));
  const Ints bins = op.attributes.integers("pooled_shape");
  require(bins.size() == 2, "its pooled_shape must be a height and a width");

  const auto along = [&](int64_t axis) {
    const Value start = field(op, boxes, 2 - axis);
    const Value length = op.apply(Op::add, op.apply(Op::sub, {field(op, boxes, 4 - axis), start}), 1);
    const Value bin = op.apply(Op::div, op.apply(Op::max, length, 1), static_cast<double>(bins[axis]));
    const auto edge = [&](Op rounding, double offset) {
      const Value number = op.apply(Op::add, bin_numbers(op, bins[axis], axis, dtype), offset);
      const Value place = op.apply(Op::add, {start, op.apply(rounding, {op.apply(Op::mul, {number, bin})})});
      return op.apply(Op::min, {op.apply(Op::max, place, 0), real_of(op, op.shape(images)[axis + 1], dtype)});
    };
    const Value first = edge(Op::floor, 0);
    return Samples{first, op.scalar(dtype, 1), op.apply(Op::sub, {edge(Op::ceil, 1), first})};
  };
  const auto sample = [](Builder& b, const Regions& regions, const std::array<Value, 2>& point) {
    return sample_points(b, regions.images, regions.image_numbers, {Taps{Tap{point[0]}}, Taps{Tap{point[1]}}},
                         Beyond::edge);
  };
  const Value numbers = checked_indices(op, op.cast(field(op, rois, 0), DType::i32), op.shape(images)[0]);
  op.give(pool_regions(op, {images, numbers, {along(0), along(1)}}, 0, Op::max, sample));
}

/// The least float32 above one that is not negative.
Value just_above(Builder& b, Value x) {
  const Value bits = b.emit(Op::bitcast, {x}, CastAttrs{DType::i32});
  const Value next = b.emit(Op::bitcast, {b.apply(Op::add, bits, 1)}, CastAttrs{DType::f32});
  // A run flushes subnormal numbers to 0.
  return b.apply(Op::max, next, std::numeric_limits<float>::min());
}

void non_max_suppression(Operation& op) {
  const Value scores = op.ranked(1, 3, "scores");
  const Shape shape = op.shape(scores);
  Value boxes = op.ensure_shape(op.input(), {shape[0], shape[2], 4});
  if (op.attributes.flag("center_point_box", false)) {
    const Value centres = op.slice(boxes, 2, 0, 2);
    const Value halves = op.apply(Op::mul, op.slice(boxes, 2, 2, 2), 0.5);
    boxes = op.concat({op.apply(Op::sub, {centres, halves}), op.apply(Op::add, {centres, halves})}, 2);
  }
  const auto setting = [&](size_t index, std::string_view role, DType dtype, double fallback) {
    const bool is_given = op.has_input(index) && element_count(op.shape(op.input(index))) != 0;
    return is_given ? op.cast(op.single(index, role), dtype) : op.scalar(dtype, fallback);
  };
  const Value wanted = op.clamp(setting(2, "max_output_boxes_per_class", DType::i64, 0), 0, INT32_MAX);
  const Dim most = min(to_dims(op, wanted)[0], shape[2]);
  const Value overlap = setting(3, "iou_threshold", DType::f32, 0);
  require_true(op, op.apply(Op::equal, {op.clamp(overlap, 0, 1), overlap}), "its iou_threshold must be from 0 to 1");

  // The routine also suppresses an overlap that equals its limit, which ONNX keeps.
  const Values operands = {
      op.broadcast(op.reshape(boxes, {shape[0], 1, shape[2], 4}), {shape[0], shape[1], shape[2], 4}), scores,
      just_above(op, overlap), setting(4, "score_threshold", DType::f32, -INFINITY), op.scalar(DType::f32, 0)};
  const Values kept = op.emit_all(Op::suppress_boxes, operands, CountAttrs{most});
  const Shape slots = op.shape(kept[0]);
  const Value taken = nonzero_positions(op, op.apply(Op::less, {positions(op, most), for_all_channels(op, kept[2])}));
  const Value box = op.gather(op.reshape(kept[0], {element_count(slots), 1}), taken, 0);
  const Value batch_and_class = op.slice(unravel(op, taken, slots), 1, 0, 2);
  op.give(op.concat({op.cast(batch_and_class, DType::i64), op.cast(box, DType::i64)}, 1));
}

constexpr Lowering kLowerings[] = {
    {"MaxRoiPool", 2, 2, max_roi_pool},
    {"NonMaxSuppression", 2, 5, non_max_suppression},
    {"RoiAlign", 3, 3, roi_align},
};

}  // namespace

Lowerings detection_lowerings() { return kLowerings; }

}  // namespace kiln::onnx
