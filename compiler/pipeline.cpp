// Every pass, in the order in which it runs.
#include "compiler/pipeline.h"

#include <mlir/Conversion/ArithToLLVM/ArithToLLVM.h>
#include <mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h>
#include <mlir/Conversion/MathToLLVM/MathToLLVM.h>
#include <mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h>
#include <mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h>
#include <mlir/Conversion/UBToLLVM/UBToLLVM.h>
#include <mlir/Conversion/VectorToLLVM/ConvertVectorToLLVMPass.h>
#include <mlir/Dialect/ControlFlow/IR/ControlFlow.h>
#include <mlir/IR/Verifier.h>
#include <mlir/Pass/Pass.h>
#include <mlir/Rewrite/PatternApplicator.h>
#include <mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h>
#include <mlir/Transforms/Passes.h>

#include <array>

#include "compiler/cpu/lowering.h"
#include "compiler/gpu/lowering/lowering.h"
#include "compiler/gpu/passes/passes.h"
#include "compiler/scalar/expand_math.h"
#include "compiler/tile/passes.h"

namespace tilewright::compiler {
namespace {

template <LogicalResult (*Transform)(func::FuncOp)>
LogicalResult on_kernels(ModuleOp module) {
  for (func::FuncOp kernel : llvm::make_early_inc_range(module.getOps<func::FuncOp>())) {
    if (kernel.isPublic() && failed(Transform(kernel))) return failure();
  }
  return success();
}

/// MLIR's own pass starts at a block's first branch, and so moves the rest of the block for each one.
LogicalResult lower_control_flow(ModuleOp module) {
  RewritePatternSet patterns(module.getContext());
  populateSCFToControlFlowConversionPatterns(patterns);
  const FrozenRewritePatternSet frozen(std::move(patterns));
  PatternApplicator applicator(frozen);
  applicator.applyDefaultCostModel();
  SmallVector<Operation*> structured;
  module.walk([&](Operation* op) {
    if (isa<scf::ForOp, scf::IfOp, scf::WhileOp>(op)) structured.push_back(op);
  });
  PatternRewriter rewriter(module.getContext());
  for (Operation* op : llvm::reverse(structured)) {
    if (failed(applicator.matchAndRewrite(op, rewriter)))
      return op->emitError("cannot be lowered to branches");
  }
  return success();
}

enum class Machines : std::uint8_t { all, cpu, gpu };

struct Step {
  StringLiteral name;
  StringLiteral description;
  LogicalResult (*run)(ModuleOp);
  Machines machines;
  Stage stage;  ///< The first stage that includes it.
};

constexpr std::array steps = {
    Step{"tile-simplify", "Fold, hoist, and fuse sums and scales into dots", on_kernels<tile::simplify>,
         Machines::all, Stage::tile},
    Step{"gpu-form-clusters", "Share the steps of a loop among the blocks of a cluster",
         on_kernels<gpu::form_clusters>, Machines::gpu, Stage::gpu},
    Step{"gpu-version-loops", "Write a loop out for each way that its weights could lie",
         on_kernels<gpu::version_loops>, Machines::gpu, Stage::gpu},
    Step{"gpu-classify-accesses", "Find how each load and store meets memory",
         on_kernels<gpu::classify_accesses>, Machines::gpu, Stage::gpu},
    Step{"gpu-stage-operands", "Put the operands of dots in shared memory", on_kernels<gpu::stage_operands>,
         Machines::gpu, Stage::gpu},
    Step{"gpu-prefetch", "Software-pipeline loads through the registers of the computing warps",
         on_kernels<gpu::prefetch_to_registers>, Machines::gpu, Stage::gpu},
    Step{"gpu-batch-small-loads", "Load the scales of several steps at once",
         on_kernels<gpu::batch_small_loads>, Machines::gpu, Stage::gpu},
    Step{"gpu-build-rings", "Software-pipeline loads, with warp specialisation", on_kernels<gpu::build_rings>,
         Machines::gpu, Stage::gpu},
    Step{"gpu-prefetch-scalars", "Load a step ahead the scalars that no ring brings",
         on_kernels<gpu::prefetch_scalars>, Machines::gpu, Stage::gpu},
    Step{"gpu-assign-layouts", "Decide which thread holds which element", on_kernels<gpu::assign_layouts>,
         Machines::gpu, Stage::gpu},
    Step{"gpu-choose-owners", "Decide which block finishes each warp's sums", on_kernels<gpu::choose_owners>,
         Machines::gpu, Stage::gpu},
    Step{"gpu-defer-lane-sums", "Add a running sum across lanes only after its loop",
         on_kernels<gpu::defer_lane_sums>, Machines::gpu, Stage::gpu},
    Step{"gpu-skew-dots", "Run the second of two chained dots under the next step's work",
         on_kernels<gpu::skew_dots>, Machines::gpu, Stage::gpu},
    Step{"gpu-take-turns", "Put one warp group's unpacking under the other's dot",
         on_kernels<gpu::take_turns>, Machines::gpu, Stage::gpu},
    Step{"gpu-stage-stores", "Send poorly coalesced stores through shared memory",
         on_kernels<gpu::stage_stores>, Machines::gpu, Stage::gpu},
    Step{"gpu-allocate-shared-memory", "Place buffers and rings", on_kernels<gpu::allocate_shared_memory>,
         Machines::gpu, Stage::gpu},
    Step{"gpu-insert-barriers", "Order the accesses that could race", on_kernels<gpu::insert_barriers>,
         Machines::gpu, Stage::gpu},
    Step{"tile-unroll", "Unroll the loops that ask for it", on_kernels<tile::unroll_loops>, Machines::all,
         Stage::llvm},
    Step{"gpu-queue-dots", "Start each dot of a run before the last has ended", on_kernels<gpu::queue_dots>,
         Machines::gpu, Stage::llvm},
    Step{"gpu-lower", "Lower tiles to the code of one thread", on_kernels<gpu::lower_to_threads>,
         Machines::gpu, Stage::llvm},
    Step{"cpu-lower", "Lower tiles to loops over vectors", on_kernels<cpu::lower_to_vectors>, Machines::cpu,
         Stage::llvm},
    Step{"expand-math", "Replace maths functions by arithmetic", expand_math, Machines::all, Stage::llvm},
    Step{"lower-control-flow", "Replace loops and branches by jumps", lower_control_flow, Machines::all,
         Stage::llvm},
};

class StepPass : public PassWrapper<StepPass, OperationPass<ModuleOp>> {
 public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(StepPass)

  explicit StepPass(const Step& step) : step_(step) {}
  StringRef getName() const override { return step_.name; }
  StringRef getArgument() const override { return step_.name; }
  StringRef getDescription() const override { return step_.description; }
  void getDependentDialects(DialectRegistry& registry) const override { register_dialects(registry); }
  void runOnOperation() override {
    const Target* target = target_of(getOperation());
    const Machines machine = target != nullptr && target->gpu != nullptr ? Machines::gpu : Machines::cpu;
    if (step_.machines != Machines::all && (target == nullptr || machine != step_.machines)) {
      emitError(getOperation().getLoc()) << step_.name << " needs a module whose " << target_attribute
                                         << " names a " << (step_.machines == Machines::gpu ? "GPU" : "CPU");
      signalPassFailure();
    } else if (failed(step_.run(getOperation())) || failed(verify(getOperation()))) {
      signalPassFailure();
    }
  }

 private:
  const Step& step_;
};

void add_lowering_to_llvm(OpPassManager& passes, bool for_gpu) {
  passes.addPass(createSymbolDCEPass());  // The combiners have been written out where they were used.
  if (!for_gpu) passes.addPass(createConvertVectorToLLVMPass());
  passes.addPass(createConvertMathToLLVMPass());
  passes.addPass(createArithToLLVMConversionPass());
  passes.addPass(createConvertControlFlowToLLVMPass());
  passes.addPass(createUBToLLVMConversionPass());
  passes.addPass(createReconcileUnrealizedCastsPass());
}

}  // namespace

void register_dialects(DialectRegistry& registry) {
  registry.insert<tile::TileDialect, gpu::TileGpuDialect, arith::ArithDialect, cf::ControlFlowDialect,
                  func::FuncDialect, LLVM::LLVMDialect, math::MathDialect, scf::SCFDialect, ub::UBDialect,
                  vector::VectorDialect>();
  registerBuiltinDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
  registerNVVMDialectTranslation(registry);
}

void build_pipeline(OpPassManager& passes, bool for_gpu, Stage stage) {
  for (const Step& step : steps) {
    if (step.stage <= stage && step.machines != (for_gpu ? Machines::cpu : Machines::gpu)) {
      passes.addPass(std::make_unique<StepPass>(step));
    }
  }
  if (stage >= Stage::llvm) add_lowering_to_llvm(passes, for_gpu);
}

void register_passes() {
  for (const Step& step : steps) registerPass([&step] { return std::make_unique<StepPass>(step); });
  registerCanonicalizerPass();
  registerCSEPass();
  const auto pipeline = [](StringRef name, StringRef description, bool for_gpu, Stage stage) {
    const PassPipelineRegistration<> registration(
        name, description, [=](OpPassManager& passes) { build_pipeline(passes, for_gpu, stage); });
  };
  pipeline("tile-to-gpu", "From a trace to the tile_gpu dialect", true, Stage::gpu);
  pipeline("tile-to-gpu-llvm", "From a trace to the LLVM dialect, for a GPU", true, Stage::llvm);
  pipeline("tile-to-cpu-llvm", "From a trace to the LLVM dialect, for the CPU", false, Stage::llvm);
}

}  // namespace tilewright::compiler
