// The structs here mirror include/kiln_runtime.h and runtime/program.h, field by field.
#include "codegen/descriptor.h"

#include <kiln_runtime.h>
#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/Linker/Linker.h>

#include <algorithm>

#include "codegen/compile_kernel.h"
#include "codegen/embedded.h"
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

constexpr const char* kBadIndex = "an index is out of range; check the input that supplies it";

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
                   array(type.extents(), [&](int64_t extent) { return int64(extent); }), int64(type.byte_size()),
                   llvm::ConstantFP::get(b_.getDoubleTy(), port.scale), int64(port.zero_point)});
  }

  Constant* describe_entry(const Entry& entry) {
    const auto port = [&](const PlannedPort& planned) { return describe_port(planned); };
    return record({text(entry.name), array(entry.inputs, port), array(entry.outputs, port),
                   int32(std::ssize(entry.inputs)), int32(std::ssize(entry.outputs))});
  }

  Constant* describe_address(const View& view) {
    const Buffer& buffer = plan_.buffers[view.buffer];
    return record({int64(buffer.offset + view.offset * size_of(view.dtype)), int32(static_cast<int>(buffer.space)),
                   int32(buffer.port)});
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

  /// The fields of a launch that differ between kernels and routines.
  struct Callee {
    Constant* function;
    Constant* extents;
    int64_t task_count;
    std::string failure;  ///< Empty if it cannot fail.
    kiln_status failure_code = KILN_BAD_INDEX;
  };

  Callee callee_of(const ScheduledKernel& kernel) {
    const bool checks_indices =
        std::ranges::any_of(kernel.kernel.steps, [](const Step& step) { return step.index_limit > 0; });
    return {hidden(kernel_symbol(kernel, plan_.target)), null(), task_count(kernel), checks_indices ? kBadIndex : ""};
  }

  Callee callee_of(const RoutineCall& call) {
    llvm::Function* function = module_.getFunction(call.symbol);
    if (call.user) {
      return {function, describe_user_call(*call.user), call.task_count,
              fmt::format("your function {} reported a failure", call.user->function), KILN_CUSTOM_FAILED};
    }
    return {function, array(call.extents, [&](int64_t extent) { return int64(extent); }), call.task_count,
            call.op == Op::scatter ? kBadIndex : ""};
  }

  Constant* describe_launch(const Launch& launch) {
    if (std::ssize(launch.operands) > runtime::kMaxOperands) internal_error("a kernel has too many operands");
    const Callee callee = launch.routine ? callee_of(*launch.routine) : callee_of(plan_.kernels[launch.kernel]);
    const std::string place =
        describe(plan_.sources, launch.provenance, name_of(launch.routine ? launch.routine->op : Op::gather));
    return record({callee.function, array(launch.operands, [&](const View& view) { return describe_address(view); }),
                   callee.extents, int64(callee.task_count), int32(std::ssize(launch.operands)),
                   int32(launch.parallel ? 1 : 0),
                   callee.failure.empty() ? null() : text(place + ": " + callee.failure), int32(callee.failure_code)});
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
    const auto launches = [&](const Entry& entry) {
      return record({array(entry.launches, [&](const Launch& launch) { return describe_launch(launch); }),
                     int32(std::ssize(entry.launches))});
    };
    return record({hidden(interface_.weights_symbol()), array(plan_.entries, launches),
                   array(plan_.target.features, [&](const Feature& feature) { return describe_feature(feature); }),
                   int32(std::ssize(plan_.target.features))});
  }

  Constant* describe_model() {
    llvm::GlobalVariable* summary = text(interface_.summary);
    summary->setSection(kSummarySection);
    return record({int32(KILN_ABI_VERSION), int32(std::ssize(plan_.entries)),
                   array(plan_.entries, [&](const Entry& entry) { return describe_entry(entry); }),
                   int64(plan_.weights_size), int64(plan_.state_size), int64(plan_.scratch_size),
                   int64(plan_.thread_scratch_size), summary, runtime("create"), runtime("run"), runtime("reset"),
                   runtime("destroy"), runtime("status_text"), global(describe_program())});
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

  /// run(instance, input..., output...).
  void export_run(size_t index) {
    const Entry& entry = plan_.entries[index];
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
  return machine.emit(*module, llvm::CodeGenFileType::ObjectFile);
}

}  // namespace kiln::codegen
