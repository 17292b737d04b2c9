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
  /// The same for several sets of inputs in turn, on the same instances.
  std::vector<Tensors> run_each(const Module& module, const std::vector<Tensors>& sets,
                                CompileOptions options = {}) const;
};

const std::vector<Machine>& machines();

class OnEveryMachine : public testing::TestWithParam<size_t> {
 protected:
  static const Machine& machine() { return machines()[GetParam()]; }
  static int lanes() { return machine().target.vectors.lanes(); }
};

/// The machines after these differ from them only in their integer instructions.
constexpr size_t kFloatMachines = 6;

#define KILN_ON_MACHINES(Suite, count)                                \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Range(size_t{0}, count), \
                           [](const auto& test) { return machines()[test.param].name; })
#define KILN_ON_EVERY_MACHINE(Suite) KILN_ON_MACHINES(Suite, machines().size())
#define KILN_ON_FLOAT_MACHINES(Suite) KILN_ON_MACHINES(Suite, kFloatMachines)

/// Whether `./dev test --full` asked for the long sweeps.
bool full_sweeps();

}  // namespace kiln::test
