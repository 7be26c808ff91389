// Devices, streams, launches and graphs, on whichever device is under test.
#include <catch2/catch.hpp>
#include <future>
#include <numeric>

#include "tests/runtime/stand_in_compiler.h"
#include "tests/support/device.h"
#include "tests/support/environment.h"
#include "tilewright/error.h"

namespace tilewright::testing {
namespace {

using Catch::Contains;

std::vector<double> counting_from(double first, std::size_t count) {
  std::vector<double> values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

TEST_CASE("devices are named as on the command line", "[device]") {
  CHECK(Device::parse("cpu") == Device::cpu());
  CHECK(Device::parse(device().id()) == device());
  CHECK(Device::all().back() == Device::cpu());
  CHECK_THAT(Device::all(), Catch::VectorContains(Device::parse("auto")));
  for (const char* text :
       {"", "gpu", "cuda:", "cuda:x", "cuda:0x", "cuda:-1", "cuda:99999999999", "hip:", "hip:-1", "hipp"}) {
    CHECK_THROWS_AS(Device::parse(text), InputError);
  }
  CHECK_THROWS_WITH(Device::cuda(999), Contains("cuda:999"));

  const DeviceProperties& cpu = Device::cpu().properties();
#ifdef __aarch64__
  CHECK(cpu.target == "aarch64");
#else
  CHECK(cpu.target.starts_with("x86-64-v"));
#endif
  CHECK_FALSE(cpu.name.empty());
  CHECK(cpu.processors >= 1);
  CHECK(cpu.memory_bytes > 0);
}

TEST_CASE("every program of a three-axis grid runs once", "[launch][memcheck]") {
  const Stream stream(device());
  const Tensor out = zeros(stream, 37 * 11 * 5);
  const auto kernel = load_add_index(device());
  const std::array slots{reinterpret_cast<std::uint64_t>(out.data()), static_cast<std::uint64_t>(-3)};
  CHECK(stream.time([&] { kernel->launch(stream, {37, 11, 5}, slots); }) > 0);
  CHECK(out.to_values(stream) == counting_from(-3, 37 * 11 * 5));
  CHECK(kernel->programs_for(1) == 1);
  CHECK(kernel->programs_for(std::int64_t{1} << 40) >= kernel->resident_programs());
  CHECK_THROWS_AS(kernel->launch(stream, {1, 0, 1}, slots), InputError);
  CHECK_THROWS_AS(kernel->launch(stream, {1, 1, 1}, {}), InternalError);
}

TEST_CASE("new threads with their own streams share one cold compile", "[launch]") {
  detail::ExecutableCache cache(compile_add_index);
  const auto work = [&](int addend) {
    const Stream stream(device());
    const Tensor out = zeros(stream, 1024);
    auto kernel = cache.get(add_index_trace(), RuntimeAccess::backend(device()), detail::DiskCache({}));
    launch_add_index(*kernel, stream, out, addend);
    return std::pair(kernel, out.to_values(stream));
  };
  std::vector<std::shared_future<decltype(work(0))>> results;
  for (int wave = 0; wave < 2; ++wave) {
    for (int i = 0; i < 8; ++i) results.emplace_back(std::async(std::launch::async, work, (8 * wave) + i));
    for (int i = 8 * wave; i < std::ssize(results); ++i)
      CHECK(results[i].get().second == counting_from(i, 1024));
  }
  CHECK(cache.counters().compiles == 1);
  CHECK(cache.counters().memory_hits == 15);
}

TEST_CASE("a graph records a cold kernel without running it", "[graph]") {
  const Stream stream(device());
  const Tensor out = zeros(stream, 3);
  const Tensor copy = zeros(stream, 3);
  const Graph graph = Graph::capture(stream, [&] {
    launch_add_index(*load_add_index(device()), stream, out, 10);
    copy.copy_from(stream, out);
    out.fill_bytes(stream, std::byte{0});
    launch_add_index(*load_add_index(device()), stream, out, 1);
  });
  CHECK(out.to_values(stream) == std::vector<double>{0, 0, 0});
  graph.replay(stream);
  CHECK(copy.to_values(stream) == std::vector<double>{10, 11, 12});
  const Stream other(device());
  graph.replay(other);
  CHECK(copy.to_values(other) == std::vector<double>{11, 13, 15});
}

TEST_CASE("what cannot be captured is refused and leaves the stream usable", "[graph]") {
  const Stream stream(device());
  const Tensor out = zeros(stream, 1);
  const auto fill_then_read = [&] {
    out.fill_bytes(stream, std::byte{1});
    out.to_values(stream);
  };
  CHECK_THROWS_WITH(Graph::capture(stream, fill_then_read), Contains("Tensor::read cannot be recorded"));
  const Graph graph = Graph::capture(stream, [&] {
    CHECK_THROWS_AS(stream.synchronize(), InputError);
    CHECK_THROWS_AS(Graph::capture(stream, [] {}), InputError);
    launch_add_index(*load_add_index(device()), stream, out, 5);
  });
  graph.replay(stream);
  CHECK(out.to_values(stream) == std::vector<double>{5});
}

TEST_CASE("borrowed streams carry launches", "[launch]") {
  const Stream owned(device());
  for (void* handle : {owned.native_handle(), static_cast<void*>(nullptr)}) {
    const Stream stream = Stream::borrow(device(), handle);
    const Tensor out = zeros(stream, 4);
    const auto kernel = load_add_index(device());
    launch_add_index(*kernel, stream, out, 2);
    CHECK(stream.native_handle() == handle);
    CHECK(out.to_values(stream) == counting_from(2, 4));
  }
  int not_a_stream = 0;
  CHECK_THROWS_AS(Stream::borrow(Device::cpu(), &not_a_stream), InputError);
}

TEST_CASE("each CPU kernel is loaded apart and holds no file open", "[launch]") {
  const auto open_files = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  };
  const auto before = open_files();
  const auto loaded = load_add_index(Device::cpu());
  CHECK(open_files() == before);
  // A name that dlopen had seen would give the first kernel again, and no error.
  const detail::KernelImage junk{.name = "junk", .launch = {.symbol = "add_index"}, .binary = "junk"};
  CHECK_THROWS_WITH(RuntimeAccess::backend(Device::cpu()).load(junk), Contains("junk: cannot load"));
}

TEST_CASE("a GPU runs kernels with no toolkit", "[launch][gpu]") {
  const ScopedVariable no_ptxas("TILEWRIGHT_PTXAS", "");
  const Stream stream(device());
  const Tensor out = zeros(stream, 100);
  const auto kernel = load_add_index(device());
  launch_add_index(*kernel, stream, out, 1);
  CHECK(out.to_values(stream) == counting_from(1, 100));
  CHECK(kernel->report().registers > 0);
}

TEST_CASE("a GPU takes the PTX in place of a cubin that it rejects", "[launch][gpu][nvidia]") {
  const compiler::Request request{.target = device().properties().target};
  compiler::Result result;
  compile_add_index(&request, &result);
  std::shared_ptr<const detail::Executable> kernel;
  const std::string warning = capture_stderr([&] {
    kernel = RuntimeAccess::backend(device()).load({.launch = result.launch,
                                                    .assembler = "a test",
                                                    .assembly = result.output,
                                                    .binary = std::string(4096, 'x')});
  });
  const Stream stream(device());
  const Tensor out = zeros(stream, 4);
  launch_add_index(*kernel, stream, out, 1);
  CHECK(out.to_values(stream) == counting_from(1, 4));
  CHECK_THAT(warning, Contains("rejects cubins from a test"));
}

}  // namespace
}  // namespace tilewright::testing
