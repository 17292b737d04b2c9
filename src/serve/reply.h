#pragma once

#include <string>
#include <vector>

#include "serve/job_id.h"

namespace kiln::serve {

enum class Status : uint8_t { running, success, failed };
enum class Level : uint8_t { debug, info, warning, error, structured_error };

/// All that the server keeps of a job. Messages are cut short and limited in number, so that it stays small.
struct Reply {
  struct Message {
    Level level;
    std::string text;
  };

  JobId id{};
  std::string type = "NA";
  std::string name = "NA";
  Status status = Status::running;
  std::string result{};
  std::vector<Message> messages{};

  void say(Level level, std::string_view text);
  void succeed(std::string text = {});
  /// For a request that reaches no handler.
  void refuse(std::string_view cause);
  /// `code` is the structured error's.
  void fail(std::string_view code, std::string_view cause);
  /// The same for the exception that is being handled.
  void fail_by_exception();

  /// As the protocol has it.
  std::string to_json() const;
  /// Takes the status, the result and the messages from what `to_json` made in a worker.
  void adopt(const std::string& json);
};

/// At most `size` bytes of `text`, and a mark if that is not all.
std::string shortened(std::string_view text, size_t size);

}  // namespace kiln::serve
