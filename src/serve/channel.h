#pragma once

#include <optional>
#include <string>

namespace kiln::serve {

constexpr size_t kLongestLine = size_t{16} << 20U;

struct Line {
  std::string text;  ///< Without space at either end.
  bool is_too_long;  ///< Then the text is empty.
};

/// The protocol's transport: lines come in on one descriptor, and tagged replies go out on another.
class Channel {
 public:
  /// Throws unless they are open for reading and for writing.
  Channel(int requests, int replies);

  int requests() const { return requests_; }

  /// Reads what has arrived. It blocks only if nothing has.
  void receive();
  /// The next whole line among those received.
  std::optional<Line> take_line();
  bool has_ended() const { return has_ended_; }

  /// Returns false if the client has gone.
  bool send(std::string_view payload) const;

 private:
  int requests_;
  int replies_;
  std::string received_;
  size_t searched_ = 0;  // The first bytes of `received_`, in which no line ends.
  bool is_skipping_ = false;
  bool has_ended_ = false;
};

}  // namespace kiln::serve
