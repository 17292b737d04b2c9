#include "codegen/link.h"

#include <lld/Common/Driver.h>
#include <llvm/Object/ArchiveWriter.h>
#include <llvm/Support/Signals.h>

#include <algorithm>
#include <mutex>

#include "codegen/embedded.h"
#include "codegen/machine.h"
#include "codegen/prefix.h"
#include "codegen/weights_object.h"
#include "support/text.h"

LLD_HAS_DRIVER(elf)

namespace kiln::codegen {
namespace {

void run_linker(const std::vector<std::string>& arguments, std::string_view remedy) {
  // One thread: lld's own pool would outlive the link, and hang the next one after a fork.
  std::vector<const char*> words = {"ld.lld", "--threads=1"};
  for (const std::string& argument : arguments) words.push_back(argument.c_str());
  std::string messages;
  llvm::raw_string_ostream stream(messages);

  const std::unique_lock lock(llvm_options_mutex());
  const lld::Result result = lld::lldMain(words, stream, stream, {{lld::Gnu, &lld::elf::link}});
  llvm::sys::unregisterHandlers();  // The process's signals are its owner's business.
  require(result.retCode == 0, "linking failed: {}; {}", join(split(messages, "\n"), "; "), remedy);
}

/// Objects and archives become part of any library. A shared library can only be named, and only by another.
void add_user_files(std::span<const UserFile> files, LibraryKind kind, std::vector<std::string>& arguments) {
  for (const auto& [path, is_shared] : files) {
    if (is_shared && kind != LibraryKind::shared) continue;
    arguments.push_back(path);
    if (is_shared) arguments.push_back("-rpath=" + path.parent_path().string());
  }
}

/// An archive of one member, whose symbols are those of `object` and whose contents are `pieces`.
std::vector<Bytes> make_archive(const Bytes& object, std::vector<Bytes> pieces, const std::string& member_name) {
  std::vector<llvm::NewArchiveMember> members;
  members.emplace_back(llvm::MemoryBufferRef(object.text(), member_name));
  auto archive =
      llvm::writeArchiveToBuffer(members, llvm::SymtabWritingMode::NormalSymtab, llvm::object::Archive::K_GNU,
                                 /*Deterministic=*/true, /*Thin=*/false);
  if (!archive) internal_error(llvm::toString(archive.takeError()).c_str());
  // An ELF object's size is even, so nothing follows it. The member's header ends in its size and two more bytes.
  constexpr size_t kSizeDigits = 10;
  std::string start((*archive)->getBufferStart(), (*archive)->getBufferSize() - object.size());
  size_t size = 0;
  for (const Bytes& piece : pieces) size += piece.size();
  const std::string digits = fmt::format("{:<{}}", size, kSizeDigits);
  require(digits.size() == kSizeDigits, "the weights are too large for an archive; make a .so or a .o");
  start.replace(start.size() - kSizeDigits - 2, kSizeDigits, digits);
  pieces.insert(pieces.begin(), Bytes::copy_of(start.data(), start.size()));
  return pieces;
}

}  // namespace

std::vector<Bytes> link_library(const LinkInputs& inputs, LibraryKind kind, const std::string& prefix,
                                const std::string& file_name) {
  const auto& [arch, descriptor, kernel_objects, weights, opens_libraries, opens_shim, user_functions, user_files] =
      inputs;
  const TemporaryDirectory folder;
  std::vector<std::string> arguments = {"-o", folder / "linked"};
  const auto add_input = [&](const std::string& name, std::string_view content) {
    write_file(arguments.emplace_back(folder / name), content);
  };
  add_input("descriptor.o", descriptor_with_prefix(descriptor, arch, prefix, kind == LibraryKind::shared));
  for (size_t i = 0; i < kernel_objects.size(); ++i) add_input(fmt::format("kernel{}.o", i), kernel_objects[i]);
  add_input("weights.o", weights_object(arch, prefix + std::string(kWeightsSuffix), weights.size()));
  add_user_files(user_files, kind, arguments);

  if (kind == LibraryKind::shared) {
    const auto add_stub = [&](const char* stub) {
      add_input(stub, embedded_file(fmt::format("{}-{}", name_of(arch), stub)));
    };
    if (!std::ranges::all_of(user_files, &UserFile::is_shared)) add_stub("libm.so");
    if (arch == Arch::arm) add_stub("helpers.o");
    if (opens_libraries) add_stub("libdl.so");
    if (opens_shim) arguments.emplace_back("-rpath=$ORIGIN");
    add_stub("libpthread.so");
    add_stub("libc.so");
    arguments.emplace_back("-T");
    add_input("weights.ld", kWeightsScript);
    // The user's functions, and whatever they call, may be left for the loader to find.
    if (user_functions.empty()) arguments.emplace_back("-zdefs");
    const char* page_size = arch == Arch::x86_64 ? "-zmax-page-size=16384" : "-zmax-page-size=65536";
    arguments.insert(arguments.end(), {"-shared", "-soname=" + file_name, "-Bsymbolic", "-znow", "-znoexecstack",
                                       page_size, "--hash-style=both", "--gc-sections"});
  } else {
    arguments.emplace_back("-r");
  }
  run_linker(arguments, user_files.empty() ? "check that TMPDIR has room" : "check the files of your custom operators");
  const Bytes linked = read_file(folder / "linked");
  std::vector<Bytes> pieces = fill_in_weights(linked, weights);
  return kind == LibraryKind::archive ? make_archive(linked, pieces, prefix + ".o") : pieces;
}

}  // namespace kiln::codegen
