// Non-maximum suppression.
#include <limits>

#include "import/common/arithmetic.h"
#include "import/common/dimensions.h"
#include "import/common/indexing.h"
#include "import/common/movement.h"
#include "import/common/padding.h"
#include "import/tensorflow/families.h"

namespace kiln::tensorflow {
namespace {

using Limits = std::numeric_limits<float>;

/// TensorFlow keeps a box whose overlap equals the threshold, and the IR does not: so its limit is the next float.
Value overlap_limit(Builder& b, Value threshold) {
  require_true(b, b.apply(Op::equal, {b.clamp(threshold, 0, 1), threshold}), "its iou_threshold must be from 0 to 1");
  const Value next = reinterpret_bytes(b, b.apply(Op::add, reinterpret_bytes(b, threshold, DType::i32), 1), DType::f32);
  return b.apply(Op::max, next, Limits::min());
}

/// Each version adds inputs or results to the one before.
template <int Version>
void suppress(Operation& op) {
  const Value scores = op.ranked(1, 1, "list of scores");
  const Value boxes = op.ranked(0, 2, "list of boxes");
  const Dim wanted = op.size(2, "max_output_size");
  const Value threshold =
      Version >= 2 ? op.single(3, "iou_threshold") : op.scalar(DType::f32, op.attributes.real("iou_threshold", 0.5));
  const Value least_score = Version >= 3 ? op.single(4, "score_threshold") : op.scalar(DType::f32, Limits::lowest());
  const Value sigma = Version >= 5 ? op.single(5, "soft_nms_sigma") : op.scalar(DType::f32, 0);
  require_true(op, logical_not(op, op.apply(Op::less, sigma, 0)), "its soft_nms_sigma is negative");
  // Soft suppression only ever lowers scores.
  const Value limit =
      op.apply(Op::select, {op.apply(Op::equal, sigma, 0), overlap_limit(op, threshold), op.scalar(DType::f32, 2)});

  const bool is_padded = Version >= 4 && op.attributes.flag("pad_to_max_output_size", false);
  const Dim room = is_padded ? wanted : min(wanted, op.shape(scores)[0]);
  const Values results = op.emit_all(Op::suppress_boxes, {boxes, scores, limit, least_score, sigma}, CountAttrs{room});
  const Dim kept = is_padded || room == 0 ? room : to_count(op, results[2], room);
  op.give(op.slice(results[0], 0, 0, kept));
  if (Version >= 5) op.give(op.slice(results[1], 0, 0, kept));
  if (Version >= 4) op.give(results[2]);
}

void combined_suppression(Operation& op) {
  const Value scores = op.transpose(op.ranked(1, 3, "scores"), {0, 2, 1});
  const Shape shape = op.shape(scores);
  const Dim batch = shape[0];
  const Dim classes = shape[1];
  const Value boxes = op.broadcast(op.transpose(op.ranked(0, 4, "boxes"), {0, 2, 1, 3}), {batch, classes, shape[2], 4});
  const Dim per_class = op.size(2, "max_output_size_per_class");
  const Dim most = op.size(3, "max_total_size");
  const Dim slots = op.attributes.flag("pad_per_class", false) ? min(most, per_class * classes) : most;
  const Dim room = min(per_class, shape[2]);
  const Value zero = op.scalar(DType::f32, 0);
  const Values kept = op.emit_all(
      Op::suppress_boxes,
      {boxes, scores, overlap_limit(op, op.single(4, "iou_threshold")), op.single(5, "score_threshold"), zero},
      CountAttrs{room});

  // The survivors of all classes then compete for the slots.
  const Value counts = op.reshape(kept[2], {batch, classes, 1});
  const Value candidates = op.apply(Op::select, {op.apply(Op::less, {positions(op, room), counts}), kept[1],
                                                 op.scalar(DType::f32, -Limits::infinity())});
  const Dim taken = min(slots, classes * room);
  const Values best = op.emit_all(Op::top_k, {op.reshape(candidates, {batch, classes * room})}, CountAttrs{taken});
  const Value total = op.reshape(op.reduce(Op::reduce_sum, counts, {1}), {batch, 1});
  const Value found = op.apply(Op::min, {total, scalar_of(op, taken, DType::i32)});
  const Value is_valid = op.apply(Op::less, {positions(op, taken), found});

  const Value survivors = op.reshape(gather_batches(op, boxes, kept[0], 2, 2), {batch, classes * room, 4});
  Value corners = gather_batches(op, survivors, best[1], 1, 1);
  if (op.attributes.flag("clip_boxes", true)) corners = op.clamp(corners, 0, 1);
  const Value labels = op.cast(op.apply(Op::div, {best[1], scalar_of(op, room, DType::i32)}), DType::f32);
  const auto give_valid = [&](Value valid, Value x) {
    op.give(with_extent(op, op.apply(Op::select, {valid, x, zero}), 1, slots));
  };
  give_valid(op.reshape(is_valid, {batch, taken, 1}), corners);
  give_valid(is_valid, best[0]);
  give_valid(is_valid, labels);
  op.give(op.reshape(found, {batch}));
}

constexpr Lowering kLowerings[] = {
    {"CombinedNonMaxSuppression", 6, combined_suppression},
    {"NonMaxSuppression", 3, suppress<1>},
    {"NonMaxSuppressionV2", 4, suppress<2>},
    {"NonMaxSuppressionV3", 5, suppress<3>},
    {"NonMaxSuppressionV4", 5, suppress<4>},
    {"NonMaxSuppressionV5", 6, suppress<5>},
};

}  // namespace

Lowerings detection_lowerings() { return kLowerings; }

}  // namespace kiln::tensorflow
