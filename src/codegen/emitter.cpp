#include "codegen/emitter.h"

#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/Module.h>

#include <algorithm>
#include <numeric>

#include "codegen/emitter_state.h"
#include "kernel/kernel.h"

namespace kiln::codegen {
namespace {

using Builder = llvm::IRBuilder<>;

enum Argument : uint8_t { kOperands, kExtents, kThreadScratch, kBegin, kEnd };

bool is_native_float(DType dtype) { return dtype == DType::f32 || dtype == DType::f64; }

llvm::Type* type_of(Builder& b, DType dtype, int lanes) {
  llvm::Type* scalar = b.getIntNTy(dtype == DType::boolean ? 1 : 8 * size_of(dtype));
  if (is_native_float(dtype)) scalar = dtype == DType::f32 ? b.getFloatTy() : b.getDoubleTy();
  return lanes == 1 ? scalar : llvm::FixedVectorType::get(scalar, lanes);
}

/// The type in which LLVM computes with a value, as opposed to moving it.
llvm::Type* arithmetic_type(Builder& b, DType dtype, int lanes) {
  llvm::Type* type = type_of(b, dtype, lanes);
  return dtype == DType::f16 ? type->getWithNewType(b.getHalfTy()) : type;
}

llvm::Value* to_number(Builder& b, Val x) { return b.CreateBitCast(to_llvm(x), arithmetic_type(b, x.dtype, x.lanes)); }

Val from_number(Builder& b, llvm::Value* number, Val like) {
  like.handle = b.CreateBitCast(number, type_of(b, like.dtype, like.lanes));
  return like;
}

/// A boolean is a bit in a register and a byte in memory.
DType stored_as(DType dtype) { return dtype == DType::boolean ? DType::u8 : dtype; }

std::vector<int> first_lanes(int count) {
  std::vector<int> lanes(count);
  std::iota(lanes.begin(), lanes.end(), 0);
  return lanes;
}

llvm::Value* float_binary(Builder& b, Op op, llvm::Value* x, llvm::Value* y, Arch arch) {
  switch (op) {
    case Op::add: return b.CreateFAdd(x, y);
    case Op::sub: return b.CreateFSub(x, y);
    case Op::mul: return b.CreateFMul(x, y);
    case Op::div: return b.CreateFDiv(x, y);
    case Op::equal: return b.CreateFCmpOEQ(x, y);
    case Op::less: return b.CreateFCmpOLT(x, y);
    case Op::less_equal: return b.CreateFCmpOLE(x, y);
    case Op::max:
    case Op::min: break;
    default: internal_error("not a binary operator");
  }
  // ARMv7 has no such instruction for float64, and LLVM stops on its own expansion of it.
  if (arch == Arch::aarch64 || (arch == Arch::arm && !x->getType()->getScalarType()->isDoubleTy()))
    return op == Op::max ? b.CreateMaximum(x, y) : b.CreateMinimum(x, y);
  // On x86 this select is one maxps or minps, which lets through a NaN in x but not one in y.
  llvm::Value* chosen = b.CreateSelect(op == Op::max ? b.CreateFCmpOGT(y, x) : b.CreateFCmpOLT(y, x), y, x);
  if (llvm::isa<llvm::Constant>(y)) return chosen;
  // All ones are a NaN.
  llvm::Type* bits = y->getType()->getWithNewType(b.getIntNTy(y->getType()->getScalarSizeInBits()));
  llvm::Value* poisoned = b.CreateOr(b.CreateBitCast(chosen, bits), b.CreateSExt(b.CreateFCmpUNO(y, y), bits));
  return b.CreateBitCast(poisoned, y->getType());
}

llvm::Value* integer_binary(Builder& b, Op op, llvm::Value* x, llvm::Value* y, bool is_signed) {
  namespace intrinsic = llvm::Intrinsic;
  switch (op) {
    case Op::add: return b.CreateAdd(x, y);
    case Op::sub: return b.CreateSub(x, y);
    case Op::mul: return b.CreateMul(x, y);
    case Op::div: return is_signed ? b.CreateSDiv(x, y) : b.CreateUDiv(x, y);
    case Op::equal: return b.CreateICmpEQ(x, y);
    case Op::less: return is_signed ? b.CreateICmpSLT(x, y) : b.CreateICmpULT(x, y);
    case Op::less_equal: return is_signed ? b.CreateICmpSLE(x, y) : b.CreateICmpULE(x, y);
    case Op::max: return b.CreateBinaryIntrinsic(is_signed ? intrinsic::smax : intrinsic::umax, x, y);
    case Op::min: return b.CreateBinaryIntrinsic(is_signed ? intrinsic::smin : intrinsic::umin, x, y);
    default: internal_error("not an integer binary operator");
  }
}

}  // namespace

std::vector<Piece> pieces_of(int64_t count, int lanes) {
  std::vector<Piece> pieces;
  for (int64_t start = 0; start < count; start += lanes) {
    pieces.push_back({start, lanes, static_cast<int>(std::min<int64_t>(lanes, count - start))});
  }
  return pieces;
}

Val lanes_of(Val x, int first, int count) {
  std::vector<int> lanes(count);
  std::iota(lanes.begin(), lanes.end(), first);
  return x.emitter->shuffle(x, x, lanes);
}

Val concatenate(Val a, Val b) { return a.emitter->shuffle(a, b, first_lanes(2 * a.lanes)); }

Val fold_lanes(Op combiner, const std::vector<Val>& vectors) {
  const auto combine = [&](Val a, Val b) { return a.emitter->binary(combiner, a, b); };
  Val total = std::accumulate(vectors.begin() + 1, vectors.end(), vectors[0], combine);
  while (total.lanes > 1) total = combine(half_of(total, 0), half_of(total, 1));
  return total;
}

Ptr operator+(Ptr pointer, Dim elements) {
  // The constant part can go in the instruction, so that neighbouring addresses share a register.
  const std::vector<Dim::Term> terms = elements.terms();
  const int64_t constant = !terms.empty() && terms.back().factors.empty() ? terms.back().coefficient : 0;
  return pointer + pointer.emitter->index(elements - constant) + pointer.emitter->index(constant);
}

Emitter::State::State(llvm::Function* kernel)
    : function(kernel),
      builder(llvm::BasicBlock::Create(kernel->getContext(), "entry", kernel)),
      prologue(kernel->getContext()),
      dims(prologue, false, [this](const std::string& symbol) {
        llvm::Type* type = prologue.getInt64Ty();
        return prologue.CreateLoad(
            type, prologue.CreateConstGEP1_32(type, function->getArg(kExtents), argument_index(symbol)));
      }) {
  llvm::BasicBlock* body = llvm::BasicBlock::Create(kernel->getContext(), "body", kernel);
  prologue.SetInsertPoint(builder.CreateBr(body));
  builder.SetInsertPoint(body);
}

Variable::Variable(Val initial) : slot_(initial) {
  llvm::BasicBlock& entry = initial.emitter->state_.function->getEntryBlock();
  slot_.handle = Builder(&entry, entry.begin()).CreateAlloca(to_llvm(initial)->getType());
  set(initial);
}

Val Variable::get() const {
  Builder& b = slot_.emitter->state_.builder;
  return {slot_.emitter, b.CreateLoad(type_of(b, slot_.dtype, slot_.lanes), to_llvm(slot_)), slot_.dtype, slot_.lanes};
}

void Variable::set(Val value) const {
  slot_.emitter->state_.builder.CreateStore(to_llvm(slot_.emitter->splat(value, slot_.lanes)), to_llvm(slot_));
}

Ptr Emitter::operand(int index, DType dtype) {
  Builder& b = state_.builder;
  llvm::Value* entry = b.CreateConstGEP1_32(b.getPtrTy(), state_.function->getArg(kOperands), index);
  return {this, b.CreateLoad(b.getPtrTy(), entry), dtype};
}

Ptr Emitter::thread_scratch() { return {this, state_.function->getArg(kThreadScratch), DType::u8}; }

Ptr Emitter::local_array(DType dtype, int64_t count) {
  Builder& b = state_.prologue;
  llvm::AllocaInst* array = b.CreateAlloca(b.getInt8Ty(), b.getInt64(count * size_of(dtype)));
  array->setAlignment(llvm::Align(kCacheLine));
  return {this, array, dtype};
}

Val Emitter::first_task() { return {this, state_.function->getArg(kBegin), DType::i64}; }
Val Emitter::end_task() { return {this, state_.function->getArg(kEnd), DType::i64}; }

Val Emitter::constant(DType dtype, double number) {
  llvm::Type* type = type_of(state_.builder, dtype, 1);
  if (is_native_float(dtype)) return {this, llvm::ConstantFP::get(type, number), dtype};
  uint64_t bits = 0;
  write_real(dtype, reinterpret_cast<std::byte*>(&bits), number);
  return {this, llvm::ConstantInt::get(type, bits), dtype};
}

Val Emitter::integer(DType dtype, int64_t number) {
  if (!is_integer(dtype)) return constant(dtype, static_cast<double>(number));
  const llvm::APInt bits = llvm::APInt(64, number).trunc(8 * size_of(dtype));
  return {this, state_.builder.getInt(bits), dtype};
}

Val Emitter::lane_numbers(int lanes) {
  return {this, state_.builder.CreateStepVector(type_of(state_.builder, DType::i32, lanes)), DType::i32, lanes};
}

Val Emitter::index(Dim number) { return {this, state_.dims(number), DType::i64}; }

Val Emitter::index(Dim number, const SymbolValues& symbols) {
  DimCode here(state_.builder, false, [&](const std::string& symbol) { return to_llvm(symbols.at(symbol)); });
  return {this, here(number), DType::i64};
}

Val Emitter::mask(const Piece& piece) {
  return lane_numbers(piece.lanes) <
         (piece.is_limited() ? convert(piece.limit, DType::i32) : integer(DType::i32, piece.count));
}

Val Emitter::lane_offsets(const Piece& piece, Dim stride) {
  return (convert(lane_numbers(piece.lanes), DType::i64) + piece.start) * stride;
}

Val Emitter::splat(Val scalar, int lanes) {
  if (scalar.lanes == lanes) return scalar;
  if (scalar.lanes != 1) internal_error("vectors of different widths meet");
  return {this, state_.builder.CreateVectorSplat(lanes, to_llvm(scalar)), scalar.dtype, lanes};
}

Val Emitter::lane(Val vector, int index) {
  if (vector.lanes == 1) return vector;
  return {this, state_.builder.CreateExtractElement(to_llvm(vector), index), vector.dtype};
}

Val Emitter::with_lane(Val vector, int index, Val scalar) {
  return {this, state_.builder.CreateInsertElement(to_llvm(vector), to_llvm(scalar), index), vector.dtype,
          vector.lanes};
}

Val Emitter::shuffle(Val a, Val b, std::span<const int> lanes) {
  if (lanes.size() == 1) return lanes[0] < a.lanes ? lane(a, lanes[0]) : lane(b, lanes[0] - a.lanes);
  const llvm::ArrayRef<int> mask(lanes.data(), lanes.size());
  return {this, state_.builder.CreateShuffleVector(to_llvm(a), to_llvm(splat(b, a.lanes)), mask), a.dtype,
          static_cast<int>(lanes.size())};
}

Ptr Emitter::advance(Ptr pointer, Val elements) {
  Builder& b = state_.builder;
  if (const auto* known = llvm::dyn_cast<llvm::ConstantInt>(to_llvm(elements)); known != nullptr && known->isZero()) {
    return pointer;
  }
  // Not "inbounds": a window's corner may lie in the padding, before its array.
  return {this, b.CreateGEP(type_of(b, stored_as(pointer.dtype), 1), to_llvm(pointer), to_llvm(elements)),
          pointer.dtype};
}

Val Emitter::load(Ptr pointer) { return load(pointer, {0, 1, 1}); }

Val Emitter::load(Ptr run, Piece piece, Dim stride) {
  Builder& b = state_.builder;
  const DType dtype = stored_as(run.dtype);
  if (dtype != run.dtype) return convert(load({this, run.handle, dtype}, piece, stride), run.dtype);
  const Ptr first = run + piece.start * stride;
  const llvm::Align alignment(size_of(dtype));
  const auto dense = [&](int lanes) {
    return Val{this, b.CreateAlignedLoad(type_of(b, dtype, lanes), to_llvm(first), alignment), dtype, lanes};
  };
  if (stride == 0 || piece.lanes == 1) return dense(1);
  if (stride == 1 && piece.count == piece.lanes && !piece.is_limited()) return dense(piece.lanes);
  Val vector = splat(constant(dtype, 0), piece.lanes);
  const auto lane_by_lane = [&] {
    if (piece.is_limited()) return gather(run, piece, stride, index(0));
    Val lanes = vector;
    for (int i = 0; i < piece.count; ++i) lanes = with_lane(lanes, i, load(first + i * stride));
    return lanes;
  };
  if (!stride.is_constant() && piece.count > 1) {
    // Mostly this is an axis that might have had to be broadcast, and does not.
    const Variable loaded(vector);
    const Val is_dense = equal(index(stride), 1);
    when(is_dense, [&] { loaded.set(load(run, piece)); });
    when(equal(is_dense, 0), [&] { loaded.set(lane_by_lane()); });
    return loaded.get();
  }
  if (stride != 1 || piece.count == 1) return lane_by_lane();
  if (target_.vectors.masked_memory || piece.is_limited()) {
    vector.handle = b.CreateMaskedLoad(to_llvm(vector)->getType(), to_llvm(first), alignment, to_llvm(mask(piece)),
                                       to_llvm(vector));
    return vector;
  }
  std::vector<int> lanes = first_lanes(piece.count);
  lanes.resize(piece.lanes, piece.count);
  return shuffle(dense(piece.count), constant(dtype, 0), lanes);
}

Val Emitter::gather(Ptr run, Piece piece, Dim stride, Val offsets) {
  const DType dtype = stored_as(run.dtype);
  Val vector = splat(constant(dtype, 0), piece.lanes);
  const Ptr lanes = run + (lane_offsets(piece, stride) + offsets);
  vector.handle = state_.builder.CreateMaskedGather(to_llvm(vector)->getType(), to_llvm(lanes),
                                                    llvm::Align(size_of(dtype)), to_llvm(mask(piece)), to_llvm(vector));
  return convert(vector, run.dtype);
}

void Emitter::store(Ptr run, Piece piece, Dim stride, Val value) {
  Builder& b = state_.builder;
  value = convert(value, stored_as(value.dtype));
  const Ptr first = run + piece.start * stride;
  const llvm::Align alignment(size_of(value.dtype));
  if (stride != 1 && piece.is_limited()) {
    b.CreateMaskedScatter(to_llvm(splat(value, piece.lanes)), to_llvm(run + lane_offsets(piece, stride)), alignment,
                          to_llvm(mask(piece)));
    return;
  }
  if (stride != 1 || piece.count == 1) {
    for (int i = 0; i < piece.count; ++i)
      b.CreateAlignedStore(to_llvm(lane(value, i)), to_llvm(first + i * stride), alignment);
    return;
  }
  value = splat(value, piece.lanes);
  if (piece.is_limited() || (piece.count < piece.lanes && target_.vectors.masked_memory)) {
    b.CreateMaskedStore(to_llvm(value), to_llvm(first), alignment, to_llvm(mask(piece)));
    return;
  }
  if (piece.count < piece.lanes) value = lanes_of(value, 0, piece.count);
  b.CreateAlignedStore(to_llvm(value), to_llvm(first), alignment);
}

void Emitter::prefetch(Ptr pointer) {
  Builder& b = state_.builder;
  constexpr int kRead = 0;
  constexpr int kIntoLevel2 = 2;
  constexpr int kData = 1;
  b.CreateIntrinsic(llvm::Intrinsic::prefetch, {b.getPtrTy()},
                    {to_llvm(pointer), b.getInt32(kRead), b.getInt32(kIntoLevel2), b.getInt32(kData)});
}

Val Emitter::binary(Op op, Val a, Val b) {
  if (a.dtype != b.dtype) internal_error("values of different types meet");
  const int lanes = std::max(a.lanes, b.lanes);
  llvm::Value* x = to_number(state_.builder, splat(a, lanes));
  llvm::Value* y = to_number(state_.builder, splat(b, lanes));
  llvm::Value* result = x->getType()->isFPOrFPVectorTy()
                            ? float_binary(state_.builder, op, x, y, target_.arch)
                            : integer_binary(state_.builder, op, x, y, is_signed_integer(a.dtype));
  const bool compares = op == Op::equal || op == Op::less || op == Op::less_equal;
  return from_number(state_.builder, result, {this, nullptr, compares ? DType::boolean : a.dtype, lanes});
}

Val Emitter::unary(Op op, Val x) {
  Builder& b = state_.builder;
  if (!is_float(x.dtype)) {
    if (op == Op::neg) return x.like(0) - x;
    if (op == Op::abs && !is_signed_integer(x.dtype)) return x;
    const auto id = op == Op::abs ? llvm::Intrinsic::abs : llvm::Intrinsic::ctlz;
    return {this, b.CreateBinaryIntrinsic(id, to_llvm(x), b.getFalse()), x.dtype, x.lanes};
  }
  const auto call = [&](llvm::Intrinsic::ID id) {
    return Val{this, b.CreateUnaryIntrinsic(id, to_llvm(x)), x.dtype, x.lanes};
  };
  switch (op) {
    case Op::neg: return {this, b.CreateFNeg(to_llvm(x)), x.dtype, x.lanes};
    case Op::abs: return call(llvm::Intrinsic::fabs);
    case Op::sqrt: return call(llvm::Intrinsic::sqrt);
    case Op::floor: return call(llvm::Intrinsic::floor);
    case Op::ceil: return call(llvm::Intrinsic::ceil);
    case Op::round: return call(llvm::Intrinsic::roundeven);
    default: internal_error("not a unary operator");
  }
}

Val Emitter::bits(BitOp op, Val a, Val b) {
  using llvm::Instruction;
  const auto right = is_signed_integer(a.dtype) ? Instruction::AShr : Instruction::LShr;
  const std::array codes = {Instruction::And, Instruction::Or, Instruction::Xor, Instruction::Shl, right};
  const int lanes = std::max(a.lanes, b.lanes);
  return {
      this,
      state_.builder.CreateBinOp(codes[static_cast<size_t>(op)], to_llvm(splat(a, lanes)), to_llvm(splat(b, lanes))),
      a.dtype, lanes};
}

Val Emitter::multiply_add(Val a, Val b, Val c) {
  if (!is_float(a.dtype) || !target_.vectors.fused_multiply_add) return a * b + c;
  const int lanes = std::max({a.lanes, b.lanes, c.lanes});
  const auto number = [&](Val x) { return to_number(state_.builder, splat(x, lanes)); };
  const std::array operands = {number(a), number(b), number(c)};
  llvm::Value* result = state_.builder.CreateIntrinsic(llvm::Intrinsic::fmuladd, {operands[0]->getType()}, operands);
  return from_number(state_.builder, result, {this, nullptr, a.dtype, lanes});
}

Val Emitter::select(Val condition, Val if_true, Val if_false) {
  const int lanes = std::max({condition.lanes, if_true.lanes, if_false.lanes});
  return {
      this,
      state_.builder.CreateSelect(to_llvm(condition), to_llvm(splat(if_true, lanes)), to_llvm(splat(if_false, lanes))),
      if_true.dtype, lanes};
}

Val Emitter::convert(Val x, DType to) {
  if (x.dtype == to) return x;
  if (to == DType::boolean) return equal(x, 0) ^ constant(DType::boolean, 1);
  Builder& b = state_.builder;
  llvm::Value* number = to_number(b, x);
  llvm::Type* type = arithmetic_type(b, to, x.lanes);
  const auto code = llvm::CastInst::getCastOpcode(number, is_signed_integer(x.dtype), type, is_signed_integer(to));
  return from_number(b, b.CreateCast(code, number, type), {this, nullptr, to, x.lanes});
}

Val Emitter::convert_saturating(Val x, DType to) {
  // LLVM's own saturating conversion goes lane by lane on x86, so it is kept for what a float cannot clamp.
  if (size_of(to) < 4 || (to == DType::i32 && x.dtype == DType::f64)) {
    const Val clamped = min(max(x, lowest_of(to)), highest_of(to));
    return convert(convert(select(equal(x, x), clamped, x.like(0)), DType::i32), to);
  }
  if (to == DType::i32) {
    const Val in_range = select(equal(x, x), min(max(x, -0x1p31), 0x1p31 - 128), x.like(0));
    return select(x.like(0x1p31) <= x, integer(to, INT32_MAX), convert(in_range, to));
  }
  const auto id = is_signed_integer(to) ? llvm::Intrinsic::fptosi_sat : llvm::Intrinsic::fptoui_sat;
  llvm::Type* type = type_of(state_.builder, to, x.lanes);
  return {this, state_.builder.CreateIntrinsic(id, {type, to_llvm(x)->getType()}, {to_llvm(x)}), to, x.lanes};
}

Val Emitter::reinterpret(Val x, DType to) {
  const auto lanes = static_cast<int>(x.lanes * size_of(x.dtype) / size_of(to));
  return {this, state_.builder.CreateBitCast(to_llvm(x), type_of(state_.builder, to, lanes)), to, lanes};
}

Val Emitter::in_order(Val x) {
  const int64_t bytes = x.lanes * size_of(x.dtype);
  const bool is_one_register =
      bytes == 16 || (bytes == 32 && target_.has("avx")) || (bytes == 64 && target_.has("avx512f"));
  if (!is_one_register) return x;
  auto* type = llvm::FunctionType::get(to_llvm(x)->getType(), {to_llvm(x)->getType()}, /*isVarArg=*/false);
  const char* constraints = target_.arch == Arch::x86_64 ? "=v,0" : "=w,0";
  x.handle =
      state_.builder.CreateCall(llvm::InlineAsm::get(type, "", constraints, /*hasSideEffects=*/true), {to_llvm(x)});
  return x;
}

Val Emitter::call(const std::string& intrinsic, Val like, const std::vector<Val>& operands) {
  Builder& b = state_.builder;
  const llvm::Intrinsic::ID id = llvm::Intrinsic::lookupIntrinsicID(intrinsic);
  if (id == llvm::Intrinsic::not_intrinsic) internal_error("an intrinsic is unknown");
  std::vector<llvm::Value*> arguments;
  for (const Val& operand : operands) {
    llvm::Value* value = to_llvm(operand);
    if (!llvm::Intrinsic::isOverloaded(id)) {
      value = b.CreateBitCast(value, llvm::Intrinsic::getType(b.getContext(), id)->getParamType(arguments.size()));
    }
    arguments.push_back(value);
  }
  llvm::Type* type = to_llvm(like)->getType();
  llvm::Type* own =
      llvm::Intrinsic::isOverloaded(id) ? type : llvm::Intrinsic::getType(b.getContext(), id)->getReturnType();
  like.handle = b.CreateBitCast(b.CreateIntrinsic(own, id, arguments), type);
  return like;
}

void Emitter::perform(const std::string& intrinsic, const std::vector<std::variant<Val, Ptr>>& operands) {
  std::vector<llvm::Value*> arguments;
  for (const auto& operand : operands)
    arguments.push_back(std::visit([](const auto& own) { return to_llvm(own); }, operand));
  state_.builder.CreateIntrinsic(state_.builder.getVoidTy(), llvm::Intrinsic::lookupIntrinsicID(intrinsic), arguments);
}

Val Emitter::update_in_place(const std::string& assembly, Val sums, Val a, Val b) {
  llvm::Type* vector = to_llvm(sums)->getType();
  auto* type = llvm::FunctionType::get(llvm::StructType::get(vector, vector),
                                       {to_llvm(a)->getType(), to_llvm(b)->getType(), vector},
                                       /*isVarArg=*/false);
  llvm::Value* results =
      state_.builder.CreateCall(llvm::InlineAsm::get(type, assembly, "=v,=&v,v,v,0", /*hasSideEffects=*/true),
                                {to_llvm(a), to_llvm(b), to_llvm(sums)});
  sums.handle = state_.builder.CreateExtractValue(results, 0);
  return sums;
}

Val Emitter::update_by_lane(const std::string& assembly, Val sums, Val a, Val lanes) {
  llvm::Type* vector = to_llvm(sums)->getType();
  auto* type =
      llvm::FunctionType::get(vector, {to_llvm(a)->getType(), to_llvm(lanes)->getType(), vector}, /*isVarArg=*/false);
  // A 16-bit lane has to be in one of the first 16 registers.
  const char* constraints = size_of(lanes.dtype) == 2 ? "=w,w,x,0" : "=w,w,w,0";
  sums.handle = state_.builder.CreateCall(llvm::InlineAsm::get(type, assembly, constraints, /*hasSideEffects=*/true),
                                          {to_llvm(a), to_llvm(lanes), to_llvm(sums)});
  return sums;
}

void Emitter::call_kernel(const std::string& symbol, const std::vector<Ptr>& operands,
                          const std::vector<Val>& arguments, Val first, Val end) {
  Builder& b = state_.builder;
  const auto array_of = [&](llvm::Type* type, const auto& values) {
    llvm::Value* array = state_.prologue.CreateAlloca(type, b.getInt64(values.size()));
    for (size_t i = 0; i < values.size(); ++i) b.CreateStore(to_llvm(values[i]), b.CreateConstGEP1_64(type, array, i));
    return array;
  };
  llvm::FunctionCallee callee =
      state_.function->getParent()->getOrInsertFunction(symbol, state_.function->getFunctionType());
  llvm::cast<llvm::Function>(callee.getCallee())->setVisibility(llvm::GlobalValue::HiddenVisibility);
  b.CreateCall(callee, {array_of(b.getPtrTy(), operands), array_of(b.getInt64Ty(), arguments),
                        llvm::ConstantPointerNull::get(b.getPtrTy()), to_llvm(first), to_llvm(end)});
}

Val Emitter::any(Val condition) {
  if (condition.lanes == 1) return condition;
  return {this, state_.builder.CreateOrReduce(to_llvm(condition)), DType::boolean};
}

void Emitter::loop(Val begin, Val end, const std::function<void(Val)>& body) {
  const auto* first = llvm::dyn_cast<llvm::ConstantInt>(to_llvm(begin));
  const auto* last = llvm::dyn_cast<llvm::ConstantInt>(to_llvm(end));
  if (first != nullptr && last != nullptr && last->getSExtValue() - first->getSExtValue() == 1) {
    body(begin);
    return;
  }
  when(begin < end, [&] {
    Builder& b = state_.builder;
    // On a 32-bit CPU nothing is long enough to need more, and addresses can then step with the counter.
    llvm::IntegerType* word = b.getIntPtrTy(state_.function->getDataLayout());
    llvm::Value* start = b.CreateTrunc(to_llvm(begin), word);
    llvm::Value* stop = b.CreateTrunc(to_llvm(end), word);
    llvm::BasicBlock* before = b.GetInsertBlock();
    llvm::BasicBlock* head = llvm::BasicBlock::Create(b.getContext(), "loop", state_.function);
    b.CreateBr(head);
    b.SetInsertPoint(head);
    llvm::PHINode* counter = b.CreatePHI(word, 2);
    counter->addIncoming(start, before);
    body({this, b.CreateSExt(counter, b.getInt64Ty()), DType::i64});
    llvm::Value* next = b.CreateNSWAdd(counter, llvm::ConstantInt::get(word, 1));
    counter->addIncoming(next, b.GetInsertBlock());
    llvm::BasicBlock* after = llvm::BasicBlock::Create(b.getContext(), "done", state_.function);
    b.CreateCondBr(b.CreateICmpNE(next, stop), head, after);
    b.SetInsertPoint(after);
  });
}

void Emitter::loop_over_vectors(Dim count, int lanes, const std::function<void(Val, const Piece&)>& body) {
  loop(ceil_div(count, lanes), [&](Val i) { body(i * lanes, {0, lanes, lanes, index(count) - i * lanes}); });
}

void Emitter::loop_over_panels(Dim count, int lanes, int vectors,
                               const std::function<void(Val, const std::vector<Piece>&)>& body) {
  const int64_t width = int64_t{lanes} * vectors;
  const Dim rest = floor_mod(count, width);
  const Val tail = index(count - rest);
  loop(floor_div(count, width), [&](Val i) { body(i * width, pieces_of(width, lanes)); });
  if (rest.is_constant()) return body(tail, pieces_of(rest.constant(), lanes));
  loop_over_vectors(rest, lanes, [&](Val first, const Piece& piece) { body(tail + first, {piece}); });
}

void Emitter::when(Val condition, const std::function<void()>& body) {
  if (const auto* known = llvm::dyn_cast<llvm::ConstantInt>(to_llvm(condition))) {
    if (known->isOne()) body();
    return;
  }
  Builder& b = state_.builder;
  llvm::BasicBlock* taken = llvm::BasicBlock::Create(b.getContext(), "then", state_.function);
  llvm::BasicBlock* after = llvm::BasicBlock::Create(b.getContext(), "join");
  b.CreateCondBr(to_llvm(condition), taken, after);
  b.SetInsertPoint(taken);
  body();
  b.CreateBr(after);
  after->insertInto(state_.function);
  b.SetInsertPoint(after);
}

}  // namespace kiln::codegen
