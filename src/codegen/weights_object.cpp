#include "codegen/weights_object.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>

#include "support/elf.h"
#include "support/error.h"
#include "support/integers.h"
#include "target/target.h"

namespace kiln::codegen {
namespace {

/// Keeps the weights away from the code, whose references reach only 2 GB.
constexpr uint32_t kLargeSectionOnX86 = 0x10000000;

enum Section : uint8_t { kNone, kWeights, kSymbols, kNames, kStackNote, kSectionCount };

template <class Elf>
struct Tables {
  Elf::Header header;
  std::array<typename Elf::Section, kSectionCount> sections;
  std::array<typename Elf::Symbol, 2> symbols;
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

bool is_room(const auto& section) {
  return section.sh_type == SHT_NOBITS && (section.sh_flags & (SHF_ALLOC | SHF_WRITE)) == SHF_ALLOC;
}

Bytes zeros(size_t count) { return Bytes(std::vector<std::byte>(count)); }

template <class Elf>
std::string make_object(Arch arch, std::string_view symbol, size_t size) {
  std::string names(1, '\0');
  const auto name = [&](std::string_view text) {
    const auto offset = static_cast<uint32_t>(names.size());
    names.append(text).push_back('\0');
    return offset;
  };

  Tables<Elf> tables{};
  auto& [header, sections, symbols] = tables;
  header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, Elf::kClass, ELFDATA2LSB, EV_CURRENT},
            .e_type = ET_REL,
            .e_machine = elf_machine_of(arch),
            .e_version = EV_CURRENT,
            .e_shoff = offsetof(Tables<Elf>, sections),
            .e_flags = arch == Arch::arm ? EF_ARM_EABI_VER5 : 0U,
            .e_ehsize = sizeof header,
            .e_shentsize = sizeof sections[0],
            .e_shnum = kSectionCount,
            .e_shstrndx = kNames};
  symbols[1].st_name = name(symbol);
  symbols[1].st_info = ELF64_ST_INFO(STB_GLOBAL, STT_OBJECT);
  symbols[1].st_other = STV_HIDDEN;
  symbols[1].st_shndx = kWeights;
  symbols[1].st_size = size;

  const bool large = arch == Arch::x86_64;
  sections[kWeights] = {.sh_name = name(large ? ".lrodata.kiln_weights" : ".rodata.kiln_weights"),
                        .sh_type = SHT_NOBITS,
                        .sh_flags = SHF_ALLOC | (large ? kLargeSectionOnX86 : 0),
                        .sh_addralign = kCacheLine};
  sections[kWeights].sh_size = size;
  sections[kSymbols] = {.sh_name = name(".symtab"),
                        .sh_type = SHT_SYMTAB,
                        .sh_offset = offsetof(Tables<Elf>, symbols),
                        .sh_size = sizeof symbols,
                        .sh_link = kNames,
                        .sh_info = 1,
                        .sh_addralign = alignof(typename Elf::Symbol),
                        .sh_entsize = sizeof symbols[0]};
  // Without this section a linker would take the object to need an executable stack.
  sections[kStackNote] = {.sh_name = name(".note.GNU-stack"), .sh_type = SHT_PROGBITS, .sh_addralign = 1};
  sections[kNames] = {.sh_name = name(".strtab"), .sh_type = SHT_STRTAB, .sh_offset = sizeof tables, .sh_addralign = 1};
  sections[kNames].sh_size = names.size();
  return std::string(reinterpret_cast<const char*>(&tables), sizeof tables) + names;
}

template <class Elf>
std::vector<Bytes> fill_in(const Bytes& linked, const Bytes& weights) {
  using Header = Elf::Header;
  using SectionHeader = Elf::Section;
  using Segment = Elf::Segment;
  std::vector<std::byte> file(linked.data(), linked.data() + linked.size());
  Header header;
  std::memcpy(&header, file.data(), sizeof header);
  std::optional<SectionHeader> room;
  edit_records<SectionHeader>(file, header.e_shoff, header.e_shnum, [&](const SectionHeader& section) {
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
  edit_records<SectionHeader>(file, header.e_shoff, header.e_shnum, [&](SectionHeader& section) {
    if (is_room(section)) {
      section.sh_type = SHT_PROGBITS;
      section.sh_offset = start;
    } else if (section.sh_offset >= cut && section.sh_type != SHT_NOBITS) {
      section.sh_offset += growth;
    }
  });
  edit_records<Segment>(file, header.e_phoff, header.e_phnum, [&](Segment& segment) {
    if (segment.p_type != PT_LOAD || segment.p_vaddr + segment.p_memsz <= room->sh_addr) return;
    if (segment.p_vaddr != room->sh_addr || segment.p_offset != start) internal_error("the weights share a segment");
    segment.p_filesz = segment.p_memsz;
  });
  edit_records<Header>(file, 0, 1, [&](Header& own) { own.e_shoff += growth; });
  return {Bytes::copy_of(file.data(), cut), zeros(start - cut), weights, zeros(growth - (start - cut) - weights.size()),
          Bytes::copy_of(file.data() + cut, file.size() - cut)};
}

}  // namespace

std::string weights_object(Arch arch, std::string_view symbol, size_t size) {
  return (arch == Arch::arm ? make_object<Elf32> : make_object<Elf64>)(arch, symbol, size);
}

std::vector<Bytes> fill_in_weights(const Bytes& linked, const Bytes& weights) {
  return (arch_of_elf(linked.text()) == Arch::arm ? fill_in<Elf32> : fill_in<Elf64>)(linked, weights);
}

}  // namespace kiln::codegen
