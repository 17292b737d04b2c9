#pragma once

#include <llvm/IR/Module.h>

#include "plan/plan.h"

namespace kiln::codegen {

/// What the code of an entry function refers to in the rest of the library.
struct EntryLinks {
  llvm::Constant* weights;
  std::function<llvm::Constant*(const Launch&)> function_of;
  /// The launch's arguments as a constant. They must be static.
  std::function<llvm::Constant*(const Launch&)> arguments_of;
  /// A status with this code, for which `status_text` gives this text.
  std::function<int32_t(int32_t code, const std::string& text)> status_for;
  std::function<int32_t(const Launch&)> failure_of;
};

/// Defines the dynamic executor for one entry: a runtime::EntryFunction that carries out its program.
llvm::Function* define_entry(llvm::Module& module, const Plan& plan, const Entry& entry, const EntryLinks& links);

}  // namespace kiln::codegen
