#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace kiln {

/// A child program, and a conversation over its standard input and output. No shell is involved in starting it.
/// Once it has ended, every call throws an Error with its last words.
class Process {
 public:
  /// `if_absent` is the error for a program that is not installed.
  Process(std::vector<std::string> command, const std::string& if_absent);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  /// What it means, from now on, if the program ends.
  void if_it_ends(std::string meaning, std::string remedy);

  void write(std::string_view bytes);
  void read(void* destination, size_t size);
  /// Without its end.
  std::string read_line();

  /// Passes on to our standard error what the program has written to its own.
  void forward_messages();
  /// For a program that says what makes no sense.
  [[noreturn]] void abandon(const std::string& cause);

 private:
  void await(short events);
  void receive_more();
  void collect_messages();
  /// Gives it a moment to end by itself. Returns its wait status.
  int finish();
  [[noreturn]] void report_end();

  pid_t owner_;
  pid_t child_ = -1;
  int channel_ = -1;
  int errors_ = -1;
  std::string received_;
  size_t taken_ = 0;  // Of `received_`.
  std::string messages_;
  std::string meaning_;
  std::string remedy_;
  std::string failure_;
};

}  // namespace kiln
