#include <lld/Common/Driver.h>
#include <llvm/ADT/ScopeExit.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/MemoryBuffer.h>

#include <mutex>
#include <tuple>

#include "compiler/codegen/emit.h"

LLD_HAS_DRIVER(elf)

namespace tilewright::compiler::codegen {

llvm::Expected<std::string> link_shared_object(StringRef object) {
  // LLD works only on files.
  SmallString<128> folder;
  if (const std::error_code error = llvm::sys::fs::createUniqueDirectory("tilewright", folder)) {
    return llvm::createStringError(
        "cannot make a temporary folder to link in (set TMPDIR to a writable one): " + error.message());
  }
  const llvm::scope_exit clean_up([&] { std::ignore = llvm::sys::fs::remove_directories(folder); });
  const std::string input = (folder + "/kernel.o").str();
  const std::string output = (folder + "/kernel.so").str();
  std::error_code error;
  llvm::raw_fd_ostream file(input, error);
  if (!error) {
    file << object;
    file.close();
    error = file.error();
    file.clear_error();
  }
  if (error) return llvm::createFileError(input, error);

  std::string messages;
  llvm::raw_string_ostream stream(messages);
  static std::mutex one_link_at_a_time;  // LLD has global state.
  const std::scoped_lock lock(one_link_at_a_time);
  const lld::Result result =
      lld::lldMain({"ld.lld", "-shared", "--threads=1", input.c_str(), "-o", output.c_str()}, stream, stream,
                   {{lld::Gnu, &lld::elf::link}});
  if (result.retCode != 0) return llvm::createStringError("linking failed: " + messages);
  const auto linked = llvm::MemoryBuffer::getFile(output);
  if (!linked) return llvm::createFileError(output, linked.getError());
  return (*linked)->getBuffer().str();
}

}  // namespace tilewright::compiler::codegen
