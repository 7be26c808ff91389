#pragma once

#include <filesystem>

#include "runtime/backend.h"
#include "runtime/hip/driver.h"

namespace tilewright::detail::hip {

class HipDevice final : public DeviceBackend {
 public:
  /// `pci_devices` has a folder for each address on the bus.
  HipDevice(const Driver& driver, int index,
            const std::filesystem::path& pci_devices = "/sys/bus/pci/devices");

  const DeviceProperties& properties() const override { return properties_; }
  std::string driver_version() const override { return "HIP " + driver_.version; }
  std::shared_ptr<void> allocate(std::size_t bytes) override;
  std::shared_ptr<StreamBackend> create_stream() override;
  std::shared_ptr<StreamBackend> borrow_stream(void* native_handle) override;
  void assemble(std::string loadable, KernelImage& image) override { image.binary = std::move(loadable); }
  std::shared_ptr<const Executable> load(const KernelImage& image) override;

 private:
  const Driver& driver_;
  DeviceProperties properties_;
};

}  // namespace tilewright::detail::hip
