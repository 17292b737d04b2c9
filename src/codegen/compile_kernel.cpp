#include "codegen/compile_kernel.h"

#include "codegen/emitter_state.h"
#include "codegen/generators.h"
#include "codegen/machine.h"
#include "support/hash.h"
#include "support/overloaded.h"
#include "support/text.h"

namespace kiln::codegen {
namespace {

llvm::Function* declare_kernel(llvm::Module& module, const std::string& symbol, const Target& target) {
  llvm::IRBuilder<> b(module.getContext());
  auto* type = llvm::FunctionType::get(b.getInt32Ty(),
                                       {b.getPtrTy(), b.getPtrTy(), b.getPtrTy(), b.getInt64Ty(), b.getInt64Ty()},
                                       /*isVarArg=*/false);
  // Two models that are linked statically into one program share the kernels that they have in common.
  auto* function = llvm::Function::Create(type, llvm::GlobalValue::WeakODRLinkage, symbol, module);
  function->setComdat(module.getOrInsertComdat(symbol));
  function->setVisibility(llvm::GlobalValue::HiddenVisibility);
  function->setDoesNotThrow();

  const auto enabled = [](const Feature& feature) { return "+" + std::string(feature.name); };
  function->addFnAttr("target-features", join(target.features, ",", enabled));
  if (target.arch != Arch::arm) function->addFnAttr("tune-cpu", target.cpu);
  function->addFnAttr("prefer-vector-width", std::to_string(8 * target.vectors.bytes));
  function->addFnAttr("min-legal-vector-width", std::to_string(8 * target.vectors.bytes));
  return function;
}

void generate(const Generation& generation) {
  const Overloaded generator{
      [](const Map&) { return generate_map; },
      [](const Rows&) { return generate_rows; },
      [](const Reduction&) { return generate_reduction; },
      [&](const Stencil& core) {
        if (generation.schedule.on_matrix_unit) return generate_matrix_contraction;
        return core.kind == Stencil::Kind::contraction ? generate_contraction : generate_window;
      },
      [](const WinogradTransform&) { return generate_winograd_transform; },
      [](const Chain&) { return generate_chain; },
  };
  std::visit(generator, generation.kernel.core)(generation);
}

void define_kernel(llvm::Module& module, const ScheduledKernel& scheduled, const Target& target) {
  Emitter::State state(declare_kernel(module, kernel_symbol(scheduled, target), target));
  Emitter emitter(state, target);
  const StepEmitter steps(emitter, scheduled.kernel);
  generate({emitter, scheduled.kernel, scheduled.schedule, steps});
  state.builder.CreateRet(to_llvm(steps.status()));
}

std::string translate(std::span<const ScheduledKernel> kernels, const Target& target, std::optional<Listing> listing) {
  const Machine machine(target.arch);
  llvm::LLVMContext context;
  context.setDiscardValueNames(!listing);
  llvm::Module module("kernels", context);
  machine.prepare(module);
  for (const ScheduledKernel& kernel : kernels) define_kernel(module, kernel, target);
  machine.tidy(module);
  if (listing != Listing::llvm) {
    return machine.emit(module, listing ? llvm::CodeGenFileType::AssemblyFile : llvm::CodeGenFileType::ObjectFile);
  }
  std::string text;
  llvm::raw_string_ostream(text) << module;
  return text;
}

}  // namespace

std::string kernel_symbol(const ScheduledKernel& kernel, const Target& target) {
  const std::string key = fmt::format("{} {} {}", KILN_VERSION, to_string(target), to_string(kernel));
  return fmt::format("kiln_{}_{}", family_name(kernel.kernel), fingerprint(key));
}

std::string compile_kernel(const ScheduledKernel& kernel, const Target& target) {
  return translate({&kernel, 1}, target, std::nullopt);
}

std::string list_kernels(std::span<const ScheduledKernel> kernels, const Target& target, Listing listing) {
  std::string legend;
  const bool semicolon = listing == Listing::llvm;
  for (const ScheduledKernel& kernel : kernels) {
    legend += fmt::format("{} {}: {}\n", semicolon ? ";" : "//", kernel_symbol(kernel, target), to_string(kernel));
  }
  return legend + translate(kernels, target, listing);
}

}  // namespace kiln::codegen
