// The jobs that run in workers.
#pragma once

#include "serve/server.h"
#include "serve/settings.h"

namespace kiln::serve {

struct Job {
  const Json& content;
  const Settings& settings;
  const ServerOptions& server;
  Reply& reply;  ///< For messages.
  Path scratch{};
};

struct Handler {
  std::string_view type;
  /// Returns the result.
  std::string (*run)(const Job&);
  /// Null for a job that is answered at once. For a queued one, it throws for what is plainly wrong with the content.
  void (*admit)(const Json& content) = nullptr;
};

std::span<const Handler> handlers();

}  // namespace kiln::serve
