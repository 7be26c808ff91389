// Whole-file reading and writing. Failures are `SystemError`s that name the path.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace tilewright::detail {

/// Throws `InputError` if the file is missing, is a directory, or is longer than `size_limit` bytes.
std::string read_file(const std::filesystem::path& path, std::size_t size_limit);

enum class Durability : std::uint8_t {
  synced,    ///< The content is on the disk before it gets its name.
  buffered,  ///< Faster, but a power cut can damage the file. For content with a checksum.
};

/// Readers see the old content or the new, never a part. The directory must exist.
void write_file_atomically(const std::filesystem::path& path, std::string_view content,
                           Durability durability = Durability::synced);

/// Where a chain of symbolic links ends, whether or not anything is there. Any other path is its own target.
std::filesystem::path link_target(std::filesystem::path path);

/// As `write_file_atomically`, for a file that people manage: a link is followed, and permissions are kept.
/// A device or a pipe is written to.
void save_file(const std::filesystem::path& path, std::string_view content);

/// Whether it is named as the file that `write_file_atomically` renames, which a killed process can leave.
bool is_temporary_file(const std::filesystem::path& path);

/// In no order. A failure ends the list, and is put in `error` if that is given.
std::vector<std::filesystem::path> list_directory(const std::filesystem::path& directory,
                                                  std::error_code* error = nullptr);

/// Where libtilewright.so is: the `lib` folder of the build or installation.
std::filesystem::path library_directory();

/// The text for an `errno` value.
std::string describe_errno(int number);

/// An open file descriptor, closed on destruction.
class File {
 public:
  /// `name` is for messages.
  File(int descriptor, std::string name) : descriptor_(descriptor), name_(std::move(name)) {}
  /// A file with no name on any disk.
  static File in_memory(const std::string& name, std::string_view content = {});
  File(File&& other) noexcept;
  File& operator=(File&&) = delete;
  ~File();

  int descriptor() const { return descriptor_; }
  void write(std::string_view content) const;
  /// From the current position to the end.
  std::string read(std::size_t size_limit) const;
  void rewind() const;

 private:
  int descriptor_;
  std::string name_;
};

}  // namespace tilewright::detail
