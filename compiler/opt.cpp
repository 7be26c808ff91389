#include <mlir/Tools/mlir-opt/MlirOptMain.h>

#include "compiler/pipeline.h"

int tilewright_opt_main(int argc, char** argv) {
  mlir::DialectRegistry registry;
  tilewright::compiler::register_dialects(registry);
  tilewright::compiler::register_passes();
  return mlir::asMainReturnCode(
      mlir::MlirOptMain(argc, argv, "Runs Tilewright's passes on MLIR text\n", registry));
}
