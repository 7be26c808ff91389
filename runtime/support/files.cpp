#include "runtime/support/files.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>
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

void write_whole(const File& file, std::string_view content, Durability durability, std::string_view name) {
  file.write(content);
  if (durability == Durability::synced && fsync(file.descriptor()) != 0) throw_errno("write", name);
}

/// Gives the file its temporary name only once it is whole, so that a killed writer leaves no fragment.
/// False if the file system cannot do that.
bool write_unnamed(const std::filesystem::path& temporary, std::string_view content, Durability durability,
                   const std::string& name) {
  const std::filesystem::path folder = temporary.has_parent_path() ? temporary.parent_path() : ".";
  const File file(open(folder.c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666), name);
  if (file.descriptor() < 0) return false;
  write_whole(file, content, durability, name);
  const std::string handle = fmt::format("/proc/self/fd/{}", file.descriptor());
  return linkat(AT_FDCWD, handle.c_str(), AT_FDCWD, temporary.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

void write_named(const std::filesystem::path& temporary, std::string_view content, Durability durability,
                 const std::string& name) {
  const File file(open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666), name);
  if (file.descriptor() < 0) throw_errno("write", name);
  write_whole(file, content, durability, name);
  // A network file system may report a full disk only when a descriptor is closed.
  if (const int copy = fcntl(file.descriptor(), F_DUPFD_CLOEXEC, 0); copy >= 0 && close(copy) != 0) {
    throw_errno("write", name);
  }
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
  struct stat status{};
  const bool is_too_long = fstat(descriptor_, &status) == 0 && S_ISREG(status.st_mode) &&
                           std::cmp_greater(status.st_size - lseek(descriptor_, 0, SEEK_CUR), size_limit);
  while (!is_too_long && size <= size_limit) {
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
  try {
    if (!write_unnamed(temporary, content, durability, path))
      write_named(temporary, content, durability, path);
    if (rename(temporary.c_str(), path.c_str()) != 0) throw_errno("write", path.native());
  } catch (...) {
    unlink(temporary.c_str());
    throw;
  }
}

std::filesystem::path link_target(std::filesystem::path path) {
  constexpr int most_links = 40;  // As in Linux.
  for (int link = 0; link < most_links; ++link) {
    std::error_code not_a_link;
    const std::filesystem::path next = std::filesystem::read_symlink(path, not_a_link);
    if (not_a_link) return path;
    path = path.parent_path() / next;
  }
  throw SystemError(fmt::format("cannot follow {}: {}", path.native(), describe_errno(ELOOP)));
}

void save_file(const std::filesystem::path& path, std::string_view content) {
  struct stat status{};
  const bool exists = stat(path.c_str(), &status) == 0;
  if (exists && !S_ISREG(status.st_mode)) {
    const File file(open(path.c_str(), O_WRONLY | O_CLOEXEC), path);
    if (file.descriptor() < 0) throw_errno("write", path.native());
    return file.write(content);
  }
  const std::filesystem::path target = link_target(path);
  write_file_atomically(target, content);
  if (exists) chmod(target.c_str(), status.st_mode & ALLPERMS);
}

bool is_temporary_file(const std::filesystem::path& path) {
  return path.filename().native().starts_with(".tilewright-") && path.extension() == ".tmp";
}

std::vector<std::filesystem::path> list_directory(const std::filesystem::path& directory,
                                                  std::error_code* error) {
  std::vector<std::filesystem::path> paths;
  std::error_code failure;
  for (std::filesystem::directory_iterator item(directory, failure), end; !failure && item != end;
       item.increment(failure))
    paths.push_back(item->path());
  if (error != nullptr) *error = failure;
  return paths;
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
