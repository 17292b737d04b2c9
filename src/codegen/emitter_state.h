#pragma once

#include <llvm/IR/IRBuilder.h>

#include "codegen/dim_code.h"
#include "codegen/emitter.h"

namespace kiln::codegen {

/// The LLVM side of an Emitter: a kernel's function, and the place in it where code goes next.
struct Emitter::State {
  llvm::Function* function;
  llvm::IRBuilder<> builder;
  llvm::IRBuilder<> prologue;  ///< Works out dimensions from the arguments, ahead of all loops.
  DimCode dims;

  explicit State(llvm::Function* kernel);
};

inline llvm::Value* to_llvm(Val value) { return static_cast<llvm::Value*>(value.handle); }
inline llvm::Value* to_llvm(Ptr pointer) { return static_cast<llvm::Value*>(pointer.handle); }

}  // namespace kiln::codegen
