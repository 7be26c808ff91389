// What the HIP back end asks of libamdhip64, checked with a library that stands in for it.
#include <dlfcn.h>

#include <catch2/catch.hpp>
#include <fstream>
#include <list>
#include <thread>

#include "runtime/hip/device.h"
#include "runtime/support/files.h"
#include "runtime/support/process.h"
#include "tests/runtime/stand_in_hip.h"
#include "tests/support/environment.h"
#include "tilewright/error.h"
#include "tilewright/tensor.h"

namespace tilewright::testing {
namespace {

using Catch::Contains;
using Words = std::vector<std::string>;

std::filesystem::path stand_in_path() { return detail::library_directory() / "libtilewright_test_hip.so"; }

void* find_symbol(const char* symbol) {
  static void* const library = dlopen(stand_in_path().c_str(), RTLD_NOW | RTLD_LOCAL);
  return dlsym(library, symbol);
}

/// A machine with two gfx942s.
class Hip {
 public:
  Hip() { state = {.architectures = {"gfx942", "gfx942"}}; }

  Device gpu(int index = 0) {
    return RuntimeAccess::handle(devices_.emplace_back(driver_, index, bus.path()));
  }
  Words calls_since_last_asked() { return std::exchange(state.calls, {}); }

  static std::shared_ptr<const detail::Executable> load(Device device, compiler::LaunchInfo launch = {}) {
    launch.symbol = "probe_symbol";
    launch.threads = 256;
    return RuntimeAccess::backend(device).load(
        {.name = "probe", .target = "gfx942", .launch = launch, .binary = "\177ELF and so on"});
  }

  HipState& state = *reinterpret_cast<decltype(&tilewright_stand_in_hip_state)>(
      find_symbol("tilewright_stand_in_hip_state"))();
  TemporaryDirectory bus;

 private:
  detail::hip::Driver driver_{"the stand-in", find_symbol};
  std::list<detail::hip::HipDevice> devices_;
};

TEST_CASE_METHOD(Hip, "a HIP device reports its properties", "[hip]") {
  const Device device = gpu(1);
  CHECK(device.id() == "hip:1");
  CHECK(device.properties().kind == DeviceKind::hip);
  CHECK(device.properties().name == "Stand-in Instinct");
  CHECK(device.properties().model.empty());
  CHECK(device.properties().target == "gfx942");
  CHECK(device.properties().processors == 304);
  CHECK(device.properties().shared_bytes == 65536);
  CHECK(device.properties().memory_bytes == std::int64_t{192} << 30);
}

TEST_CASE_METHOD(Hip, "an AMD card has the names that SGLang and vLLM give it", "[hip]") {
  const auto [id, model] = GENERATE(table<std::string, std::string>({{"0x74a1", "AMD Instinct MI300X"},
                                                                     {"0x74b9", "AMD Instinct MI325X"},
                                                                     {"0x74a9", "AMD Instinct MI300X HF"},
                                                                     {"0x74a2", "AMD Instinct MI308X"},
                                                                     {"0x75a3", "AMD Instinct MI355X"},
                                                                     {"0x740f", ""}}));
  std::filesystem::create_directory(bus.path() / "ffff:c1:00.0");
  std::ofstream(bus.path() / "ffff:c1:00.0" / "device") << id << '\n';
  state.name = "AMD Radeon Graphics";
  CHECK(gpu(1).properties().name == "AMD Radeon Graphics");
  CHECK(gpu(1).properties().model == model);
  state.name = "";
  CHECK(gpu().properties().name == (model.empty() ? "AMD gfx942" : model));
}

TEST_CASE("the HIP of ROCm 5 is refused", "[hip]") {
  const auto older = [](const char* symbol) {
    return std::string_view(symbol).ends_with("R0600") ? nullptr : find_symbol(symbol);
  };
  CHECK_THROWS_WITH(detail::hip::Driver("libamdhip64.so", older), Contains("install ROCm 6.1 or later"));
}

TEST_CASE_METHOD(Hip, "a HIP launch passes each argument by its slot, on the stream's device", "[hip]") {
  const Stream stream(gpu(1));
  calls_since_last_asked();
  auto kernel = load(stream.device(), {.argument_count = 4, .shared_bytes = 40000});
  state.argument_bytes = {8, 4, 2, 8};
  kernel->launch(stream, {7, 3, 2},
                 std::array<std::uint64_t, 4>{0x7f0012345600, ~std::uint64_t{2}, 0x3c00, 1ULL << 40});
  CHECK(state.symbol == "probe_symbol");
  CHECK(static_cast<const char*>(state.code_object) == std::string("\177ELF and so on"));
  CHECK(kernel->report().registers == 96);
  CHECK(kernel->report().spilled_bytes == 12);
  CHECK(kernel->resident_programs() == 608);
  kernel.reset();
  CHECK(calls_since_last_asked() == Words{"hipModuleLoadData", "hipModuleGetFunction", "hipFuncGetAttribute",
                                          "hipFuncGetAttribute",
                                          "hipModuleOccupancyMaxActiveBlocksPerMultiprocessor",
                                          "hipModuleLaunchKernel", "hipModuleUnload"});
  REQUIRE(state.launches.size() == 1);
  const HipState::Launch& launch = state.launches[0];
  CHECK(launch.device == 1);
  CHECK(launch.stream == stream.native_handle());
  CHECK(launch.grid == std::array{7U, 3U, 2U});
  CHECK(launch.block == std::array{256U, 1U, 1U});
  CHECK(launch.shared_bytes == 40000);
  CHECK(launch.arguments == std::vector<std::uint64_t>{0x7f0012345600, 0xfffffffd, 0x3c00, 1ULL << 40});
  CHECK(state.current_device == 0);
}

TEST_CASE_METHOD(Hip, "HIP memory is written, timed, read and given back", "[hip]") {
  const Device device = gpu();
  calls_since_last_asked();
  {
    const Stream stream(device);
    const Tensor source = Tensor::from_values(stream, i32, {2}, std::vector{5.0, -6.0});
    const Tensor copy(device, i32, {2});
    CHECK(stream.time([&] { copy.copy_from(stream, source); }) == Approx(0.25));
    CHECK(copy.to_values(stream) == std::vector{5.0, -6.0});
  }
  CHECK(calls_since_last_asked() == Words{"hipStreamCreateWithFlags", "hipMalloc", "hipMemcpyHtoDAsync",
                                          "hipStreamSynchronize", "hipMalloc", "hipEventCreateWithFlags",
                                          "hipEventCreateWithFlags", "hipEventRecord", "hipMemcpyDtoDAsync",
                                          "hipEventRecord", "hipEventSynchronize", "hipEventElapsedTime",
                                          "hipEventDestroy", "hipEventDestroy", "hipMemcpyDtoHAsync",
                                          "hipStreamSynchronize", "hipFree", "hipFree", "hipStreamDestroy"});
  CHECK(state.live_handles == 0);
}

TEST_CASE_METHOD(Hip, "a HIP graph may load and allocate as it is captured, and keeps its kernels", "[hip]") {
  const Stream stream(gpu());
  {
    const Graph graph = Graph::capture(stream, [&] {
      const Tensor scratch(stream.device(), f32, {4});
      load(stream.device())->launch(stream, {1, 1, 1}, {});
      CHECK_THROWS_AS(stream.synchronize(), InputError);
      calls_since_last_asked();
    });
    graph.replay(stream);
    CHECK(calls_since_last_asked() == Words{"hipFree", "hipStreamEndCapture", "hipGraphInstantiateWithFlags",
                                            "hipGraphDestroy", "hipGraphLaunch"});
    CHECK(state.live_modules == 1);
  }
  CHECK_THROWS_AS(Graph::capture(stream, [] { throw std::logic_error("the caller's"); }), std::logic_error);
  CHECK_NOTHROW(stream.synchronize());
  CHECK_THROWS_WITH(Graph::capture(Stream::borrow(stream.device(), nullptr), [] {}),
                    Contains("HIP cannot capture"));
  CHECK(state.live_modules == 0);
  CHECK(state.live_handles == 1);
  CHECK(state.capture_mode == 0);
}

TEST_CASE_METHOD(Hip, "a borrowed HIP stream must be on its device, and is not destroyed", "[hip]") {
  ihipStream_t theirs{.device = 1};
  CHECK_THROWS_WITH(Stream::borrow(gpu(0), &theirs), Contains("belongs to hip:1, not hip:0"));
  const Device device = gpu(1);
  load(device)->launch(Stream::borrow(device, &theirs), {1, 1, 1}, {});
  CHECK(state.launches.at(0).stream == &theirs);
  CHECK_THAT(state.calls, !Catch::VectorContains(std::string("hipStreamDestroy")));
  CHECK_THROWS_WITH(load(gpu(0))->launch(Stream(device), {1, 1, 1}, {}), Contains("probe is on hip:0"));
}

TEST_CASE_METHOD(Hip, "a failing HIP call is named, and leaves nothing behind", "[hip]") {
  const auto [function, error, message] = GENERATE(table<std::string, int, std::string>({
      {"hipStreamCreateWithFlags", 1, "creating a stream failed with hipErrorOther (the stand-in's words)"},
      {"hipMalloc", 2, "hip:1: out of memory for 256 more bytes"},
      {"hipModuleLoadData", 209,
       "loading probe, compiled for gfx942, with HIP 6.3 failed with hipErrorNoBinaryForGpu"},
      {"hipModuleGetFunction", 500, "loading probe"},
      {"hipModuleLaunchKernel", 701, "256 threads with 96 registers each"},
      {"hipModuleLaunchKernel", 719, "launching probe failed"},
      {"hipStreamEndCapture", 901, "ending a graph capture failed"},
      {"hipGraphInstantiateWithFlags", 1, "instantiating a graph failed"},
      {"hipEventSynchronize", 700, "waiting for the timed work failed"},
  }));
  const Device device = gpu(1);
  state.failures[function] = error;
  const auto work = [&] {
    const Stream stream(device);
    const Tensor tensor(device, f32, {4});
    const Graph graph = Graph::capture(stream, [&] { load(device)->launch(stream, {1, 1, 1}, {}); });
    stream.time([&] { graph.replay(stream); });
  };
  CHECK_THROWS_WITH(work(), Contains(message));
  CHECK(state.live_handles + state.live_modules + state.captures == 0);
  CHECK(state.last_error == 0);
  CHECK(state.current_device == 0);
}

TEST_CASE_METHOD(Hip, "what HIP cannot launch is refused before it is asked", "[hip]") {
  const Stream stream(gpu());
  CHECK_THROWS_AS(load(stream.device(), {.shared_bytes = 65537}), ResourceError);
  CHECK_THROWS_AS(load(stream.device(), {.argument_count = 129}), ResourceError);
  const auto kernel = load(stream.device());
  CHECK(kernel->programs_for(std::int64_t{1} << 40) == (1 << 24) - 1);
  CHECK_THROWS_WITH(kernel->launch(stream, {1 << 24, 1, 1}, {}), Contains("at most 16777215x65535x65535"));
  CHECK_THROWS_AS(kernel->launch(stream, {1, 65536, 1}, {}), InputError);
  CHECK(state.launches.empty());
}

/// What the command prints on a machine with no NVIDIA GPU.
std::string command(const Words& words) {
  const ScopedVariable hidden("CUDA_VISIBLE_DEVICES", "");
  return detail::run_process(installation_root() / "bin" / "tilewright", words, "").log;
}

std::string check_on(const std::string& device) {
  return command({"check", "group_quant", "--M", "1", "--device", device});
}

TEST_CASE("the command finds AMD GPUs through the HIP library", "[hip][cli]") {
  const ScopedVariable library("TILEWRIGHT_HIP_LIBRARY", stand_in_path());
  const ScopedVariable gpus("STAND_IN_HIP_GPUS", "gfx1100 gfx942");
  CHECK_THAT(command({"devices"}), Contains("hip:0") && Contains("gfx1100") && Contains("hip:1"));
  // The stand-in runs nothing, so a check that gets as far as its result finds that wrong.
  CHECK_THAT(check_on("auto"), Contains("device: hip:1 (Stand-in Instinct)") && Contains("wrong"));
  CHECK_THAT(check_on("hip"), Contains("is gfx1100, and kernels need gfx90a, gfx942 or gfx950"));
  CHECK_THAT(check_on("hip:2"), Contains("the last HIP device is hip:1"));

  const ScopedVariable none("STAND_IN_HIP_GPUS", "");
  CHECK_THAT(check_on("hip"), Contains("cannot use hip:0: HIP 6.3 sees no AMD GPU"));
  CHECK_THAT(check_on("auto"), Contains("device: cpu"));
  const ScopedVariable missing("TILEWRIGHT_HIP_LIBRARY", "/no/such/library.so");
  CHECK_THAT(check_on("hip"), Contains("TILEWRIGHT_HIP_LIBRARY cannot be opened (/no/such/library.so"));
}

TEST_CASE("the command takes the device's own FP8 unless a flag names another", "[hip][cli]") {
  const auto [target, format] =
      GENERATE(table<std::string, std::string>({{"gfx942", "e4m3fnuz"}, {"gfx950", "e4m3fn"}}));
  const ScopedVariable library("TILEWRIGHT_HIP_LIBRARY", stand_in_path());
  const ScopedVariable gpus("STAND_IN_HIP_GPUS", target);
  for (const char* verb : {"check", "bench"}) {
    CHECK_THAT(command({verb, "group_quant", "--M", "1", "--device", "hip", "--json"}),
               Contains(R"("out-dtype": ")" + format + '"'));
  }
  CHECK_THAT(command({"check", "group_quant", "--M", "1", "--out-dtype", "e5m2", "--json"}),
             Contains(R"("out-dtype": "e5m2")"));
  CHECK_THAT(command({"tune", "group_quant", "--device", "hip", "--dry-run"}),
             Contains("_to_" + format + ".json"));
  CHECK_THAT(command({"compile", "--target", target, "--emit", "gpu"}),
             Contains("tile_gpu.mma") && !Contains("widened"));
}

TEST_CASE("with this machine's own HIP, if any, and no card, the command says why and auto moves on",
          "[hip][cli]") {
  const ScopedVariable hidden("HIP_VISIBLE_DEVICES", "-1");
  CHECK_THAT(check_on("hip"), Contains("cannot use hip:0") &&
                                  (Contains("sees no AMD GPU") || Contains("install ROCm 6.1 or later") ||
                                   Contains("ROCm is not installed")));
  CHECK_THAT(check_on("auto"), Contains("device: cpu"));
}

TEST_CASE_METHOD(Hip, "ROCm 6.0 is refused, with the remedy", "[hip]") {
  state.version = 60'032'831;
  CHECK_THROWS_WITH(detail::hip::Driver("libamdhip64.so.6", find_symbol),
                    Contains("HIP 6.0") && Contains("ROCm 6.1"));
  state.version = 60'140'091;
  CHECK(detail::hip::Driver("libamdhip64.so.6", find_symbol).version == "6.1");
}

TEST_CASE_METHOD(Hip, "HIP modules are loaded one at a time", "[hip]") {
  // Each load ends in an exception, so that no thread reaches what the stand-in keeps with no lock.
  const Device device = gpu();
  std::atomic<int> inside = 0, together = 0, loads = 0;
  state.while_loading = [&] {
    together += ++inside > 1 ? 1 : 0;
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    --inside;
    throw SystemError("loaded");
  };
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      try {
        load(device);
      } catch (const SystemError&) {
        ++loads;
      }
    });
  }
  threads.clear();
  CHECK(loads == 4);
  CHECK(together == 0);
}

}  // namespace
}  // namespace tilewright::testing
