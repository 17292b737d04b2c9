#include "codegen/weights_object.h"

#include <elf.h>

#include <array>

#include "support/integers.h"
#include "target/target.h"

namespace kiln::codegen {
namespace {

/// Keeps the weights away from the code, whose references reach only 2 GB.
constexpr uint64_t kLargeSectionOnX86 = 0x10000000;

enum Section : uint8_t { kNone, kWeights, kSymbols, kNames, kStackNote, kSectionCount };

struct Tables {
  Elf64_Ehdr header;
  std::array<Elf64_Shdr, kSectionCount> sections;
  std::array<Elf64_Sym, 2> symbols;
};

}  // namespace

void write_weights_object(const Path& path, Arch arch, std::string_view symbol, const Bytes& weights) {
  std::string names(1, '\0');
  const auto name = [&](std::string_view text) {
    const auto offset = static_cast<uint32_t>(names.size());
    names.append(text).push_back('\0');
    return offset;
  };

  Tables tables{};
  tables.header = {{ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                   ET_REL,
                   elf_machine_of(arch),
                   EV_CURRENT,
                   0,
                   0,
                   offsetof(Tables, sections),
                   0,
                   sizeof(Elf64_Ehdr),
                   0,
                   0,
                   sizeof(Elf64_Shdr),
                   kSectionCount,
                   kNames};
  tables.symbols[1] = {name(symbol), ELF64_ST_INFO(STB_GLOBAL, STT_OBJECT), STV_HIDDEN, kWeights, 0, weights.size()};

  const bool large = arch == Arch::x86_64;
  auto& sections = tables.sections;
  sections[kWeights] = {name(large ? ".lrodata" : ".rodata"),
                        SHT_PROGBITS,
                        SHF_ALLOC | (large ? kLargeSectionOnX86 : 0),
                        0,
                        0,
                        weights.size(),
                        0,
                        0,
                        kCacheLine,
                        0};
  sections[kSymbols] = {
      name(".symtab"),    SHT_SYMTAB,       0, 0, offsetof(Tables, symbols), sizeof tables.symbols, kNames, 1,
      alignof(Elf64_Sym), sizeof(Elf64_Sym)};
  // Without this section a linker would take the object to need an executable stack.
  sections[kStackNote] = {name(".note.GNU-stack"), SHT_PROGBITS, 0, 0, 0, 0, 0, 0, 1, 0};
  sections[kNames] = {name(".strtab"), SHT_STRTAB, 0, 0, sizeof tables, 0, 0, 0, 1, 0};

  sections[kWeights].sh_offset = round_up(static_cast<int64_t>(sizeof tables + names.size()), kCacheLine);
  names.resize(sections[kWeights].sh_offset - sizeof tables);
  sections[kNames].sh_size = names.size();

  PendingFile file(path);
  file.write({reinterpret_cast<const char*>(&tables), sizeof tables});
  file.write(names);
  file.write(weights.text());
  file.commit();
}

}  // namespace kiln::codegen
