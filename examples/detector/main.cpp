// Runs a compiled detector over raw RGB frames from standard input, and prints one line for each box.
//
//   kiln compile ssd_mobilenet.tflite -o ssd.so
//   c++ -std=c++17 -O2 -Iinclude examples/detector/main.cpp -ldl -o detector
//   ffmpeg -i video.mp4 -vf scale=300:300 -f rawvideo -pix_fmt rgb24 - | ./detector ./ssd.so 0.5 labels.txt
//
// The frames have the size of the model's input, and the model ends in TFLite_Detection_PostProcess. Each line holds
// the frame's number, the score, the left, top, right and bottom edges as fractions of the frame, and the label.
#include <kiln_runtime.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

struct Detection {
  float score;
  float left, top, right, bottom;
  size_t kind;
};

void require(bool condition, const std::string& problem) {
  if (!condition) throw std::runtime_error(problem);
}

/// All memory is set aside by the constructor, so a frame costs no allocation.
class Detector {
 public:
  explicit Detector(const char* library) {
    void* handle = nullptr;
    model_ = kiln_open_model(library, &handle);
    if (model_ == nullptr) throw std::runtime_error(dlerror());  // NOLINT(concurrency-mt-unsafe)
    library_.reset(handle);
    const kiln_entry& entry = model_->entries[0];
    require(entry.input_count == 1 && entry.output_count == kOutputs, "the model must have 1 input and 4 outputs");
    prepare_input(entry.inputs[0]);
    prepare_outputs(entry.outputs);

    kiln_options options = KILN_OPTIONS_INIT;
    options.flags = KILN_TOUCH_PAGES;  // The first frame is then as fast as the rest.
    check(model_->create(model_, &options, &instance_));
  }
  Detector(const Detector&) = delete;
  Detector& operator=(const Detector&) = delete;
  ~Detector() { model_->destroy(instance_); }

  /// Where the next frame's pixels go.
  std::vector<uint8_t>& frame() { return frame_; }

  /// Uses the frame up. The result is valid until the next call.
  const std::vector<Detection>& detect(float threshold) {
    if (dtype_ == KILN_INT8) {
      for (uint8_t& pixel : frame_) pixel ^= 0x80U;  // Read as int8, that is the pixel less 128.
    } else if (dtype_ == KILN_FLOAT32) {
      std::transform(frame_.begin(), frame_.end(), reals_.begin(), [](float pixel) { return pixel / 127.5F - 1; });
    }
    check(model_->run(instance_, 0, &input_, outputs_.data()));

    found_.clear();
    for (size_t i = 0; i < scores_.size() && static_cast<float>(i) < count_; ++i) {
      const float* box = &boxes_[4 * i];
      if (scores_[i] >= threshold)
        found_.push_back({scores_[i], box[1], box[0], box[3], box[2], static_cast<size_t>(classes_[i])});
    }
    return found_;
  }

 private:
  static constexpr int kOutputs = 4;

  void check(kiln_status status) const {
    if (status != KILN_OK) throw std::runtime_error(model_->status_text(model_, status));
  }

  void prepare_input(const kiln_port& port) {
    dtype_ = port.dtype;
    require(port.rank == 4 && port.shape[0] == 1 && port.shape[3] == 3 &&
                (dtype_ == KILN_UINT8 || dtype_ == KILN_INT8 || dtype_ == KILN_FLOAT32),
            "the input must be [1, height, width, 3] of uint8, int8 or float32");
    frame_.resize(port.shape[1] * port.shape[2] * 3);
    if (dtype_ == KILN_FLOAT32) reals_.resize(frame_.size());
    input_ = {reals_.empty() ? static_cast<void*>(frame_.data()) : reals_.data(), port.byte_size, nullptr};
  }

  void prepare_outputs(const kiln_port* ports) {
    // The operator's own order is boxes, classes, scores and count. TensorFlow 2 exports another.
    using Order = std::array<int, kOutputs>;
    const auto [boxes, classes, scores, count] = ports[0].rank == 3 ? Order{0, 1, 2, 3} : Order{1, 3, 0, 2};
    const size_t slots = ports[scores].byte_size / sizeof(float);
    const auto bind = [&](int index, float* data, size_t size) {
      const auto bytes = static_cast<int64_t>(size * sizeof(float));
      require(ports[index].dtype == KILN_FLOAT32 && ports[index].byte_size == bytes,
              "the outputs are not those of TFLite_Detection_PostProcess");
      outputs_[index] = {data, bytes, nullptr};
    };
    boxes_.resize(4 * slots);
    classes_.resize(slots);
    scores_.resize(slots);
    found_.reserve(slots);
    bind(boxes, boxes_.data(), boxes_.size());
    bind(classes, classes_.data(), slots);
    bind(scores, scores_.data(), slots);
    bind(count, &count_, 1);
  }

  std::unique_ptr<void, int (*)(void*)> library_{nullptr, dlclose};
  const kiln_model* model_ = nullptr;
  kiln_instance* instance_ = nullptr;
  int32_t dtype_ = KILN_UINT8;
  kiln_buffer input_{};
  std::array<kiln_buffer, kOutputs> outputs_{};
  std::vector<uint8_t> frame_;
  std::vector<float> reals_, boxes_, classes_, scores_;
  float count_ = 0;
  std::vector<Detection> found_;
};

float parse_threshold(const char* text) {
  char* end = nullptr;
  const float threshold = std::strtof(text, &end);
  require(end != text && *end == '\0', std::string("the threshold must be a number, not ") + text);
  return threshold;
}

std::vector<std::string> read_lines(const char* path) {
  std::ifstream file(path);
  require(file.is_open(), std::string("cannot read ") + path);
  std::vector<std::string> lines;
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  return lines;
}

void watch(Detector& detector, float threshold, const std::vector<std::string>& labels) {
  std::vector<uint8_t>& frame = detector.frame();
  for (size_t number = 0;; ++number) {
    const size_t size = std::fread(frame.data(), 1, frame.size(), stdin);
    if (size == 0) return;
    if (size < frame.size()) throw std::runtime_error("the last frame is cut short; scale frames to the model's input");
    for (const Detection& d : detector.detect(threshold)) {
      const std::string unnamed = std::to_string(d.kind);
      std::printf("%zu %.2f %.3f %.3f %.3f %.3f %s\n", number, d.score, d.left, d.top, d.right, d.bottom,
                  (d.kind < labels.size() ? labels[d.kind] : unnamed).c_str());
    }
    std::fflush(stdout);
  }
}

}  // namespace

int main(int argc, char** argv) {
  try {
    require(argc >= 2 && argc <= 4, "usage: detector ./MODEL.so [THRESHOLD [LABELS]] < FRAMES");
    Detector detector(argv[1]);
    watch(detector, argc > 2 ? parse_threshold(argv[2]) : 0.5F,
          argc > 3 ? read_lines(argv[3]) : std::vector<std::string>());
    return EXIT_SUCCESS;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "detector: %s\n", error.what());
    return EXIT_FAILURE;
  }
}
