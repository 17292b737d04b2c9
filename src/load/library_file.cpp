#include "load/library_file.h"

#include <cstring>

#include "support/elf.h"
#include "support/error.h"
#include "target/features.h"

namespace kiln {
namespace {

constexpr std::string_view kSummarySection = ".kiln_summary";
constexpr const char* kForeign =
    "this is not a shared library that Tensorkiln compiled; make one with `kiln compile MODEL -o model.so`";

Bytes part(const Bytes& file, uint64_t offset, uint64_t size) {
  require(file.contains(offset, size), "the library is truncated or damaged; copy or compile it again");
  return file.slice(offset, size);
}

template <class Record>
Record read_record(const Bytes& file, uint64_t table, uint64_t index = 0) {
  Record record;
  std::memcpy(&record, part(file, table + index * sizeof record, sizeof record).data(), sizeof record);
  return record;
}

std::string_view up_to_nul(std::string_view text) { return text.substr(0, text.find('\0')); }

template <class Elf>
std::string find_summary(const Bytes& library) {
  const auto header = read_record<typename Elf::Header>(library, 0);
  if (header.e_type != ET_DYN) throw Error(kForeign);
  // The loader would map a segment that the file lacks, and fault on touching it.
  for (int i = 0; i < header.e_phnum; ++i) {
    const auto segment = read_record<typename Elf::Segment>(library, header.e_phoff, i);
    part(library, segment.p_offset, segment.p_filesz);
  }

  const auto section = [&](int index) { return read_record<typename Elf::Section>(library, header.e_shoff, index); };
  const auto content = [&](int index) {
    return part(library, section(index).sh_offset, section(index).sh_size).text();
  };
  for (int i = 0; i < header.e_shnum; ++i) {
    const std::string_view names = content(header.e_shstrndx);
    const size_t name = section(i).sh_name;
    if (name < names.size() && up_to_nul(names.substr(name)) == kSummarySection)
      return std::string(up_to_nul(content(i)));
  }
  throw Error(kForeign);
}

}  // namespace

bool is_elf(const Bytes& content) { return content.text().starts_with(ELFMAG); }

std::string read_summary(const Bytes& library) {
  if (!is_elf(library)) throw Error(kForeign);
  const std::optional<Arch> arch = arch_of_elf(part(library, 0, sizeof(Elf32::Header)).text());
  if (!arch) throw Error(kForeign);
  return arch == Arch::arm ? find_summary<Elf32>(library) : find_summary<Elf64>(library);
}

// Within a name, the quotes would be escaped.
bool has_variants(std::string_view summary) { return summary.find(R"(,"variants":[)") != std::string_view::npos; }

bool uses_device(std::string_view summary) { return summary.find(R"(,"uses_device":true)") != std::string_view::npos; }

void require_native(const Bytes& library) {
  require(
      arch_of_elf(library.text()) == kHostArch,
      "the library is for another architecture than this machine's {}; run it with --on qemu or --on ssh://BOARD, or "
      "compile with --target host",
      name_of(kHostArch));
}

}  // namespace kiln
