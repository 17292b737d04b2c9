#pragma once

#include <llvm/IR/IRBuilder.h>

#include <functional>

#include "ir/dim.h"

namespace kiln::codegen {

/// Emits the arithmetic of dimensions, each part once.
class DimCode {
 public:
  /// From a dimension's text to its value. The values must be available where the builder stands.
  using Known = std::map<std::string, llvm::Value*, std::less<>>;
  using SymbolLoader = std::function<llvm::Value*(const std::string&)>;

  /// Without a loader every symbol must be in `known`.
  DimCode(llvm::IRBuilder<>& builder, bool detects_overflow, SymbolLoader load = {})
      : b_(builder), detects_overflow_(detects_overflow), load_(std::move(load)) {}

  llvm::Value* operator()(Dim dim);
  Known& known() { return known_; }
  /// Whether anything emitted since the last call overflowed. Null if nothing could.
  llvm::Value* take_overflow() { return std::exchange(overflow_, nullptr); }

 private:
  llvm::Value* atom(const Dim::Atom& atom);
  llvm::Value* floor_quotient(llvm::Value* dividend, Dim divisor);
  llvm::Value* arithmetic(llvm::Instruction::BinaryOps op, llvm::Value* a, llvm::Value* b);

  llvm::IRBuilder<>& b_;
  bool detects_overflow_;
  SymbolLoader load_;
  Known known_;
  llvm::Value* overflow_ = nullptr;
};

}  // namespace kiln::codegen
