#include "support/leftovers.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <memory>

namespace kiln {
namespace {

constexpr std::array kSignals = {SIGINT, SIGTERM, SIGHUP};

/// A signal's handler can take no lock, so a path belongs to whoever takes it out of its slot.
struct Slot {
  std::atomic<const void*> owner;
  std::atomic<const std::string*> path;
};

struct Leftovers {
  std::atomic<pid_t> watching_process;  // A forked child has no say over its parent's files.
  std::atomic<bool> is_ending;
  std::array<Slot, 256> slots;
};

Leftovers& leftovers() {
  static constinit Leftovers all{};
  return all;
}

/// With system calls alone, which are safe in a handler.
void remove_tree(int parent, const char* name) {
  if (unlinkat(parent, name, 0) == 0) return;
  const int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  if (folder < 0) return;
  alignas(dirent64) std::array<char, 1024> entries{};
  for (ssize_t size = 0; (size = getdents64(folder, entries.data(), entries.size())) > 0;) {
    for (ssize_t offset = 0; offset < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(entries.data() + offset);
      const char* inner = entry->d_name;
      if (const std::string_view text = inner; text != "." && text != "..") remove_tree(folder, inner);
      offset += entry->d_reclen;
    }
  }
  close(folder);
  unlinkat(parent, name, AT_REMOVEDIR);
}

void replace_handler(int signal, void (*from)(int), void (*to)(int)) {
  struct sigaction action{};
  if (sigaction(signal, nullptr, &action) != 0 || action.sa_handler != from) return;
  action.sa_handler = to;
  sigfillset(&action.sa_mask);
  sigaction(signal, &action, nullptr);
}

void clean_up_and_end(int signal) {
  Leftovers& all = leftovers();
  if (all.watching_process == getpid()) {
    if (all.is_ending.exchange(true)) return;
    for (Slot& slot : all.slots) {
      if (const std::string* path = slot.path.exchange(nullptr)) remove_tree(AT_FDCWD, path->c_str());
    }
  }
  // A shell stops its loop only if the child has died of the signal.
  replace_handler(signal, clean_up_and_end, SIG_DFL);
  raise(signal);
}

}  // namespace

CleanUpOnSignals::CleanUpOnSignals() {
  leftovers().watching_process = getpid();
  for (const int signal : kSignals) replace_handler(signal, SIG_DFL, clean_up_and_end);
}

CleanUpOnSignals::~CleanUpOnSignals() {
  for (const int signal : kSignals) replace_handler(signal, clean_up_and_end, SIG_DFL);
  leftovers().watching_process = 0;
}

void note_leftover(const void* owner, const std::string& path) {
  Leftovers& all = leftovers();
  if (all.watching_process == 0) return;
  forget_leftover(owner);
  for (Slot& slot : all.slots) {
    if (const void* nobody = nullptr; !slot.owner.compare_exchange_strong(nobody, owner)) continue;
    slot.path = new std::string(path);
    break;
  }
  while (all.is_ending) pause();  // Another thread has begun to clean up, and may have passed this slot.
}

void forget_leftover(const void* owner) {
  for (Slot& slot : leftovers().slots) {
    if (slot.owner != owner) continue;
    delete slot.path.exchange(nullptr);
    slot.owner = nullptr;
  }
}

}  // namespace kiln
