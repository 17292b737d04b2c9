#include "codegen/weights_object.h"

#include <elf.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>

#include "support/error.h"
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

/// Changes each of the `count` records that start at `offset`.
template <class Record, class Change>
void edit_records(std::vector<std::byte>& file, size_t offset, size_t count, const Change& change) {
  for (size_t i = 0; i < count; ++i) {
    Record record;
    std::byte* place = file.data() + offset + i * sizeof record;
    std::memcpy(&record, place, sizeof record);
    change(record);
    std::memcpy(place, &record, sizeof record);
  }
}

bool is_room(const Elf64_Shdr& section) {
  return section.sh_type == SHT_NOBITS && (section.sh_flags & (SHF_ALLOC | SHF_WRITE)) == SHF_ALLOC;
}

Bytes zeros(size_t count) { return Bytes(std::vector<std::byte>(count)); }

}  // namespace

std::string weights_object(Arch arch, std::string_view symbol, size_t size) {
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
  tables.symbols[1] = {name(symbol), ELF64_ST_INFO(STB_GLOBAL, STT_OBJECT), STV_HIDDEN, kWeights, 0, size};

  const bool large = arch == Arch::x86_64;
  auto& sections = tables.sections;
  sections[kWeights] = {name(large ? ".lrodata.kiln_weights" : ".rodata.kiln_weights"),
                        SHT_NOBITS,
                        SHF_ALLOC | (large ? kLargeSectionOnX86 : 0),
                        0,
                        0,
                        size,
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

  sections[kNames].sh_size = names.size();
  return std::string(reinterpret_cast<const char*>(&tables), sizeof tables) + names;
}

std::vector<Bytes> fill_in_weights(const Bytes& linked, const Bytes& weights) {
  std::vector<std::byte> file(linked.data(), linked.data() + linked.size());
  Elf64_Ehdr header;
  std::memcpy(&header, file.data(), sizeof header);
  std::optional<Elf64_Shdr> room;
  edit_records<Elf64_Shdr>(file, header.e_shoff, header.e_shnum, [&](const Elf64_Shdr& section) {
    if (is_room(section)) room = section;
  });
  if (!room || room->sh_size != weights.size()) {
    if (weights.size() != 0) internal_error("the linker left no room for the weights");
    return {linked};
  }

  // All that follows the cut moves by whole cache lines, and so stays aligned.
  const size_t cut = room->sh_offset;
  const auto start = static_cast<size_t>(round_up(static_cast<int64_t>(cut), kCacheLine));
  const auto growth = static_cast<size_t>(round_up(static_cast<int64_t>(start - cut + weights.size()), kCacheLine));
  edit_records<Elf64_Shdr>(file, header.e_shoff, header.e_shnum, [&](Elf64_Shdr& section) {
    if (is_room(section)) {
      section.sh_type = SHT_PROGBITS;
      section.sh_offset = start;
    } else if (section.sh_offset >= cut && section.sh_type != SHT_NOBITS) {
      section.sh_offset += growth;
    }
  });
  edit_records<Elf64_Phdr>(file, header.e_phoff, header.e_phnum, [&](Elf64_Phdr& segment) {
    if (segment.p_type != PT_LOAD || segment.p_vaddr + segment.p_memsz <= room->sh_addr) return;
    if (segment.p_vaddr != room->sh_addr || segment.p_offset != start) internal_error("the weights share a segment");
    segment.p_filesz = segment.p_memsz;
  });
  edit_records<Elf64_Ehdr>(file, 0, 1, [&](Elf64_Ehdr& own) { own.e_shoff += growth; });
  return {Bytes::copy_of(file.data(), cut), zeros(start - cut), weights, zeros(growth - (start - cut) - weights.size()),
          Bytes::copy_of(file.data() + cut, file.size() - cut)};
}

}  // namespace kiln::codegen
