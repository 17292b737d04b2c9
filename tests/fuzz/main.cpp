// libFuzzer's entry points. --reader=NAME chooses what is fuzzed.
#include <algorithm>
#include <cstdlib>

#include "readers.h"
#include "support/error.h"

namespace {

const kiln::fuzz::Reader*& chosen_reader() {
  static const kiln::fuzz::Reader* reader = nullptr;
  return reader;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-non-const-parameter)
extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  for (const kiln::fuzz::Reader& reader : kiln::fuzz::readers()) {
    if (std::count(*argv, *argv + *argc, fmt::format("--reader={}", reader.name)) > 0) chosen_reader() = &reader;
  }
  if (chosen_reader() != nullptr) return 0;
  for (const kiln::fuzz::Reader& reader : kiln::fuzz::readers()) fmt::print("{}\n", reader.name);
  std::fflush(stdout);
  std::_Exit(2);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  kiln::fuzz::attempt([&] { chosen_reader()->read(kiln::Bytes::copy_of(data, size)); });
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity, unsigned seed) {
  kiln::fuzz::Random random(seed);
  const kiln::fuzz::Mutator mutate = random() % 4 == 0 ? kiln::fuzz::mutate_bytes : chosen_reader()->mutate;
  return mutate({data, data + size}, random).copy(reinterpret_cast<char*>(data), capacity);
}
// NOLINTEND(readability-identifier-naming, readability-non-const-parameter)
