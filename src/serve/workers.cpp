#include "serve/workers.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <system_error>

#include "support/error.h"

namespace kiln::serve {
namespace {

[[noreturn]] void fail_to_start(int error) {
  fail("cannot start a worker: {}; lower process_num", std::generic_category().message(error));
}

void remove_scratch(const Path& scratch) {
  std::error_code ignored;
  if (!scratch.empty()) std::filesystem::remove_all(scratch, ignored);
}

std::string describe_death(int status) {
  if (WIFSIGNALED(status)) return fmt::format("its worker was ended by signal {}", WTERMSIG(status));
  return WEXITSTATUS(status) == 0 ? "" : fmt::format("its worker exited with status {}", WEXITSTATUS(status));
}

}  // namespace

Workers::Workers(double timeout_seconds, std::vector<int> private_descriptors)
    : timeout_seconds_(timeout_seconds), private_descriptors_(std::move(private_descriptors)) {
  // A client that ignores this signal hands that on, and the workers' statuses would be lost.
  std::signal(SIGCHLD, SIG_DFL);
}

void Workers::start(JobId id, const Path& scratch_parent, const Task& task) {
  const pid_t server = getpid();
  const Clock::time_point now = Clock::now();
  // Servers in different containers may share the folder, and a process number.
  const std::string name = fmt::format(".job-{}-{}-{}", server, now.time_since_epoch().count(), ++started_);
  const Path scratch = scratch_parent.empty() ? Path() : scratch_parent / name;
  if (std::error_code error; !scratch.empty() && !std::filesystem::create_directories(scratch, error))
    fail("{}: cannot write there: {}; give another op_debug_dir", scratch_parent.string(), error.message());

  std::array<int, 2> ends = {-1, -1};
  const pid_t process = pipe2(ends.data(), O_CLOEXEC) == 0 ? fork() : -1;
  const int error = errno;
  if (process == 0) {
    close(ends[0]);
    become_worker(server, ends[1], scratch, task);
  }
  close(ends[1]);
  if (process < 0) {
    close(ends[0]);
    remove_scratch(scratch);
    fail_to_start(error);
  }
  fcntl(ends[0], F_SETFL, O_NONBLOCK);
  const auto allowed = std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(timeout_seconds_));
  running_.push_back({id, process, ends[0], now + allowed, scratch});
}

void Workers::become_worker(pid_t server, int pipe, const Path& scratch, const Task& task) const {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != server) _exit(1);
  for (const Worker& other : running_) close(other.pipe);
  // Their numbers stay taken, since they may be those of standard input and output.
  const int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
  for (const int descriptor : private_descriptors_) dup2(nothing, descriptor);
  // What a killed worker leaves is then removed with the folder.
  if (!scratch.empty()) setenv("TMPDIR", scratch.c_str(), 1);  // NOLINT(concurrency-mt-unsafe): it has one thread.
  try {
    const std::string report = task(scratch);
    for (std::string_view rest = report; !rest.empty();) {
      const ssize_t count = write(pipe, rest.data(), rest.size());
      if (count < 0 && errno != EINTR) _exit(1);
      if (count > 0) rest.remove_prefix(count);
    }
  } catch (...) {
    _exit(1);  // Unwinding further would run the server's own code.
  }
  _exit(0);
}

bool Workers::wait(int descriptor) const {
  constexpr std::chrono::milliseconds kLongestSleep = std::chrono::hours(1);
  std::vector<pollfd> watched = {{descriptor, POLLIN, 0}};
  std::chrono::milliseconds sleep = kLongestSleep;
  for (const Worker& worker : running_) {
    watched.push_back({worker.pipe, POLLIN, 0});
    sleep = std::min(sleep, std::chrono::ceil<std::chrono::milliseconds>(worker.deadline - Clock::now()));
  }
  poll(watched.data(), watched.size(), std::max(0, static_cast<int>(sleep.count())));
  return watched[0].revents != 0;
}

bool Workers::read_report(Worker& worker) {
  std::array<char, 4096> chunk;
  ssize_t count = 0;
  while ((count = read(worker.pipe, chunk.data(), chunk.size())) > 0) worker.report.append(chunk.data(), count);
  return count == 0;
}

int Workers::bury(const Worker& worker) {
  close(worker.pipe);
  int status = 0;
  while (waitpid(worker.process, &status, 0) < 0 && errno == EINTR) continue;
  remove_scratch(worker.scratch);
  return status;
}

std::vector<Workers::Ended> Workers::collect() {
  std::vector<Ended> ended;
  for (auto worker = running_.begin(); worker != running_.end();) {
    if (read_report(*worker)) {
      ended.push_back({worker->id, std::move(worker->report), describe_death(bury(*worker))});
    } else if (Clock::now() >= worker->deadline) {
      kill(worker->process, SIGKILL);
      bury(*worker);
      ended.push_back(
          {worker->id, "", fmt::format("it ran for over {} s; raise --job-timeout if it needs to", timeout_seconds_)});
    } else {
      ++worker;
      continue;
    }
    worker = running_.erase(worker);
  }
  return ended;
}

void Workers::stop_all() {
  for (const Worker& worker : running_) kill(worker.process, SIGKILL);
  for (const Worker& worker : running_) bury(worker);
  running_.clear();
}

}  // namespace kiln::serve
