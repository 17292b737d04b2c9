#include "offload/vulkan/vulkan_backend.h"

#include "offload/vulkan/coverage.h"
#include "offload/vulkan/describe.h"

namespace kiln::vulkan {
namespace {

// What offloading costs, in operations that a CPU core could do meanwhile. These are estimates, from 50 GFLOP/s on the
// core, 200 us to submit and wait, 5 us between dispatches, and 4 GB/s for copies.
constexpr double kCostOfRun = 1e7;
constexpr double kCostOfDispatch = 2.5e5;
constexpr double kCostOfByte = 12;

/// In the order of `Failure` in runtime/vulkan_description.h.
constexpr std::string_view kFailures[] = {
    "KILN_VISIBLE_DEVICES names no device; unset it, or give an index that `kiln targets` lists",
    "the Vulkan loader, libvulkan.so.1, is absent; install it (Debian's libvulkan1) and a driver",
    "no GPU has Vulkan 1.1; install its driver, or set KILN_VISIBLE_DEVICES to an index that `kiln targets` lists",
    "the Vulkan device has too little free memory; free some, or compile for smaller shapes",
    "the model's tensors are beyond the Vulkan device's limits; compile for smaller shapes",
    "the Vulkan driver failed to prepare the model; update it, or choose another device with KILN_VISIBLE_DEVICES"};

double elements_of(const Graph& graph, Value value) {
  return static_cast<double>(element_count(graph.type(value).shape).constant());
}

class Vulkan final : public Backend {
 public:
  Vulkan(bool takes_small_regions, bool needs_device)
      : takes_small_regions_(takes_small_regions), needs_device_(needs_device) {}

  std::string_view name() const override { return "vulkan"; }
  std::string spelling() const override {
    return fmt::format("vulkan{}{}", takes_small_regions_ ? ":force" : "", needs_device_ ? ":require" : "");
  }

  codegen::BackendLink link() const override {
    return {.product = "Vulkan",
            .runtime_part = "vulkan",
            .opener = "kiln_routine_open_vulkan",
            .failures = {std::begin(kFailures), std::end(kFailures)},
            .run_failure =
                "the Vulkan device is lost, or was opened before a fork; create a new instance or session, "
                "with KILN_VISIBLE_DEVICES=-1 if it happens again",
            .uses_device = true,
            .falls_back = !needs_device_};
  }

  void require_target(const Target& /*target*/) const override {}

  /// Each node is a pattern, since the planner fuses them later.
  std::optional<Pattern> match(const Scene& scene, const Node& last) const override {
    if (scene.is_fixed[last.output().id] || why_not_on_device(scene, last)) return std::nullopt;
    Values inputs = last.inputs;
    std::erase_if(inputs, [&](Value input) { return scene.is_fixed[input.id]; });
    return Pattern{&last, {&last}, inputs};
  }

  std::string why_left(const Scene& scene, const Node& node) const override {
    return why_not_on_device(scene, node).value_or("");
  }

  bool repays(const Scene& scene, const Partition& partition) const override {
    if (takes_small_regions_) return true;
    double gain = -kCostOfRun;
    for (const Pattern& pattern : partition.patterns) {
      const Node& node = *pattern.last;
      const Family family = family_of(node.op);
      if (family == Family::view) continue;
      gain += elements_of(scene.graph, node.output()) * static_cast<double>(terms_of(scene.graph, node)) *
              (family == Family::contraction ? 2 : 1);
      if (family != Family::elementwise) gain -= kCostOfDispatch;
    }
    for (const Values& ports : {partition.inputs, partition.outputs}) {
      for (const Value port : ports) gain -= kCostOfByte * static_cast<double>(scene.graph.type(port).byte_size());
    }
    return gain > 0;
  }

  Described describe(const Scene& scene, const Partition& partition) const override {
    return describe_partition(scene, partition);
  }

 private:
  bool takes_small_regions_;
  bool needs_device_;
};

}  // namespace

std::vector<const Backend*> backends() {
  static const Vulkan kAll[] = {{false, false}, {true, false}, {false, true}, {true, true}};
  return {&kAll[0], &kAll[1], &kAll[2], &kAll[3]};
}

}  // namespace kiln::vulkan
