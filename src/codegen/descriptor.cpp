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
#include "codegen/prefix.h"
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

bool is_partition(const Launch& launch) { return launch.routine && launch.routine->op == Op::offload; }

class DescriptorWriter {
 public:
  DescriptorWriter(llvm::Module& module, std::span<const Plan> plans, std::string_view summary,
                   const std::optional<BackendLink>& link)
      : module_(module), b_(module.getContext()), plans_(plans), plan_(plans.front()), summary_(summary), link_(link) {}

  void write() {
    link_routines();
    declare_user_functions();
    for (llvm::Function& function : module_) {
      if (function.isDeclaration()) continue;
      function.setLinkage(GlobalValue::InternalLinkage);
      function.setComdat(nullptr);
    }
    llvm::GlobalVariable* model = global(describe_model());
    llvm::GlobalAlias::create(GlobalValue::ExternalLinkage, KILN_MODEL_SYMBOL, model);
    export_forwarder("create", {model});
    export_forwarder("status_text", {model});
    export_forwarder("reset", {});
    export_forwarder("destroy", {});
    if (!std::ranges::all_of(plan_.entries, &Entry::has_static_ports)) export_forwarder("output", {});
    if (link_ && link_->uses_device) export_forwarder("device", {});
    for (size_t entry = 0; entry < plan_.entries.size(); ++entry) export_run(entry);
    begin_export(any_prefix() + "_model", b_.getPtrTy(), {});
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

  Constant* weights() { return hidden(any_prefix() + std::string(kWeightsSuffix)); }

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

  Constant* describe_address(const Plan& plan, const View& view) {
    const Buffer& buffer = plan.buffers[view.buffer];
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
    std::map<std::string_view, std::set<std::string>> symbols_by_part;
    if (link_) symbols_by_part[link_->runtime_part].emplace(link_->opener);
    for (const Plan& plan : plans_) {
      for (const Entry& entry : plan.entries) {
        for (const Launch& launch : entry.launches) {
          if (launch.routine && !is_partition(launch)) symbols_by_part["routines"].insert(launch.routine->symbol);
        }
      }
    }
    for (const auto& [part, symbols] : symbols_by_part) {
      for (const std::string& symbol : symbols) declare(symbol);
      if (llvm::Linker::linkModules(module_, load_runtime(part, plan_.target.arch, module_.getContext()),
                                    llvm::Linker::LinkOnlyNeeded))
        internal_error("the routines do not link");
    }
  }

  void declare_user_functions() {
    for (const std::string& name : user_functions(plan_)) {
      require(module_.getNamedValue(name) == nullptr, "the library needs the name {} for itself; rename your function",
              name);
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

  Constant* function_of(const Plan& plan, const Launch& launch) {
    if (std::ssize(launch.operands) > runtime::kMaxOperands) internal_error("a kernel has too many operands");
    if (is_partition(launch)) return null();
    if (launch.routine) return module_.getFunction(launch.routine->symbol);
    return hidden(kernel_symbol(plan.kernels[launch.kernel], plan.target));
  }

  Constant* arguments_of(const Plan& plan, const Launch& launch) {
    if (is_partition(launch)) {
      const Buffer& description = plan.buffers[launch.operands.back().buffer];
      partitions_.push_back(record({int64(description.offset), int64(description.size)}));
      return global(int64(std::ssize(partitions_) - 1));
    }
    if (launch.routine && launch.routine->user) return describe_user_call(*launch.routine->user);
    return array(launch.arguments, [&](Dim argument) { return int64(argument.constant()); });
  }

  kiln_status status_for(kiln_status code, const std::string& failure) {
    const auto [known, is_new] = failure_details_.try_emplace(failure, failure_texts_.size() + 1);
    if (is_new) failure_texts_.push_back(failure);
    return code | known->second << runtime::kDetailShift;
  }

  kiln_status failure_of(const Launch& launch) {
    constexpr kiln_status kCodes[] = {KILN_BAD_INDEX, KILN_ASSERTION_FAILED, KILN_CUSTOM_FAILED, KILN_BACKEND_FAILED};
    return launch.failure ? status_for(kCodes[static_cast<size_t>(launch.failure->kind)], launch.failure->text)
                          : KILN_OK;
  }

  Constant* describe_launch(const Plan& plan, const Launch& launch) {
    return record({record({function_of(plan, launch), arguments_of(plan, launch), int64(launch.task_count.constant())}),
                   array(launch.operands, [&](const View& view) { return describe_address(plan, view); }),
                   int32(std::ssize(launch.operands)), int32(launch.parallel_gain.constant() > 0 ? 1 : 0),
                   int32(failure_of(launch))});
  }

  Constant* describe_executor(const Plan& plan, const Entry& entry) {
    if (!entry.dynamic) {
      return record({null(), array(entry.launches, [&](const Launch& launch) { return describe_launch(plan, launch); }),
                     int32(std::ssize(entry.launches))});
    }
    const EntryLinks links{weights(), std::bind_front(&DescriptorWriter::function_of, this, std::cref(plan)),
                           std::bind_front(&DescriptorWriter::arguments_of, this, std::cref(plan)),
                           std::bind_front(&DescriptorWriter::status_for, this),
                           std::bind_front(&DescriptorWriter::failure_of, this)};
    return record({define_entry(module_, plan, entry, links), null(), int32(0)});
  }

  Constant* describe_feature(const Feature& feature) {
    const std::string missing = fmt::format(
        "this CPU lacks {}, which the library needs (it was compiled for {}); "
        "compile the model again with a --target that suits this CPU",
        feature.name, join(without_fallbacks(plans_, link_), ", ", [](const Plan& plan) {
          return plan.target.name == "host" ? plan.target.cpu : plan.target.name;
        }));
    return record({text(missing), int32(feature.leaf), int32(feature.subleaf), int32(feature.word), int32(feature.bit),
                   int32(feature.saved_state)});
  }

  Constant* describe_variant(const Plan& plan) {
    partitions_.clear();
    Constant* entries = array(plan.entries, [&](const Entry& entry) { return describe_executor(plan, entry); });
    const Target& target = plan.target;
    const int64_t fallback = &plan - plans_.data() + std::ssize(without_fallbacks(plans_, link_));
    return record({entries, array(target.features, [&](const Feature& feature) { return describe_feature(feature); }),
                   array(partitions_, std::identity()), int32(std::ssize(target.features)),
                   int32(std::ssize(partitions_)), int32(target.core.id), int32(plan.pool_blocks),
                   int32(fallback < std::ssize(plans_) ? fallback : -1)});
  }

  Constant* describe_backend(const BackendLink& link) {
    const auto failure = [&](std::string_view words) {
      return int32(status_for(KILN_BACKEND_FAILED, std::string(words)));
    };
    return global(record(
        {module_.getFunction(link.opener), text(link.shim), text(link.dependency), array(link.failures, failure)}));
  }

  Constant* describe_program() {
    Constant* variants = array(plans_, [&](const Plan& plan) { return describe_variant(plan); });
    Constant* backend = link_ ? describe_backend(*link_) : null();
    int64_t most_outputs = 0;
    for (const Entry& entry : plan_.entries) most_outputs = std::max(most_outputs, std::ssize(entry.outputs));
    return record({weights(), variants, backend,
                   array(failure_texts_, [&](const std::string& failure) { return text(failure); }),
                   int32(std::ssize(plans_)), int32(std::ssize(failure_texts_)), int32(most_outputs)});
  }

  Constant* describe_model() {
    llvm::GlobalVariable* summary = text(summary_);
    summary->setSection(kSummarySection);
    return record({int32(KILN_ABI_VERSION), int32(std::ssize(plan_.entries)),
                   array(plan_.entries, [&](const Entry& entry) { return describe_entry(entry); }),
                   int64(plan_.weights_size), int64(plan_.state_size), int64(plan_.scratch_size),
                   int64(plan_.thread_scratch_size), summary, runtime("create"), runtime("run"), runtime("reset"),
                   runtime("destroy"), runtime("status_text"), global(describe_program()), runtime("output"),
                   runtime("variant"), runtime("device")});
  }

  llvm::Function* begin_export(const std::string& name, llvm::Type* result, llvm::ArrayRef<llvm::Type*> parameters) {
    auto* function = llvm::Function::Create(llvm::FunctionType::get(result, parameters, false),
                                            GlobalValue::ExternalLinkage, name, module_);
    function->setDoesNotThrow();
    b_.SetInsertPoint(llvm::BasicBlock::Create(b_.getContext(), "", function));
    return function;
  }

  /// Exports the runtime's function with its first arguments already given.
  void export_forwarder(std::string_view name, std::vector<llvm::Value*> arguments) {
    llvm::Function* callee = runtime(name);
    llvm::Function* function = begin_export(fmt::format("{}_{}", any_prefix(), name), callee->getReturnType(),
                                            callee->getFunctionType()->params().drop_front(arguments.size()));
    for (llvm::Argument& argument : function->args()) arguments.push_back(&argument);
    llvm::Value* result = b_.CreateCall(callee, arguments);
    b_.CreateRet(result->getType()->isVoidTy() ? nullptr : result);
  }

  /// run(instance, input..., output...), or run(instance, inputs, outputs) if a port has run-time extents.
  void export_run(size_t index) {
    const Entry& entry = plan_.entries[index];
    for (size_t earlier = 0; earlier < index; ++earlier) {
      require(run_symbol(plan_, earlier) != run_symbol(plan_, index),
              "the signatures {} and {} would have the same name in C; rename one, or compile them apart",
              quote(plan_.entries[earlier].name), quote(entry.name));
    }
    if (!entry.has_static_ports()) {
      const std::vector<llvm::Type*> pointers(3, b_.getPtrTy());
      llvm::Function* run = begin_export(run_symbol(plan_, index), b_.getInt32Ty(), pointers);
      b_.CreateRet(b_.CreateCall(runtime("run"), {run->getArg(0), b_.getInt32(index), run->getArg(1), run->getArg(2)}));
      return;
    }
    const std::vector<llvm::Type*> parameters(1 + entry.inputs.size() + entry.outputs.size(), b_.getPtrTy());
    llvm::Function* function = begin_export(run_symbol(plan_, index), b_.getInt32Ty(), parameters);
    // Scheduling this function's instructions would take time with the square of their number.
    if (constexpr size_t kMostOptimized = 64; parameters.size() > kMostOptimized) {
      function->addFnAttr(llvm::Attribute::OptimizeNone);
      function->addFnAttr(llvm::Attribute::NoInline);
    }
    llvm::Argument* next = function->getArg(0);
    const auto buffers = [&](const std::vector<PlannedPort>& ports) {
      llvm::Type* type = llvm::StructType::get(b_.getPtrTy(), b_.getInt64Ty(), b_.getPtrTy());
      llvm::Value* list = b_.CreateAlloca(type, int32(std::ssize(ports)));
      for (size_t i = 0; i < ports.size(); ++i) {
        const std::array<llvm::Value*, 3> fields = {++next, int64(ports[i].type.byte_size()), null()};
        for (size_t field = 0; field < fields.size(); ++field)
          b_.CreateStore(fields[field], b_.CreateConstGEP2_32(type, list, i, field));
      }
      return list;
    };
    b_.CreateRet(b_.CreateCall(
        runtime("run"), {function->getArg(0), b_.getInt32(index), buffers(entry.inputs), buffers(entry.outputs)}));
  }

  llvm::Module& module_;
  llvm::IRBuilder<> b_;
  std::span<const Plan> plans_;
  const Plan& plan_;  // The first, for what all have in common.
  std::string_view summary_;
  const std::optional<BackendLink>& link_;
  Constants partitions_;  // Of the variant that is being described.
  std::vector<std::string> failure_texts_;
  std::map<std::string, int32_t> failure_details_;
};

}  // namespace

std::string run_symbol(const Plan& plan, size_t entry) {
  return any_prefix() + (entry == 0 ? "_run" : "_run_" + to_identifier(plan.entries[entry].name));
}

std::string compile_descriptor(std::span<const Plan> plans, const std::string& summary,
                               const std::optional<BackendLink>& link) {
  const Plan& plan = plans.front();
  const Machine machine(plan.target.arch);
  llvm::LLVMContext context;
  const std::unique_ptr<llvm::Module> module = load_runtime("executor", plan.target.arch, context);
  DescriptorWriter(*module, plans, summary, link).write();
  machine.prune(*module);
  return machine.emit(*module, llvm::CodeGenFileType::ObjectFile);
}

}  // namespace kiln::codegen
