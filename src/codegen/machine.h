#pragma once

#include <llvm/IR/Module.h>
#include <llvm/Support/CodeGen.h>
#include <llvm/Target/TargetMachine.h>

#include <memory>
#include <shared_mutex>
#include <string>

#include "target/target.h"

namespace kiln::codegen {

const llvm::Target& llvm_backend(Arch arch);

/// The linker resets LLVM's global options, so it takes this exclusively, and code generation shares it.
std::shared_mutex& llvm_options_mutex();

/// LLVM's code generator for an architecture's plainest CPU. Functions ask for more through their attributes.
class Machine {
 public:
  explicit Machine(Arch arch);

  void prepare(llvm::Module& module) const;
  /// Puts variables in registers and merges repeated work. The generators have done the rest.
  void tidy(llvm::Module& module) const;
  /// Drops the functions that nothing uses.
  void prune(llvm::Module& module) const;
  std::string emit(llvm::Module& module, llvm::CodeGenFileType type) const;

 private:
  void run_passes(llvm::Module& module, const char* passes) const;
  std::shared_lock<std::shared_mutex> options_lock_;
  std::unique_ptr<llvm::TargetMachine> machine_;
};

}  // namespace kiln::codegen
