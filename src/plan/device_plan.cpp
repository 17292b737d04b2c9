#include "plan/device_plan.h"

#include "plan/lower.h"
#include "plan/memory.h"

namespace kiln {

Plan make_device_plan(const Module& module) {
  Plan plan{{.name = "device", .vectors = {.name = "vec4", .bytes = 16}}, module.sources};
  const PlanOptions options{.winograd = false};
  lower_module(module, options, Processor::device, plan);
  lay_out_weights(plan);
  lay_out_scratch(plan, options);
  return plan;
}

}  // namespace kiln
