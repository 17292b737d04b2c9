#include "offload/acl/acl_backend.h"

#include <algorithm>
#include <cstring>

#include "offload/acl/layers.h"
#include "support/text.h"

namespace kiln::acl {
namespace {

class DescriptionWriter {
 public:
  DescriptionWriter(const Graph& graph, const Partition& partition) : graph_(graph), operands_(partition.outputs) {
    operands_.insert(operands_.end(), partition.inputs.begin(), partition.inputs.end());
  }

  void add(const Match& match) {
    Layer& layer = layers_.emplace_back(match.layer);
    size_t place = 0;
    for (const Value input : match.pattern.inputs) layer.inputs[place++].tensor = tensor_for(input);
    for (const Tensor& constant : match.constants) {
      layer.inputs[place++].tensor = declare(constant.type(), kNone, std::ssize(constants_));
      constants_.append(constant.bytes().text());
    }
    while (place < std::size(layer.inputs)) layer.inputs[place++].tensor = kNone;
    layer.output.tensor = tensor_for(match.pattern.last->output());
  }

  Bytes finish() const {
    const Header header{kFormatVersion, static_cast<int32_t>(tensors_.size()), static_cast<int32_t>(layers_.size())};
    std::vector<std::byte> bytes;
    for (const std::span<const std::byte> part :
         {std::as_bytes(std::span(&header, 1)).subspan(0), std::as_bytes(std::span(tensors_)),
          std::as_bytes(std::span(layers_)), std::as_bytes(std::span(constants_))})
      bytes.insert(bytes.end(), part.begin(), part.end());
    return Bytes(std::move(bytes));
  }

 private:
  int32_t tensor_for(Value value) {
    if (const auto known = numbers_.find(value); known != numbers_.end()) return known->second;
    const auto operand = std::ranges::find(operands_, value);
    return numbers_[value] =
               declare(graph_.type(value),
                       operand != operands_.end() ? static_cast<int32_t>(operand - operands_.begin()) : kNone, kNone);
  }

  int32_t declare(const Type& type, int32_t operand, int64_t constant) {
    constexpr std::pair<DType, Element> kElements[] = {{DType::f32, Element::float32},
                                                       {DType::u8, Element::uint8},
                                                       {DType::i8, Element::int8},
                                                       {DType::i32, Element::int32}};
    TensorRecord record{constant,
                        operand,
                        std::ranges::find(kElements, type.dtype, &std::pair<DType, Element>::first)->second,
                        {1, 1, 1, 1}};
    std::ranges::copy_backward(type.extents(), std::end(record.extents));
    tensors_.push_back(record);
    return static_cast<int32_t>(tensors_.size() - 1);
  }

  const Graph& graph_;
  Values operands_;
  std::map<Value, int32_t> numbers_;
  std::vector<TensorRecord> tensors_;
  std::vector<Layer> layers_;
  std::string constants_;
};

class ComputeLibrary final : public Backend {
 public:
  std::string_view name() const override { return "acl"; }
  codegen::BackendLink link() const override {
    return {.product = "Compute Library",
            .runtime_part = "routines",
            .opener = "kiln_routine_open_shim",
            .shim = "libkiln_acl.so",
            .dependency = "libarm_compute",
            // In the order of `ShimFailure` in runtime/shim.h.
            .failures = {"libkiln_acl.so is absent; put it beside the library, or compile without --offload",
                         "Compute Library is absent, or is not the version that libkiln_acl.so was built for; install "
                         "libarm-compute20, or compile without --offload",
                         "Compute Library refuses a part of the model, and has said why on standard error; compile "
                         "without --offload"},
            .run_failure = "the back end failed; compile without --offload"};
  }

  void require_target(const Target& target) const override {
    require(target.arch != Arch::x86_64,
            "Compute Library runs on Arm, and the target {} is x86; add a --target such as rpi4", quote(target.name));
  }

  std::optional<Pattern> match(const Scene& scene, const Node& last) const override {
    std::optional<Match> found = match_layer(scene, last, /*with_constants=*/false);
    return found ? std::optional(std::move(found->pattern)) : std::nullopt;
  }

  std::string why_left(const Scene& scene, const Node& node) const override { return why_no_layer(scene.graph, node); }

  Described describe(const Scene& scene, const Partition& partition) const override {
    DescriptionWriter writer(scene.graph, partition);
    for (const Pattern& pattern : partition.patterns)
      writer.add(*match_layer(scene, *pattern.last, /*with_constants=*/true));
    return {writer.finish()};
  }
};

}  // namespace

const Backend& backend() {
  static const ComputeLibrary kBackend;
  return kBackend;
}

}  // namespace kiln::acl
