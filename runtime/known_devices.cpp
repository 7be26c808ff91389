#include "runtime/known_devices.h"

#include <fmt/format.h>

#include <array>
#include <cctype>
#include <list>

#include "runtime/backend.h"
#include "runtime/cpu/stream.h"
#include "runtime/support/fork.h"
#include "runtime/targets.h"
#include "tilewright/error.h"

namespace tilewright::detail {
namespace {

/// Shared memory follows from the target.
struct KnownDevice {
  std::string_view name;
  std::string_view target;
  int processors;
  std::string_view model = {};  ///< Where config files may go by another name.
  Peaks peaks = {};
  std::string_view alias = {};  ///< In lower case. It comes before any name that only resembles it.
};

constexpr auto table = std::to_array<KnownDevice>({
    {"NVIDIA A100-SXM4-80GB", "sm_80", 108, "", {312, 312, 2039}},
    {"NVIDIA A100-SXM4-40GB", "sm_80", 108},
    {"NVIDIA A100 80GB PCIe", "sm_80", 108},
    {"NVIDIA A100-PCIE-40GB", "sm_80", 108},
    {"NVIDIA A800-SXM4-80GB", "sm_80", 108},
    {"NVIDIA A30", "sm_80", 56},
    {"NVIDIA A10", "sm_86", 72},
    {"NVIDIA A10G", "sm_86", 80},
    {"NVIDIA A40", "sm_86", 84},
    {"NVIDIA RTX A6000", "sm_86", 84},
    {"NVIDIA GeForce RTX 3090", "sm_86", 82},
    {"NVIDIA L4", "sm_89", 58},
    {"NVIDIA L20", "sm_89", 92},
    {"NVIDIA L40", "sm_89", 142},
    {"NVIDIA L40S", "sm_89", 142, "", {362, 733, 864}},
    {"NVIDIA RTX 5880 Ada Generation", "sm_89", 110},
    {"NVIDIA RTX 6000 Ada Generation", "sm_89", 142},
    {"NVIDIA GeForce RTX 4090", "sm_89", 128},
    {"NVIDIA H100 80GB HBM3", "sm_90a", 132, "", {989, 1979, 3350}, "h100"},
    {"NVIDIA H100", "sm_90a", 132},  // A few cards say just this, but not the one that people mean by "H100".
    {"NVIDIA H100 NVL", "sm_90a", 132},
    {"NVIDIA H100 PCIe", "sm_90a", 114},
    {"NVIDIA H200", "sm_90a", 132, "", {989, 1979, 4800}},
    {"NVIDIA H200 NVL", "sm_90a", 132},
    {"NVIDIA H800", "sm_90a", 132},
    {"NVIDIA L20Y", "sm_90a", 132},  // An H800 by another name.
    {"NVIDIA H20", "sm_90a", 78},
    {"NVIDIA H20-3e", "sm_90a", 78},
    {"NVIDIA B200", "sm_100", 148},
    {"NVIDIA GB200", "sm_100", 152},
    {"NVIDIA B300 SXM6 AC", "sm_103", 148},
    {"NVIDIA GB300", "sm_103", 152},
    {"NVIDIA GB10", "sm_121", 48},
    {"NVIDIA GeForce RTX 5090", "sm_120", 170},
    {"NVIDIA RTX PRO 5000 72GB Blackwell", "sm_120", 110},
    {"NVIDIA RTX PRO 6000 Blackwell Workstation Edition", "sm_120", 188},
    {"NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition", "sm_120", 188},
    {"NVIDIA RTX PRO 6000 Blackwell Server Edition", "sm_120", 188},
    {"AMD Instinct MI210", "gfx90a", 104},
    {"AMD Instinct MI250", "gfx90a", 104},  // Each of its two dies is a device.
    {"AMD Instinct MI250X", "gfx90a", 110},
    {"AMD Instinct MI300A", "gfx942", 228},
    {"AMD Instinct MI300X", "gfx942", 304, "", {1307, 2615, 5300}},
    {"AMD Instinct MI300X HF", "gfx942", 304},
    {"AMD Instinct MI300X VF", "gfx942", 304, "AMD Instinct MI300X"},
    {"AMD Radeon Graphics", "gfx942", 304, "AMD Instinct MI300X"},  // Where the driver has no name for it.
    {"AMD Instinct MI308X", "gfx942", 80},
    {"AMD Instinct MI325X", "gfx942", 304, "", {1307, 2615, 6000}},
    {"AMD Instinct MI325 OAM", "gfx942", 304, "AMD Instinct MI325X"},
    {"AMD Instinct MI350P", "gfx950", 128},
    {"AMD Instinct MI350X", "gfx950", 256},
    {"AMD Instinct MI350 OAM", "gfx950", 256, "AMD Instinct MI350X"},
    {"AMD Instinct MI355X", "gfx950", 256},
    {"AMD Instinct MI355 OAM", "gfx950", 256, "AMD Instinct MI355X"},
});

/// Engines ship config files for these too, by how their names begin, but the compiler has no target for
/// them.
constexpr auto unsupported = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"mi455x", "gfx1250"},
    {"radeon 8060s", "gfx1151"},
    {"radeon r9700", "gfx1201"},
    {"intel", "Intel's Xe"},
});

std::string in_lower_case(std::string_view name) {
  std::string result;
  for (const unsigned char c : name) result += c == '_' ? ' ' : static_cast<char>(std::tolower(c));
  return result;
}

std::string comparable(std::string_view name) {
  std::string result = in_lower_case(name);
  for (const std::string_view prefix : {"nvidia ", "geforce ", "amd ", "instinct "}) {
    if (result.starts_with(prefix)) result.erase(0, prefix.size());
  }
  return result;
}

class AbsentDevice final : public DeviceBackend {
 public:
  explicit AbsentDevice(DeviceProperties properties) : properties_(std::move(properties)) {}

  const DeviceProperties& properties() const override { return properties_; }
  std::shared_ptr<void> allocate(std::size_t /*bytes*/) override { refuse(); }
  std::shared_ptr<StreamBackend> create_stream() override { return std::make_shared<cpu::CpuStream>(*this); }
  std::shared_ptr<StreamBackend> borrow_stream(void* /*native_handle*/) override { refuse(); }
  void assemble(std::string /*loadable*/, KernelImage& /*image*/) override { refuse(); }
  std::shared_ptr<const Executable> load(const KernelImage& /*image*/) override { refuse(); }

 private:
  [[noreturn]] void refuse() const {
    throw InternalError(fmt::format("{} is not here, and can only be compiled for", properties_.name));
  }

  DeviceProperties properties_;
};

}  // namespace

Peaks peaks_of(std::string_view device_name) {
  const auto* found = std::ranges::find(table, device_name, &KnownDevice::name);
  return found != table.end() ? found->peaks : Peaks();
}

const std::vector<DeviceProperties>& known_devices() {
  static const std::vector<DeviceProperties> devices = [] {
    std::vector<DeviceProperties> all;
    for (const KnownDevice& known : table) {
      DeviceProperties& device = all.emplace_back(typical_device(known.target));
      device.name = known.name;
      device.processors = known.processors;
      device.model = known.model;
    }
    return all;
  }();
  return devices;
}

std::optional<DeviceProperties> find_known_device(std::string_view name) {
  for (const KnownDevice& known : table) {
    if (!known.alias.empty() && in_lower_case(name) == known.alias) name = known.name;
  }
  const std::string sought = comparable(name);
  std::vector<DeviceProperties> longer;
  for (const DeviceProperties& device : known_devices()) {
    const std::string whole = comparable(device.name);
    if (whole == sought) return device;
    if (whole.starts_with(sought + " ") || whole.starts_with(sought + "-")) longer.push_back(device);
  }
  return longer.size() == 1 ? std::optional(longer.front()) : std::nullopt;
}

std::optional<std::string_view> unsupported_architecture(std::string_view name) {
  for (const auto& [start, architecture] : unsupported) {
    if (comparable(name).starts_with(start)) return architecture;
  }
  return std::nullopt;
}

Device absent_device(DeviceProperties properties) {
  static auto& mutex = *new ForkSafeMutex;
  static auto& devices = *new std::list<AbsentDevice>;  // Handles are valid for the life of the process.
  const std::scoped_lock lock(mutex);
  // Choices of config are remembered by kind and index, so it must not have a real device's.
  properties.index = -1 - static_cast<int>(devices.size());
  return RuntimeAccess::handle(devices.emplace_back(std::move(properties)));
}

}  // namespace tilewright::detail
