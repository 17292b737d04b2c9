#include "serve/channel.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "support/error.h"

namespace kiln::serve {
namespace {

constexpr std::string_view kSpace = " \t\r";
constexpr std::string_view kTag = "[~]";

void require_open(int descriptor, int wrong_mode, std::string_view purpose) {
  const int flags = fcntl(descriptor, F_GETFL);
  require(flags >= 0 && (flags & O_ACCMODE) != wrong_mode,
          "the descriptor {} is not open for {}; let the server inherit it", descriptor, purpose);
}

bool starts_with_marker(std::string_view text) {
  return text.starts_with("[SP]") || text.starts_with("[LF]") || text.starts_with("[CR]") || text.starts_with(kTag);
}

std::string escaped(std::string_view payload) {
  std::string text;
  for (size_t i = 0; i < payload.size(); ++i) {
    switch (payload[i]) {
      case ' ': text += "[SP]"; break;
      case '\n': text += "[LF]"; break;
      case '\r': text += "[CR]"; break;
      // What only looks like a marker lies in a JSON string, where a bracket has a second spelling.
      case '[': text += starts_with_marker(payload.substr(i)) ? "\\u005b" : "["; break;
      default: text += payload[i];
    }
  }
  return text;
}

}  // namespace

Channel::Channel(int requests, int replies) : requests_(requests), replies_(replies) {
  require_open(requests, O_WRONLY, "reading");
  require_open(replies, O_RDONLY, "writing");
}

void Channel::receive() {
  std::array<char, 65536> chunk;
  const ssize_t count = read(requests_, chunk.data(), chunk.size());
  if (count > 0) {
    received_.append(chunk.data(), count);
  } else if (count == 0 || (errno != EINTR && errno != EAGAIN)) {
    has_ended_ = true;
    if (!received_.empty()) received_ += '\n';
  }
}

std::optional<Line> Channel::take_line() {
  const size_t end = received_.find('\n', searched_);
  if (end == std::string::npos) {
    is_skipping_ |= received_.size() > kLongestLine;
    if (is_skipping_) std::string().swap(received_);
    searched_ = received_.size();
    return std::nullopt;
  }
  Line line{"", std::exchange(is_skipping_, false) || end > kLongestLine};
  const std::string_view text(received_.data(), end);
  if (const size_t first = text.find_first_not_of(kSpace); !line.is_too_long && first != std::string_view::npos)
    line.text = text.substr(first, text.find_last_not_of(kSpace) + 1 - first);
  received_.erase(0, end + 1);
  if (received_.empty()) received_.shrink_to_fit();
  searched_ = 0;
  return line;
}

bool Channel::send(std::string_view payload) const {
  const std::string line = std::string(kTag) + escaped(payload) + '\n';
  for (std::string_view rest = line; !rest.empty();) {
    const ssize_t count = write(replies_, rest.data(), rest.size());
    if (count >= 0) {
      rest.remove_prefix(count);
    } else if (errno == EAGAIN) {
      pollfd room{replies_, POLLOUT, 0};
      poll(&room, 1, -1);
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

}  // namespace kiln::serve
