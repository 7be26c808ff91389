#include "tuner/measure/doctor.h"

#include <fmt/format.h>
#include <gnu/libc-version.h>
#include <sys/utsname.h>

#include <algorithm>

#include "runtime/cache/entry.h"
#include "runtime/cuda/ptxas.h"
#include "runtime/known_devices.h"
#include "runtime/support/log.h"
#include "tilewright/error.h"
#include "tuner/measure/timing.h"
#include "tuner/measure/trials.h"
#include "tuner/operations/catalog.h"
#include "tuner/usage.h"

namespace tilewright::tuner {
namespace {

/// Of a decode step and a prefill, and multiples of no tile.
constexpr std::array<std::int64_t, 2> checked_sizes = {5, 150};

struct Case {
  Subject subject;
  std::int64_t m;
};

std::vector<Case> timed_cases(bool is_gpu) {
  const std::string side = is_gpu ? "4096" : "512";
  const Flags square = {{"N", side}, {"K", side}};
  const Flags heads = {{"heads", "32"}, {"kv-heads", "8"}, {"length", side}};
  return {{{"block_fp8_matmul", square}, 16},
          {{"block_fp8_matmul", square}, std::stoi(side)},
          {{"matmul", square}, std::stoi(side)},
          {{"decode_attention", heads}, 16},
          {{"prefill_attention", heads}, std::stoi(side)}};
}

std::string assembler() {
  const std::optional<detail::cuda::Ptxas> ptxas = detail::cuda::find_ptxas();
  if (!ptxas) return "the driver's, since there is no ptxas";
  try {
    return detail::cuda::assembler_name(*ptxas);
  } catch (const SystemError& error) {
    return error.what();
  }
}

decltype(Diagnosis::facts) facts_about(Device device) {
  const DeviceProperties& card = device.properties();
  utsname host{};
  uname(&host);
  decltype(Diagnosis::facts) facts = {
      {"compiler", detail::own_compiler()},
      {"host",
       fmt::format("{} {}, {}, glibc {}", host.sysname, host.release, host.machine, gnu_get_libc_version())},
      {"device", fmt::format("{}, as {}: {} processors, {} B of shared memory, {} MiB", card.name,
                             card.target, card.processors, card.shared_bytes, card.memory_bytes >> 20)}};
  if (std::string driver = RuntimeAccess::backend(device).driver_version(); !driver.empty())
    facts.emplace_back("driver", std::move(driver));
  if (card.kind == DeviceKind::cuda) facts.emplace_back("assembler", assembler());
  return facts;
}

/// What a copy reads and writes in a microsecond. No data sheet is needed, so it serves a card that we lack.
double copied_bytes(Device device) {
  const std::int64_t bytes = std::int64_t{device == Device::cpu() ? 64 : 256} << 20;
  const Stream stream(device);
  const Tensor from(device, i8, {bytes}), to(device, i8, {bytes});
  from.fill_bytes(stream, std::byte{1});
  to.copy_from(stream, from);
  return 2 * static_cast<double>(bytes) /
         measure({stream, 1, [&](int /*set*/) { to.copy_from(stream, from); }}, 0.2);
}

class Examiner {
 public:
  explicit Examiner(Device device) : device_(device) {}

  Finding run(const Case& each, Purpose purpose) {
    Finding finding{each.subject.kernel, fmt::format("--M {}", each.m), "not run"};
    for (const auto& [flag, value] : each.subject.parameters)
      finding.problem += fmt::format(" --{} {}", flag, value);
    if (has_faulted_) return finding;
    note(finding.kernel + " " + finding.problem);
    try {
      const auto workload = workload_of(for_device(each.subject, device_.properties()));
      const Trial trial = run_trials(*workload, device_,
                                     {.purpose = purpose, .batch_sizes = {each.m}, .notes_remarks = false})
                              .front();
      finding.status = trial.status();
      finding.message = trial.message();
      finding.microseconds = trial.microseconds;
      if (trial.microseconds) finding.floor_microseconds = floor_of(*workload, each);
    } catch (const Error& error) {
      finding.status = "failed";
      finding.message = error.what();
      // After a fault a GPU refuses all further work from this process.
      has_faulted_ = device_ != Device::cpu() && dynamic_cast<const SystemError*>(&error) != nullptr;
    }
    return finding;
  }

  /// Bytes a microsecond, once something has been timed.
  std::optional<double> copy_rate() const { return copy_rate_; }

 private:
  double floor_of(const Workload& workload, const Case& each) {
    if (!copy_rate_) copy_rate_ = copied_bytes(device_);
    const detail::Peaks peaks = detail::peaks_of(device_.properties().name);
    const double teraflops =
        each.subject.kernel == "block_fp8_matmul" ? peaks.teraflops_8_bit : peaks.teraflops_16_bit;
    return std::max(workload.bytes_moved(each.m) / *copy_rate_,
                    teraflops > 0 ? workload.flops(each.m) / teraflops / 1e6 : 0);
  }

  Device device_;
  bool has_faulted_ = false;
  std::optional<double> copy_rate_;
};

}  // namespace

bool Diagnosis::is_healthy() const {
  const auto is_ok = [](const Finding& finding) { return finding.status == "ok"; };
  return std::ranges::all_of(checks, is_ok) && std::ranges::all_of(timings, is_ok);
}

Diagnosis diagnose(Device device, bool times) {
  detail::mute_warnings("no config ");
  Diagnosis diagnosis{facts_about(device), {}, {}};
  Examiner examiner(device);
  for (const LibraryKernel& kernel : library_kernels()) {
    for (const std::int64_t m : checked_sizes)
      diagnosis.checks.push_back(examiner.run({{kernel.name}, m}, Purpose::checking));
  }
  for (const Case& each : times ? timed_cases(device != Device::cpu()) : std::vector<Case>())
    diagnosis.timings.push_back(examiner.run(each, Purpose::timing));
  if (const std::optional<double> rate = examiner.copy_rate())
    diagnosis.facts.emplace_back("a copy", fmt::format("{:.0f} GB/s", *rate / 1e3));
  return diagnosis;
}

}  // namespace tilewright::tuner
