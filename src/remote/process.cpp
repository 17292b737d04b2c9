#include "remote/process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <system_error>

#include "support/error.h"
#include "support/interrupt.h"
#include "support/stopwatch.h"
#include "support/text.h"

namespace kiln {
namespace {

constexpr size_t kChunk = 1 << 16;
constexpr size_t kLastLines = 2;
constexpr double kSecondsToEnd = 2;

std::string describe_end(int status) {
  if (!WIFSIGNALED(status)) return fmt::format("exit status {}", WEXITSTATUS(status));
  return strsignal(WTERMSIG(status));  // NOLINT(concurrency-mt-unsafe): constant text for every real signal.
}

}  // namespace

Process::Process(std::vector<std::string> command, const std::string& if_absent) : owner_(getpid()) {
  // Unlike a pipe, a socket can be written without the risk of SIGPIPE.
  std::array channel = {-1, -1};
  std::array errors = {-1, -1};
  int problem = 0;
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channel.data()) != 0 || pipe2(errors.data(), O_CLOEXEC) != 0) {
    problem = errno;
  } else {
    std::vector<char*> words;
    for (std::string& word : command) words.push_back(word.data());
    words.push_back(nullptr);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, channel[1], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, channel[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, errors[1], STDERR_FILENO);
    problem = posix_spawnp(&child_, words[0], &actions, nullptr, words.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
  }
  for (const int end : {channel[1], errors[1]}) close(end);
  if (problem != 0) {
    for (const int end : {channel[0], errors[0]}) close(end);
    if (problem == ENOENT) throw Error(if_absent);
    fail("cannot start {}: {}", command[0], std::generic_category().message(problem));
  }
  channel_ = channel[0];
  errors_ = errors[0];
  fcntl(errors_, F_SETFL, O_NONBLOCK);
}

Process::~Process() {
  if (owner_ == getpid()) finish();
  close(channel_);
  close(errors_);
}

void Process::if_it_ends(std::string meaning, std::string remedy) {
  meaning_ = std::move(meaning);
  remedy_ = std::move(remedy);
}

void Process::await(short events) {
  if (!failure_.empty()) throw Error(failure_);
  require(owner_ == getpid(), "a session that runs elsewhere does not survive fork; open another in this process");
  for (std::array<pollfd, 2> files = {{{channel_, events, 0}, {errors_, POLLIN, 0}}}; files[0].revents == 0;) {
    files[1].fd = errors_;
    if (poll(files.data(), files.size(), kInterruptPeriodMs) > 0 && files[1].revents != 0) collect_messages();
    if (interrupt_is_wanted()) abandon("interrupted");  // Half a message cannot be taken back.
  }
}

void Process::collect_messages() {
  std::array<char, 4096> chunk{};
  ssize_t count = -1;
  while (errors_ >= 0 && (count = ::read(errors_, chunk.data(), chunk.size())) > 0) {
    messages_.append(chunk.data(), count);
    if (messages_.size() > kChunk) messages_.erase(0, messages_.size() - kChunk);
  }
  if (count == 0) close(std::exchange(errors_, -1));
}

void Process::forward_messages() {
  collect_messages();
  for (const std::string& line : split(std::exchange(messages_, ""), "\r\n"))
    fmt::print(stderr, "{}\n", printable(line));
}

void Process::write(std::string_view bytes) {
  while (!bytes.empty()) {
    await(POLLOUT);
    const ssize_t count = send(channel_, bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (count < 0 && errno != EINTR && errno != EAGAIN) report_end();
    bytes.remove_prefix(std::max<ssize_t>(count, 0));
  }
}

void Process::receive_more() {
  await(POLLIN);
  received_.erase(0, std::exchange(taken_, 0));
  const size_t kept = received_.size();
  received_.resize(kept + kChunk);
  const ssize_t count = recv(channel_, received_.data() + kept, kChunk, MSG_DONTWAIT);
  const bool has_ended = count == 0 || (count < 0 && errno != EINTR && errno != EAGAIN);
  received_.resize(kept + std::max<ssize_t>(count, 0));
  if (has_ended) report_end();
}

void Process::read(void* destination, size_t size) {
  for (size_t done = 0; done < size;) {
    if (taken_ == received_.size()) receive_more();
    const size_t count = received_.copy(static_cast<char*>(destination) + done, size - done, taken_);
    taken_ += count;
    done += count;
  }
}

std::string Process::read_line() {
  size_t end = 0;
  while ((end = received_.find('\n', taken_)) == std::string::npos) receive_more();
  const size_t start = std::exchange(taken_, end + 1);
  return received_.substr(start, end - start);
}

int Process::finish() {
  int status = 0;
  if (child_ < 0) return status;
  shutdown(channel_, SHUT_RDWR);
  for (const Stopwatch stopwatch; waitpid(child_, &status, WNOHANG) == 0; usleep(500)) {
    collect_messages();
    if (stopwatch.seconds() > kSecondsToEnd) kill(child_, SIGKILL);
  }
  child_ = -1;
  collect_messages();
  return status;
}

void Process::abandon(const std::string& cause) {
  finish();
  failure_ = fmt::format("{} ({}); {}", meaning_, cause, remedy_);
  throw Error(failure_);
}

void Process::report_end() {
  const int status = finish();
  const std::vector<std::string> lines = split(messages_, "\r\n");
  abandon(lines.empty() ? describe_end(status)
                        : join(std::span(lines).last(std::min(lines.size(), kLastLines)), " ", printable));
}

}  // namespace kiln
