#include "compiler/nvidia/ptx.h"

namespace tilewright::compiler::nvidia {
namespace {

std::string register_class(Type type) {
  if (type.isF32()) return "f";
  if (type.isInteger(1)) return "b";
  if (type.isInteger(16)) return "h";
  return type.isInteger(32) ? "r" : "l";
}

}  // namespace

Code::Values Ptx::emit(Code& code) const {
  const SmallVector<Type> types =
      initial.empty() ? results : SmallVector<Type>(ValueRange(initial).getTypes());
  SmallVector<std::string> constraints;
  for (const Type type : types) constraints.push_back("=" + register_class(type));
  for (const Value input : inputs) constraints.push_back(register_class(input.getType()));
  for (std::size_t i = 0; i < initial.size(); ++i) constraints.push_back(std::to_string(i));
  if (!pure) constraints.emplace_back("~{memory}");

  SmallVector<Value> operands = inputs;
  operands.append(initial);
  SmallVector<Type> returned = types;
  if (types.size() > 1) returned = {LLVM::LLVMStructType::getLiteral(code.getContext(), types)};
  auto op = LLVM::InlineAsmOp::create(code, returned, operands, text, llvm::join(constraints, ","), !pure,
                                      /*is_align_stack=*/false, LLVM::TailCallKind::None, nullptr, nullptr);
  if (types.size() <= 1) return op->getResults();
  Code::Values values;
  for (int64_t i = 0; i < std::ssize(types); ++i)
    values.push_back(LLVM::ExtractValueOp::create(code, op.getRes(), i));
  return values;
}

std::string operand_list(std::size_t first, std::size_t count) {
  return llvm::join(
      llvm::map_range(llvm::seq(first, first + count), [](std::size_t i) { return "$" + std::to_string(i); }),
      ", ");
}

StringRef matrix_type(Type type, bool operand) {
  if (type.isInteger()) return operand ? "s8" : "s32";
  if (type.isFloat(8)) return isa<Float8E4M3FNType>(type) ? "e4m3" : "e5m2";
  if (type.isF32()) return operand ? "tf32" : "f32";
  return type.isF16() ? "f16" : "bf16";
}

}  // namespace tilewright::compiler::nvidia
