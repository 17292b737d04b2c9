// The structs here mirror include/kiln_runtime.h and runtime/program.h, field by field.
#include "codegen/descriptor.h"

#include <kiln_runtime.h>
#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/Linker/Linker.h>

#include <algorithm>

#include "codegen/compile_kernel.h"
#include "codegen/embedded.h"
#include "codegen/entry_code.h"
#include "codegen/machine.h"
#include "codegen/user_code.h"
#include "runtime/program.h"
#include "support/text.h"

namespace kiln::codegen {
namespace {

using llvm::Constant;
using llvm::GlobalValue;
using Constants = std::vector<Constant*>;

static_assert(static_cast<int>(DType::f64) == KILN_FLOAT64 && static_cast<int>(DType::i32) == KILN_INT32);
static_assert(static_cast<int>(Space::output) == static_cast<int>(runtime::Base::output));
static_assert(static_cast<int>(Update::min) == static_cast<int>(runtime::Update::min));

std::unique_ptr<llvm::Module> load_runtime(std::string_view part, Arch arch, llvm::LLVMContext& context) {
  const std::string_view bitcode = embedded_file(fmt::format("{}-{}.bc", name_of(arch), part));
  return llvm::cantFail(llvm::parseBitcodeFile({bitcode, "runtime"}, context));
}

class DescriptorWriter {
 public:
  DescriptorWriter(llvm::Module& module, const Plan& plan, const Interface& interface)
      : module_(module), b_(module.getContext()), plan_(plan), interface_(interface) {}

  void write() {
    link_routines();
    declare_user_functions();
    for (llvm::Function& function : module_) {
      if (function.isDeclaration()) continue;
      function.setLinkage(GlobalValue::InternalLinkage);
      function.setComdat(nullptr);
    }
    llvm::GlobalVariable* model = global(describe_model());
    if (interface_.kind == LibraryKind::shared) {
      llvm::GlobalAlias::create(GlobalValue::ExternalLinkage, KILN_MODEL_SYMBOL, model);
    }
    export_forwarder("create", {model});
    export_forwarder("status_text", {model});
    export_forwarder("reset", {});
    export_forwarder("destroy", {});
    if (!std::ranges::all_of(plan_.entries, &Entry::has_static_ports)) export_forwarder("output", {});
    for (size_t entry = 0; entry < plan_.entries.size(); ++entry) export_run(entry);
    begin_export(interface_.prefix + "_model", b_.getPtrTy(), {});
    b_.CreateRet(model);
  }

 private:
  Constant* int32(int64_t value) { return llvm::ConstantInt::getSigned(b_.getInt32Ty(), value); }
  Constant* int64(int64_t value) { return b_.getInt64(value); }
  Constant* null() { return llvm::ConstantPointerNull::get(b_.getPtrTy()); }
  static Constant* record(const Constants& fields) { return llvm::ConstantStruct::getAnon(fields); }
  llvm::Function* runtime(std::string_view name) { return module_.getFunction("kiln_runtime_" + std::string(name)); }

  llvm::GlobalVariable* global(Constant* value) {
    return new llvm::GlobalVariable(module_, value->getType(), true, GlobalValue::PrivateLinkage, value);
  }

  llvm::GlobalVariable* text(std::string_view value) {
    return global(llvm::ConstantDataArray::getString(b_.getContext(), value));
  }

  template <class Items, class Describe>
  Constant* array(const Items& items, const Describe& describe) {
    Constants elements;
    for (const auto& item : items) elements.push_back(describe(item));
    if (elements.empty()) return null();
    return global(llvm::ConstantArray::get(llvm::ArrayType::get(elements[0]->getType(), elements.size()), elements));
  }

  /// Defined in another object of the same library.
  Constant* hidden(const std::string& symbol) {
    auto* value = module_.getOrInsertGlobal(symbol, b_.getInt8Ty());
    value->setVisibility(GlobalValue::HiddenVisibility);
    return value;
  }

  Constant* describe_port(const PlannedPort& planned) {
    const auto& [port, type] = planned;
    return record({text(port.name), text(port.alias), int32(static_cast<int>(type.dtype)), int32(type.rank()),
                   array(type.shape, [&](Dim dim) { return int64(dim.is_constant() ? dim.constant() : -1); }),
                   int64(is_static(type.shape) ? type.byte_size() : -1),
                   llvm::ConstantFP::get(b_.getDoubleTy(), port.scale), int64(port.zero_point)});
  }

  Constant* describe_entry(const Entry& entry) {
    const auto port = [&](const PlannedPort& planned) { return describe_port(planned); };
    return record({text(entry.name), array(entry.inputs, port), array(entry.outputs, port),
                   int32(std::ssize(entry.inputs)), int32(std::ssize(entry.outputs))});
  }

  Constant* describe_address(const View& view) {
    const Buffer& buffer = plan_.buffers[view.buffer];
    return record({int64(buffer.offset + view.offset.constant() * size_of(view.dtype)),
                   int32(static_cast<int>(buffer.space)), int32(buffer.port)});
  }

  void declare(const std::string& symbol) {
    // Only its address is taken, so the type does not matter.
    llvm::Function::Create(llvm::FunctionType::get(b_.getInt32Ty(), false), GlobalValue::ExternalLinkage, symbol,
                           module_);
  }

  /// Brings the routines that the plan launches into the module, and no others.
  void link_routines() {
    bool any = false;
    for (const Entry& entry : plan_.entries) {
      for (const Launch& launch : entry.launches) {
        if (!launch.routine || module_.getFunction(launch.routine->symbol) != nullptr) continue;
        declare(launch.routine->symbol);
        any = true;
      }
    }
    if (any && llvm::Linker::linkModules(module_, load_runtime("routines", plan_.target.arch, module_.getContext()),
                                         llvm::Linker::LinkOnlyNeeded)) {
      internal_error("the routines do not link");
    }
  }

  void declare_user_functions() {
    for (const std::string& name : user_functions(plan_)) {
      require(module_.getNamedValue(name) == nullptr && name != interface_.weights_symbol(),
              "the library needs the name {} for itself; rename your function", name);
      declare(name);
    }
  }

  Constant* describe_user_call(const UserCall& call) {
    const auto port = [&](const PlannedPort& planned) { return describe_port(planned); };
    llvm::GlobalVariable* options = text(call.options);
    options->setAlignment(llvm::Align(alignof(std::max_align_t)));
    return global(record({module_.getFunction(call.function), array(call.inputs, port), array(call.outputs, port),
                          int32(std::ssize(call.inputs)), int32(std::ssize(call.outputs)), options,
                          int64(std::ssize(call.options))}));
  }

  Constant* function_of(const Launch& launch) {
    if (std::ssize(launch.operands) > runtime::kMaxOperands) internal_error("a kernel has too many operands");
    if (launch.routine) return module_.getFunction(launch.routine->symbol);
    return hidden(kernel_symbol(plan_.kernels[launch.kernel], plan_.target));
  }

  Constant* arguments_of(const Launch& launch) {
    if (launch.routine && launch.routine->user) return describe_user_call(*launch.routine->user);
    return array(launch.arguments, [&](Dim argument) { return int64(argument.constant()); });
  }

  kiln_status status_for(kiln_status code, const std::string& failure) {
    const auto [known, is_new] = failure_details_.try_emplace(failure, failure_texts_.size() + 1);
    if (is_new) failure_texts_.push_back(failure);
    return code | known->second << runtime::kDetailShift;
  }

  kiln_status failure_of(const Launch& launch) {
    constexpr kiln_status kCodes[] = {KILN_BAD_INDEX, KILN_ASSERTION_FAILED, KILN_CUSTOM_FAILED};
    return launch.failure ? status_for(kCodes[static_cast<size_t>(launch.failure->kind)], launch.failure->text)
                          : KILN_OK;
  }

  Constant* describe_launch(const Launch& launch) {
    return record({record({function_of(launch), arguments_of(launch), int64(launch.task_count.constant())}),
                   array(launch.operands, [&](const View& view) { return describe_address(view); }),
                   int32(std::ssize(launch.operands)), int32(launch.parallel_gain.constant() > 0 ? 1 : 0),
                   int32(failure_of(launch))});
  }

  Constant* describe_executor(const Entry& entry) {
    if (!entry.dynamic) {
      return record({null(), array(entry.launches, [&](const Launch& launch) { return describe_launch(launch); }),
                     int32(std::ssize(entry.launches))});
    }
    const EntryLinks links{hidden(interface_.weights_symbol()), std::bind_front(&DescriptorWriter::function_of, this),
                           std::bind_front(&DescriptorWriter::arguments_of, this),
                           std::bind_front(&DescriptorWriter::status_for, this),
                           std::bind_front(&DescriptorWriter::failure_of, this)};
    return record({define_entry(module_, plan_, entry, links), null(), int32(0)});
  }

  Constant* describe_feature(const Feature& feature) {
    const std::string missing = fmt::format(
        "this CPU lacks {}, which the library needs (it was compiled for {}); "
        "compile the model again with a --target that suits this CPU",
        feature.name, plan_.target.name == "host" ? plan_.target.cpu : plan_.target.name);
    return record({text(missing), int32(feature.leaf), int32(feature.subleaf), int32(feature.word), int32(feature.bit),
                   int32(feature.saved_state)});
  }

  Constant* describe_program() {
    Constant* entries = array(plan_.entries, [&](const Entry& entry) { return describe_executor(entry); });
    int64_t most_outputs = 0;
    for (const Entry& entry : plan_.entries) most_outputs = std::max(most_outputs, std::ssize(entry.outputs));
    return record({hidden(interface_.weights_symbol()), entries,
                   array(plan_.target.features, [&](const Feature& feature) { return describe_feature(feature); }),
                   array(failure_texts_, [&](const std::string& failure) { return text(failure); }),
                   int32(std::ssize(plan_.target.features)), int32(std::ssize(failure_texts_)),
                   int32(plan_.pool_blocks), int32(most_outputs)});
  }

  Constant* describe_model() {
    llvm::GlobalVariable* summary = text(interface_.summary);
    summary->setSection(kSummarySection);
    return record({int32(KILN_ABI_VERSION), int32(std::ssize(plan_.entries)),
                   array(plan_.entries, [&](const Entry& entry) { return describe_entry(entry); }),
                   int64(plan_.weights_size), int64(plan_.state_size), int64(plan_.scratch_size),
                   int64(plan_.thread_scratch_size), summary, runtime("create"), runtime("run"), runtime("reset"),
                   runtime("destroy"), runtime("status_text"), global(describe_program()), runtime("output")});
  }

  llvm::Function* begin_export(const std::string& name, llvm::Type* result, llvm::ArrayRef<llvm::Type*> parameters) {
    require(module_.getNamedValue(name) == nullptr, "the library cannot export {}; choose another --prefix", name);
    auto* function = llvm::Function::Create(llvm::FunctionType::get(result, parameters, false),
                                            GlobalValue::ExternalLinkage, name, module_);
    function->setDoesNotThrow();
    b_.SetInsertPoint(llvm::BasicBlock::Create(b_.getContext(), "", function));
    return function;
  }

  /// Exports the runtime's function with its first arguments already given.
  void export_forwarder(std::string_view name, std::vector<llvm::Value*> arguments) {
    llvm::Function* callee = runtime(name);
    llvm::Function* function = begin_export(fmt::format("{}_{}", interface_.prefix, name), callee->getReturnType(),
                                            callee->getFunctionType()->params().drop_front(arguments.size()));
    for (llvm::Argument& argument : function->args()) arguments.push_back(&argument);
    llvm::Value* result = b_.CreateCall(callee, arguments);
    b_.CreateRet(result->getType()->isVoidTy() ? nullptr : result);
  }

  /// run(instance, input..., output...), or run(instance, inputs, outputs) if a port has run-time extents.
  void export_run(size_t index) {
    const Entry& entry = plan_.entries[index];
    if (!entry.has_static_ports()) {
      const std::vector<llvm::Type*> pointers(3, b_.getPtrTy());
      llvm::Function* run = begin_export(interface_.run_symbol(plan_, index), b_.getInt32Ty(), pointers);
      b_.CreateRet(b_.CreateCall(runtime("run"), {run->getArg(0), b_.getInt32(index), run->getArg(1), run->getArg(2)}));
      return;
    }
    const std::vector<llvm::Type*> parameters(1 + entry.inputs.size() + entry.outputs.size(), b_.getPtrTy());
    llvm::Function* function = begin_export(interface_.run_symbol(plan_, index), b_.getInt32Ty(), parameters);
    llvm::Argument* next = function->getArg(0);
    const auto buffers = [&](const std::vector<PlannedPort>& ports) {
      llvm::Type* type = llvm::StructType::get(b_.getPtrTy(), b_.getInt64Ty(), b_.getPtrTy());
      llvm::Value* list = b_.CreateAlloca(type, int32(std::ssize(ports)));
      for (size_t i = 0; i < ports.size(); ++i) {
        llvm::Value* buffer =
            b_.CreateInsertValue(record({null(), int64(ports[i].type.byte_size()), null()}), ++next, 0);
        b_.CreateStore(buffer, b_.CreateConstGEP1_64(type, list, i));
      }
      return list;
    };
    b_.CreateRet(b_.CreateCall(
        runtime("run"), {function->getArg(0), b_.getInt32(index), buffers(entry.inputs), buffers(entry.outputs)}));
  }

  llvm::Module& module_;
  llvm::IRBuilder<> b_;
  const Plan& plan_;
  const Interface& interface_;
  std::vector<std::string> failure_texts_;
  std::map<std::string, int32_t> failure_details_;
};

}  // namespace

std::string Interface::run_symbol(const Plan& plan, size_t entry) const {
  return entry == 0 ? prefix + "_run" : fmt::format("{}_run_{}", prefix, to_identifier(plan.entries[entry].name));
}

std::string compile_descriptor(const Plan& plan, const Interface& interface) {
  const Machine machine(plan.target.arch);
  llvm::LLVMContext context;
  const std::unique_ptr<llvm::Module> module = load_runtime("executor", plan.target.arch, context);
  DescriptorWriter(*module, plan, interface).write();
  machine.prune(*module);
  return machine.emit(*module, llvm::CodeGenFileType::ObjectFile);
}

}  // namespace kiln::codegen
