#include "harness/machines.h"

int main(int argc, char** argv) {     // NOLINT(bugprone-exception-escape)
  setenv("KILN_CACHE_SIZE", "0", 1);  // NOLINT(concurrency-mt-unsafe)
  testing::InitGoogleTest(&argc, argv);
  for (const kiln::test::Machine& machine : kiln::test::machines()) {
    constexpr const char* kWays[] = {"natively", "as tiles in this CPU's instructions", "under qemu"};
    fmt::print("{} kernels run {}\n", machine.name, kWays[static_cast<size_t>(machine.way)]);
  }
  return RUN_ALL_TESTS();
}
