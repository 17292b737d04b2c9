/* lld and LLVM's C interface call the initialisers of every back end that LLVM was built with. These empty
 * ones stand in for the back ends that are not linked, which keeps some 100 MB out of libkiln. */

/* The back ends that are linked get other names here. */
#define X86 LinkedX86
#define AArch64 LinkedAArch64
#define ARM LinkedARM

#define KILN_ABSENT(backend, part) \
  void LLVMInitialize##backend##part(void) {}

#define LLVM_TARGET(name) KILN_ABSENT(name, TargetInfo) KILN_ABSENT(name, Target) KILN_ABSENT(name, TargetMC)
#include <llvm/Config/Targets.def>

#define LLVM_ASM_PRINTER(name) KILN_ABSENT(name, AsmPrinter)
#include <llvm/Config/AsmPrinters.def>

#define LLVM_ASM_PARSER(name) KILN_ABSENT(name, AsmParser)
#include <llvm/Config/AsmParsers.def>
