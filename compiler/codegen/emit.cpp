#include "compiler/codegen/emit.h"

#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/DiagnosticPrinter.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Intrinsics.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Pass.h>
#include <llvm/PassInfo.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>

#include <mutex>
#include <set>

#include "compiler/nvidia/isa_version.h"
#include "compiler/nvidia/narrow_stores.h"

namespace tilewright::compiler::codegen {
namespace {

void initialise_targets() {
  static std::once_flag once;
  std::call_once(once, [] {
    llvm::InitializeAllTargetInfos();
    llvm::InitializeAllTargets();
    llvm::InitializeAllTargetMCs();
    llvm::InitializeAllAsmPrinters();
    llvm::InitializeAllAsmParsers();
  });
}

/// What MLIR's inline assembly cannot say: that it is pure, or else that a warp must reach it together.
void describe_inline_assembly(llvm::Function& function) {
  function.setConvergent();
  for (llvm::Instruction& instruction : llvm::instructions(function)) {
    auto* call = dyn_cast<llvm::CallInst>(&instruction);
    if (call == nullptr || !call->isInlineAsm()) continue;
    call->setDoesNotThrow();
    if (cast<llvm::InlineAsm>(call->getCalledOperand())->hasSideEffects()) {
      call->setConvergent();
    } else {
      call->setDoesNotAccessMemory();
      call->addFnAttr(llvm::Attribute::WillReturn);
    }
  }
}

/// Where one side of a minimum or maximum is NaN, the language gives the other. Arm's instructions do so only
/// for a quiet NaN, and memory may hold signalling ones. These intrinsics make their operands quiet first.
void pass_over_signalling_nans(llvm::Module& module) {
  namespace intrinsic = llvm::Intrinsic;
  for (llvm::Function& declared : module) {
    const intrinsic::ID id = declared.getIntrinsicID();
    if (id != intrinsic::minnum && id != intrinsic::maxnum) continue;
    declared.replaceAllUsesWith(intrinsic::getOrInsertDeclaration(
        &module, id == intrinsic::minnum ? intrinsic::minimumnum : intrinsic::maximumnum,
        declared.getReturnType()));
  }
}

/// NVIDIA's assembler optimises again, so these give nearly the machine code that -O2 does, in half the time.
constexpr llvm::StringLiteral passes_for_ptx =
    "function(sroa,early-cse,simplifycfg,instcombine<no-verify-fixpoint>,"
    "jump-threading,correlated-propagation,reassociate,"
    "loop-mssa(licm<no-allowspeculation>,loop-rotate,licm),simplifycfg,instcombine<no-verify-fixpoint>,"
    "loop(indvars,loop-deletion),gvn,sccp,bdce,instcombine<no-verify-fixpoint>,"
    "correlated-propagation,loop-mssa(licm),adce,simplifycfg<hoist-common-insts;sink-common-insts>,"
    "instsimplify,div-rem-pairs,sink)";

/// Past so many blocks in a function, LLVM's loop passes take time that grows with their square.
constexpr std::size_t most_blocks = 1500;
constexpr llvm::StringLiteral passes_for_long_kernels =
    "function(sroa,early-cse,simplifycfg,instsimplify,adce)";

bool has_many_blocks(const llvm::Module& module) {
  return llvm::any_of(module, [](const llvm::Function& function) { return function.size() > most_blocks; });
}

/// Leaves out the kinds of strength reduction whose time would grow with the square of this module's size.
class CodeGenerator final : public llvm::legacy::PassManager {
 public:
  explicit CodeGenerator(const llvm::Module& module) {
    constexpr std::ptrdiff_t most_addresses = 256;
    if (has_many_blocks(module)) left_out_ = {"loop-reduce", "slsr"};
    for (const llvm::Function& function : module) {
      for (const llvm::BasicBlock& block : function) {
        if (llvm::count_if(block, llvm::IsaPred<llvm::GetElementPtrInst>) > most_addresses)
          left_out_.insert("slsr");
      }
    }
  }

  void add(llvm::Pass* pass) override {
    std::unique_ptr<llvm::Pass> owned(pass);
    const llvm::PassInfo* info = llvm::Pass::lookupPassInfo(pass->getPassID());
    if (info == nullptr || !left_out_.contains(info->getPassArgument())) PassManager::add(owned.release());
  }

 private:
  std::set<StringRef> left_out_;
};

void optimise(llvm::Module& module, llvm::TargetMachine& machine) {
  // The code arrives vectorised and unrolled as the kernel asked; more of either only costs compile time.
  llvm::PipelineTuningOptions tuning;
  tuning.LoopUnrolling = false;
  tuning.LoopInterleaving = false;
  tuning.LoopVectorization = false;
  tuning.SLPVectorization = false;
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager components;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine, tuning);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(components);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, components, modules);
  llvm::ModulePassManager passes;
  if (has_many_blocks(module)) {
    llvm::cantFail(builder.parsePassPipeline(passes, passes_for_long_kernels));
  } else if (machine.getTargetTriple().isNVPTX()) {
    llvm::cantFail(builder.parsePassPipeline(passes, passes_for_ptx));
  } else {
    passes = builder.buildPerModuleDefaultPipeline(llvm::OptimizationLevel::O2);
  }
  passes.run(module, modules);
}

/// Without a handler, LLVM would print an error and exit.
void collect_error(const llvm::DiagnosticInfo* diagnostic, void* errors) {
  if (diagnostic->getSeverity() != llvm::DS_Error) return;
  llvm::raw_string_ostream stream(*static_cast<std::string*>(errors));
  llvm::DiagnosticPrinterRawOStream printer(stream);
  diagnostic->print(printer);
}

}  // namespace

llvm::Expected<std::string> emit(llvm::Module& module, const Target& target, Stage stage) {
  initialise_targets();
  const llvm::Triple triple(target.triple);
  std::string errors;
  const llvm::Target* back_end = llvm::TargetRegistry::lookupTarget(triple, errors);
  if (back_end == nullptr) return llvm::createStringError(errors);
  const std::string features =
      triple.isNVPTX() ? nvidia::features_for(module, target) : target.features.str();
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Fast;
  options.MCOptions.AsmVerbose = triple.isAMDGPU();  // Its comments give the registers and the occupancy.
  const StringRef processor = triple.isAArch64() ? "generic" : target.name;  // Armv8.0, which has no name.
  const std::unique_ptr<llvm::TargetMachine> machine(
      back_end->createTargetMachine(triple, processor, features, options, llvm::Reloc::PIC_));
  module.setTargetTriple(triple);
  module.setDataLayout(machine->createDataLayout());
  // LLVM's own choice, version 6, needs ROCm 6.3.
  if (triple.isAMDGPU()) module.addModuleFlag(llvm::Module::Error, "amdhsa_code_object_version", 500);
  module.getContext().setDiagnosticHandlerCallBack(collect_error, &errors);
  for (llvm::Function& function : module) {
    if (target.gpu != nullptr && !function.isDeclaration()) describe_inline_assembly(function);
  }
  if (triple.isAArch64()) pass_over_signalling_nans(module);
  optimise(module, *machine);
  if (triple.isNVPTX()) llvm::for_each(module, nvidia::shield_narrowed_floats);

  llvm::SmallString<0> output;
  llvm::raw_svector_ostream stream(output);
  const bool as_object = stage == Stage::loadable && !triple.isNVPTX();
  if (stage == Stage::llvm) {
    module.print(stream, nullptr);
  } else {
    CodeGenerator passes(module);
    if (machine->addPassesToEmitFile(
            passes, stream, nullptr,
            as_object ? llvm::CodeGenFileType::ObjectFile : llvm::CodeGenFileType::AssemblyFile)) {
      return llvm::createStringError("LLVM cannot emit code for " + target.name);
    }
    passes.run(module);
  }
  if (!errors.empty()) return llvm::createStringError(errors);
  if (as_object) return link_shared_object(output);
  return output.str().str();
}

}  // namespace tilewright::compiler::codegen
