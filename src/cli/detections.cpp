#include "cli/detections.h"

#include <algorithm>
#include <cmath>

namespace kiln::cli {
namespace {

bool is_class_number(double value) { return value >= 0 && value <= INT32_MAX && value == std::floor(value); }

}  // namespace

std::optional<DetectorOutputs> find_detector_outputs(const std::vector<Tensor>& outputs) {
  const auto shaped = [&](const Ints& extents) {
    std::vector<size_t> found;
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i].extents() == extents) found.push_back(i);
    }
    return found;
  };
  const auto cube = std::ranges::find(outputs, 3, [](const Tensor& output) { return std::ssize(output.extents()); });
  if (outputs.size() != 4 || cube == outputs.end()) return std::nullopt;
  const int64_t slots = cube->extents()[1];
  const std::vector<size_t> boxes = shaped({1, slots, 4});
  const std::vector<size_t> lists = shaped({1, slots});
  const std::vector<size_t> count = shaped({1});
  if (boxes.size() != 1 || lists.size() != 2 || count.size() != 1) return std::nullopt;

  // The operator gives boxes, classes, scores and count; TensorFlow 2 exports them as scores, boxes, count and
  // classes. For any other order, the values tell.
  DetectorOutputs roles{boxes[0], lists[0], lists[1], count[0]};
  const auto can_be_classes = [&](size_t i) { return std::ranges::all_of(outputs[i].reals(), is_class_number); };
  if (roles.boxes != 0) std::swap(roles.classes, roles.scores);
  if (!can_be_classes(roles.classes)) std::swap(roles.classes, roles.scores);
  return can_be_classes(roles.classes) ? std::optional(roles) : std::nullopt;
}

std::vector<Detection> read_detections(const std::vector<Tensor>& outputs, const DetectorOutputs& roles,
                                       double threshold) {
  const Tensor& scores = outputs[roles.scores];
  const double valid = outputs[roles.count].real(0);
  std::vector<Detection> found;
  for (int64_t i = 0; i < scores.size() && static_cast<double>(i) < valid; ++i) {
    const auto edge = [&](int64_t which) { return outputs[roles.boxes].real(4 * i + which); };
    const auto index = static_cast<int64_t>(outputs[roles.classes].real(i));
    if (scores.real(i) >= threshold) found.push_back({{edge(1), edge(0), edge(3), edge(2)}, index, scores.real(i)});
  }
  std::ranges::stable_sort(found, std::greater(), &Detection::score);
  return found;
}

}  // namespace kiln::cli
