#include "codegen/prefix.h"

#include <kiln_runtime.h>

#include <cstring>
#include <set>

#include "support/elf.h"
#include "support/error.h"
#include "support/text.h"

namespace kiln::codegen {
namespace {

template <class Record>
Record read_record(const std::string& file, size_t offset) {
  Record record;
  if (offset > file.size() || sizeof record > file.size() - offset) internal_error("an object is cut short");
  std::memcpy(&record, file.data() + offset, sizeof record);
  return record;
}

template <class Record>
void write_record(std::string& file, size_t offset, const Record& record) {
  std::memcpy(file.data() + offset, &record, sizeof record);
}

/// The new names go at the end of a copy of the string table, and that at the end of the file.
template <class Elf>
std::string rename_symbols(std::string file, const std::string& prefix, bool is_shared) {
  using Section = Elf::Section;
  using Symbol = Elf::Symbol;
  const auto header = read_record<typename Elf::Header>(file, 0);
  const auto section_at = [&](size_t index) { return header.e_shoff + index * sizeof(Section); };
  Section symbols{};
  for (size_t index = 0; symbols.sh_type != SHT_SYMTAB; ++index)
    symbols = read_record<Section>(file, section_at(index));
  auto strings = read_record<Section>(file, section_at(symbols.sh_link));
  std::string names = file.substr(strings.sh_offset, strings.sh_size);

  std::set<std::string> globals;
  for (size_t offset = symbols.sh_offset; offset < symbols.sh_offset + symbols.sh_size; offset += sizeof(Symbol)) {
    auto symbol = read_record<Symbol>(file, offset);
    if (ELF64_ST_BIND(symbol.st_info) == STB_LOCAL) continue;
    const std::string old_name = &names.at(symbol.st_name);
    std::string name = with_prefix(old_name, prefix);
    if (name == KILN_MODEL_SYMBOL && !is_shared) {
      name = prefix + "_model_descriptor";
      symbol.st_other = STV_HIDDEN;
    }
    require(globals.insert(name).second, "the library cannot export {}; choose another --prefix", name);
    if (name == old_name) continue;
    symbol.st_name = names.size();
    names.append(name).push_back('\0');
    write_record(file, offset, symbol);
  }
  // Each function's section is named after it, in the same table.
  for (size_t index = 0; header.e_shstrndx == symbols.sh_link && index < header.e_shnum; ++index) {
    auto section = read_record<Section>(file, section_at(index));
    const std::string old_name = &names.at(section.sh_name);
    if (old_name.find(any_prefix()) == std::string::npos) continue;
    section.sh_name = names.size();
    names.append(with_prefix(old_name, prefix)).push_back('\0');
    write_record(file, section_at(index), section);
  }
  strings.sh_offset = file.size();
  strings.sh_size = names.size();
  write_record(file, section_at(symbols.sh_link), strings);
  return file + names;
}

}  // namespace

std::string with_prefix(std::string text, const std::string& prefix) {
  for (const auto& [from, to] :
       {std::pair(any_prefix(), prefix), std::pair(to_upper(any_prefix()), to_upper(prefix))}) {
    for (size_t at = 0; (at = text.find(from, at)) != std::string::npos;) text.replace(at, from.size(), to);
  }
  return text;
}

std::string descriptor_with_prefix(std::string object, Arch arch, const std::string& prefix, bool is_shared) {
  return (arch == Arch::arm ? rename_symbols<Elf32> : rename_symbols<Elf64>)(std::move(object), prefix, is_shared);
}

}  // namespace kiln::codegen
