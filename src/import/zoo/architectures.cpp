// The networks have the layers of torchvision's; MobileNet v1 has those of its paper.
#include "import/zoo/architectures.h"

#include <algorithm>
#include <array>
#include <utility>

namespace kiln::zoo {
namespace {

constexpr int64_t kClasses = 1000;

Features classify(Layers& net, Features x) { return net.dense(net.global_average(x), kClasses, Activation::none); }

enum class Block : uint8_t { basic, bottleneck };

Features residual_block(Layers& net, Features x, Block block, int64_t width, int64_t stride) {
  // With branches of unit size, fifty sums would outgrow int8.
  constexpr double kBranchDeviation = 0.3;
  const bool is_basic = block == Block::basic;
  const int64_t channels = is_basic ? width : 4 * width;
  const Features inner = net.conv(is_basic ? x : net.conv(x, width, {}), width, {.size = {3, 3}, .stride = stride});
  const Features branch =
      net.conv(inner, channels,
               {.size = Ints(2, is_basic ? 3 : 1), .activation = Activation::none, .deviation = kBranchDeviation});
  if (stride != 1 || net.channels(x) != channels)
    x = net.conv(x, channels, {.stride = stride, .activation = Activation::none});
  return net.add(x, branch, Activation::relu);
}

Features large_stem(Layers& net, Features x, int64_t channels) {
  return net.max_pool(net.conv(x, channels, {.size = {7, 7}, .stride = 2}), 3, Padding::same);
}

template <Block Kind, int... Depths>
Features resnet(Layers& net, Features x) {
  x = large_stem(net, x, 64);
  for (int64_t width = 64; const int depth : {Depths...}) {
    for (int i = 0; i < depth; ++i) x = residual_block(net, x, Kind, width, i == 0 && width > 64 ? 2 : 1);
    width *= 2;
  }
  return classify(net, x);
}

template <int... Depths>
Features vgg(Layers& net, Features x) {
  for (int64_t width = 64; const int depth : {Depths...}) {
    for (int i = 0; i < depth; ++i) x = net.conv(x, width, {.size = {3, 3}, .offset = Offset::bias});
    x = net.max_pool(x, 2, Padding::none);
    width = std::min<int64_t>(2 * width, 512);
  }
  x = net.dense(net.dense(x, 4096, Activation::relu), 4096, Activation::relu);
  return net.dense(x, kClasses, Activation::none);
}

template <int64_t Growth, int... Depths>
Features densenet(Layers& net, Features x) {
  const Conv bare{.offset = Offset::none, .activation = Activation::none};
  x = large_stem(net, x, 2 * Growth);
  for (bool is_first = true; const int depth : {Depths...}) {
    if (!std::exchange(is_first, false))
      x = net.average_pool(net.conv(net.norm_relu(x), net.channels(x) / 2, bare), 2, 2, Padding::none);
    for (int i = 0; i < depth; ++i) {
      const Features narrow = net.conv(net.norm_relu(x), 4 * Growth, {});
      x = net.concat(
          {x, net.conv(narrow, Growth, {.size = {3, 3}, .offset = Offset::none, .activation = Activation::none})});
    }
  }
  return classify(net, net.norm_relu(x));
}

/// `pooled` says which of the eight fire modules have a pool in front.
Features squeezenet(Layers& net, Features x, int64_t stem_channels, int64_t stem_size, std::array<int, 3> pooled) {
  const Conv point{.offset = Offset::bias};
  x = net.conv(x, stem_channels,
               {.size = {stem_size, stem_size}, .stride = 2, .padding = Padding::none, .offset = Offset::bias});
  for (int fire = 0; fire < 8; ++fire) {
    if (std::ranges::count(pooled, fire) > 0) x = net.max_pool(x, 3, Padding::to_fit);
    const int64_t width = int64_t{64} * (fire / 2 + 1);
    const Features squeezed = net.conv(x, width / 4, point);
    x = net.concat(
        {net.conv(squeezed, width, point), net.conv(squeezed, width, {.size = {3, 3}, .offset = Offset::bias})});
  }
  return net.global_average(net.conv(x, kClasses, point));
}

Features mobile_stem(Layers& net, Features x) {
  return net.conv(x, 32, {.size = {3, 3}, .stride = 2, .activation = Activation::relu6});
}

Features depthwise(Layers& net, Features x, int64_t stride) {
  const int64_t channels = net.channels(x);
  return net.conv(x, channels, {.size = {3, 3}, .stride = stride, .groups = channels, .activation = Activation::relu6});
}

Features mobilenet(Layers& net, Features x) {
  x = mobile_stem(net, x);
  for (const int64_t width : {64, 128, 128, 256, 256, 512, 512, 512, 512, 512, 512, 1024, 1024}) {
    const bool halves = width > 64 && width > net.channels(x);
    x = net.conv(depthwise(net, x, halves ? 2 : 1), width, {.activation = Activation::relu6});
  }
  return classify(net, x);
}

Features mobilenet_v2(Layers& net, Features x) {
  struct Stage {
    int64_t expansion, width, depth, stride;
  };
  constexpr Stage kStages[] = {{1, 16, 1, 1}, {6, 24, 2, 2},  {6, 32, 3, 2}, {6, 64, 4, 2},
                               {6, 96, 3, 1}, {6, 160, 3, 2}, {6, 320, 1, 1}};
  const Conv expand{.activation = Activation::relu6};
  x = mobile_stem(net, x);
  for (const auto [expansion, width, depth, stride] : kStages) {
    for (int64_t i = 0; i < depth; ++i) {
      const Features wide = expansion == 1 ? x : net.conv(x, expansion * net.channels(x), expand);
      const Features narrow = net.conv(depthwise(net, wide, i == 0 ? stride : 1), width,
                                       {.activation = Activation::none, .deviation = i == 0 ? 1 : 0.5});
      x = i == 0 ? narrow : net.add(x, narrow, Activation::none);
    }
  }
  return classify(net, net.conv(x, 1280, expand));
}

/// Without the auxiliary classifier, which only training uses.
Features inception_v3(Layers& net, Features x) {
  const Conv point{};
  const Conv three{.size = {3, 3}};
  const Conv shrink{.size = {3, 3}, .padding = Padding::none};
  const Conv halve{.size = {3, 3}, .stride = 2, .padding = Padding::none};
  const Conv row{.size = {1, 7}};
  const Conv column{.size = {7, 1}};
  const auto chain = [&](std::initializer_list<std::pair<int64_t, Conv>> layers) {
    Features y = x;
    for (const auto& [channels, conv] : layers) y = net.conv(y, channels, conv);
    return y;
  };
  const auto averaged = [&](int64_t channels) {
    return net.conv(net.average_pool(x, 3, 1, Padding::same), channels, point);
  };
  const auto pooled = [&](Features y) { return net.max_pool(y, 3, Padding::none); };

  x = pooled(chain({{32, halve}, {32, shrink}, {64, three}}));
  x = pooled(chain({{80, point}, {192, shrink}}));
  for (const int64_t width : {32, 64, 64}) {
    x = net.concat({chain({{64, point}}), chain({{48, point}, {64, {.size = {5, 5}}}}),
                    chain({{64, point}, {96, three}, {96, three}}), averaged(width)});
  }
  x = net.concat({chain({{384, halve}}), chain({{64, point}, {96, three}, {96, halve}}), pooled(x)});
  for (const int64_t width : {128, 160, 160, 192}) {
    x = net.concat({chain({{192, point}}), chain({{width, point}, {width, row}, {192, column}}),
                    chain({{width, point}, {width, column}, {width, row}, {width, column}, {192, row}}),
                    averaged(192)});
  }
  x = net.concat(
      {chain({{192, point}, {320, halve}}), chain({{192, point}, {192, row}, {192, column}, {192, halve}}), pooled(x)});
  for (int block = 0; block < 2; ++block) {
    std::vector<Features> parts = {chain({{320, point}})};
    for (const Features& fork : {chain({{384, point}}), chain({{448, point}, {384, three}})}) {
      parts.push_back(net.conv(fork, 384, {.size = {1, 3}}));
      parts.push_back(net.conv(fork, 384, {.size = {3, 1}}));
    }
    parts.push_back(averaged(192));
    x = net.concat(parts);
  }
  return classify(net, x);
}

constexpr Architecture kArchitectures[] = {
    {"resnet-18", resnet<Block::basic, 2, 2, 2, 2>},
    {"resnet-34", resnet<Block::basic, 3, 4, 6, 3>},
    {"resnet-50", resnet<Block::bottleneck, 3, 4, 6, 3>},
    {"resnet-101", resnet<Block::bottleneck, 3, 4, 23, 3>},
    {"resnet-152", resnet<Block::bottleneck, 3, 8, 36, 3>},
    {"vgg-11", vgg<1, 1, 2, 2, 2>},
    {"vgg-13", vgg<2, 2, 2, 2, 2>},
    {"vgg-16", vgg<2, 2, 3, 3, 3>},
    {"vgg-19", vgg<2, 2, 4, 4, 4>},
    {"densenet-121", densenet<32, 6, 12, 24, 16>},
    {"densenet-161", densenet<48, 6, 12, 36, 24>},
    {"densenet-169", densenet<32, 6, 12, 32, 32>},
    {"densenet-201", densenet<32, 6, 12, 48, 32>},
    {"squeezenet_v1.0", [](Layers& net, Features x) { return squeezenet(net, x, 96, 7, {0, 3, 7}); }},
    {"squeezenet_v1.1", [](Layers& net, Features x) { return squeezenet(net, x, 64, 3, {0, 2, 4}); }},
    {"mobilenet", mobilenet},
    {"mobilenet_v2", mobilenet_v2},
    {"inception_v3", inception_v3, 299},
};

}  // namespace

std::span<const Architecture> architectures() { return kArchitectures; }

}  // namespace kiln::zoo
