#include "codegen/link.h"

#include <lld/Common/Driver.h>
#include <llvm/Object/ArchiveWriter.h>
#include <llvm/Support/Signals.h>

#include <mutex>

#include "codegen/embedded.h"
#include "codegen/machine.h"
#include "codegen/weights_object.h"
#include "support/text.h"

LLD_HAS_DRIVER(elf)

namespace kiln::codegen {
namespace {

void run_linker(const std::vector<std::string>& arguments) {
  // One thread: lld's own pool would outlive the link, and hang the next one after a fork.
  std::vector<const char*> words = {"ld.lld", "--threads=1"};
  for (const std::string& argument : arguments) words.push_back(argument.c_str());
  std::string messages;
  llvm::raw_string_ostream stream(messages);

  const std::unique_lock lock(llvm_options_mutex());
  const lld::Result result = lld::lldMain(words, stream, stream, {{lld::Gnu, &lld::elf::link}});
  llvm::sys::unregisterHandlers();  // The process's signals are its owner's business.
  require(result.retCode == 0, "linking failed: {}; check that TMPDIR has room", join(split(messages, "\n"), "; "));
}

Bytes make_archive(const Bytes& object, const std::string& member_name) {
  std::vector<llvm::NewArchiveMember> members;
  members.emplace_back(llvm::MemoryBufferRef(object.text(), member_name));
  auto archive =
      llvm::writeArchiveToBuffer(members, llvm::SymtabWritingMode::NormalSymtab, llvm::object::Archive::K_GNU,
                                 /*Deterministic=*/true, /*Thin=*/false);
  if (!archive) internal_error(llvm::toString(archive.takeError()).c_str());
  return Bytes::copy_of((*archive)->getBufferStart(), (*archive)->getBufferSize());
}

}  // namespace

Bytes link_library(const Plan& plan, const Interface& interface, std::span<const std::string> kernel_objects,
                   const Bytes& weights, const std::string& file_name) {
  const Arch arch = plan.target.arch;
  const TemporaryDirectory folder;
  std::vector<std::string> arguments = {"-o", folder / "linked"};
  const auto add_input = [&](const std::string& name, std::string_view content) {
    write_file(arguments.emplace_back(folder / name), content);
  };
  add_input("descriptor.o", compile_descriptor(plan, interface));
  for (size_t i = 0; i < kernel_objects.size(); ++i) add_input(fmt::format("kernel{}.o", i), kernel_objects[i]);
  write_weights_object(arguments.emplace_back(folder / "weights.o"), arch, interface.weights_symbol(), weights);

  if (interface.kind == LibraryKind::shared) {
    for (const char* stub : {"libpthread.so", "libc.so"})
      add_input(stub, embedded_file(fmt::format("{}-{}", name_of(arch), stub)));
    const char* page_size = arch == Arch::x86_64 ? "-zmax-page-size=16384" : "-zmax-page-size=65536";
    arguments.insert(arguments.end(), {"-shared", "-soname=" + file_name, "-Bsymbolic", "-zdefs", "-znow",
                                       "-znoexecstack", page_size, "--hash-style=both", "--gc-sections"});
  } else {
    arguments.emplace_back("-r");
  }
  run_linker(arguments);
  const Bytes linked = read_file(folder / "linked");
  return interface.kind == LibraryKind::archive ? make_archive(linked, interface.prefix + ".o") : linked;
}

}  // namespace kiln::codegen
