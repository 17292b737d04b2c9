#pragma once

#include "import/zoo/weights.h"
#include "ir/builder.h"
#include "ir/module.h"

namespace kiln::zoo {

enum class Activation : uint8_t { none, relu, relu6 };

enum class Padding : uint8_t {
  none,
  same,    ///< Half a window on each side.
  to_fit,  ///< At the end, so that the last window may stick out.
};

/// What is added to a convolution's sums. A batch norm is folded into the weights, as converters fold it.
enum class Offset : uint8_t { none, bias, batch_norm };

struct Conv {
  Ints size = {1, 1};
  int64_t stride = 1;
  int64_t groups = 1;
  Padding padding = Padding::same;
  Offset offset = Offset::batch_norm;
  Activation activation = Activation::relu;
  double deviation = 1;  ///< Of the result, before the activation.
};

/// real = scale * (stored - zero_point). It means nothing in a network of floats.
struct Grid {
  double scale;
  int64_t zero_point;
  bool operator==(const Grid&) const = default;
};

/// A channels-last tensor between layers.
struct Features {
  Value value;
  Moments moments;
  Grid grid;
};

/// Writes a network into an empty module. Layers of float16 compute in float32, and those of int8 as TFLite's do.
class Layers {
 public:
  Layers(Module& module, DType dtype);

  Features image(int64_t batch, int64_t side);
  void give(Features logits);
  int64_t parameters() const { return parameters_; }
  int64_t channels(Features x) const { return b_.shape(x.value).back().constant(); }

  Features conv(Features x, int64_t channels, const Conv& conv);
  /// Flattens `x` first.
  Features dense(Features x, int64_t channels, Activation activation);
  /// A batch norm that follows no convolution.
  Features norm_relu(Features x);
  Features add(Features x, Features y, Activation activation);
  Features concat(const std::vector<Features>& parts);
  /// With stride 2.
  Features max_pool(Features x, int64_t size, Padding padding);
  Features average_pool(Features x, int64_t size, int64_t stride, Padding padding);
  /// To [batch, channels].
  Features global_average(Features x);

 private:
  bool is_quantized() const { return dtype_ == DType::i8; }
  /// Starts a layer, as errors and profiles will name it.
  void begin(std::string_view kind);
  Features end(Value value, Moments moments, Grid grid);

  /// As float32, or as int32 less the zero point.
  Value widened(Features x);
  /// Undoes `widened`, after the activation.
  Value narrowed(Value wide, Grid grid, Activation activation);
  Features activated(Value wide, Moments moments, Activation activation);
  /// Applies `map` to integers in steps of `scale`, and gives steps of `to`.
  Value requantized(Value x, double scale, const ChannelMap& map, Grid to);
  Features contract(Op op, Features x, const Attributes& attributes, const Ints& filter, const Conv& layer);
  Value per_channel(const std::vector<double>& values);

  Module& module_;
  Function& function_;
  Builder b_;
  DType dtype_;
  WeightSource weights_;
  int64_t parameters_ = 0;
};

}  // namespace kiln::zoo
