#pragma once

#include <variant>

#include "plan/view.h"

// The instructions of an entry function. Branches and loops are marked out in the one list, and nest properly.

namespace kiln {

/// What a run says when a launch reports a fault.
struct Failure {
  enum class Kind : uint8_t { bad_index, assertion, custom, backend };

  Kind kind;
  std::string text;
};

struct Run {
  size_t launch;
};

/// Makes sure that an elastic buffer holds this many bytes, and keeps its contents. It stands right before a use.
struct Reserve {
  int buffer;
  Dim bytes;
};

/// Makes sure that each thread's scratch holds this many bytes, without keeping its contents.
struct ReserveForThreads {
  Dim bytes;
};

/// Ends the run if a value is negative.
struct Check {
  Shape values;
  std::string failure;
};

/// Binds a symbol to an extent of one of the caller's arrays.
struct ReadExtent {
  int port;
  int64_t axis;
  Dim symbol;
};

/// Binds symbols to the elements of an int64 vector, and ends the run if one is negative or too large for a symbol.
struct Load {
  View source;
  Shape symbols;
  std::string failure;
};

struct Store {
  View destination;
  Shape values;
};

// If ... Else ... EndIf. Each branch yields values for the symbols.

struct If {
  View condition;
};

struct Else {
  Shape yields;
};

struct EndIf {
  Shape yields;
  Shape symbols;
};

// Loop ... While ... Repeat. The condition is computed between the first two, and the body between the last two.

struct Loop {
  Shape symbols;
  Shape initial;
  std::vector<int> carried;  ///< The buffers that take values from one pass to the next.
};

struct While {
  View condition;
};

struct Repeat {
  Shape next;
};

using Instruction =
    std::variant<Run, Reserve, ReserveForThreads, Check, ReadExtent, Load, Store, If, Else, EndIf, Loop, While, Repeat>;

}  // namespace kiln
