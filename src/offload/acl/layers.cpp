#include "offload/acl/layers.h"

#include <algorithm>
#include <cmath>

#include "interpret/interpreter.h"
#include "offload/acl/affine_chain.h"

namespace kiln::acl {
namespace {

constexpr int64_t kMostAxes = 4;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

bool is_byte(DType dtype) { return dtype == DType::u8 || dtype == DType::i8; }

std::string why_not_tensor(const Type& type) {
  if (!is_static(type.shape)) return "its shapes are known only at run time; fix them with --shape or --dim";
  if (type.rank() > kMostAxes) return "it has more than four axes";
  if (type.byte_size() == 0 || type.byte_size() > INT32_MAX) return "a tensor of it is empty, or over 2 GB";
  return type.dtype == DType::f32 || is_byte(type.dtype) ? "" : "it is neither float32 nor 8-bit";
}

bool is_depthwise(const Graph& graph, const Node& conv) {
  return conv.attrs<WindowAttrs>().groups > 1 && graph.type(conv.inputs[1]).shape[3] == 1;
}

std::string why_not_contraction(const Graph& graph, const Node& node) {
  const Type& input = graph.type(node.inputs[0]);
  const Type& weights = graph.type(node.inputs[1]);
  if (graph.constant(node.inputs[1]) == nullptr) return "its weights are not constant";
  for (const Type& type : {input, weights}) {
    if (std::string reason = why_not_tensor(type); !reason.empty()) return reason;
  }
  if (input.dtype != weights.dtype) return "its input and its weights have different types";
  if (node.op == Op::matmul) {
    const auto is_matrix = [](const Shape& shape) {
      return element_count(shape) == shape.back() * shape[shape.size() - 2];
    };
    return is_matrix(input.shape) && is_matrix(weights.shape) ? "" : "it multiplies a batch of matrices";
  }
  const auto& window = node.attrs<WindowAttrs>();
  if (input.shape[0] != 1) return "its batch is not 1";
  const bool is_pointwise = window.size == Ints{1, 1} && window.strides == Ints{1, 1};
  if (is_pointwise && (window.pad_before != Shape{0, 0} || window.pad_after != Shape{0, 0}))
    return "Compute Library ignores the padding of a 1 by 1 window of stride 1";
  if (window.groups == 1) return "";
  if (!is_depthwise(graph, node)) return "it has groups, and is not depthwise";
  if (window.size != Ints{3, 3} && window.size != Ints{5, 5}) return "a depthwise window must be 3 by 3 or 5 by 5";
  return window.strides == Ints{1, 1} || window.strides == Ints{2, 2} ? ""
                                                                      : "depthwise strides must be both 1 or both 2";
}

/// A reduction over height and width is a pool of the whole image.
std::optional<WindowAttrs> pool_window(const Graph& graph, const Node& node) {
  if (family_of(node.op) == Family::pool) return node.attrs<WindowAttrs>();
  const Shape& image = graph.type(node.inputs[0]).shape;
  const bool is_global = (node.op == Op::reduce_sum || node.op == Op::reduce_max) && image.size() == kMostAxes &&
                         is_static(image) && node.attrs<AxesAttrs>().axes == Ints{1, 2};
  return is_global ? std::optional(WindowAttrs{{image[1].constant(), image[2].constant()}}) : std::nullopt;
}

std::string why_not_pool(const WindowAttrs& window) {
  if (window.dilations != Ints{1, 1}) return "its window is dilated";
  for (const Shape& pads : {window.pad_before, window.pad_after}) {
    if (!is_static(pads) || pads[0].constant() >= window.size[0] || pads[1].constant() >= window.size[1])
      return "its padding is as wide as its window";
  }
  return "";
}

/// How many cells of the image each position's window covers, along one axis.
int64_t cells_inside(const WindowAttrs& window, int axis, int64_t position, int64_t extent) {
  const int64_t first = position * window.strides[axis] - window.pad_before[axis].constant();
  return std::min(first + window.size[axis], extent) - std::max<int64_t>(first, 0);
}

bool is_near(double a, double b) { return std::abs(a - b) <= 1e-6 * std::max(std::abs(a), std::abs(b)); }

/// Works back from a layer's last node: its rounding and clamp, and then its core.
class Matcher {
 public:
  Matcher(const Scene& scene, const Node& last, bool with_constants)
      : scene_(scene),
        graph_(scene.graph),
        with_constants_(with_constants),
        type_(graph_.type(last.output())),
        match_{{&last, {}, {}}, {}} {
    layer().low = -kInfinity;
    layer().high = kInfinity;
  }

  std::optional<Match> run() && {
    if (!why_not_tensor(type_).empty()) return std::nullopt;
    const Node& last = *match_.pattern.last;
    const bool is_matched = is_byte(type_.dtype) && last.op == Op::cast ? match_quantized(last) : match_plain(last);
    return is_matched ? std::optional(std::move(match_)) : std::nullopt;
  }

 private:
  Layer& layer() { return match_.layer; }

  /// The node that makes a value which nothing else needs. It joins the pattern.
  const Node* take(Value value) {
    const Node* node = scene_.uses[value.id] == 1 ? graph_.producer(value) : nullptr;
    if (node == nullptr || node->inputs.empty() || node->outputs.size() != 1) return nullptr;
    return match_.pattern.nodes.emplace_back(node);
  }

  AffineChain take_affine(Value value) {
    AffineChain chain = trace_affine(scene_, value);
    std::ranges::copy(chain.nodes, std::back_inserter(match_.pattern.nodes));
    return chain;
  }

  bool add_input(Value value, double scale = 1, double zero_point = 0) {
    const Type& type = graph_.type(value);
    const bool fits =
        is_float(type.dtype) || (zero_point >= lowest_of(type.dtype) && zero_point <= highest_of(type.dtype));
    if (type.dtype != type_.dtype || !why_not_tensor(type).empty() || graph_.constant(value) != nullptr || !fits)
      return false;
    layer().inputs[match_.pattern.inputs.size()] = {0, static_cast<int32_t>(std::lround(zero_point)),
                                                    static_cast<float>(scale)};
    match_.pattern.inputs.push_back(value);
    return true;
  }

  void set_window(const WindowAttrs& window) {
    for (int axis = 0; axis < 2; ++axis) {
      layer().axes[axis] = {static_cast<int32_t>(window.size[axis]), static_cast<int32_t>(window.strides[axis]),
                            static_cast<int32_t>(window.dilations[axis]),
                            static_cast<int32_t>(window.pad_before[axis].constant()),
                            static_cast<int32_t>(window.pad_after[axis].constant())};
    }
  }

  /// float32 layers, and 8-bit ones that do no arithmetic.
  bool match_plain(const Node& last) {
    const Node* node = match_.pattern.nodes.emplace_back(&last);
    if (node->op == Op::clamp) {
      layer().low = static_cast<float>(node->attrs<ClampAttrs>().low);
      layer().high = static_cast<float>(node->attrs<ClampAttrs>().high);
      node = take(node->inputs[0]);
    }
    if (node == nullptr || node->inputs.empty()) return false;
    if (node->op == Op::max_pool || node->op == Op::reduce_max)
      return match_pool(*node, Kind::max_pool) && add_input(node->inputs[0]);
    if (type_.dtype != DType::f32) return false;
    if (node->op == Op::add && graph_.constant(node->inputs[1]) == nullptr) {
      layer().kind = Kind::add;
      return graph_.type(node->inputs[0]) == graph_.type(node->inputs[1]) && add_input(node->inputs[0]) &&
             add_input(node->inputs[1]);
    }
    if (node->op != Op::div && node->op != Op::mul) return match_contraction(*node, 1, 0);
    const Node* sums = take(node->inputs[0]);
    const std::optional<double> number = uniform_constant(graph_, node->inputs[1]);
    const bool averages = number ? match_average(sums, node->op == Op::mul ? *number : 1 / *number, nullptr)
                                 : is_division(node) && match_average(sums, 1, node);
    return averages && graph_.type(sums->output()) == type_ && add_input(sums->inputs[0]);
  }

  bool match_quantized(const Node& cast) {
    match_.pattern.nodes.push_back(&cast);
    const AffineChain tail = take_affine(cast.inputs[0]);
    const double zero_point = tail.final_offset;
    const double lowest = lowest_of(type_.dtype);
    const double highest = highest_of(type_.dtype);
    const bool wraps = is_integer(graph_.type(cast.inputs[0]).dtype) && (tail.low < lowest || tail.high > highest);
    if (wraps || zero_point != std::round(zero_point) || zero_point < lowest || zero_point > highest) return false;
    layer().output.zero_point = static_cast<int32_t>(zero_point);
    if (tail.low > lowest || tail.high < highest) {
      layer().low = static_cast<float>(std::max(tail.low, lowest) - zero_point);
      layer().high = static_cast<float>(std::min(tail.high, highest) - zero_point);
    }
    // A mean with padding divides by a constant that varies, and so has ended the chain where its quotient has two
    // readers.
    const Node* quotient = graph_.producer(tail.source);
    if (is_division(quotient) && scene_.uses[tail.source.id] == 2 && !tail.nodes.empty() &&
        tail.nodes.back()->op == Op::add && graph_.constant(tail.nodes.back()->inputs[1]) == nullptr) {
      match_.pattern.nodes.push_back(quotient);
      const AffineChain sums = take_affine(quotient->inputs[0]);
      return is_plain(sums) && match_integer_average(take(sums.source), tail, quotient);
    }
    const Node* core = take(tail.source);
    if (core == nullptr || graph_.type(core->output()).dtype != DType::i32) return false;
    if (core->op == Op::add && graph_.constant(core->inputs[1]) == nullptr)
      return tail.offset == zero_point && match_integer_add(*core, tail.scale);
    if (core->op == Op::sum_pool || core->op == Op::reduce_sum) return match_integer_average(core, tail, nullptr);
    return match_contraction(*core, tail.scale, std::round((tail.offset - zero_point) / tail.scale));
  }

  /// By a constant. One by powers of two has become a product with their reciprocals.
  bool is_division(const Node* node) const {
    return node != nullptr && (node->op == Op::div || node->op == Op::mul) &&
           graph_.constant(node->inputs[1]) != nullptr;
  }

  static bool is_unclamped(const AffineChain& chain) { return std::isinf(chain.low) && std::isinf(chain.high); }
  static bool is_plain(const AffineChain& chain) {
    return is_unclamped(chain) && chain.scale == 1 && chain.offset == 0;
  }

  bool match_integer_add(const Node& sum, double scale) {
    layer().kind = Kind::add;
    return std::ranges::all_of(sum.inputs, [&](Value operand) {
      const AffineChain side = take_affine(operand);
      return is_unclamped(side) && graph_.type(side.source) == type_ &&
             add_input(side.source, scale * side.scale, -side.offset / side.scale);
    });
  }

  /// Only means of the stored values, with no change of scale.
  bool match_integer_average(const Node* sums, const AffineChain& tail, const Node* division) {
    if (tail.offset != 0 || !match_average(sums, tail.scale, division)) return false;
    const AffineChain image = take_affine(sums->inputs[0]);
    return is_plain(image) && add_input(image.source);
  }

  /// The sums are multiplied by `factor` and, if there is a `division`, divided by each window's count of cells.
  bool match_average(const Node* sums, double factor, const Node* division) {
    const Tensor* counts = division != nullptr ? graph_.constant(division->inputs[1]) : nullptr;
    if (sums == nullptr || (sums->op != Op::sum_pool && sums->op != Op::reduce_sum) ||
        !match_pool(*sums, Kind::average_pool))
      return false;
    const WindowAttrs window = *pool_window(graph_, *sums);
    layer().counts_padding = counts == nullptr ? 1 : 0;
    if (counts == nullptr) return is_near(factor * static_cast<double>(product(window.size)), 1);
    const Ints image = graph_.type(sums->inputs[0]).extents();
    const Ints result = type_.extents();
    bool agrees = factor == 1 && counts->extents() == Ints{1, result[1], result[2], 1};
    for (int64_t i = 0; agrees && i < counts->size(); ++i) {
      const int64_t cells =
          cells_inside(window, 0, i / result[2], image[1]) * cells_inside(window, 1, i % result[2], image[2]);
      agrees = (division->op == Op::div ? counts->real(i) : 1 / counts->real(i)) == static_cast<double>(cells);
    }
    return agrees;
  }

  bool match_pool(const Node& node, Kind kind) {
    const std::optional<WindowAttrs> window = pool_window(graph_, node);
    if (!window || !why_not_pool(*window).empty() || !is_static(graph_.type(node.inputs[0]).shape)) return false;
    layer().kind = kind;
    set_window(*window);
    return true;
  }

  /// `top` is the contraction, or the sum of it and a bias. `addend` is a further one, for all channels.
  bool match_contraction(const Node& top, double scale, double addend) {
    const Tensor* bias = top.op == Op::add ? graph_.constant(top.inputs[1]) : nullptr;
    const Node* node = bias != nullptr ? take(top.inputs[0]) : &top;
    if (node == nullptr || (node->op != Op::conv && node->op != Op::matmul) ||
        !why_not_contraction(graph_, *node).empty())
      return false;
    const int64_t channels = type_.shape.back().constant();
    if (graph_.type(node->output()).shape != type_.shape || (bias != nullptr && bias->size() != bias->extents().back()))
      return false;

    Tensor weights = *graph_.constant(node->inputs[1]);
    Ints order = iota(std::ssize(weights.extents()));
    const auto set_inputs = [&](const auto& attributes) {
      layer().inputs[1] = {0, static_cast<int32_t>(attributes.weight_zero_point), static_cast<float>(scale)};
      return add_input(node->inputs[0], 1, static_cast<double>(attributes.input_zero_point));
    };
    if (node->op == Op::conv) {
      if (!set_inputs(node->attrs<WindowAttrs>())) return false;
      layer().kind = is_depthwise(graph_, *node) ? Kind::depthwise : Kind::convolution;
      set_window(node->attrs<WindowAttrs>());
      if (layer().kind == Kind::depthwise) std::swap(order[0], order[3]);
    } else {
      if (!set_inputs(node->attrs<MatMulAttrs>())) return false;
      layer().kind = Kind::dense;
      if (!node->attrs<MatMulAttrs>().transposed_rhs) std::swap(order.back(), order[order.size() - 2]);
    }
    if (!with_constants_) return true;
    if (!std::ranges::is_sorted(order)) weights = evaluate_node({Op::transpose, {}, AxesAttrs{order}}, {weights})[0];
    std::vector<double> biases(channels, addend);
    for (int64_t i = 0; bias != nullptr && i < channels; ++i) biases[i] += bias->real(i % bias->size());
    match_.constants = {weights, Tensor::of_reals(graph_.type(node->output()).dtype, {channels}, biases)};
    return true;
  }

  const Scene& scene_;
  const Graph& graph_;
  bool with_constants_;
  const Type& type_;
  Match match_;
};

}  // namespace

std::optional<Match> match_layer(const Scene& scene, const Node& last, bool with_constants) {
  return Matcher(scene, last, with_constants).run();
}

std::string why_no_layer(const Graph& graph, const Node& node) {
  const auto first_of = [](const std::string& reason, const char* otherwise) {
    return reason.empty() ? otherwise : reason;
  };
  if (node.op == Op::conv || node.op == Op::matmul) {
    const bool is_real = is_float(graph.type(node.output()).dtype);
    return first_of(
        why_not_contraction(graph, node),
        is_real ? "its input is constant" : "its scales are per channel, or its result is not of its input's type");
  }

  if (family_of(node.op) != Family::pool) return "";
  const Type& image = graph.type(node.inputs[0]);
  return first_of(why_not_pool(node.attrs<WindowAttrs>()),
                  is_static(image.shape) ? "it is not a plain maximum or mean of float32 or 8-bit values"
                                         : why_not_tensor(image).c_str());
}

}  // namespace kiln::acl
