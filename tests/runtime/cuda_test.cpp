// What the CUDA back end asks of the driver, checked with a stand-in.
#include <catch2/catch.hpp>
#include <thread>

#include "tests/runtime/stand_in_compiler.h"
#include "tests/runtime/stand_in_driver.h"
#include "tilewright/error.h"

namespace tilewright::testing {
namespace {

using Catch::Contains;
using Numbers = std::vector<std::uint64_t>;

std::shared_ptr<const detail::Executable> load(Device gpu, const compiler::LaunchInfo& launch) {
  return RuntimeAccess::backend(gpu).load({.name = "probe", .launch = launch, .binary = "cubin"});
}

/// A kernel of (address, rows, row stride) over 2-byte elements, 100 to a row.
std::shared_ptr<const detail::Executable> load_with_map(Device gpu) {
  const compiler::TensorMap map{.base_argument = 0,
                                .element_bytes = 2,
                                .extents = {{.constant = 100}, {.argument = 1}},
                                .strides = {{.constant = 1}, {.argument = 2}},
                                .box = {64, 8},
                                .swizzle_bytes = 128};
  return load(gpu, {.argument_count = 3, .tensor_maps = {map}, .threads = 128});
}

TEST_CASE("a CUDA device reports its properties", "[cuda]") {
  StandInDriver driver;
  const DeviceProperties& properties = driver.gpu(1).properties();
  CHECK(driver.gpu(1).id() == "cuda:1");
  CHECK(properties.name == "Stand-in H100");
  CHECK(properties.target == "sm_90a");
  CHECK(properties.processors == 132);
  CHECK(properties.shared_bytes == 232448);
}

TEST_CASE("a GPU gets its own target or the nearest older one", "[cuda]") {
  const auto [capability, target, shared_bytes] =
      GENERATE(table<int, std::string, int>({{75, "sm_75", 232448},
                                             {80, "sm_80", 166912},
                                             {86, "sm_86", 101376},
                                             {87, "sm_86", 101376},
                                             {89, "sm_89", 101376},
                                             {91, "sm_90", 232448},
                                             {100, "sm_100", 232448},
                                             {107, "sm_103", 232448},
                                             {120, "sm_120", 101376},
                                             {130, "sm_121", 101376}}));
  StandInDriver driver;
  driver.capability = capability;
  CHECK(driver.gpu().properties().target == target);
  CHECK(driver.gpu().properties().shared_bytes == shared_bytes);
}

TEST_CASE("a GPU that borrows a target loads PTX, also from an entry with a cubin", "[cuda]") {
  StandInDriver driver;
  driver.capability = 101;
  detail::DeviceBackend& gpu = RuntimeAccess::backend(driver.gpu());
  detail::KernelImage image{.target = "sm_100"};
  gpu.assemble("ret;", image);
  CHECK(image.binary.empty());
  image.binary = "cubin";
  CHECK(capture_stderr([&] { gpu.load(image); }).empty());
  CHECK(driver.loaded_code == "ret;");
}

TEST_CASE("the driver is asked to keep line information only if the PTX has any", "[cuda]") {
  const std::string location = GENERATE("", "\t.loc\t1 2 3\n");
  const std::string instruction = GENERATE("ret;", "setmaxnreg.inc.sync.aligned.u32 232;");
  StandInDriver driver;
  detail::DeviceBackend& gpu = RuntimeAccess::backend(driver.gpu());
  detail::KernelImage image{.target = "sm_90a"};
  gpu.assemble(location + instruction, image);
  gpu.load(image);
  CHECK(driver.asked_for_line_info == !location.empty());
}

TEST_CASE("a GPU that poses as an older one loads PTX, within that target's shared memory", "[cuda]") {
  StandInDriver driver;
  const auto& real = static_cast<detail::cuda::CudaDevice&>(RuntimeAccess::backend(driver.gpu(1)));
  detail::cuda::CudaDevice older(real, "sm_89");
  CHECK(older.properties().target == "sm_89");
  CHECK(older.properties().name == "Stand-in H100 as sm_89");

  detail::KernelImage image{
      .name = "probe", .target = "sm_89", .launch = {.argument_count = 2, .threads = 128}};
  older.assemble(".version 8.0 .target sm_89", image);
  CHECK(image.binary.empty());
  older.load(image)->launch(Stream(RuntimeAccess::handle(older)), {1, 1, 1}, std::array<std::uint64_t, 2>{});
  CHECK(driver.loaded_code == image.assembly);
  CHECK(driver.launches.at(0).context->device == 1);

  image.launch.shared_bytes = 101377;
  CHECK_THROWS_AS(older.load(image), ResourceError);
  CHECK_THROWS_WITH(detail::cuda::CudaDevice(real, "sm_120"), Contains("cannot run code for sm_120"));
}

TEST_CASE("an old or incomplete CUDA driver is refused with the reason", "[cuda]") {
  StandInDriver driver;
  const auto without_launch = [](const char* symbol) {
    return std::string_view(symbol) == "cuLaunchKernel" ? nullptr : StandInDriver::find_symbol(symbol);
  };
  CHECK_THROWS_WITH(detail::cuda::Driver(without_launch), Contains("has no cuLaunchKernel"));
  driver.version = 11080;
  CHECK_THROWS_WITH(driver.gpu(), Contains("11.8") && Contains("12.0"));
}

TEST_CASE("CUDA work leaves no context current and no handle behind", "[cuda]") {
  StandInDriver driver;
  {
    const Stream stream(driver.gpu());
    const Tensor tensor = Tensor::from_values(stream, i32, {2}, std::vector{3.0, 4.0});
    const Tensor copy = zeros(stream, 2);
    copy.copy_from(stream, tensor);
    CHECK(copy.to_values(stream) == std::vector{3.0, 4.0});
    const auto kernel = load_add_index(driver.gpu());
    const Graph graph = Graph::capture(stream, [&] {
      CHECK(StandInDriver::contexts().empty());
      launch_add_index(*kernel, stream, tensor, 1);
    });
    CHECK(stream.time([&] { graph.replay(stream); }) == Approx(0.002));
    CHECK_THROWS_WITH(Tensor(driver.gpu(), f32, {1 << 30}), Contains("cuda:0: out of memory"));
  }
  CHECK(StandInDriver::contexts().empty());
  CHECK(driver.live_handles == 0);
  CHECK(driver.live_libraries == 0);
}

TEST_CASE("a launch runs in its stream's context from any thread", "[cuda]") {
  StandInDriver driver;
  CUctx_st callers{.device = 0};
  StandInDriver::contexts() = {&callers};
  const Stream stream(driver.gpu());
  const Tensor out = zeros(stream, 5);
  const auto kernel = load_add_index(driver.gpu());
  bool thread_kept_no_context = false;
  std::thread([&] {
    launch_add_index(*kernel, Stream::borrow(driver.gpu(), stream.native_handle()), out, 7);
    thread_kept_no_context = StandInDriver::contexts().empty();
  }).join();

  CHECK(thread_kept_no_context);
  CHECK(StandInDriver::contexts() == std::vector{&callers});
  const StandInDriver::Launch launch = driver.launches.at(0);
  CHECK(launch.context == &callers);
  CHECK(launch.stream == stream.native_handle());
  CHECK(launch.grid == std::array<unsigned, 3>{5, 1, 1});
  CHECK(launch.threads == 1);
  CHECK(launch.shared_bytes == 65536);
  CHECK(launch.second_argument == 7);
}

TEST_CASE("two GPUs keep their work apart", "[cuda]") {
  StandInDriver driver;
  StandInDriver::contexts() = {&driver.primary[0]};
  for (const int index : {0, 1, 0}) {
    const Stream stream = Stream::borrow(driver.gpu(index), nullptr);
    launch_add_index(*load_add_index(driver.gpu(index)), stream, zeros(stream, 1), 0);
    CHECK(driver.launches.back().context == &driver.primary[index]);
    CHECK(StandInDriver::contexts() == std::vector{&driver.primary[0]});
  }
  const Stream second(driver.gpu(1));
  CHECK_THROWS_WITH(Stream::borrow(driver.gpu(0), second.native_handle()), Contains("belongs to cuda:1"));
  CHECK_THROWS_WITH(launch_add_index(*load_add_index(driver.gpu(0)), second, zeros(second, 1), 0),
                    Contains("add_index is on cuda:0, but the stream is on cuda:1"));
  CHECK_THROWS_AS(Tensor(Device::cpu(), i8, {1}).fill_bytes(second, std::byte{0}), InputError);
}

TEST_CASE("a CUDA kernel loads inside a capture and lives as long as the graph", "[cuda]") {
  StandInDriver driver;
  const Stream stream(driver.gpu());
  {
    const Graph graph = Graph::capture(
        stream, [&] { launch_add_index(*load_add_index(driver.gpu()), stream, zeros(stream, 1), 0); });
    CHECK(driver.launches.size() == 1);
    CHECK(driver.live_libraries == 1);
  }
  CHECK(driver.live_libraries == 0);
  CHECK_THROWS_AS(Graph::capture(stream, [&] { stream.synchronize(); }), InputError);
  CHECK_FALSE(driver.streams.at(0).capturing);
  CHECK(driver.live_handles == 1);
  CHECK_THROWS_WITH(Graph::capture(Stream::borrow(driver.gpu(), nullptr), [] {}), Contains("default stream"));
}

TEST_CASE("tensor maps are encoded from the arguments of each launch", "[cuda]") {
  StandInDriver driver;
  const Stream stream(driver.gpu());
  const auto kernel = load_with_map(driver.gpu());
  const auto launch = [&](std::uint64_t rows, std::uint64_t stride) {
    kernel->launch(stream, {1, 1, 1}, Numbers{4096, rows, stride});
    return driver.maps.back();
  };

  const StandInDriver::Map map = launch(7, 104);
  CHECK(map.base == reinterpret_cast<void*>(4096));
  CHECK(map.element_type == detail::cuda::map_uint16);
  CHECK(map.swizzle == detail::cuda::map_swizzle_128);
  CHECK(map.extents == Numbers{100, 7});
  CHECK(map.strides == Numbers{208});
  CHECK(launch(1, 3).strides == Numbers{208});
  CHECK_THROWS_WITH(launch(2, 101), Contains("probe") && Contains("byte strides (2, 202)"));

  const StandInDriver::Map empty = launch(0, 104);
  CHECK(empty.extents == Numbers{1, 1});
  REQUIRE(empty.base != map.base);
  CHECK(*static_cast<std::uint16_t*>(empty.base) == 0);
}

TEST_CASE("a program of several blocks is launched as a cluster", "[cuda]") {
  StandInDriver driver;
  const auto kernel =
      load(driver.gpu(), {.threads = 160, .persistent = true, .cluster = 4, .dependent = true});
  CHECK(kernel->programs_for(1000) == 30);
  const Stream stream(driver.gpu());
  kernel->launch(stream, {30, 2, 1}, {});
  CHECK(driver.launches.at(0).grid == std::array<unsigned, 3>{120, 2, 1});
  CHECK(driver.launches.at(0).attributes == std::vector<std::pair<int, unsigned>>{{4, 4}, {6, 1}});
  CHECK_THROWS_WITH(kernel->launch(stream, {1 << 29, 1, 1}, {}), Contains("at most 536870911"));
}

TEST_CASE("only a persistent kernel's grid is limited to what is resident", "[cuda]") {
  StandInDriver driver;
  const auto persistent = load(driver.gpu(), {.threads = 384, .persistent = true});
  CHECK(persistent->programs_for(100) == 100);
  CHECK(persistent->programs_for(1000) == 264);
  CHECK(persistent->report().registers == 168);
  CHECK(persistent->report().spilled_bytes == 24);
  const auto plain = load(driver.gpu(), {.threads = 128});
  CHECK(plain->programs_for(1000) == 1000);
  CHECK(plain->programs_for(std::int64_t{1} << 40) == 2147483647);
  CHECK_THROWS_WITH(plain->launch(Stream(driver.gpu()), {1, 65536, 1}, {}), Contains("65535"));
}

TEST_CASE("a kernel that does not fit the GPU is a resource error", "[cuda]") {
  StandInDriver driver;
  CHECK_THROWS_WITH(load(driver.gpu(), {.shared_bytes = 300000}), Contains("300000") && Contains("232448"));
  driver.blocks_per_processor = 0;
  CHECK_THROWS_AS(load(driver.gpu(), {.threads = 1024}), ResourceError);
  CHECK(driver.live_libraries == 0);
}

TEST_CASE("the PTX is loaded when the driver rejects the cubin", "[cuda]") {
  StandInDriver driver;
  driver.rejects_cubins = true;
  CHECK_THAT(capture_stderr([&] { load_add_index(driver.gpu()); }), Contains("rejects cubins"));
  CHECK_THAT(driver.loaded_code, Contains(".entry add_index"));
  CHECK(driver.live_libraries == 0);
}

TEST_CASE("a kernel that moves registers between warps bypasses the driver's linker", "[cuda]") {
  StandInDriver driver;
  detail::DeviceBackend& gpu = RuntimeAccess::backend(driver.gpu());
  detail::KernelImage image{.target = "sm_90a"};
  gpu.assemble("setmaxnreg.inc.sync.aligned.u32 232;", image);
  gpu.load(image);
  CHECK(image.binary.empty());
  CHECK(driver.loaded_code == image.assembly);
}

TEST_CASE("the driver's complaints about PTX are told apart", "[cuda]") {
  StandInDriver driver;
  driver.ptx_result = detail::cuda::error_unsupported_ptx_version;
  CHECK_THROWS_WITH(load_add_index(driver.gpu()), Contains("Update the driver"));
  driver.ptx_result = detail::cuda::error_invalid_ptx;
  CHECK_THROWS_AS(load_add_index(driver.gpu()), InternalError);
  CHECK(driver.live_handles == 0);
}

TEST_CASE("a driver that is too old for a kernel's PTX gets an older target's", "[cuda]") {
  StandInDriver driver;
  driver.version = 12020;
  driver.capability = 89;
  const auto compile = [](const compiler::Request* request, compiler::Result* result) {
    result->launch = {.symbol = "probe", .threads = 128};
    result->output =
        (request->target == "sm_89" ? ".version 8.4 .target " : ".version 8.0 .target ") + request->target;
  };
  const TemporaryDirectory folder;
  for (const auto policy : {MissPolicy::compile, MissPolicy::fail}) {
    detail::ExecutableCache cache(compile);
    driver.loaded_code.clear();
    CHECK(cache.get(add_index_trace(), RuntimeAccess::backend(driver.gpu()), detail::DiskCache(folder.path()),
                    policy));
    CHECK(driver.loaded_code == ".version 8.0 .target sm_86");
  }
}

}  // namespace
}  // namespace tilewright::testing
