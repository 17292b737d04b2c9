#pragma once

#include "plan/plan.h"

namespace kiln {

/// Places the weights in the order of their first use, so that a run reads them from front to back.
/// Those that no launch reads are dropped.
void lay_out_weights(Plan& plan);

/// Places the scratch buffers so that two overlap only if they are never needed at once, or if one is the
/// result of a launch that reads the other for the last time, element for element. Elastic ones share the
/// pool's blocks on the same terms.
void lay_out_scratch(Plan& plan, const PlanOptions& options);

}  // namespace kiln
