#include "import/tflite/detection.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "import/common/dimensions.h"
#include "import/common/geometry.h"
#include "import/common/indexing.h"
#include "import/tflite/flex_options.h"
#include "import/tflite/quantization.h"
#include "support/text.h"

namespace kiln::tflite {
namespace {

constexpr size_t kEncodings = 0;
constexpr size_t kScores = 1;
constexpr size_t kAnchors = 2;

constexpr int64_t kMostDetections = int64_t{1} << 20;
constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kSmallestNormal = std::numeric_limits<float>::min();

struct Settings {
  int64_t classes;
  int64_t detections;
  int64_t classes_per_detection;
  int64_t detections_per_class;
  bool regular;
  float score_threshold;
  float overlap_threshold;
  std::vector<double> centre_scales{};  ///< Along y and x, as are the next.
  std::vector<double> size_scales{};

  int64_t slots() const { return detections * classes_per_detection; }
};

Settings read_settings(const Bytes& bytes) {
  constexpr double kUsualDetectionsPerClass = 100;
  FlexOptions options(bytes);
  const auto single = [&](const std::string& key) { return static_cast<float>(options.real(key)); };
  const auto scale = [&](const std::string& key) -> double {
    const float value = single(key);
    require(std::isnormal(value), "its option {} must be finite and not 0, but is {}", key, value);
    return value;
  };
  Settings settings{options.integer("num_classes", 1),
                    options.integer("max_detections", 0),
                    options.integer("max_classes_per_detection", 1),
                    options.integer("detections_per_class", 0, kUsualDetectionsPerClass),
                    options.real("use_regular_nms", 0) != 0,
                    single("nms_score_threshold"),
                    single("nms_iou_threshold"),
                    {scale("y_scale"), scale("x_scale")},
                    {scale("h_scale"), scale("w_scale")}};
  options.require_all_read();
  require(settings.overlap_threshold > 0 && settings.overlap_threshold <= 1,
          "its option nms_iou_threshold must be above 0 and at most 1, not {}", settings.overlap_threshold);
  if (settings.slots() > kMostDetections)
    unsupported("it asks for {} detections; export the model with at most {}", settings.slots(), kMostDetections);
  return settings;
}

/// Lists that are equally long, of which the first entries are detections and the rest is of no meaning.
struct Detections {
  Value anchors;  ///< [n]
  Value classes;  ///< [n, classes per detection], as are the scores.
  Value scores;
  Value count;
};

class DetectionLowering {
 public:
  explicit DetectionLowering(Operator& op) : op_(op), settings_(read_settings(op.info().custom_options)) {}

  void run() {
    check_inputs();
    const Value boxes = decode_boxes();
    const Detections found = settings_.regular ? suppress_each_class(boxes) : suppress_best_classes(boxes);
    const Dim length = op_.shape(found.anchors)[0];
    const Dim width = op_.shape(found.classes)[1];
    const Value corners = op_.reshape(op_.gather(boxes, found.anchors, 0), {length, 1, 4});
    set_list(0, op_.broadcast(corners, {length, width, 4}), found.count);
    set_list(1, op_.cast(found.classes, DType::f32), found.count);
    set_list(2, found.scores, found.count);
    op_.set_output(op_.reshape(op_.cast(found.count, DType::f32), {1}), 3);
  }

 private:
  void check_inputs() {
    for (const size_t index : {kEncodings, kScores, kAnchors}) {
      const TensorInfo& info = op_.input_info(index);
      require(info.dtype() == DType::f32 || (info.is_quantized() && size_of(info.dtype()) == 1),
              "tensor {} must be float32, or quantised to 8 bits", quote(info.name));
    }
    const Shape& encodings = op_.shape(op_.input(kEncodings));
    const Shape& anchors = op_.shape(op_.input(kAnchors));
    const Shape& scores = op_.shape(op_.input(kScores));
    const std::string bad_encodings =
        "its box encodings must have the shape [1, anchors, 4 or more], not " + to_string(encodings);
    require(encodings.size() == 3, "{}", bad_encodings);
    require_not_negative(op_, {encodings[0] - 1, 1 - encodings[0], encodings[1] - 1, encodings[2] - 4}, bad_encodings);
    anchor_count_ = (encodings[1].is_constant() || anchors.empty() ? encodings[1] : anchors[0]).constant();
    require_equal(
        op_, anchors, {encodings[1], 4},
        fmt::format("its anchors must have the shape [{}, 4], not {}", encodings[1].to_string(), to_string(anchors)));
    const Dim background = scores.empty() ? 0 : is_negative(settings_.classes - scores.back());
    require_equal(
        op_, scores, {1, anchor_count_, settings_.classes + background},
        fmt::format("its scores must have the shape [1, {}, {}], with one more class for a background, not {}",
                    anchor_count_, settings_.classes, to_string(scores)));
  }

  /// Columns of an input, with a row for each anchor.
  Value columns(size_t input, Dim first, int64_t count) {
    const Value x = op_.input(input);
    return op_.slice(op_.reshape(x, {anchor_count_, op_.shape(x).back()}), 1, first, count);
  }

  /// Without the background's, which comes first.
  Value class_scores() {
    return columns(kScores, op_.shape(op_.input(kScores)).back() - settings_.classes, settings_.classes);
  }

  /// The real values of some elements of an input.
  Value real(size_t input, Value elements) {
    if (!op_.input_info(input).is_quantized()) return elements;
    const Affine affine = affine_of(op_.input_info(input));
    const Value centred = op_.apply(Op::add, op_.cast(elements, DType::i32), static_cast<double>(-affine.zero_point));
    return op_.apply(Op::mul, op_.cast(centred, DType::f32), affine.scale);
  }

  Value wide_pair(size_t input, int64_t first) { return op_.cast(real(input, columns(input, first, 2)), DType::f64); }
  Value wide_constant(const std::vector<double>& pair) { return op_.constant(Tensor::of_reals(DType::f64, {2}, pair)); }

  /// exp(size encoding / scale). For 8-bit encodings a table gives LiteRT's doubles, and so its very boxes.
  Value growth() {
    if (!op_.input_info(kEncodings).is_quantized()) {
      const Value exponent = op_.apply(Op::div, {wide_pair(kEncodings, 2), wide_constant(settings_.size_scales)});
      return op_.cast(op_.apply(Op::exp, {op_.cast(exponent, DType::f32)}), DType::f64);
    }
    const Affine affine = affine_of(op_.input_info(kEncodings));
    const auto [low, high] = full_range(affine.dtype);
    std::vector<double> table;
    Ints zero_places;
    for (const double scale : settings_.size_scales) {
      zero_places.push_back(std::ssize(table) - low);
      for (int64_t stored = low; stored <= high; ++stored)
        table.push_back(std::exp(static_cast<float>(stored - affine.zero_point) * affine.scale / scale));
    }
    const Value places = op_.apply(Op::add, {op_.cast(columns(kEncodings, 2, 2), DType::i32),
                                             op_.constant(Tensor::of_integers(DType::i32, {2}, zero_places))});
    return op_.gather(op_.constant(Tensor::of_reals(DType::f64, {std::ssize(table)}, table)), places, 0);
  }

  /// [anchors, 4]: top, left, bottom, right.
  Value decode_boxes() {
    const Value anchor_size = wide_pair(kAnchors, 2);
    const Value shift = op_.apply(Op::div, {wide_pair(kEncodings, 0), wide_constant(settings_.centre_scales)});
    const Value centre =
        op_.cast(op_.apply(Op::add, {op_.apply(Op::mul, {shift, anchor_size}), wide_pair(kAnchors, 0)}), DType::f32);
    const Value half = op_.cast(op_.apply(Op::mul, {growth(), op_.apply(Op::mul, anchor_size, 0.5)}), DType::f32);
    return op_.concat({op_.apply(Op::sub, {centre, half}), op_.apply(Op::add, {centre, half})}, 1);
  }

  /// Here a score or an overlap that equals its threshold stays, and in the IR it goes, so each limit is the next
  /// float. It must not be a denormal, which kernels take for 0.
  Values suppress(Value boxes, Value scores, int64_t count) {
    float score_limit = std::nextafter(settings_.score_threshold, -kInfinity);
    if (score_limit < 0) score_limit = std::min(score_limit, -kSmallestNormal);
    const float overlap_limit = std::max(std::nextafter(settings_.overlap_threshold, kInfinity), kSmallestNormal);
    const auto number = [&](float value) { return op_.scalar(DType::f32, value); };
    return op_.emit_all(Op::suppress_boxes, {boxes, scores, number(overlap_limit), number(score_limit), number(0)},
                        CountAttrs{count});
  }

  /// The fast way: each anchor competes once, with its best score. Only the winners' classes are then ranked.
  Detections suppress_best_classes(Value boxes) {
    const Value scores = class_scores();
    const Value best = op_.reshape(op_.reduce(Op::reduce_max, scores, {1}), {anchor_count_});
    const Values kept = suppress(boxes, real(kScores, best), settings_.detections);
    const Values ranked = op_.emit_all(Op::top_k, {op_.gather(scores, kept[0], 0)},
                                       CountAttrs{std::min(settings_.classes_per_detection, settings_.classes)});
    return {kept[0], ranked[1], real(kScores, ranked[0]), kept[2]};
  }

  /// The regular way: each class has its own contest, and the best of all winners remain, lower classes first.
  Detections suppress_each_class(Value boxes) {
    const int64_t classes = settings_.classes;
    const int64_t each = std::min({settings_.detections_per_class, settings_.detections, anchor_count_});
    require(each > 0, "its options detections_per_class and max_detections must be positive");
    const Values kept = suppress(op_.broadcast(boxes, {classes, anchor_count_, 4}),
                                 real(kScores, op_.transpose(class_scores(), {1, 0})), each);
    const Value is_kept = op_.apply(Op::less, {positions(op_, each), op_.reshape(kept[2], {classes, 1})});
    const Value scores = op_.apply(Op::select, {is_kept, kept[1], op_.scalar(DType::f32, -kInfinity)});
    const int64_t length = std::min(settings_.detections, classes * each);
    const Values best = op_.emit_all(Op::top_k, {op_.reshape(scores, {classes * each})}, CountAttrs{length});
    return {op_.gather(op_.reshape(kept[0], {classes * each}), best[1], 0),
            op_.reshape(op_.apply(Op::div, best[1], static_cast<double>(each)), {length, 1}),
            op_.reshape(best[0], {length, 1}),
            op_.apply(Op::min, op_.reduce(Op::reduce_sum, kept[2], {0}), static_cast<double>(length))};
  }

  /// Zeroes the rows of `list` from `count` on, and pads it with zeros to the output's number of slots.
  void set_list(size_t output, Value list, Value count) {
    Shape shape = op_.shape(list);
    const Value is_used = op_.apply(Op::less, {positions(op_, shape[0], op_.rank(list) - 1), count});
    list = op_.apply(Op::select, {is_used, list, op_.scalar(DType::f32, 0)});

    // The regular way packs its detections at the front. The fast way gives each its own run of slots.
    const int64_t width = settings_.regular ? 1 : settings_.classes_per_detection;
    PadAttrs zeros{Shape(shape.size(), 0), Shape(shape.size(), 0)};
    zeros.after[0] = Dim(settings_.slots() / width) - shape[0];
    zeros.after[1] = Dim(width) - shape[1];
    shape[0] = 1;
    shape[1] = settings_.slots();
    op_.set_output(op_.reshape(op_.emit(Op::pad, {list}, zeros), shape), output);
  }

  Operator& op_;
  const Settings settings_;
  int64_t anchor_count_ = 0;
};

}  // namespace

void lower_detection(Operator& op) { DetectionLowering(op).run(); }

}  // namespace kiln::tflite
