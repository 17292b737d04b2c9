// An invocation takes a few neighbouring pixels, so that each input and weight of a row of taps is loaded once for all.
#include <map>

#include "offload/vulkan/shader_steps.h"
#include "offload/vulkan/stencil_shaders.h"

namespace kiln::vulkan {
namespace {

constexpr int64_t kMostUnrolledTaps = 7;
constexpr int64_t kMostPixels = 4;
/// Fewer tasks than this leave a GPU idle, which costs more than loading twice.
constexpr int64_t kFewestTasks = 4096;

class WindowWriter {
 public:
  WindowWriter(ShaderWriter writer, const Stencil& stencil)
      : w_(std::move(writer)),
        stencil_(stencil),
        across_(stencil.horizontal),
        x_axis_(w_.kernel().x_axis()),
        combiner_(stencil.kind == Stencil::Kind::max_pool ? Op::max : Op::add),
        identity_(vector_literal(DType::f32, identity_of(combiner_, DType::f32))),
        unrolled_(across_.taps <= kMostUnrolledTaps ? across_.taps : 1),
        tasks_(w_.positions(w_.kernel().rank())) {
    while (pixels_ < kMostPixels && 2 * pixels_ <= w_.extent(x_axis_) && tasks_.count() >= 2 * pixels_ * kFewestTasks)
      pixels_ *= 2;
    tasks_.digits[x_axis_] = {"first_x", ceil_div(w_.extent(x_axis_), pixels_), pixels_};
  }

  Shader write() && {
    w_.line("int task = group * {} + local;\nif (task >= {}) return;", kGroupSize, tasks_.count());
    w_.declare(tasks_, "task");
    w_.declare_lanes();
    w_.line("vec4 sums[{}];", pixels_);
    for (int64_t pixel = 0; pixel < pixels_; ++pixel) w_.line("sums[{}] = {};", pixel, identity_);

    const WindowAxis& down = stencil_.vertical;
    w_.line("for (int tap_y = 0; tap_y < {}; ++tap_y) {{", down.taps);
    w_.line("if (!({})) continue;",
            is_inside(down, fmt::format("i{}", x_axis_ - 1), fmt::format("tap_y * {}", down.dilation)));
    w_.line("for (int tap_x = 0; tap_x < {}; tap_x += {}) {{", across_.taps, unrolled_);
    write_taps();
    w_.line("}}\n}}");

    w_.line("for (int pixel = 0; pixel < {}; ++pixel) {{", pixels_);
    w_.line("int i{0} = first_x + pixel;\nif (i{0} < {1}) {{", x_axis_, w_.extent(x_axis_));
    write_epilogue(w_, "sums[pixel]");
    w_.line("}}\n}}");
    return std::move(w_).finish(ceil_div(tasks_.count(), kGroupSize));
  }

 private:
  void write_taps() {
    std::map<int64_t, std::string> columns;
    for (int64_t tap = 0; tap < unrolled_; ++tap) {
      const std::string factor = stencil_.weighted() ? " * " + load_weights(tap) : "";
      for (int64_t pixel = 0; pixel < pixels_; ++pixel) {
        const int64_t column = pixel * across_.stride + tap * across_.dilation;
        if (!columns.contains(column)) columns[column] = load_column(column);
        const std::string sum = fmt::format("sums[{}]", pixel);
        w_.line("{} = {};", sum, combined(combiner_, sum, columns[column] + factor));
      }
    }
  }

  std::string load_weights(int64_t tap) {
    return w_.let("vec4", w_.vector(kWeightsOperand, fmt::format("{} + i{} * {} + (tap_y * {} + tap_x + {}) * {}",
                                                                 w_.address(kWeightsOperand, x_axis_), w_.last_axis(),
                                                                 w_.stride(kWeightsOperand, w_.last_axis()),
                                                                 across_.taps, tap, kLanes)));
  }

  std::string load_column(int64_t column) {
    const WindowAxis& down = stencil_.vertical;
    const int64_t row_stride = down.input_stride.constant();
    const int64_t column_stride = across_.input_stride.constant();
    const std::string reach = fmt::format("tap_x * {} + {}", across_.dilation, column);
    const std::string address = fmt::format("{} + (tap_y * {} - {}) * {} + (first_x * {} + {} - {}) * {}",
                                            w_.address(kInputOperand, x_axis_), down.dilation, down.pad.constant(),
                                            row_stride, across_.stride, reach, across_.pad.constant(), column_stride);
    std::string value = w_.let("vec4", identity_);
    w_.line("if ({}) {{", is_inside(across_, "first_x", reach));
    const std::string loaded = w_.load(kInputOperand, address, {row_stride, column_stride});
    w_.line("{} = {};\n}}", value, loaded);
    return value;
  }

  ShaderWriter w_;
  const Stencil& stencil_;
  const WindowAxis& across_;
  int x_axis_;
  Op combiner_;
  std::string identity_;
  int64_t unrolled_;
  Counter tasks_;
  int64_t pixels_ = 1;
};

}  // namespace

Shader write_window(ShaderWriter writer, const Stencil& stencil) {
  return WindowWriter(std::move(writer), stencil).write();
}

}  // namespace kiln::vulkan
