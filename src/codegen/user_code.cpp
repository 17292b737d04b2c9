#include "codegen/user_code.h"

#include <llvm/Object/Archive.h>
#include <llvm/Object/ELFObjectFile.h>

#include "target/features.h"

namespace kiln::codegen {
namespace {

using llvm::object::ELFObjectFileBase;

[[noreturn]] void refuse_file() {
  fail("this is not an object file, an archive or a shared library; make one with `cc -c -fPIC`");
}

template <class T>
T checked(llvm::Expected<T> result) {
  if (result) return std::move(*result);
  llvm::consumeError(result.takeError());
  refuse_file();
}

bool object_defines(const llvm::object::Binary& binary, const std::string& function, Arch arch) {
  const auto* object = llvm::dyn_cast<ELFObjectFileBase>(&binary);
  if (object == nullptr) refuse_file();
  require(object->getEMachine() == elf_machine_of(arch), "it is not for {}; build it for the model's target",
          name_of(arch));
  for (const auto& symbol : object->isRelocatableObject() ? object->symbols() : object->getDynamicSymbolIterators()) {
    using llvm::object::SymbolRef;
    const uint32_t flags = checked(symbol.getFlags()) & (SymbolRef::SF_Global | SymbolRef::SF_Undefined);
    if (flags == SymbolRef::SF_Global && checked(symbol.getName()) == function) return true;
  }
  return false;
}

bool archive_defines(const llvm::object::Archive& archive, const std::string& function, Arch arch) {
  const std::optional<llvm::object::Archive::Child> member = checked(archive.findSym(function));
  return member && object_defines(*checked(member->getAsBinary()), function, arch);
}

}  // namespace

UserFile find_user_function(const Path& path, const std::string& function, Arch arch) {
  const Bytes content = read_file(path);
  return in_context([&] { return path.string(); },
                    [&] {
                      const auto binary = checked(llvm::object::createBinary({content.text(), path.native()}));
                      const auto* archive = llvm::dyn_cast<llvm::object::Archive>(binary.get());
                      require(archive != nullptr ? archive_defines(*archive, function, arch)
                                                 : object_defines(*binary, function, arch),
                              "it does not define {}; check the name, and that the function is not static and, in "
                              "C++, is extern \"C\"",
                              function);
                      const auto* object = llvm::dyn_cast<ELFObjectFileBase>(binary.get());
                      return UserFile{std::filesystem::absolute(path), object && !object->isRelocatableObject()};
                    });
}

std::set<std::string> user_functions(const Plan& plan) {
  std::set<std::string> names;
  for (const Entry& entry : plan.entries) {
    for (const Launch& launch : entry.launches) {
      if (launch.routine && launch.routine->user) names.insert(launch.routine->user->function);
    }
  }
  return names;
}

}  // namespace kiln::codegen
