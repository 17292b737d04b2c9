#include "codegen/dim_code.h"

#include <bit>

#include "support/error.h"

namespace kiln::codegen {

using llvm::Instruction;

llvm::Value* DimCode::operator()(Dim dim) {
  if (dim.is_constant()) return b_.getInt64(dim.constant());
  const std::string text = dim.to_string();
  if (const auto found = known_.find(text); found != known_.end()) return found->second;
  llvm::Value* sum = nullptr;
  for (const auto& [coefficient, factors] : dim.terms()) {
    llvm::Value* term = coefficient != 1 || factors.empty() ? b_.getInt64(coefficient) : nullptr;
    for (const Dim::Atom& factor : factors)
      term = term != nullptr ? arithmetic(Instruction::Mul, atom(factor), term) : atom(factor);
    sum = sum != nullptr ? arithmetic(Instruction::Add, sum, term) : term;
  }
  return known_[text] = sum;
}

llvm::Value* DimCode::atom(const Dim::Atom& atom) {
  using Kind = Dim::Atom::Kind;
  if (const auto found = known_.find(atom.text); found != known_.end()) return found->second;
  if (atom.kind == Kind::symbol) {
    require(load_ != nullptr, "nothing binds the dimension {}", atom.text);
    return known_[atom.text] = load_(atom.text);
  }
  llvm::Value* left = (*this)(atom.left);
  llvm::Value* right = (*this)(atom.right);
  llvm::Value* result = nullptr;
  switch (atom.kind) {
    case Kind::floor_div: result = floor_quotient(left, atom.right); break;
    case Kind::max: result = b_.CreateBinaryIntrinsic(llvm::Intrinsic::smax, left, right); break;
    case Kind::min: result = b_.CreateBinaryIntrinsic(llvm::Intrinsic::smin, left, right); break;
    default: result = b_.CreateSelect(b_.CreateICmpEQ(left, b_.getInt64(1)), right, left); break;
  }
  return known_[atom.text] = result;
}

llvm::Value* DimCode::floor_quotient(llvm::Value* dividend, Dim divisor) {
  if (divisor.is_constant() && std::has_single_bit(static_cast<uint64_t>(divisor.constant())))
    return b_.CreateAShr(dividend, std::countr_zero(static_cast<uint64_t>(divisor.constant())));
  llvm::Value* is_valid = b_.CreateICmpSGT((*this)(divisor), b_.getInt64(0));
  // Complementing a negative number, and then the quotient, rounds down.
  llvm::Value* sign = b_.CreateAShr(dividend, 63);
  llvm::Value* safe_divisor = b_.CreateSelect(is_valid, (*this)(divisor), b_.getInt64(1));
  llvm::Value* quotient = b_.CreateXor(b_.CreateUDiv(b_.CreateXor(dividend, sign), safe_divisor), sign);
  return divisor.is_constant() ? quotient : b_.CreateSelect(is_valid, quotient, b_.getInt64(0));
}

llvm::Value* DimCode::arithmetic(Instruction::BinaryOps op, llvm::Value* a, llvm::Value* b) {
  if (!detects_overflow_) return b_.CreateBinOp(op, a, b);
  const auto id = op == Instruction::Add ? llvm::Intrinsic::sadd_with_overflow : llvm::Intrinsic::smul_with_overflow;
  llvm::Value* pair = b_.CreateBinaryIntrinsic(id, a, b);
  llvm::Value* overflowed = b_.CreateExtractValue(pair, 1);
  overflow_ = overflow_ != nullptr ? b_.CreateOr(overflow_, overflowed) : overflowed;
  return b_.CreateExtractValue(pair, 0);
}

}  // namespace kiln::codegen
