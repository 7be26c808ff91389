// The library's entry point: text in, code or a message out.
#include <llvm/IR/LLVMContext.h>
#include <llvm/IR/Module.h>
#include <mlir/Dialect/LLVMIR/Transforms/Passes.h>
#include <mlir/Parser/Parser.h>
#include <mlir/Target/LLVMIR/Export.h>
#include <pthread.h>

#include "compiler/codegen/emit.h"
#include "compiler/gpu/ir/dialect.h"
#include "compiler/pipeline.h"
#include "compiler/report.h"
#include "compiler/tile/dialect.h"

namespace tilewright::compiler {
namespace {

std::string with_source_line(const Diagnostic& diagnostic) {
  const auto line = diagnostic.getLocation()->findInstanceOf<FileLineColLoc>();
  if (!line) return diagnostic.str();
  return llvm::formatv("{0}:{1}: {2}", line.getFilename().getValue(), line.getLine(), diagnostic.str());
}

Status fail(Result& result, Status status, std::string message) {
  result.error = std::move(message);
  return status;
}

/// Passes recurse along chains of operations, which may be as long as a trace. The host's stack could be
/// small.
void run_with_large_stack(function_ref<void()> work) {
  constexpr std::size_t stack_bytes = std::size_t{1} << 30;  // Address space only, until it is touched.
  const auto start = [](void* argument) -> void* {
    (*static_cast<function_ref<void()>*>(argument))();
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_bytes);
  pthread_t thread;
  if (pthread_create(&thread, &attributes, start, &work) == 0) {
    pthread_join(thread, nullptr);
  } else {
    work();
  }
  pthread_attr_destroy(&attributes);
}

Status compile(const Request& request, Result& result, bool is_frugal = false) {
  const Target* target = find_target(request.target);
  if (target == nullptr) {
    const auto names = llvm::map_range(all_targets(), [](const Target& known) { return known.name; });
    return fail(
        result, Status::invalid,
        "cannot compile for the target '" + request.target + "'; the targets are " + llvm::join(names, ", "));
  }
  if (request.stage == Stage::gpu && target->gpu == nullptr) {
    return fail(result, Status::invalid, "the CPU has no 'gpu' stage; name a GPU target, such as sm_90a");
  }

  DialectRegistry registry;
  register_dialects(registry);
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  context.loadAllAvailableDialects();
  context.printOpOnDiagnostic(false);
  const ScopedDiagnosticHandler handler(&context, [&](Diagnostic& diagnostic) {
    std::string text = with_source_line(diagnostic);
    if (diagnostic.getSeverity() == DiagnosticSeverity::Error) {
      if (result.error.empty()) result.error = std::move(text);
    } else if (!llvm::is_contained(result.remarks, text)) {
      result.remarks.push_back(std::move(text));
    }
  });

  OwningOpRef<ModuleOp> module = parseSourceString<ModuleOp>(request.ir, &context);
  if (!module) return Status::internal;
  (*module)->setAttr(target_attribute, StringAttr::get(&context, target->name));
  if (is_frugal) (*module)->setAttr(gpu::frugal_attribute, UnitAttr::get(&context));
  PassManager passes(&context);
  passes.enableVerifier(false);  // Our own passes verify what they leave. For MLIR's it costs too much.
  build_pipeline(passes, target->gpu != nullptr, request.stage);
  const auto wants_lines = [](func::FuncOp kernel) { return kernel->hasAttr(tile::line_info_attribute); };
  if (request.stage >= Stage::llvm && llvm::any_of(module->getOps<func::FuncOp>(), wants_lines)) {
    // Anything more than directives would mark PTX as a debug build, which is not optimised.
    passes.addPass(LLVM::createDIScopeForLLVMFuncOpPass({target->gpu != nullptr
                                                             ? LLVM::DIEmissionKind::DebugDirectivesOnly
                                                             : LLVM::DIEmissionKind::LineTablesOnly}));
  }
  if (failed(passes.run(*module))) {
    // Only once all is placed is it known whether the rings left room for the rest.
    if (failure_status(*module) != Status::too_large || !(*module)->hasAttr(gpu::generous_attribute))
      return failure_status(*module);
    result = {};
    return compile(request, result, /*is_frugal=*/true);
  }
  result.launch = recorded_launch(*module);
  if (request.stage < Stage::llvm) {
    llvm::raw_string_ostream stream(result.output);
    module->print(stream);
    return Status::ok;
  }

  llvm::LLVMContext llvm_context;
  const std::unique_ptr<llvm::Module> translated =
      translateModuleToLLVMIR(*module, llvm_context, "tilewright");
  if (!translated) return Status::internal;
  llvm::Expected<std::string> output = codegen::emit(*translated, *target, request.stage);
  if (!output) return fail(result, Status::internal, llvm::toString(output.takeError()));
  result.output = std::move(*output);
  return Status::ok;
}

}  // namespace
}  // namespace tilewright::compiler

const char* tilewright_compiler_identity() { return tilewright::compiler::identity(); }

void tilewright_compile(const tilewright::compiler::Request* request, tilewright::compiler::Result* result) {
  tilewright::compiler::run_with_large_stack(
      [&] { result->status = tilewright::compiler::compile(*request, *result); });
}
