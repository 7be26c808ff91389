#include "tests/simulator/device.h"

#include <algorithm>
#include <limits>
#include <list>

#include "runtime/cpu/floating_point.h"
#include "runtime/cpu/stream.h"
#include "runtime/gpu/limits.h"
#include "tests/simulator/amd/program.h"
#include "tests/simulator/fault.h"
#include "tests/simulator/ptx/program.h"
#include "tests/simulator/scheduler.h"

namespace tilewright::simulator {
namespace {

/// Few, so that persistent loops wrap on small inputs, and odd, so that they wrap unevenly.
constexpr int processors = 3;
/// More than are promised, so that a small grid whose blocks wait for each other gets through.
constexpr int resident_blocks = 8;

struct Target {
  std::string_view name;
  DeviceKind kind;
  int shared_bytes;
  std::unique_ptr<Program> (*decode)(const std::string& assembly, const std::string& symbol);
};

constexpr std::array targets = {
    Target{"sm_80", DeviceKind::cuda, 166912, ptx::decode},
    Target{"sm_86", DeviceKind::cuda, 101376, ptx::decode},
    Target{"sm_89", DeviceKind::cuda, 101376, ptx::decode},
    Target{"sm_90", DeviceKind::cuda, 232448, ptx::decode},
    Target{"sm_90a", DeviceKind::cuda, 232448, ptx::decode},
    Target{"sm_100", DeviceKind::cuda, 232448, ptx::decode},
    Target{"sm_120", DeviceKind::cuda, 101376, ptx::decode},
    Target{"gfx90a", DeviceKind::hip, 65536, amd::decode<amd::Generation::gfx90a>},
    Target{"gfx942", DeviceKind::hip, 65536, amd::decode<amd::Generation::gfx942>},
    Target{"gfx950", DeviceKind::hip, 163840, amd::decode<amd::Generation::gfx950>},
};

const Target& target_named(std::string_view name) {
  std::string known;
  for (const Target& target : targets) {
    if (target.name == name) return target;
    known += fmt::format("{}{}", known.empty() ? "" : ", ", target.name);
  }
  throw InputError(fmt::format("unknown GPU target '{}'; use one of {}", name, known));
}

class SimulatedDevice final : public detail::DeviceBackend {
 public:
  explicit SimulatedDevice(Options options)
      : options_(std::move(options)),
        target_(target_named(options_.target)),
        properties_{.kind = target_.kind,
                    .name = "Simulated " + options_.target,
                    .target = options_.target,
                    .processors = processors,
                    .shared_bytes = target_.shared_bytes,
                    .memory_bytes = std::int64_t{1} << 30} {}

  const DeviceProperties& properties() const override { return properties_; }
  std::shared_ptr<void> allocate(std::size_t bytes) override { return memory_.allocate(bytes); }
  std::shared_ptr<detail::StreamBackend> create_stream() override {
    return std::make_shared<detail::cpu::CpuStream>(*this);
  }
  std::shared_ptr<detail::StreamBackend> borrow_stream(void* native_handle) override {
    if (native_handle != nullptr)
      throw InputError("the simulator has no native streams to borrow; pass null");
    return create_stream();
  }
  compiler::Stage compiler_stage() const override {
    return target_.kind == DeviceKind::hip ? compiler::Stage::llvm : compiler::Stage::loadable;
  }
  void assemble(std::string loadable, detail::KernelImage& image) override {
    image.assembly = std::move(loadable);
  }
  std::shared_ptr<const detail::Executable> load(const detail::KernelImage& image) override;

  int largest_cluster() const { return options_.largest_cluster; }

  void run(const Program& program, const compiler::LaunchInfo& info, const GridSize& grid,
           std::span<const std::uint64_t> arguments) {
    // Launches take turns, which is what makes their atomics atomic.
    const std::scoped_lock lock(mutex_);
    Launch launch{.info = info,
                  .grid = grid,
                  .memory = memory_.live_allocations(),
                  .bank_conflicts = options_.bank_conflicts};
    program.prepare(launch, arguments);
    run_grid(program, launch, std::max(processors, resident_blocks / info.cluster), options_.seed);
  }

 private:
  Options options_;
  const Target& target_;
  DeviceProperties properties_;
  GlobalMemory memory_;
  std::mutex mutex_;
};

class SimulatedKernel final : public detail::Executable {
 public:
  SimulatedKernel(SimulatedDevice& device, const detail::KernelImage& image, std::unique_ptr<Program> program)
      : device_(device),
        name_(image.name),
        info_(image.launch),
        report_{.threads = info_.threads, .shared_bytes = info_.shared_bytes, .remarks = image.remarks},
        program_(std::move(program)) {}

  void launch(const Stream& stream, const GridSize& grid,
              std::span<const std::uint64_t> arguments) const override {
    detail::check_launch(stream, device_, name_, info_, grid, arguments.size());
    auto& queue = static_cast<detail::cpu::CpuStream&>(RuntimeAccess::backend(stream));
    queue.submit(
        [this, alive = shared_from_this(), grid, slots = std::vector(arguments.begin(), arguments.end())] {
          try {
            const detail::cpu::DefaultFloatingPoint mode;
            device_.run(*program_, info_, grid, slots);
          } catch (const Fault& error) {
            fault("{} on {}: {}", name_, device_.properties().target, error.what());
          }
        });
  }

  std::int32_t programs_for(std::int64_t tiles) const override {
    if (resident_programs() == 0) return 0;
    const std::int32_t most = info_.persistent ? processors : std::numeric_limits<std::int32_t>::max();
    return static_cast<std::int32_t>(std::clamp<std::int64_t>(tiles, 1, most));
  }
  std::int32_t resident_programs() const override {
    return info_.cluster <= device_.largest_cluster() ? processors : 0;
  }
  const KernelReport& report() const override { return report_; }

 private:
  SimulatedDevice& device_;
  std::string name_;
  compiler::LaunchInfo info_;
  KernelReport report_;
  std::unique_ptr<Program> program_;
};

std::shared_ptr<const detail::Executable> SimulatedDevice::load(const detail::KernelImage& image) {
  detail::gpu::check_shared_memory(properties_, image);
  const std::string assembly = options_.rewrite ? options_.rewrite(image.assembly) : image.assembly;
  return std::make_shared<SimulatedKernel>(*this, image, target_.decode(assembly, image.launch.symbol));
}

}  // namespace

Device make_device(Options options) {
  // Never destroyed: handles are valid for the life of the process.
  static auto& devices = *new std::list<SimulatedDevice>;
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  return RuntimeAccess::handle(devices.emplace_back(std::move(options)));
}

bool is_simulated(Device device) {
  return dynamic_cast<SimulatedDevice*>(&RuntimeAccess::backend(device)) != nullptr;
}

}  // namespace tilewright::simulator
