#include "codegen/machine.h"

#include <llvm-c/Error.h>
#include <llvm-c/Target.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/raw_ostream.h>

#include <mutex>

#include "support/error.h"

namespace kiln::codegen {

const llvm::Target& llvm_backend(Arch arch) {
  static std::once_flag initialised;
  std::call_once(initialised, [] {
    LLVMInitializeAllTargetInfos();
    LLVMInitializeAllTargets();
    LLVMInitializeAllTargetMCs();
    LLVMInitializeAllAsmPrinters();
    LLVMInitializeAllAsmParsers();
  });
  std::string problem;
  const llvm::Target* backend = llvm::TargetRegistry::lookupTarget(llvm::Triple(std::string(triple_of(arch))), problem);
  if (backend == nullptr) internal_error(problem.c_str());
  return *backend;
}

std::shared_mutex& llvm_options_mutex() {
  static std::shared_mutex mutex;
  return mutex;
}

Machine::Machine(Arch arch) : options_lock_(llvm_options_mutex()) {
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Standard;
  options.FunctionSections = true;
  // The runtime has to get as far as saying that NEON is missing.
  const char* features = arch == Arch::arm ? "-neon,+vfp3d16" : "";
  machine_.reset(llvm_backend(arch).createTargetMachine(llvm::Triple(std::string(triple_of(arch))), plainest_cpu(arch),
                                                        features, options, llvm::Reloc::PIC_));
}

void Machine::prepare(llvm::Module& module) const {
  module.setTargetTriple(machine_->getTargetTriple());
  module.setDataLayout(machine_->createDataLayout());
}

void Machine::tidy(llvm::Module& module) const { run_passes(module, "function(mem2reg,early-cse,adce,simplifycfg)"); }

void Machine::prune(llvm::Module& module) const { run_passes(module, "globaldce"); }

void Machine::run_passes(llvm::Module& module, const char* passes) const {
  std::string problems;
  llvm::raw_string_ostream stream(problems);
  if (llvm::verifyModule(module, &stream)) internal_error(problems.c_str());

  LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
  LLVMErrorRef error =
      LLVMRunPasses(llvm::wrap(&module), passes, reinterpret_cast<LLVMTargetMachineRef>(machine_.get()), options);
  LLVMDisposePassBuilderOptions(options);
  if (error != nullptr) internal_error(llvm::toString(llvm::unwrap(error)).c_str());
}

std::string Machine::emit(llvm::Module& module, llvm::CodeGenFileType type) const {
  llvm::SmallString<0> output;
  llvm::raw_svector_ostream stream(output);
  {
    llvm::legacy::PassManager passes;
    if (machine_->addPassesToEmitFile(passes, stream, nullptr, type))
      internal_error("LLVM cannot write this kind of file");
    passes.run(module);
  }
  return std::string(output);
}

}  // namespace kiln::codegen
