// What Tilewright costs on the host: a cold compile, a disk hit and a warm launch. See docs/benchmarks.md.
//
//   tilewright-host-costs [DEVICE]
#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>

#include "dsl/launch/variant_pool.h"
#include "runtime/cuda/driver.h"
#include "runtime/support/files.h"
#include "tilewright/cache.h"
#include "tilewright/kernels.h"
#include "tilewright/tilewright.h"
#include "tuner/operations/catalog.h"

namespace tilewright {
namespace {

using Samples = std::vector<double>;

template <typename Work>
double seconds_of(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

void print_row(std::string_view name, Samples samples, double scale, std::string_view unit) {
  std::ranges::sort(samples);
  fmt::print("{:<46}{:9.3f} {}  ({:.3f} to {:.3f}, {} samples)\n", name, samples[samples.size() / 2] * scale,
             unit, samples.front() * scale, samples.back() * scale, samples.size());
}

/// From the arguments to a loaded kernel, for the default config of each distinct variant.
void time_loading(Device device) {
  Samples compiles;
  Samples hits;
  for (const auto& [n, k] : {std::pair{"7168", "256"}, {"4608", "7168"}, {"576", "7168"}}) {
    const auto workload = tuner::library_kernel("block_fp8_matmul").workload({{"N", n}, {"K", k}});
    for (const std::int64_t m : {1, 64, 256, 4096}) {
      const Config config = workload->default_config(device.properties(), m, {});
      const auto load = [&] {
        detail::VariantPool pool;  // So that nothing stays in memory.
        const detail::VariantPool::Use use(pool);
        return seconds_of([&] { workload->bind(config, m, workload->placeholders(m))[0].prepare(device); });
      };
      const std::int64_t before = cache_counters().compiles;
      const double seconds = load();
      if (cache_counters().compiles == before) continue;
      compiles.push_back(seconds);
      hits.push_back(load());
    }
  }
  if (compiles.size() < 2 || cache_counters().disk_hits < std::ssize(hits)) {
    throw SystemError("the cache did not start empty, or stored nothing");
  }
  print_row("first compile, with loading the compiler", {compiles.front()}, 1e3, "ms");
  print_row("cold compile", {compiles.begin() + 1, compiles.end()}, 1e3, "ms");
  print_row("disk hit", hits, 1e3, "ms");
}

/// Rounds take turns, and are short enough that the driver's queue never fills.
std::vector<Samples> time_launches(const Stream& stream, const std::vector<std::function<void()>>& launches) {
  constexpr int rounds = 50;
  constexpr int launches_in_round = 200;
  std::vector<Samples> samples(launches.size());
  for (int round = -2; round < rounds; ++round) {
    for (std::size_t which = 0; which < launches.size(); ++which) {
      stream.synchronize();
      const double seconds = seconds_of([&] {
        for (int i = 0; i < launches_in_round; ++i) launches[which]();
      });
      if (round >= 0) samples[which].push_back(seconds / launches_in_round);
    }
  }
  stream.synchronize();
  return samples;
}

/// cuLaunchKernel itself, on the same code in the same context.
class RawKernel {
 public:
  RawKernel(const Stream& stream, const Compiled& ptx)
      : driver_(
            [library = dlopen("libcuda.so.1", RTLD_NOW)](const char* name) { return dlsym(library, name); }),
        stream_(static_cast<CUstream_st*>(stream.native_handle())),
        threads_(ptx.report.threads) {
    CUctx_st* context = nullptr;
    CUlib_st* library = nullptr;
    CUkern_st* kernel = nullptr;
    check(driver_.stream_context(stream_, &context));
    check(driver_.context_push(context));
    check(driver_.library_load(&library, ptx.output.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0));
    check(driver_.library_kernel(&kernel, library, "tw_empty"));
    check(driver_.kernel_function(&function_, kernel));
    for (std::size_t i = 0; i < slots_.size(); ++i) parameters_[i] = &slots_[i];
  }

  void launch() {
    check(driver_.launch(function_, 1, 1, 1, threads_, 1, 1, 0, stream_, parameters_.data(), nullptr));
  }

 private:
  void check(detail::cuda::Result result) const { driver_.check(result, "using the driver directly"); }

  detail::cuda::Driver driver_;
  CUstream_st* stream_;
  int threads_;
  CUfunc_st* function_ = nullptr;
  std::array<std::uint64_t, detail::max_argument_slots> slots_{};
  std::array<void*, detail::max_argument_slots> parameters_{};
};

void time_warm_launches(const Stream& stream) {
  const Device device = stream.device();
  using Int = const Scalar<int>&;
  using Array = const View&;
  const auto empty =
      kernel("empty", [](Array, Array, Array, Array, Array, Array, Int, Int, Int, Int, Int, Int) {});
  const Tensor x(device, f32, {1024});
  const auto bind = [&] { return empty.bind({}, x, x, x, x, x, x, 1, 2, 3, 4, 5, 6); };

  const Tensor a(device, e4m3fn, {1, 128});
  const Tensor b(device, e4m3fn, {128, 128});
  const Tensor scale(device, f32, {1, 1});
  const Tensor out(device, bf16, {1, 128});
  std::vector<std::function<void()>> launches = {[&] { bind().launch(stream); },
                                                 [&] { block_fp8_matmul(stream, a, b, scale, scale, out); }};
  std::optional<RawKernel> raw;
  if (device.properties().kind == DeviceKind::cuda) {
    raw.emplace(stream, bind().compile(device.properties().target, Stage::assembly));
    launches.emplace_back([&] { raw->launch(); });
  }

  const std::vector<Samples> samples = time_launches(stream, launches);
  print_row("warm launch, empty kernel of 12 arguments", samples[0], 1e6, "us");
  if (raw) {
    print_row("  raw cuLaunchKernel", samples[2], 1e6, "us");
    Samples extra(samples[0].size());
    std::ranges::transform(samples[0], samples[2], extra.begin(), std::minus());
    print_row("  difference", extra, 1e6, "us");
  }
  print_row("warm call of block_fp8_matmul", samples[1], 1e6, "us");
}

void measure(Device device) {
  std::string folder = std::filesystem::temp_directory_path() / "tilewright-costs-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) throw SystemError("cannot create " + folder);
  set_cache_options({.directory = folder});
  const Stream stream(device);
  fmt::print("{}, from {}\n", device.properties().name, Device::cpu().properties().name);
  time_loading(device);
  time_warm_launches(stream);
  fmt::print(
      "{:<46}{:9.3f} MB\n", "libtilewright.so",
      static_cast<double>(std::filesystem::file_size(detail::library_directory() / TILEWRIGHT_LIBRARY_NAME)) /
          1e6);
  std::filesystem::remove_all(folder);
}

}  // namespace
}  // namespace tilewright

int main(int argc, char** argv) {
  try {
    setenv("CUDA_CACHE_DISABLE", "1", 1);  // The driver's own cache would warm the compiles.
    tilewright::measure(tilewright::Device::parse(argc > 1 ? argv[1] : "auto"));
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
