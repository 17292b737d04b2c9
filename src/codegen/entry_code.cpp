#include "codegen/entry_code.h"

#include <kiln_runtime.h>

#include "codegen/dim_code.h"
#include "runtime/program.h"
#include "support/text.h"

namespace kiln::codegen {
namespace {

using llvm::BasicBlock;
using Numbers = std::vector<llvm::Value*>;

/// Those of runtime::EntryFunction.
enum Argument : uint8_t { kInstance, kScratch, kState, kBlocks, kInputs, kOutputs, kOutputData, kArgumentCount };
/// Those of kiln_buffer.
enum Field : uint8_t { kData, kByteSize, kShape };

using Instructions = std::span<const Instruction>;

/// LLVM's time grows faster than a function, so a longer program is cut into parts, which are functions of their own.
constexpr size_t kLongestPart = 512;
/// Parts hand each other their symbols' values on the stack.
constexpr size_t kMostSymbols = 1 << 15;

/// From a symbol to its place among those values.
using Slots = std::map<std::string, int64_t>;

template <class... Kinds>
bool is_one_of(const Instruction& instruction) {
  return (std::holds_alternative<Kinds>(instruction) || ...);
}

/// How many instructions from the start make whole branches and loops, and fit in a part.
size_t length_of_part(Instructions program) {
  size_t length = 0;
  int depth = 0;
  for (size_t i = 0; i < std::min(program.size(), kLongestPart); ++i) {
    if (depth == 0 && is_one_of<Else, EndIf, While, Repeat>(program[i])) break;
    if (is_one_of<If, Loop>(program[i])) ++depth;
    if (is_one_of<EndIf, Repeat>(program[i])) --depth;
    if (depth == 0) length = i + 1;
  }
  return length;
}

class EntryWriter {
 public:
  /// `slots` is null for a program that is written as one function.
  EntryWriter(llvm::Module& module, const Plan& plan, const Entry& entry, const EntryLinks& links, Slots* slots)
      : module_(module),
        plan_(plan),
        entry_(entry),
        links_(links),
        slots_(slots),
        b_(module.getContext()),
        dims_(b_, true, [this](const std::string& symbol) { return load_symbol(symbol); }) {}

  llvm::Function* write() {
    begin_function(kArgumentCount);
    if (slots_ == nullptr) {
      emit_all(entry_.program);
    } else {
      llvm::AllocaInst* values = b_.CreateAlloca(b_.getInt64Ty());
      symbol_values_ = values;
      emit_in_parts(entry_.program);
      values->setOperand(0, b_.getInt32(slots_->size() + 1));
    }
    report_shapes();
    b_.CreateRet(b_.getInt32(KILN_OK));
    return function_;
  }

 private:
  /// A branch or a loop that has begun and not ended.
  struct Open {
    BasicBlock* next;  // The second branch, or the loop's head.
    BasicBlock* end;
    DimCode::Known known;  // What is known in all parts, and after the end.
    Numbers values{};      // The first branch's yields, or the loop's symbols.
    BasicBlock* first_exit = nullptr;
  };

  void begin_function(size_t argument_count) {
    const std::vector<llvm::Type*> parameters(argument_count, b_.getPtrTy());
    function_ = llvm::Function::Create(llvm::FunctionType::get(b_.getInt32Ty(), parameters, false),
                                       llvm::GlobalValue::InternalLinkage, "kiln_entry", module_);
    function_->setDoesNotThrow();
    b_.SetInsertPoint(new_block());
  }

  void emit_one(const Instruction& instruction) {
    std::visit([&](const auto& step) { emit(step); }, instruction);
  }

  void emit_all(Instructions program) {
    size_t most_arguments = 1;
    for (const Instruction& instruction : program) {
      if (const auto* run = std::get_if<Run>(&instruction))
        most_arguments = std::max(most_arguments, entry_.launches[run->launch].arguments.size());
    }
    operands_ = b_.CreateAlloca(b_.getPtrTy(), b_.getInt32(runtime::kMaxOperands));
    arguments_ = b_.CreateAlloca(b_.getInt64Ty(), b_.getInt64(most_arguments));
    for (const Instruction& instruction : program) emit_one(instruction);
  }

  /// Only the marks of the branches and loops that are too long for a part stay in this function.
  void emit_in_parts(Instructions program) {
    while (!program.empty()) {
      const size_t length = length_of_part(program);
      if (length == 0) {
        emit_one(program.front());
      } else {
        call_part(EntryWriter(module_, plan_, entry_, links_, slots_).write_part(program.first(length)));
      }
      program = program.subspan(std::max<size_t>(length, 1));
    }
  }

  llvm::Function* write_part(Instructions part) {
    begin_function(kArgumentCount + 1);
    symbol_values_ = function_->getArg(kArgumentCount);
    emit_all(part);
    b_.CreateRet(b_.getInt32(KILN_OK));
    return function_;
  }

  void call_part(llvm::Function* part) {
    Numbers arguments;
    for (llvm::Argument& argument : function_->args()) arguments.push_back(&argument);
    arguments.push_back(symbol_values_);
    llvm::Value* status = b_.CreateCall(part, arguments);
    BasicBlock* exit = new_block();
    BasicBlock* rest = new_block();
    llvm::IRBuilder<>(exit).CreateRet(status);
    b_.CreateCondBr(b_.CreateIsNotNull(status), exit, rest);
    b_.SetInsertPoint(rest);
  }

  void bind(const Shape& symbols, const Numbers& values) {
    for (size_t i = 0; i < symbols.size(); ++i) {
      const std::string symbol = symbols[i].to_string();
      dims_.known()[symbol] = values[i];
      if (slots_ == nullptr) continue;
      const int64_t slot = slots_->try_emplace(symbol, slots_->size()).first->second;
      if (slots_->size() > kMostSymbols)
        unsupported("it has over {} sizes that depend on data, which is the limit; compile it in parts", kMostSymbols);
      b_.CreateStore(values[i], element(b_.getInt64Ty(), symbol_values_, slot));
    }
  }

  llvm::Value* load_symbol(const std::string& symbol) {
    require(slots_ != nullptr && slots_->contains(symbol), "nothing binds the dimension {}", symbol);
    return b_.CreateLoad(b_.getInt64Ty(), element(b_.getInt64Ty(), symbol_values_, slots_->at(symbol)));
  }

  BasicBlock* new_block() { return BasicBlock::Create(b_.getContext(), "", function_); }
  llvm::Value* argument(Argument which) const { return function_->getArg(which); }
  llvm::Value* element(llvm::Type* type, llvm::Value* array, int64_t index) {
    return b_.CreateConstGEP1_64(type, array, index);
  }

  llvm::Value* buffer_field(Argument buffers, int port, Field field) {
    auto* type = llvm::StructType::get(b_.getPtrTy(), b_.getInt64Ty(), b_.getPtrTy());
    return b_.CreateLoad(type->getElementType(field), b_.CreateConstGEP2_32(type, argument(buffers), port, field));
  }

  llvm::Value* block_field(int block, int field) {
    auto* type = llvm::StructType::get(b_.getPtrTy(), b_.getInt64Ty());
    return b_.CreateLoad(type->getElementType(field), b_.CreateConstGEP2_32(type, argument(kBlocks), block, field));
  }

  llvm::Value* call(std::string_view name, llvm::ArrayRef<llvm::Value*> arguments) {
    return b_.CreateCall(module_.getFunction("kiln_runtime_" + std::string(name)), arguments);
  }

  void fail_if(llvm::Value* condition, int32_t status) {
    BasicBlock*& exit = exits_[status];
    if (exit == nullptr) {
      exit = new_block();
      llvm::IRBuilder<>(exit).CreateRet(b_.getInt32(status));
    }
    BasicBlock* rest = new_block();
    b_.CreateCondBr(condition, exit, rest);
    b_.SetInsertPoint(rest);
  }

  int32_t too_large() const {
    return links_.status_for(KILN_BAD_SHAPE, "a tensor would be far too large; check the inputs and their shapes");
  }

  Numbers numbers(const Shape& dims) {
    Numbers values;
    for (const Dim dim : dims) values.push_back(dims_(dim));
    if (llvm::Value* overflow = dims_.take_overflow()) fail_if(overflow, too_large());
    return values;
  }

  llvm::Value* number(Dim dim) { return numbers({dim})[0]; }

  Numbers symbol_values(const Shape& dims) {
    Numbers values = numbers(dims);
    for (llvm::Value* value : values) fail_if(b_.CreateICmpUGT(value, b_.getInt64(kLargestSymbol)), too_large());
    return values;
  }

  llvm::Value* base_of(const Buffer& buffer) {
    switch (buffer.space) {
      case Space::weights: return links_.weights;
      case Space::scratch: return buffer.elastic ? block_field(buffer.port, 0) : argument(kScratch);
      case Space::state: return argument(kState);
      case Space::input: return buffer_field(kInputs, buffer.port, kData);
      case Space::output: break;
    }
    return b_.CreateLoad(b_.getPtrTy(), element(b_.getPtrTy(), argument(kOutputData), buffer.port));
  }

  llvm::Value* address(const View& view, int64_t index = 0) {
    const Buffer& buffer = plan_.buffers[view.buffer];
    const Dim offset = index == 0 ? view.offset : view.offset + view.strides[0] * index;
    llvm::Value* bytes = number(offset * size_of(view.dtype) + buffer.offset);
    return b_.CreatePtrAdd(base_of(buffer), bytes);
  }

  llvm::Value* truth(const View& condition) {
    return b_.CreateIsNotNull(b_.CreateLoad(b_.getInt8Ty(), address(condition)));
  }

  void emit(const Run& run) {
    const Launch& launch = entry_.launches[run.launch];
    for (int64_t i = 0; i < std::ssize(launch.operands); ++i)
      b_.CreateStore(address(launch.operands[i]), element(b_.getPtrTy(), operands_, i));
    const bool is_fixed = is_static(launch.arguments);
    const Numbers arguments = numbers(is_fixed ? Shape{} : launch.arguments);
    for (int64_t i = 0; i < std::ssize(arguments); ++i)
      b_.CreateStore(arguments[i], element(b_.getInt64Ty(), arguments_, i));
    const Numbers sizes = numbers({launch.task_count, launch.parallel_gain});
    llvm::Value* scratch = launch.routine && launch.routine->has_own_scratch
                               ? address(launch.operands.back())
                               : llvm::ConstantPointerNull::get(b_.getPtrTy());
    llvm::Value* failed =
        call("launch", {argument(kInstance), b_.getInt32(run.launch), links_.function_of(launch), operands_,
                        is_fixed ? links_.arguments_of(launch) : arguments_, sizes[0], sizes[1], scratch});
    if (launch.failure) fail_if(b_.CreateIsNotNull(failed), links_.failure_of(launch));
  }

  void emit(const Reserve& reserve) {
    const Buffer& buffer = plan_.buffers[reserve.buffer];
    llvm::Value* bytes = number(reserve.bytes);
    if (buffer.space == Space::scratch) {
      fail_if(b_.CreateIsNotNull(call("reserve", {argument(kInstance), b_.getInt32(buffer.port), bytes})),
              KILN_OUT_OF_MEMORY);
      return;
    }
    llvm::Value* status =
        call("reserve_output", {argument(kInstance), argument(kOutputs), b_.getInt32(buffer.port), bytes});
    const std::string failure =
        fmt::format("the output {} does not fit in its buffer; give a larger one, or NULL for the instance to keep it",
                    quote(entry_.outputs[buffer.port].port.name));
    fail_if(b_.CreateICmpEQ(status, b_.getInt32(KILN_BAD_SHAPE)), links_.status_for(KILN_BAD_SHAPE, failure));
    fail_if(b_.CreateIsNotNull(status), KILN_OUT_OF_MEMORY);
  }

  void emit(const ReserveForThreads& reserve) {
    fail_if(b_.CreateIsNotNull(call("reserve_for_threads", {argument(kInstance), number(reserve.bytes)})),
            KILN_OUT_OF_MEMORY);
  }

  void emit(const Check& check) {
    llvm::Value* signs = b_.getInt64(0);
    for (llvm::Value* value : numbers(check.values)) signs = b_.CreateOr(value, signs);
    fail_if(b_.CreateIsNeg(signs), links_.status_for(KILN_BAD_SHAPE, check.failure));
  }

  void emit(const ReadExtent& read) {
    llvm::Value* extents = buffer_field(kInputs, read.port, kShape);
    bind({read.symbol}, {b_.CreateLoad(b_.getInt64Ty(), element(b_.getInt64Ty(), extents, read.axis))});
  }

  void emit(const Load& load) {
    for (int64_t i = 0; i < std::ssize(load.symbols); ++i) {
      llvm::Value* value = b_.CreateLoad(b_.getInt64Ty(), address(load.source, i));
      fail_if(b_.CreateICmpUGT(value, b_.getInt64(kLargestSymbol)), links_.status_for(KILN_BAD_SHAPE, load.failure));
      bind({load.symbols[i]}, {value});
    }
  }

  void emit(const Store& store) {
    const Numbers values = numbers(store.values);
    for (int64_t i = 0; i < std::ssize(values); ++i) b_.CreateStore(values[i], address(store.destination, i));
  }

  void emit(const If& branch) {
    llvm::Value* condition = truth(branch.condition);
    BasicBlock* first = new_block();
    open_.push_back({new_block(), new_block(), dims_.known()});
    b_.CreateCondBr(condition, first, open_.back().next);
    b_.SetInsertPoint(first);
  }

  void emit(const Else& turn) {
    Open& branch = open_.back();
    branch.values = symbol_values(turn.yields);
    branch.first_exit = b_.GetInsertBlock();
    b_.CreateBr(branch.end);
    b_.SetInsertPoint(branch.next);
    dims_.known() = branch.known;
  }

  void emit(const EndIf& end) {
    Numbers yields = symbol_values(end.yields);
    BasicBlock* second_exit = b_.GetInsertBlock();
    const Open branch = close(open_.back().end);
    for (size_t i = 0; i < yields.size(); ++i) {
      llvm::PHINode* merged = b_.CreatePHI(b_.getInt64Ty(), 2);
      merged->addIncoming(branch.values[i], branch.first_exit);
      merged->addIncoming(yields[i], second_exit);
      yields[i] = merged;
    }
    bind(end.symbols, yields);
  }

  void emit(const Loop& loop) {
    Numbers values = symbol_values(loop.initial);
    BasicBlock* before = b_.GetInsertBlock();
    BasicBlock* head = new_block();
    b_.CreateBr(head);
    b_.SetInsertPoint(head);
    for (size_t i = 0; i < values.size(); ++i) {
      llvm::PHINode* carried = b_.CreatePHI(b_.getInt64Ty(), 2);
      carried->addIncoming(values[i], before);
      values[i] = carried;
    }
    bind(loop.symbols, values);
    open_.push_back({head, new_block(), dims_.known(), values});
  }

  void emit(const While& test) {
    llvm::Value* condition = truth(test.condition);
    BasicBlock* body = new_block();
    b_.CreateCondBr(condition, body, open_.back().end);
    b_.SetInsertPoint(body);
    fail_if(b_.CreateIsNotNull(call("should_stop", {argument(kInstance)})), KILN_STOPPED);
    dims_.known() = open_.back().known;
  }

  void emit(const Repeat& repeat) {
    const Numbers next = symbol_values(repeat.next);
    for (size_t i = 0; i < next.size(); ++i)
      llvm::cast<llvm::PHINode>(open_.back().values[i])->addIncoming(next[i], b_.GetInsertBlock());
    close(open_.back().next);
  }

  /// Jumps to `target`, and goes on after the innermost branch or loop.
  Open close(BasicBlock* target) {
    Open closed = std::move(open_.back());
    open_.pop_back();
    b_.CreateBr(target);
    b_.SetInsertPoint(closed.end);
    dims_.known() = closed.known;
    return closed;
  }

  void report_shapes() {
    for (int port = 0; port < std::ssize(entry_.outputs); ++port) {
      const Shape& shape = entry_.outputs[port].type.shape;
      for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
        if (shape[axis].is_constant()) continue;
        llvm::Value* extent = number(shape[axis]);
        b_.CreateStore(extent, element(b_.getInt64Ty(), buffer_field(kOutputs, port, kShape), axis));
      }
    }
  }

  llvm::Module& module_;
  const Plan& plan_;
  const Entry& entry_;
  const EntryLinks& links_;
  Slots* slots_;
  llvm::IRBuilder<> b_;
  DimCode dims_;
  llvm::Function* function_ = nullptr;
  llvm::Value* operands_ = nullptr;
  llvm::Value* arguments_ = nullptr;
  llvm::Value* symbol_values_ = nullptr;
  std::map<int32_t, BasicBlock*> exits_;
  std::vector<Open> open_;
};

}  // namespace

llvm::Function* define_entry(llvm::Module& module, const Plan& plan, const Entry& entry, const EntryLinks& links) {
  Slots slots;
  return EntryWriter(module, plan, entry, links, entry.program.size() > kLongestPart ? &slots : nullptr).write();
}

}  // namespace kiln::codegen
