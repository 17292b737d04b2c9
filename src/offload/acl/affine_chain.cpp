#include "offload/acl/affine_chain.h"

#include <algorithm>
#include <cmath>

namespace kiln::acl {
namespace {

class Tracer {
 public:
  Tracer(const Scene& scene, Value value) : scene_(scene), graph_(scene.graph), chain_{value} {}

  AffineChain run() && {
    while (size_of(graph_.type(chain_.source).dtype) > 1) {
      const Node* node = graph_.producer(chain_.source);
      if (node == nullptr || node->inputs.empty() || scene_.uses[chain_.source.id] != std::exchange(readers_, 1) ||
          graph_.type(node->inputs[0]).shape != graph_.type(chain_.source).shape || !absorb(*node))
        break;
      chain_.nodes.push_back(node);
      chain_.source = node->inputs[0];
    }
    return std::move(chain_);
  }

 private:
  std::optional<double> number(const Node& node, size_t operand) const {
    return uniform_constant(graph_, node.inputs[operand]);
  }

  bool multiply(std::optional<double> factor) {
    if (!factor || !(*factor > 0) || std::isinf(*factor)) return false;
    chain_.scale *= *factor;
    is_final_ = false;
    return true;
  }

  bool absorb(const Node& node) {
    const bool is_real = is_float(graph_.type(node.output()).dtype);
    switch (node.op) {
      // Only to a type that holds every value. A float becomes an integer once it has been rounded.
      case Op::cast: return size_of(graph_.type(node.output()).dtype) >= 4;
      case Op::round: return true;
      case Op::clamp:
        chain_.low = std::max(chain_.low, chain_.scale * node.attrs<ClampAttrs>().low + chain_.offset);
        chain_.high = std::min(chain_.high, chain_.scale * node.attrs<ClampAttrs>().high + chain_.offset);
        return true;
      case Op::add: return add(node);
      case Op::mul: return multiply(number(node, 1));
      case Op::div: return is_real && number(node, 1) && multiply(1 / *number(node, 1));
      case Op::shift_left: return number(node, 1) && multiply(std::exp2(*number(node, 1)));
      case Op::rescale:
        return number(node, 1) && number(node, 2) && multiply(*number(node, 1) * std::exp2(*number(node, 2) - 31));
      default: return false;
    }
  }

  bool add(const Node& node) {
    if (const std::optional<double> addend = number(node, 1)) {
      chain_.offset += chain_.scale * *addend;
      if (is_final_) chain_.final_offset = chain_.offset;
      return true;
    }
    // Rounding half away from zero is x + (x < 0 ? -0.5 : 0.5), or nearly, and then a cast.
    const Node* nudge = graph_.producer(node.inputs[1], Op::select);
    const Node* sign = nudge != nullptr ? graph_.producer(nudge->inputs[0], Op::less) : nullptr;
    const bool rounds = sign != nullptr && sign->inputs[0] == node.inputs[0] && number(*sign, 1) == 0 &&
                        scene_.uses[nudge->output().id] == 1 && scene_.uses[sign->output().id] == 1 &&
                        std::abs(number(*nudge, 1).value_or(0) + 0.5) <= 0.25 &&
                        number(*nudge, 2) == -*number(*nudge, 1);
    if (!rounds) return false;
    chain_.nodes.insert(chain_.nodes.end(), {nudge, sign});
    readers_ = 2;
    return true;
  }

  const Scene& scene_;
  const Graph& graph_;
  AffineChain chain_;
  int readers_ = 1;  // Of the chain's source, within the chain.
  bool is_final_ = true;
};

}  // namespace

AffineChain trace_affine(const Scene& scene, Value value) { return Tracer(scene, value).run(); }

std::optional<double> uniform_constant(const Graph& graph, Value value) {
  const Tensor* constant = graph.constant(value);
  return constant != nullptr ? constant->uniform_value() : std::nullopt;
}

}  // namespace kiln::acl
