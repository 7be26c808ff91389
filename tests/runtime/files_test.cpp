#include "runtime/support/files.h"

#include <catch2/catch.hpp>

#include "tests/support/environment.h"
#include "tilewright/error.h"

namespace tilewright::detail {
namespace {

using Catch::Contains;

TEST_CASE("a file is replaced whole and read up to a limit", "[files]") {
  const testing::TemporaryDirectory folder;
  const auto path = folder.path() / "data";
  const std::string content(200000, '\0');
  write_file_atomically(path, "old");
  write_file_atomically(path, content);
  CHECK(read_file(path, content.size()) == content);
  CHECK_THROWS_WITH(read_file(path, content.size() - 1), Contains(path) && Contains("199999"));
  CHECK_THROWS_AS(read_file(folder.path() / "absent", 1), InputError);
  CHECK_THROWS_AS(read_file(folder.path(), 1), InputError);
}

TEST_CASE("a failed write leaves nothing behind", "[files]") {
  const testing::TemporaryDirectory folder;
  std::filesystem::create_directory(folder.path() / "taken");
  CHECK_THROWS_AS(write_file_atomically(folder.path() / "taken", "text"), SystemError);
  CHECK_THROWS_WITH(write_file_atomically(folder.path() / "absent" / "data", "text"),
                    Contains("absent/data"));
  CHECK(std::distance(std::filesystem::directory_iterator(folder.path()), {}) == 1);
}

}  // namespace
}  // namespace tilewright::detail
