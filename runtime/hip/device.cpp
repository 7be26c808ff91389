#include "runtime/hip/device.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <fstream>

#include "runtime/gpu/limits.h"
#include "runtime/gpu/stream.h"
#include "runtime/support/fork.h"
#include "runtime/targets.h"
#include "tilewright/error.h"

namespace tilewright::detail::hip {
namespace {

using HipStream = gpu::GpuStream<Driver>;

/// HIP's name for a card depends on a table in libdrm, and is often just "AMD Radeon Graphics". So vLLM names
/// its config files by the PCI device id.
std::string model_at(const std::filesystem::path& pci_devices, std::string bus_id) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 10> models = {{
      {"0x74a0", "MI300A"},
      {"0x74a1", "MI300X"},
      {"0x74b5", "MI300X"},
      {"0x74a2", "MI308X"},
      {"0x74a5", "MI325X"},
      {"0x74b9", "MI325X"},
      {"0x74a9", "MI300X HF"},
      {"0x74bd", "MI300X HF"},
      {"0x75a0", "MI350X"},
      {"0x75a3", "MI355X"},
  }};
  for (char& c : bus_id) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  // The partitions of a card are given as further functions, which the bus does not have.
  bus_id = bus_id.substr(0, bus_id.rfind('.')) + ".0";
  std::string id;
  std::ifstream(pci_devices / bus_id / "device") >> id;
  for (const auto& [known, model] : models) {
    if (known == id) return fmt::format("AMD Instinct {}", model);
  }
  return {};
}

class HipExecutable final : public Executable {
 public:
  HipExecutable(const Driver& driver, const DeviceBackend& device, const KernelImage& image)
      : driver_(driver),
        device_(device),
        name_(image.name),
        launch_(image.launch),
        report_{.threads = launch_.threads, .shared_bytes = launch_.shared_bytes, .remarks = image.remarks},
        code_object_(image.binary),
        module_(driver, device.properties().index, driver.module_unload) {
    gpu::check_shared_memory(device.properties(), image);
    if (launch_.argument_count > max_arguments) {
      throw ResourceError(
          fmt::format("{} needs {} argument slots; the limit is {}. Split it into two kernels.", name_,
                      launch_.argument_count, max_arguments));
    }
    if (launch_.threads < 1 || !launch_.tensor_maps.empty() || launch_.cluster != 1)
      throw InternalError(fmt::format("{}: the compiler described a launch that HIP does not have", name_));

    const DeviceScope scope(driver, device.properties().index);
    const gpu::RelaxedCapture relaxed(driver);
    const std::string action =
        fmt::format("loading {}, compiled for {}, with HIP {}", name_, image.target, driver.version);
    const auto check = [&](Result result) { driver.check(result, action); };
    {
      // HIP 6.3 has hung with two threads in hsa_executable_freeze. Either call may get there.
      static auto& one_at_a_time = *new ForkSafeMutex;
      const std::scoped_lock lock(one_at_a_time);
      check(driver.module_load(module_.out(), code_object_.data()));
      check(driver.module_function(&function_, module_.get(), launch_.symbol.c_str()));
    }
    check(driver.function_attribute(&report_.registers, function_registers, function_));
    check(driver.function_attribute(&report_.spilled_bytes, function_local_bytes, function_));
    remark_on_spills(report_.spilled_bytes, report_.remarks);
    int blocks = 0;
    check(driver.occupancy(&blocks, function_, launch_.threads, launch_.shared_bytes));
    // HIP's figure is an estimate. The compiler has already kept one block within a compute unit.
    resident_programs_ = std::max(blocks, 1) * device.properties().processors;
  }

  void launch(const Stream& stream, const GridSize& grid,
              std::span<const std::uint64_t> arguments) const override {
    check_launch(stream, device_, name_, launch_, grid, arguments.size());
    if (grid[0] > most_programs() || grid[1] > max_outer_programs || grid[2] > max_outer_programs) {
      throw InputError(fmt::format(
          "{0}: the grid is {1}x{2}x{3}, but with {4} threads a program, HIP allows at most {5}x{6}x{6}",
          name_, grid[0], grid[1], grid[2], launch_.threads, most_programs(), max_outer_programs));
    }
    auto& queue = static_cast<HipStream&>(RuntimeAccess::backend(stream));
    const DeviceScope scope(driver_, queue.context());
    // HIP takes each argument's size and place from the code object, and reads that much of its slot.
    std::array<void*, max_arguments> parameters;
    for (std::size_t i = 0; i < arguments.size(); ++i)
      parameters[i] = const_cast<std::uint64_t*>(&arguments[i]);
    const Result result = driver_.launch(function_, grid[0], grid[1], grid[2], launch_.threads, 1, 1,
                                         launch_.shared_bytes, queue.handle(), parameters.data(), nullptr);
    if (result == error_launch_out_of_resources) {
      driver_.forget_error();
      gpu::throw_block_does_not_fit(device_.properties(), name_, report_);
    }
    if (result != success) driver_.fail(result, "launching " + name_);
    queue.note_launch(*this);
  }

  std::int32_t programs_for(std::int64_t tiles) const override {
    return static_cast<std::int32_t>(
        std::clamp<std::int64_t>(tiles, 1, launch_.persistent ? resident_programs_ : most_programs()));
  }
  std::int32_t resident_programs() const override { return resident_programs_; }
  const KernelReport& report() const override { return report_; }

 private:
  static constexpr int max_arguments = 128;
  static constexpr int max_outer_programs = 65535;

  /// The hardware counts the threads along an axis in 32 bits.
  std::int64_t most_programs() const {
    return std::min<std::int64_t>(UINT32_MAX / launch_.threads, INT32_MAX);
  }

  const Driver& driver_;
  const DeviceBackend& device_;
  std::string name_;
  compiler::LaunchInfo launch_;
  KernelReport report_;
  std::string code_object_;  ///< HIP does not promise to copy it.
  gpu::Owned<Driver, ihipModule_t*> module_;
  ihipModuleSymbol_t* function_ = nullptr;
  std::int32_t resident_programs_ = 0;
};

}  // namespace

HipDevice::HipDevice(const Driver& driver, int index, const std::filesystem::path& pci_devices)
    : driver_(driver) {
  const auto check = [&](Result result) { driver.check(result, fmt::format("querying hip:{}", index)); };
  const auto text = [&](Result (*query)(char*, int, int)) {
    std::array<char, 256> answer{};
    check(query(answer.data(), answer.size() - 1, index));
    return std::string(answer.data());
  };
  Description description{};
  check(driver.device_description(&description, index));
  // Our code objects name no setting of the features that follow a colon, and so run with any.
  std::ranges::replace(description.architecture, ':', '\0');
  description.architecture.back() = '\0';
  std::size_t memory_bytes = 0;
  check(driver.device_memory(&memory_bytes, index));
  properties_ = {.kind = DeviceKind::hip,
                 .index = index,
                 .name = text(driver.device_name),
                 .target = description.architecture.data(),
                 .memory_bytes = static_cast<std::int64_t>(memory_bytes),
                 .model = model_at(pci_devices, text(driver.device_bus_id))};
  check(driver.device_attribute(&properties_.processors, attribute_compute_units, index));
  check(driver.device_attribute(&properties_.shared_bytes, attribute_shared_bytes, index));
  if (properties_.name.empty())
    properties_.name = properties_.model.empty() ? "AMD " + properties_.target : properties_.model;
  // The compiler allows no more than the target has.
  if (const GpuTarget* target = find_gpu_target(properties_.target))
    properties_.shared_bytes = std::min(properties_.shared_bytes, target->shared_bytes);
}

std::shared_ptr<void> HipDevice::allocate(std::size_t bytes) {
  return gpu::allocate(driver_, properties_.index, *this, bytes);
}

std::shared_ptr<StreamBackend> HipDevice::create_stream() {
  return std::make_shared<HipStream>(*this, driver_, properties_.index);
}

std::shared_ptr<StreamBackend> HipDevice::borrow_stream(void* native_handle) {
  auto* stream = static_cast<ihipStream_t*>(native_handle);
  const int owner = gpu::is_default_stream(stream) ? properties_.index : driver_.stream_device(stream);
  if (owner < 0)
    throw InputError("HIP does not know the borrowed stream; pass a hipStream_t that is still alive");
  if (owner != properties_.index) {
    throw InputError(fmt::format("the borrowed stream belongs to hip:{0}, not hip:{1}; pass Device::hip({0})",
                                 owner, properties_.index));
  }
  return std::make_shared<HipStream>(*this, driver_, properties_.index, stream);
}

std::shared_ptr<const Executable> HipDevice::load(const KernelImage& image) {
  return std::make_shared<HipExecutable>(driver_, *this, image);
}

}  // namespace tilewright::detail::hip
