#include <unistd.h>

#include "cli/commands.h"
#include "serve/server.h"

namespace kiln::cli {

ExitStatus serve(const Arguments& arguments) {
  const std::vector<int> descriptors =
      arguments.descriptors.empty() ? std::vector{STDIN_FILENO, STDOUT_FILENO} : arguments.descriptors;
  serve::run_server({descriptors[0], descriptors[1], arguments.job_timeout, arguments.compile.use_cache});
  return kDone;
}

}  // namespace kiln::cli
