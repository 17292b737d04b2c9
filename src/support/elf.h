#pragma once

#include <elf.h>

namespace kiln {

/// The records of ELF's two classes, for code that is written once for both.
struct Elf32 {
  static constexpr unsigned char kClass = ELFCLASS32;
  using Header = Elf32_Ehdr;
  using Section = Elf32_Shdr;
  using Segment = Elf32_Phdr;
  using Symbol = Elf32_Sym;
};

struct Elf64 {
  static constexpr unsigned char kClass = ELFCLASS64;
  using Header = Elf64_Ehdr;
  using Section = Elf64_Shdr;
  using Segment = Elf64_Phdr;
  using Symbol = Elf64_Sym;
};

}  // namespace kiln
