#pragma once

#include <gtest/gtest.h>

#include "driver/options.h"
#include "interpret/interpreter.h"
#include "target/target.h"

namespace kiln::test {

/// An instruction set's kernels, and a way to run them here.
struct Machine {
  enum class Way : uint8_t {
    native,
    split,  ///< This set's tiles in the host's instructions: LLVM splits the vectors that are too wide.
    qemu,
  };

  std::string name;
  Target target;
  Way way;

  /// Compiles the module, and runs it with guard pages, on one thread and on three.
  Tensors run(const Module& module, const Tensors& inputs, CompileOptions options = {}) const;
};

const std::vector<Machine>& machines();

class OnEveryMachine : public testing::TestWithParam<size_t> {
 protected:
  static const Machine& machine() { return machines()[GetParam()]; }
  static int lanes() { return machine().target.vectors.lanes(); }
};

#define KILN_ON_EVERY_MACHINE(Suite)                                              \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Range(size_t{0}, machines().size()), \
                           [](const auto& test) { return machines()[test.param].name; })

/// Whether `./dev test --full` asked for the long sweeps.
bool full_sweeps();

}  // namespace kiln::test
