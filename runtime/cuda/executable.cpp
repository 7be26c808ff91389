#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <limits>
#include <map>

#include "runtime/cuda/device.h"
#include "runtime/cuda/jit.h"
#include "runtime/cuda/ptx.h"
#include "runtime/cuda/tensor_map.h"
#include "runtime/gpu/limits.h"
#include "runtime/support/log.h"
#include "tilewright/error.h"

namespace tilewright::detail::cuda {
namespace {

// Together these fill the 4 KiB that a kernel's parameters may take.
constexpr int max_arguments = 128;
constexpr int max_tensor_maps = 24;
/// On the second and third axes.
constexpr int max_outer_programs = 65535;

void check_launch_info(const DeviceProperties& device, const KernelImage& image) {
  const compiler::LaunchInfo& launch = image.launch;
  if (launch.argument_count > max_arguments || launch.tensor_maps.size() > max_tensor_maps) {
    throw ResourceError(fmt::format(
        "{} needs {} argument slots and {} tensor maps; the limits are {} and {}. Split it into two kernels.",
        image.name, launch.argument_count, launch.tensor_maps.size(), max_arguments, max_tensor_maps));
  }
  gpu::check_shared_memory(device, image);
  for (const compiler::TensorMap& map : launch.tensor_maps) {
    if (!is_well_formed(map, launch.argument_count)) {
      throw InternalError(fmt::format("{}: the compiler described a malformed tensor map", image.name));
    }
  }
}

class CudaExecutable final : public Executable {
 public:
  CudaExecutable(CudaDevice& device, const KernelImage& image)
      : device_(device),
        driver_(device.driver()),
        name_(image.name),
        launch_(image.launch),
        report_{.threads = launch_.threads, .shared_bytes = launch_.shared_bytes, .remarks = image.remarks},
        library_(driver_, nullptr, driver_.library_unload) {
    check_launch_info(device.properties(), image);
    CUfunc_st* function = load_cubin_or_ptx(image);
    const auto check = [&](Result result) { driver_.check(result, "preparing " + name_); };
    check(driver_.kernel_set_attribute(function_dynamic_shared_limit, launch_.shared_bytes, kernel_,
                                       device.handle()));
    check(driver_.function_attribute(&report_.registers, function_registers, function));
    check(driver_.function_attribute(&report_.spilled_bytes, function_local_bytes, function));
    remark_on_spills(report_.spilled_bytes, report_.remarks);
    check(driver_.occupancy(&blocks_a_processor_, function, launch_.threads, launch_.shared_bytes));
    if (blocks_a_processor_ == 0) throw_does_not_fit();
    if (launch_.cluster > 1)
      attributes_.push_back({launch_cluster, {static_cast<unsigned>(launch_.cluster), 1, 1}});
    if (launch_.dependent) attributes_.push_back({launch_dependent, {1}});
  }

  void launch(const Stream& stream, const GridSize& grid,
              std::span<const std::uint64_t> arguments) const override {
    check_launch(stream, device_, name_, launch_, grid, arguments.size());
    if (grid[1] > max_outer_programs || grid[2] > max_outer_programs) {
      throw InputError(fmt::format(
          "{}: the grid is {}x{}x{}, but CUDA allows at most {} on the second and third axes; use the first",
          name_, grid[0], grid[1], grid[2], max_outer_programs));
    }
    if (grid[0] > most_programs()) {
      throw InputError(
          fmt::format("{}: the grid has {} programs of {} blocks each, but CUDA allows at most {}", name_,
                      grid[0], launch_.cluster, most_programs()));
    }
    auto& queue = static_cast<CudaStream&>(RuntimeAccess::backend(stream));
    const ContextScope scope(driver_, queue.context());

    std::array<void*, max_arguments + max_tensor_maps> parameters;
    std::array<EncodedTensorMap, max_tensor_maps> maps;
    std::size_t count = 0;
    for (const std::uint64_t& slot : arguments) parameters[count++] = const_cast<std::uint64_t*>(&slot);
    for (std::size_t index = 0; index < launch_.tensor_maps.size(); ++index) {
      const compiler::TensorMap& map = launch_.tensor_maps[index];
      if (!encode(driver_, name_, map, arguments, nullptr, maps[index]))
        encode(driver_, name_, map, arguments, zeroed_element(queue, index), maps[index]);
      parameters[count++] = &maps[index];
    }

    auto* function = reinterpret_cast<CUfunc_st*>(kernel_);
    const LaunchConfig config = config_for(grid, queue.handle());
    const Result result =
        attributes_.empty() ? driver_.launch(function, grid[0], grid[1], grid[2], launch_.threads, 1, 1,
                                             launch_.shared_bytes, queue.handle(), parameters.data(), nullptr)
                            : driver_.launch_with_attributes(&config, function, parameters.data(), nullptr);
    if (result == error_launch_out_of_resources) throw_does_not_fit();
    if (result == error_invalid_cluster_size) {
      throw ClusterTooLarge(
          fmt::format("{}: the stream has no room for a cluster of {} blocks", name_, launch_.cluster));
    }
    if (result != success) driver_.fail(result, "launching " + name_);
    queue.note_launch(*this);
  }

  std::int32_t programs_for(std::int64_t tiles) const override {
    return share_out(tiles, resident_programs());
  }

  std::int32_t resident_programs() const override { return resident_in(device_.ambient_context(), nullptr); }

  std::int32_t programs_on(const Stream& stream, std::optional<std::int64_t> tiles) const override {
    const auto& queue = static_cast<const CudaStream&>(RuntimeAccess::backend(stream));
    const std::int32_t resident = resident_in(queue.context(), queue.handle());
    return tiles ? share_out(*tiles, resident) : resident;
  }

  const KernelReport& report() const override { return report_; }

 private:
  std::int32_t most_programs() const { return std::numeric_limits<std::int32_t>::max() / launch_.cluster; }

  std::int32_t share_out(std::int64_t tiles, std::int32_t resident) const {
    if (resident == 0) return 0;
    return static_cast<std::int32_t>(
        std::clamp<std::int64_t>(tiles, 1, launch_.persistent ? resident : most_programs()));
  }

  std::int32_t resident_in(CUctx_st* context, CUstream_st* stream) const {
    const int processors = device_.processors_of(context);
    if (launch_.cluster == 1) return blocks_a_processor_ * processors;
    if (processors < device_.properties().processors)
      return std::min(clusters_in(context, stream), blocks_a_processor_ * processors / launch_.cluster);
    if (clusters_in_device_.load(std::memory_order_relaxed) < 0)
      clusters_in_device_ = clusters_in(context, stream);
    return clusters_in_device_.load(std::memory_order_relaxed);
  }

  /// A cluster lies within one GPC, and a part of a device may have only a few processors of each.
  std::int32_t clusters_in(CUctx_st* context, CUstream_st* stream) const {
    const ContextScope scope(driver_, context);
    const RelaxedCapture relaxed(driver_);
    CUfunc_st* function = nullptr;
    LaunchConfig config = config_for({1, 1, 1}, stream);
    config.attribute_count = 1;  // The cluster's size.
    int largest = 0;
    int clusters = 0;
    Result result = driver_.kernel_function(&function, kernel_);
    if (result == success) result = driver_.largest_cluster(&largest, function, &config);
    if (result == success && largest >= launch_.cluster)
      result = driver_.cluster_occupancy(&clusters, function, &config);
    if (result == error_invalid_cluster_size) return 0;
    driver_.check(result, "finding room for " + name_);
    return clusters;
  }

  LaunchConfig config_for(const GridSize& grid, CUstream_st* stream) const {
    const auto count = [](auto number) { return static_cast<unsigned>(number); };
    return {{count(grid[0] * launch_.cluster), count(grid[1]), count(grid[2])},
            {count(launch_.threads), 1, 1},
            count(launch_.shared_bytes),
            stream,
            const_cast<LaunchAttribute*>(attributes_.data()),
            count(attributes_.size())};
  }

  CUfunc_st* load_cubin_or_ptx(const KernelImage& image) {
    CUfunc_st* function = nullptr;
    const bool has_cubin = !image.binary.empty() && device_.takes_cubins();
    const Result cubin_result = has_cubin ? try_load(image.binary, /*line_info=*/false, function) : success;
    if (has_cubin && cubin_result == success) return function;
    if (const Result result = try_load(image.assembly, has_line_info(image.assembly), function);
        result != success) {
      throw_ptx_failure(driver_, result, image, {});
    }
    if (has_cubin) {
      warn_once("cubin " + image.assembler,
                fmt::format("the driver for CUDA {} rejects cubins from {} with {}, so it assembles the "
                            "PTX itself, which makes loading slower",
                            driver_.version, image.assembler, driver_.describe(cubin_result)));
    }
    return function;
  }

  Result try_load(const std::string& code, bool line_info, CUfunc_st*& function) {
    // Loading is lazy, so the driver may read these after the call.
    static int option = jit_line_info;
    static void* enabled = reinterpret_cast<void*>(1);
    library_.reset();
    Result result =
        driver_.library_load(library_.out(), code.c_str(), line_info ? &option : nullptr,
                             line_info ? &enabled : nullptr, line_info ? 1 : 0, nullptr, nullptr, 0);
    if (result == success) result = driver_.library_kernel(&kernel_, library_.get(), launch_.symbol.c_str());
    // Loading is lazy: only this step shows whether the device takes the code.
    if (result == success) result = driver_.kernel_function(&function, kernel_);
    return result;
  }

  /// What a tensor map points at in place of an empty tensor: loads give zero, and stores are lost.
  /// Each map has an element of its own, so that one map's stores do not reach another's loads.
  void* zeroed_element(CudaStream& queue, std::size_t map_index) const {
    const std::scoped_lock lock(mutex_);
    std::shared_ptr<void>& memory = empty_tensors_[queue.context()];
    if (!memory) memory = device_.allocate(max_tensor_maps * memory_alignment);
    void* element = static_cast<std::byte*>(memory.get()) + (map_index * memory_alignment);
    queue.fill(element, std::byte{0}, memory_alignment);
    return element;
  }

  [[noreturn]] void throw_does_not_fit() const {
    gpu::throw_block_does_not_fit(device_.properties(), name_, report_);
  }

  CudaDevice& device_;
  const Driver& driver_;
  std::string name_;
  compiler::LaunchInfo launch_;
  KernelReport report_;
  Owned<CUlib_st*> library_;
  CUkern_st* kernel_ = nullptr;
  int blocks_a_processor_ = 0;
  mutable std::atomic<std::int32_t> clusters_in_device_ = -1;  ///< Until a context with all of it has asked.
  std::vector<LaunchAttribute> attributes_;
  mutable std::mutex mutex_;
  mutable std::map<CUctx_st*, std::shared_ptr<void>> empty_tensors_;
};

}  // namespace

std::shared_ptr<const Executable> CudaDevice::load(const KernelImage& image) {
  const ContextScope scope(driver_, ambient_context());
  const RelaxedCapture relaxed(driver_);
  return std::make_shared<CudaExecutable>(*this, image);
}

}  // namespace tilewright::detail::cuda
