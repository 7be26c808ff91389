// Streams that have only some of a GPU's multiprocessors: green contexts, MIG and MPS.
#include <dlfcn.h>

#include <catch2/catch.hpp>

#include "tests/runtime/stand_in_driver.h"
#include "tests/simulator/device.h"
#include "tests/support/kernel_case.h"
#include "tilewright/kernels.h"
#include "tilewright/tilewright.h"

namespace tilewright::testing {
namespace {

using detail::cuda::DeviceResource;

/// Sums each row of `x` in eight parts.
void sum_rows(const View& x, const View& out) {
  for (const auto& [m, n] : tiles_of(out, {16, 32})) {
    Tile acc = zeros({16, 32}, f32);
    for (const Index& k : range(0, x.extent(1), 32).split(8)) acc += x.load({m, k}, {16, 32});
    out.store({m, n}, acc);
  }
}

/// The blocks of each cluster in the last launch.
unsigned cluster_of(const StandInDriver& driver) {
  const auto& attributes = driver.launches.back().attributes;
  return attributes.empty() ? 1 : attributes.front().second;
}

TEST_CASE("a persistent grid is sized for the stream's multiprocessors", "[cuda]") {
  StandInDriver driver;
  CUctx_st green{.device = 0, .processors = 16};
  CUstream_st handle{&green};
  const Device gpu = driver.gpu();
  const Stream whole(gpu);
  const Stream part = Stream::borrow(gpu, &handle);
  // Where a kernel is first loaded must not matter.
  StandInDriver::contexts().push_back(&green);
  const auto load = [&](int cluster) {
    return RuntimeAccess::backend(gpu).load(
        {.name = "probe",
         .launch = {.threads = 160, .persistent = true, .cluster = cluster},
         .binary = "cubin"});
  };
  const auto single = load(1);
  const auto clustered = load(4);
  CHECK(single->programs_on(part, 1000) == 32);
  CHECK(single->programs_on(part, std::nullopt) == 32);
  CHECK(clustered->programs_on(part, 1000) == 8);
  CHECK(single->programs_on(whole, 1000) == 264);

  const int queries = driver.resource_queries;
  CHECK(clustered->programs_on(whole, 1000) == 30);
  CHECK(driver.resource_queries == queries);
}

TEST_CASE("a loop runs in turn on a stream that has no room for its cluster", "[cuda]") {
  StandInDriver driver;
  CUctx_st part{.device = 0, .largest_cluster = 2};
  bool is_captured = false;
  SECTION("a green context") { part.processors = 12; }
  SECTION("a green context, in a capture") {
    part.processors = 12;
    is_captured = true;
  }
  SECTION("a limit that only a launch shows, and a driver with no green contexts") {
    part.admits_its_limit = false;
    driver.version = 12030;
  }
  const Device gpu = driver.gpu();
  CUstream_st handle{&part};
  const Stream limited = Stream::borrow(gpu, &handle);
  const Tensor x(gpu, f32, {64, 512});
  const Tensor out(gpu, f32, {64, 32});
  const Call call = kernel("sum_rows", sum_rows).bind({}, x, out);

  if (is_captured) {
    Graph::capture(limited, [&] { call.launch(limited); });
  } else {
    call.launch(limited);
  }
  REQUIRE(driver.launches.size() == 1);
  CHECK(cluster_of(driver) == 1);
  CHECK(driver.launches.back().grid[0] == 4);
  call.launch(Stream(gpu));
  CHECK(cluster_of(driver) == 8);
  CHECK(driver.launches.back().grid[0] == 32);
}

TEST_CASE("a device with no room for a cluster prepares the variant that it can run", "[cuda]") {
  StandInDriver driver;
  driver.primary[0].largest_cluster = 4;
  const Tensor x(driver.gpu(), f32, {64, 512});
  const Tensor out(driver.gpu(), f32, {64, 32});
  const Call call = kernel("sum_rows", sum_rows).bind({}, x, out);
  call.prepare(driver.gpu());
  const int libraries = driver.live_libraries;
  call.launch(Stream(driver.gpu()));
  CHECK(cluster_of(driver) == 1);
  CHECK(driver.live_libraries == libraries);
}

TEST_CASE("the library's kernels are right where there is no room for their clusters", "[simulator]") {
  static const Device narrow = simulator::make_device({.target = "sm_90a", .largest_cluster = 1});
  const KernelCase test = GENERATE(values<KernelCase>({
      {"block_fp8_matmul", 9, {{"N", "72"}, {"K", "1024"}}, {{"split_k", 8}}},
      {"matmul",
       150,
       {{"N", "72"}, {"K", "128"}},
       {{"BLOCK_SIZE_M", 64}, {"BLOCK_SIZE_N", 64}, {"cluster_m", 2}}},
      {"lora_shrink", 9, {}, {{"SPLIT_K", 4}}},
  }));
  CAPTURE(test.kernel);
  const auto workload = tuner::library_kernel(test.kernel).workload(test.parameters);
  const Config config = workload->default_config(narrow.properties(), test.m, test.config);
  tuner::InputPool pool{Stream(narrow)};
  const tuner::Problem problem(*workload, pool, test.m, tuner::Purpose::checking);
  REQUIRE_THAT(problem.bind(config)[0].compile("sm_90a", Stage::assembly).output,
               Catch::Contains("barrier.cluster"));
  CHECK(problem.check(config, tuner::Coverage::all_rows).fault.empty());
}

/// A stream in a green context, as an engine makes one.
class GreenStream {
 public:
  GreenStream(Device gpu, unsigned processors, unsigned flags) {
    const Stream starts_primary_context(gpu);
    int device = 0;
    DeviceResource all{};
    DeviceResource part{};
    unsigned groups = 1;
    void* description = nullptr;
    call("cuDeviceGet", &device, gpu.properties().index);
    call("cuDeviceGetDevResource", device, &all, detail::cuda::resource_multiprocessors);
    call("cuDevSmResourceSplitByCount", &part, &groups, &all, static_cast<void*>(nullptr), flags, processors);
    call("cuDevResourceGenerateDesc", &description, &part, 1U);
    call("cuGreenCtxCreate", &context_, description, device, /*with a default stream*/ 1U);
    call("cuGreenCtxStreamCreate", &handle_, context_, detail::gpu::stream_non_blocking, /*priority*/ 0);
  }
  GreenStream(const GreenStream&) = delete;
  GreenStream& operator=(const GreenStream&) = delete;
  ~GreenStream() {
    find<void*>("cuStreamDestroy_v2")(handle_);
    find<void*>("cuGreenCtxDestroy")(context_);
  }

  void* handle() const { return handle_; }

 private:
  template <typename... Arguments>
  static auto find(const char* name) -> int (*)(Arguments...) {
    static void* driver = dlopen("libcuda.so.1", RTLD_NOW);
    return reinterpret_cast<int (*)(Arguments...)>(dlsym(driver, name));
  }

  template <typename... Arguments>
  static void call(const char* name, Arguments... arguments) {
    CAPTURE(name);
    REQUIRE(find<Arguments...>(name) != nullptr);
    REQUIRE(find<Arguments...>(name)(arguments...) == 0);
  }

  void* context_ = nullptr;
  void* handle_ = nullptr;
};

TEST_CASE("block FP8 runs in a green context, and in a graph captured there", "[gpu][nvidia]") {
  constexpr unsigned ignoring_clusters = 1;
  const auto [processors, flags] =
      GENERATE_COPY(table<unsigned, unsigned>({{16, 0}, {12, ignoring_clusters}, {16, ignoring_clusters}}));
  const GreenStream green(device(), processors, flags);
  const Stream stream = Stream::borrow(device(), green.handle());
  const auto workload = tuner::library_kernel("block_fp8_matmul").workload({{"N", "576"}, {"K", "7168"}});
  tuner::InputPool pool(stream);
  for (const std::int64_t m : {1, 64, 1024}) {
    CAPTURE(processors, flags, m);
    const tuner::Problem problem(*workload, pool, m, tuner::Purpose::checking);
    const auto launch = [&](std::span<const TensorView> v) {
      block_fp8_matmul(stream, v[0], v[1], v[2], v[3], v[4]);
    };
    const auto replay = [&](std::span<const TensorView> views) {
      const Graph graph = Graph::capture(stream, [&] { launch(views); });
      graph.replay(stream);
      stream.synchronize();
    };
    CHECK_THAT(problem.check(launch, tuner::Coverage::all_rows).fault, Catch::Equals(""));
    CHECK_THAT(problem.check(replay, tuner::Coverage::all_rows).fault, Catch::Equals(""));
  }
}

}  // namespace
}  // namespace tilewright::testing
