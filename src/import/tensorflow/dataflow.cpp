#include "import/tensorflow/dataflow.h"

#include "support/error.h"

namespace kiln::tensorflow {

Body nest_dataflow(Body body, int level) {
  require_shallow(level);
  nest_loops(body, level);
  body = sorted(std::move(body));
  nest_branches(body, level);
  return sorted(std::move(body));
}

void require_shallow(int level) {
  require(level < kDeepestNesting, "calls, branches and loops nest more than {} deep; flatten the model",
          kDeepestNesting);
}

}  // namespace kiln::tensorflow
