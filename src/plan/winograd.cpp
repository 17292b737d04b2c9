// Winograd's convolution is three steps: tiles to planes, a matrix product for each plane, and planes to tiles. They
// run block by block, so that the planes stay in the cache.
#include "plan/winograd.h"

#include "plan/packing.h"
#include "plan/winograd_cost.h"

namespace kiln {
namespace {

constexpr int64_t kFloatsPerLine = kCacheLine / sizeof(float);

/// Applies `factors`, [point][tap], along the middle axis of [outer, tap, inner].
std::vector<double> transformed(const std::vector<double>& values, const std::vector<std::vector<double>>& factors,
                                size_t inner) {
  const size_t taps = factors[0].size();
  std::vector<double> results(values.size() / taps * factors.size());
  double* out = results.data();
  for (const double* in = values.data(); in != values.data() + values.size(); in += taps * inner) {
    for (const std::vector<double>& row : factors) {
      for (size_t tap = 0; tap < taps; ++tap) {
        for (size_t i = 0; i < inner; ++i) out[i] += row[tap] * in[tap * inner + i];
      }
      out += inner;
    }
  }
  return results;
}

/// Some of the filters, [channel, tap y, tap x, depth], as [channel, plane, depth].
std::vector<float> transform_filters(const Bytes& source, const View& filters,
                                     const std::array<WinogradAxis, 2>& axes) {
  const auto vertical = filter_transform(axes[0]);
  const auto horizontal = filter_transform(axes[1]);
  const auto depth = static_cast<size_t>(filters.extents[3].constant());
  std::vector<float> taps(product(filters.extents).constant());
  copy_elements(source.data(), filters, reinterpret_cast<std::byte*>(taps.data()),
                {0, DType::f32, filters.extents, dense_strides(filters.extents)});
  std::vector<float> planes;
  const int64_t size = std::ssize(taps) / filters.extents[0].constant();
  for (auto filter = taps.begin(); filter != taps.end(); filter += size) {
    const std::vector<double> both =
        transformed(transformed({filter, filter + size}, vertical, axes[1].taps * depth), horizontal, depth);
    planes.insert(planes.end(), both.begin(), both.end());
  }
  return planes;
}

class WinogradLaunches {
 public:
  WinogradLaunches(Launcher& launcher, const WinogradChoice& choice, const View& image, const View& filter,
                   const Epilogue& epilogue)
      : launcher_(launcher),
        choice_(choice),
        image_(image),
        filter_(filter),
        epilogue_(epilogue),
        planes_(choice.axes[0].points() * choice.axes[1].points()),
        tiles_(image.extents[0] * choice.axes[0].tiles * choice.axes[1].tiles),
        channel_blocks_(filter.extents[0].constant() / choice.channels_per_block),
        stencil_{.kind = Stencil::Kind::contraction, .depth = image.extents[3], .depth_stride = 1} {}

  void launch() {
    const View& output = epilogue_.draft.views[kOutputOperand];
    const Dim operations = 2 * product(output.extents) * product(std::span(filter_.extents).subspan(1));
    if (!choice_.tiles_per_block) {
      const TaskRange all{0, tiles_};
      const View inputs = to_planes(tiles_, all);
      const auto body = [&](const Shape& index) {
        finish(inputs, allocate_planes(tiles_, choice_.channels_per_block), all, index[0]);
      };
      // A chain of one task would keep all the work on one thread.
      channel_blocks_ == 1 ? body({0}) : launcher_.chain({"winograd", {channel_blocks_}, output, operations}, body);
      return;
    }
    const int64_t most = *choice_.tiles_per_block;
    launcher_.chain({"winograd", {ceil_div(tiles_, most)}, output, operations}, [&](const Shape& index) {
      const TaskRange block{index[0] * most, min((index[0] + 1) * most, tiles_)};
      View inputs = to_planes(most, block);
      View products = allocate_planes(most, choice_.channels_per_block);
      // A known number of tiles fills its blocks nearly evenly, so the last may as well be multiplied whole.
      if (!tiles_.is_constant()) inputs.extents[1] = products.extents[1] = block.end - block.first;
      for (int64_t channels = 0; channels < channel_blocks_; ++channels) finish(inputs, products, block, channels);
    });
  }

 private:
  /// [plane, tile, channel]. Planes are an odd number of cache lines apart, so that they do not compete for sets.
  View allocate_planes(Dim tiles, int64_t channels) {
    const int64_t row = round_up(channels, kFloatsPerLine);
    View planes = launcher_.allocate(Space::scratch, DType::f32,
                                     {planes_, round_up(tiles * row, 2 * kFloatsPerLine) + kFloatsPerLine});
    return {planes.buffer, DType::f32, {planes_, tiles, channels}, {planes.strides[0], row, 1}};
  }

  /// Runs a transform's tasks for `tiles`, of which the first has the first place in the planes.
  void transform(Draft draft, int operand, const View& planes, const TaskRange& tiles) {
    const bool to_planes = operand == kOutputOperand;
    draft.views[operand] = {
        planes.buffer, DType::f32, draft.views[1 - operand].extents, {0, 0, 0, 1}, 0 - tiles.first * planes.strides[1]};
    draft.core =
        WinogradTransform{to_planes, choice_.axes, planes.strides[1], planes.strides[0], !to_planes && epilogue_.bias};
    launcher_.launch(draft, {.lanes = launcher_.target().vectors.lanes()}, tiles);
  }

  View to_planes(Dim room, const TaskRange& tiles) {
    View planes = allocate_planes(room, image_.extents[3].constant());
    transform({{{}, image_}, {}}, kOutputOperand, planes, tiles);
    return planes;
  }

  void finish(const View& inputs, const View& products, const TaskRange& tiles, Dim channel_block) {
    multiply(inputs, products, channel_block);
    Draft draft = epilogue_.draft;
    draft.insert_core_views(epilogue_.bias ? std::vector{draft.views[0], *epilogue_.bias}
                                           : std::vector{draft.views[0]});
    const int64_t width = choice_.channels_per_block;
    draft.transform([&](const View& view) { return view.sliced(3, channel_block * width, width); });
    transform(std::move(draft), kInputOperand, products, tiles);
  }

  void multiply(const View& inputs, const View& products, Dim channel_block) {
    const bool is_first = !weights_;
    const int64_t width = choice_.channels_per_block;
    if (is_first) {
      const int64_t room = round_up(width, launcher_.target().vectors.lanes());
      weights_ = launcher_.allocate(Space::weights, DType::f32, {channel_blocks_, planes_, room, stencil_.depth})
                     .without_axis(3)
                     .sliced(2, 0, width);
    }
    Stencil stencil = stencil_;
    stencil.vertical.input_extent = planes_;
    stencil.horizontal = {inputs.extents[1], inputs.strides[1]};
    const View weights = weights_->sliced(0, channel_block, 1).without_axis(0).with_axis(1);
    const Draft draft{
        {products, inputs.sliced(2, 0, 1).broadcast(products.extents), weights.broadcast(products.extents)},
        {{Step::Kind::accumulator, DType::f32}},
        stencil};
    const Schedule schedule = launcher_.schedule(draft);
    if (is_first) write_weights_later(schedule);
    launcher_.launch(draft, schedule);
  }

  void write_weights_later(const Schedule& schedule) {
    const int64_t width = choice_.channels_per_block;
    const Dim depth = stencil_.depth;
    const View transformed{0, DType::f32, {planes_, width, 1, 1, depth}, {depth, planes_ * depth, 0, 0, 1}};
    launcher_.buffer(*weights_).write =
        [source = launcher_.constant_behind(filter_)->bytes(), filter = filter_, axes = choice_.axes, width,
         block_bytes = weights_->strides[0].constant() * size_of(DType::f32),
         pack_block = packer(transformed, weights_->without_axis(0), stencil_, schedule)](std::byte* destination) {
          for (int64_t block = 0; block * width < filter.extents[0].constant(); ++block) {
            const std::vector<float> planes = transform_filters(source, filter.sliced(0, block * width, width), axes);
            pack_block(reinterpret_cast<const std::byte*>(planes.data()), destination + block * block_bytes);
          }
        };
  }

  Launcher& launcher_;
  const WinogradChoice& choice_;
  const View& image_;
  const View& filter_;
  const Epilogue& epilogue_;
  int64_t planes_;
  Dim tiles_;
  int64_t channel_blocks_;
  Stencil stencil_;
  std::optional<View> weights_;  // [channel block, plane, channel], packed.
};

}  // namespace

bool launch_winograd(Launcher& launcher, const WindowAttrs& window, const View& image, const View& filter,
                     const Epilogue& epilogue) {
  const auto can_fail = [](const Step& step) { return step.index_limit != 0; };
  const bool suits = launcher.options().winograd && image.dtype == DType::f32 && window.groups == 1 &&
                     product(window.strides) == 1 && product(window.dilations) == 1 && product(window.size) > 1 &&
                     image.strides[3] == 1 && image.extents[3].is_constant() && !image.empty() && filter.is_static() &&
                     launcher.constant_behind(filter) != nullptr && !epilogue.draft.views[kOutputOperand].empty() &&
                     std::ranges::none_of(epilogue.draft.steps, can_fail);
  const std::optional<WinogradChoice> choice =
      suits ? choose_winograd(window, epilogue.draft.extents(), image.extents[3].constant(), launcher.target(),
                              launcher.chooser())
            : std::nullopt;
  if (choice) WinogradLaunches(launcher, *choice, image, filter, epilogue).launch();
  return choice.has_value();
}

}  // namespace kiln
