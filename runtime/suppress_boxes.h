// Non-maximum suppression, hard or with a Gaussian decay of the scores.
#pragma once

#include "heap.h"
#include "numbers.h"

namespace kiln::runtime {

struct Box {
  float top;
  float left;
  float bottom;
  float right;

  /// From any two opposite corners.
  static Box between(const float* corners) {
    return {smaller(corners[0], corners[2]), smaller(corners[1], corners[3]), larger(corners[0], corners[2]),
            larger(corners[1], corners[3])};
  }

  float area() const { return (bottom - top) * (right - left); }
};

/// Intersection over union.
inline float overlap(const Box& a, const Box& b) {
  if (a.area() <= 0 || b.area() <= 0) return 0;
  const float shared = larger(smaller(a.bottom, b.bottom) - larger(a.top, b.top), 0.0F) *
                       larger(smaller(a.right, b.right) - larger(a.left, b.left), 0.0F);
  return shared / (a.area() + b.area() - shared);
}

struct Candidate {
  float score;
  int32_t index;
  int32_t compared;  ///< How many of the kept boxes its score has answered for.
};
static_assert(sizeof(Candidate) == 12, "src/plan/routines.cpp sizes the scratch by this");

struct Suppression {
  const float* boxes;
  float overlap_limit;
  float score_limit;
  float sigma;

  /// Decays the score for the boxes kept since the candidate last came up. Returns whether it is still in the race.
  bool survives(Candidate& candidate, const int32_t* kept, int32_t kept_count) const {
    const Box box = Box::between(boxes + int64_t{4} * candidate.index);
    for (int32_t i = kept_count - 1; i >= candidate.compared; --i) {
      const float shared = overlap(box, Box::between(boxes + int64_t{4} * kept[i]));
      if (shared >= overlap_limit) return false;
      if (sigma > 0 && shared != 0) candidate.score *= decaying_exp(-0.5F / sigma * shared * shared);
      if (!(candidate.score > score_limit)) return false;
    }
    candidate.compared = kept_count;
    return true;
  }
};

/// Operands: indices and scores [tasks, count]; the numbers kept [tasks]; boxes [length, 4] for each task; scores
/// [tasks, length]; the overlap limit, the score limit and sigma. Extents: length, count, and the floats from one
/// task's boxes to the next. Scratch: a Candidate for each box.
inline int32_t suppress_boxes(void* const* operands, const int64_t* extents, void* scratch, int64_t task) {
  const auto length = static_cast<int32_t>(extents[0]);
  const int64_t count = extents[1];
  const auto floats = [&](int operand) { return static_cast<float*>(operands[operand]); };
  int32_t* kept = static_cast<int32_t*>(operands[0]) + task * count;
  float* kept_scores = floats(1) + task * count;
  const float* scores = floats(4) + task * length;
  const Suppression rule{floats(3) + task * extents[2], *floats(5), *floats(6), *floats(7)};

  const auto goes_first = [](const Candidate& a, const Candidate& b) {
    return a.score > b.score || (a.score == b.score && a.index < b.index);
  };
  auto* queue = static_cast<Candidate*>(scratch);
  int64_t waiting = 0;
  for (int32_t i = 0; i < length; ++i) {
    if (scores[i] > rule.score_limit) queue[waiting++] = {scores[i], i, 0};
  }
  make_heap(queue, waiting, goes_first);

  int32_t kept_count = 0;
  while (waiting > 0 && kept_count < count) {
    Candidate& best = queue[0];
    const float score = best.score;
    const bool survives = rule.survives(best, kept, kept_count);
    if (survives && best.score != score) {
      sift_down(queue, waiting, 0, goes_first);
      continue;
    }
    if (survives) {
      kept[kept_count] = best.index;
      kept_scores[kept_count++] = score;
    }
    pop_heap(queue, waiting--, goes_first);
  }
  static_cast<int32_t*>(operands[2])[task] = kept_count;
  for (int64_t i = kept_count; i < count; ++i) {
    kept[i] = 0;
    kept_scores[i] = 0;
  }
  return 0;
}

}  // namespace kiln::runtime
