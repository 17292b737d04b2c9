// What a model may cost the compiler. docs/security.md states these, with those of infer.h.
#pragma once

#include <cstddef>
#include <cstdint>

namespace kiln {

/// In one graph of a file.
constexpr size_t kMaxSourceNodes = 500'000;
/// In the IR, once calls, loops and operators are spelled out.
constexpr size_t kMaxNodes = 2'000'000;
/// The inputs and outputs of one entry, which are the arguments of one C function.
constexpr size_t kMaxPorts = 8192;

/// Readers call this as they go, so that they never hold many more.
void check_source_nodes(size_t count);

/// Limits the bytes that a reader copies out of a flatbuffer. Many tables can share one list, and many operators one
/// region, so a small file could ask for any amount.
class CopyBudget {
 public:
  explicit CopyBudget(size_t file_bytes) : remaining_(64 * file_bytes + (size_t{1} << 26U)) {}
  void spend(size_t bytes);

 private:
  size_t remaining_;
};

/// While it exists, limits the constants that this thread computes. A few bytes of a file can ask for any number.
/// A step is the making of one element.
class ConstantBudget {
 public:
  explicit ConstantBudget(double steps = 0x1p28);
  ConstantBudget(const ConstantBudget&) = delete;
  ConstantBudget& operator=(const ConstantBudget&) = delete;
  ~ConstantBudget();

  /// Allows more steps for a file of this size.
  static void grant(size_t file_bytes);
  /// For work that can be left to the run. A few steps are always allowed: the limit on nodes bounds those.
  static bool try_to_spend(double steps);
  /// Throws Error where that would fail.
  static void spend(double steps);

 private:
  double remaining_;
  ConstantBudget* outer_;
};

/// How many steps computing at compile time may take, from constants of this many elements. Beyond that the work is
/// left to the run.
constexpr double most_folding_steps(double constant_elements) { return 0x1p26 + 32 * constant_elements; }

}  // namespace kiln
