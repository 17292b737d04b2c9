#pragma once

#include <llvm/IR/IRBuilder.h>

#include "codegen/emitter.h"

namespace kiln::codegen {

/// The LLVM side of an Emitter: a kernel's function, and the place in it where code goes next.
struct Emitter::State {
  llvm::Function* function;
  llvm::IRBuilder<> builder;

  explicit State(llvm::Function* kernel)
      : function(kernel), builder(llvm::BasicBlock::Create(kernel->getContext(), "entry", kernel)) {}
};

inline llvm::Value* to_llvm(Val value) { return static_cast<llvm::Value*>(value.handle); }
inline llvm::Value* to_llvm(Ptr pointer) { return static_cast<llvm::Value*>(pointer.handle); }

}  // namespace kiln::codegen
