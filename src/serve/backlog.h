#pragma once

#include <deque>
#include <string>

namespace kiln::serve {

/// A queue of tickets, each with a text. The texts lie in one block, which goes back to the system as the queue
/// empties. In blocks of their own, they would leave holes between the replies that are kept for ever.
template <class Ticket>
class Backlog {
 public:
  bool empty() const { return tickets_.empty(); }

  void push(Ticket ticket, std::string_view text) {
    texts_ += text;
    tickets_.emplace_back(std::move(ticket), text.size());
  }

  std::pair<Ticket, std::string> pop() {
    auto [ticket, size] = std::move(tickets_.front());
    tickets_.pop_front();
    std::string text = texts_.substr(taken_, size);
    taken_ += size;
    if (2 * taken_ >= texts_.size()) {
      texts_.substr(taken_).swap(texts_);
      taken_ = 0;
    }
    return {std::move(ticket), std::move(text)};
  }

 private:
  std::deque<std::pair<Ticket, size_t>> tickets_;
  std::string texts_;
  size_t taken_ = 0;
};

}  // namespace kiln::serve
