#include "runtime/files.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>
#include <utility>

#include "tilewright/error.h"

namespace tilewright::detail {
namespace {

[[noreturn]] void throw_errno(std::string_view action, std::string_view name) {
  const int number = errno;
  const std::string message = fmt::format("cannot {} {}: {}", action, name, describe_errno(number));
  if (action == "read" && (number == ENOENT || number == ENOTDIR || number == EISDIR)) {
    throw InputError(message);
  }
  throw SystemError(message);
}

}  // namespace

std::string describe_errno(int number) { return std::generic_category().message(number); }

File File::in_memory(const std::string& name, std::string_view content) {
  const int descriptor = memfd_create(name.c_str(), MFD_CLOEXEC);
  if (descriptor < 0) throw_errno("create the in-memory file", name);
  File file(descriptor, name);
  file.write(content);
  file.rewind();
  return file;
}

File::File(File&& other) noexcept
    : descriptor_(std::exchange(other.descriptor_, -1)), name_(std::move(other.name_)) {}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

void File::write(std::string_view content) const {
  while (!content.empty()) {
    const ssize_t written = ::write(descriptor_, content.data(), content.size());
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) throw_errno("write", name_);
    content.remove_prefix(written);
  }
}

std::string File::read(std::size_t size_limit) const {
  constexpr std::size_t block = 65536;
  std::string content;
  std::size_t size = 0;
  while (size <= size_limit) {
    content.resize(size + block);
    const ssize_t count = ::read(descriptor_, content.data() + size, block);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) throw_errno("read", name_);
    if (count == 0) {
      content.resize(size);
      return content;
    }
    size += count;
  }
  throw InputError(fmt::format("{} is longer than the limit of {} bytes", name_, size_limit));
}

void File::rewind() const {
  if (lseek(descriptor_, 0, SEEK_SET) < 0) throw_errno("seek in", name_);
}

std::string read_file(const std::filesystem::path& path, std::size_t size_limit) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) throw_errno("read", path.native());
  return File(descriptor, path).read(size_limit);
}

void write_file_atomically(const std::filesystem::path& path, std::string_view content,
                           Durability durability) {
  // Random, because containers that share a directory can have the same process ids.
  std::random_device random;
  const auto temporary = path.parent_path() / fmt::format(".tilewright-{:08x}{:08x}.tmp", random(), random());
  const int descriptor = open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor < 0) throw_errno("write", path.native());
  try {
    {
      const File file(descriptor, path);
      file.write(content);
      if (durability == Durability::synced && fsync(descriptor) != 0) throw_errno("write", path.native());
    }
    if (rename(temporary.c_str(), path.c_str()) != 0) throw_errno("write", path.native());
  } catch (...) {
    unlink(temporary.c_str());
    throw;
  }
}

std::filesystem::path library_directory() {
  static const char anchor = 0;
  Dl_info info{};
  if (dladdr(&anchor, &info) == 0 || info.dli_fname == nullptr) {
    throw SystemError("the dynamic linker cannot say where libtilewright.so is");
  }
  return std::filesystem::weakly_canonical(info.dli_fname).parent_path();
}

}  // namespace tilewright::detail
