// The compile-job server, which docs/serve.md describes.
#pragma once

namespace kiln::serve {

struct ServerOptions {
  int requests = 0;
  int replies = 1;
  double job_timeout = 600;  ///< In seconds.
  bool use_cache = true;
};

/// Answers requests until the client says FINISH or goes away. Throws after a line that is no request at all.
/// It forks, so the process must have no other thread.
void run_server(const ServerOptions& options);

}  // namespace kiln::serve
