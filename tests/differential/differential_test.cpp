// Random programs must leave the same memory on a GPU target as on the CPU. docs/testing.md has the
// variables.
#include <fmt/format.h>

#include <catch2/catch.hpp>
#include <filesystem>
#include <fstream>
#include <iostream>

#include "tests/differential/program.h"
#include "tests/differential/watchdog.h"
#include "tests/support/device.h"

using namespace tilewright;
using namespace tilewright::testing;
using namespace tilewright::testing::differential;
using namespace std::chrono_literals;

namespace {

std::string variable(const char* name, const std::string& otherwise) {
  const char* text = std::getenv(name);
  return text == nullptr || *text == '\0' ? otherwise : text;
}

std::vector<std::uint64_t> chosen_seeds(int usual_count) {
  const std::uint64_t first = std::stoull(variable("TILEWRIGHT_TEST_FIRST_SEED", "0"));
  const std::uint64_t count = std::stoull(variable("TILEWRIGHT_TEST_PROGRAMS", std::to_string(usual_count)));
  const std::string shard = variable("TILEWRIGHT_TEST_SHARD", "0/1");
  const std::size_t slash = shard.find('/');
  const std::uint64_t index = std::stoull(shard);
  const std::uint64_t shards = slash == std::string::npos ? 0 : std::stoull(shard.substr(slash + 1));
  if (index >= shards) FAIL("TILEWRIGHT_TEST_SHARD is " << shard << "; it must be i/n with i below n");
  std::vector<std::uint64_t> seeds;
  for (std::uint64_t seed = first; seed < first + count; ++seed) {
    if (seed % shards == index) seeds.push_back(seed);
  }
  return seeds;
}

/// Stage by stage, so that the earlier ones are there if a later one fails.
void dump(const Program& program, std::uint64_t seed, const std::string& target) {
  const std::filesystem::path folder = variable("TILEWRIGHT_TEST_DUMP", "");
  if (folder.empty()) return;
  std::filesystem::create_directories(folder);
  std::ofstream(folder / fmt::format("{}.arguments.txt", seed)) << program.describe();
  for (const auto& [stage, suffix] : {std::pair{Stage::tile, "tile.mlir"},
                                      {Stage::gpu, "gpu.mlir"},
                                      {Stage::llvm, "ll"},
                                      {Stage::assembly, target.starts_with("sm_") ? "ptx" : "s"}}) {
    std::ofstream(folder / fmt::format("{}.{}.{}", seed, target, suffix))
        << program.call().compile(target, stage).output;
  }
}

class Comparison {
 public:
  Comparison(const std::vector<Device>& devices, std::chrono::seconds patience) : patience_(patience) {
    for (const Device device : devices) streams_.emplace_back(device);
  }

  void run(const std::vector<std::uint64_t>& seeds) {
    for (const std::uint64_t seed : seeds) {
      // If this process dies, tools/test-differential starts another after the last seed that it named.
      if (is_shard_) std::cout << "starting seed " << seed << '\n' << std::flush;
      compare(seed);
    }
    std::cout << fmt::format("finished {} programs: {} runs agreed, {} failed, {} did not fit the target\n",
                             seeds.size(), agreed_, failed_, skipped_);
    CHECK(skipped_ <= 1 + (agreed_ / 25));
  }

 private:
  void compare(std::uint64_t seed) {
    INFO(
        fmt::format("To run it alone and keep its IR, set\nTILEWRIGHT_TEST_FIRST_SEED={} "
                    "TILEWRIGHT_TEST_PROGRAMS=1 TILEWRIGHT_TEST_DUMP=ir",
                    seed));
    const Watchdog watchdog(300s, fmt::format("seed {} hangs in the compiler or on the CPU", seed));
    std::optional<Program> program;
    Memory expected;
    if (!attempt(fmt::format("seed {} on the CPU", seed), [&] {
          expected = program.emplace(seed).run(cpu_);
          return std::string();
        })) {
      return;
    }
    for (const Stream& stream : streams_) {
      const std::string& target = stream.device().properties().target;
      const std::string name = fmt::format("seed {} on {}", seed, target);
      const bool agreed = attempt(name, [&] {
        dump(*program, seed, target);
        const Call call = program->call();
        call.prepare(stream.device());
        // The AMD simulator stops short of LLVM's code generator. The targets take turns to go through it.
        if (target.starts_with("gfx") && &stream == &streams_[seed % streams_.size()])
          call.compile(target, Stage::binary);
        const Watchdog on_device(patience_, name + " hangs");
        return program->difference(program->run(stream), expected);
      });
      if (!agreed) continue;
      ++agreed_;
      if (is_shard_) std::cout << "agreed on " << target << '\n' << std::flush;
    }
  }

  /// `find_fault` returns what is wrong, if anything is.
  bool attempt(const std::string& name, const std::function<std::string()>& find_fault) {
    std::string fault;
    try {
      fault = find_fault();
    } catch (const ResourceError& error) {
      std::cout << name << " is skipped: " << error.what() << '\n';
      ++skipped_;
      return false;
    } catch (const SystemError& error) {
      // After a fault a real GPU refuses all further work from this process.
      if (is_real_gpu(streams_.front().device())) FAIL(name << ": " << error.what());
      fault = error.what();
    } catch (const Error& error) {
      fault = error.what();
    }
    if (fault.empty()) return true;
    ++failed_;
    FAIL_CHECK(name << ": " << fault);
    return false;
  }

  std::chrono::seconds patience_;
  bool is_shard_ = !variable("TILEWRIGHT_TEST_SHARD", "").empty();
  Stream cpu_{Device::cpu()};
  std::vector<Stream> streams_;
  int agreed_ = 0;
  int failed_ = 0;
  int skipped_ = 0;
};

}  // namespace

TEST_CASE("random programs agree between the CPU and the simulator", "[differential]") {
  Comparison({simulated_device("sm_90a"), simulated_device("sm_80")}, 300s).run(chosen_seeds(150));
}

TEST_CASE("random programs agree between the CPU and simulated Blackwell", "[differential]") {
  Comparison({simulated_device("sm_100"), simulated_device("sm_120")}, 300s).run(chosen_seeds(30));
}

TEST_CASE("random programs agree between the CPU and the AMD simulator", "[differential][amd]") {
  Comparison({simulated_device("gfx942"), simulated_device("gfx950"), simulated_device("gfx90a")}, 300s)
      .run(chosen_seeds(60));
}

TEST_CASE("random programs agree between the CPU and the GPU", "[differential][gpu]") {
  // A GPU runs code for its own target, and an NVIDIA one through the driver's JIT for those before it.
  const std::string& own = device().properties().target;
  std::vector<Device> devices = {device()};
  const char* wanted = std::getenv("TILEWRIGHT_TEST_OLDER_TARGETS");
  for (const int older : {80, 89, 90}) {
    if (wanted != nullptr && std::string_view(wanted).find(std::to_string(older)) == std::string_view::npos)
      continue;
    if (own.starts_with("sm_") && older <= std::stoi(own.substr(3)) && own != fmt::format("sm_{}", older))
      devices.push_back(gpu_with_target(fmt::format("sm_{}", older)));
  }
  Comparison(devices, 8s).run(chosen_seeds(4));
}

TEST_CASE("the comparison of memory sees a wrong element and a touched guard") {
  const Program program(0);
  const Memory expected = program.run(Stream(Device::cpu()));
  CHECK(program.difference(expected, expected).empty());
  const auto with_byte_changed = [&](std::size_t offset) {
    Memory changed = expected;
    changed[offset] ^= std::byte{1};
    return program.difference(changed, expected);
  };
  CHECK_THAT(with_byte_changed(260), Catch::StartsWith("array 0: 1 of 32 elements differ; (1) is"));
  CHECK(with_byte_changed(255) == "a guard byte was overwritten, -1 bytes from the start of array 0");
}
