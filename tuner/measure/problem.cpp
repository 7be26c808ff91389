#include "tuner/measure/problem.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "tilewright/error.h"
#include "tilewright/tilewright.h"

namespace tilewright::tuner {
namespace {

/// Sets totalling three times an H100's L2 cache, so that weights come from memory as they do in serving.
int rotating_set_count(double moved_bytes, double set_bytes, const DeviceProperties& device) {
  const double fitting = static_cast<double>(device.memory_bytes) / 4 / std::max(set_bytes, 1.0);
  return static_cast<int>(
      std::clamp(std::min(std::ceil(150e6 / std::max(moved_bytes, 1.0)), fitting), 2.0, 100.0));
}

/// As many as a fixed amount of arithmetic pays for.
std::int64_t elements_to_compare(const Operand& output, double flops, Purpose purpose) {
  const double affordable_flops = purpose == Purpose::checking ? 2e9 : 1e8;
  const double most = purpose == Purpose::checking ? 1 << 22 : 1 << 14;
  const auto all = static_cast<double>(output.rows * output.columns);
  return static_cast<std::int64_t>(std::clamp(affordable_flops / std::max(flops, 1.0) * all, 1024.0, most));
}

void add_bytes(const View& bytes, const View& total) {
  constexpr int tile_bytes = 8192;
  for (const auto& [first] : tiles_of(bytes, {tile_bytes})) {
    const Tile weights = (first.to(i32) + arange(tile_bytes)) << 1 | 1;
    total.atomic(Atomic::add, {0}, sum(bytes.load({first}, {tile_bytes}) * weights, 0));
  }
}

/// Any change to one byte changes it.
std::uint32_t checksum(std::span<const std::byte> bytes) {
  std::uint32_t total = 0;
  for (std::size_t i = 0; i < bytes.size(); ++i)
    total += static_cast<std::uint32_t>(std::to_integer<std::int8_t>(bytes[i])) *
             static_cast<std::uint32_t>(2 * i + 1);
  return total;
}

/// The same, of a vector of i8 on a device, without reading it back.
std::uint32_t checksum(const Stream& stream, const TensorView& bytes) {
  static const auto adding = kernel("checksum", add_bytes);
  const Tensor total(stream.device(), i32, {1});
  total.fill_bytes(stream, std::byte{0});
  adding(stream, {}, bytes, total);
  std::uint32_t result = 0;
  total.read(stream, std::as_writable_bytes(std::span(&result, 1)));
  return result;
}

}  // namespace

const InputPool::Input& InputPool::input(const Operand& operand, int copies) {
  auto input =
      std::ranges::find_if(inputs_, [&](const Input& held) { return held.host.operand() == operand; });
  if (input == inputs_.end()) {
    Input fresh{HostMatrix(operand), {GuardedTensor(stream_.device(), operand, guard_bytes_)}};
    fresh.copies.front().upload(stream_, fresh.host);
    input = inputs_.insert(input, std::move(fresh));
  }
  while (std::ssize(input->copies) < copies) input->copies.push_back(input->copies.front().clone(stream_));
  return *input;
}

void require_operands_fit(const std::vector<Operand>& operands, const DeviceProperties& device) {
  const double limit = std::min(max_operand_bytes, static_cast<double>(device.memory_bytes));
  if (double bytes = total_bytes(operands); bytes > limit) {
    throw InputError(
        fmt::format("the operands need {:.1f} GiB, and the limit on {} is {:.1f} GiB. Use smaller sizes, "
                    "or for a model a larger --tp-size.",
                    bytes / (1 << 30), device.name, limit / (1 << 30)));
  }
}

Problem::Problem(const Workload& workload, InputPool& pool, std::int64_t m, Purpose purpose,
                 const std::vector<Operand>& operands)
    : workload_(&workload), stream_(pool.stream()), m_(m), bytes_(workload.bytes_moved(m)) {
  const DeviceProperties& device = stream_.device().properties();
  require_operands_fit(operands, device);
  sets_.resize(purpose == Purpose::timing && device.kind != DeviceKind::cpu
                   ? rotating_set_count(bytes_, total_bytes(operands), device)
                   : 1);
  auto add_to_sets = [&](const std::vector<GuardedTensor>& copies) {
    for (int set = 0; set < set_count(); ++set) sets_[set].push_back(copies[set].view());
  };

  std::vector<const HostMatrix*> inputs;
  for (const Operand& operand : operands) {
    if (operand.is_input()) inputs.push_back(&pool.input(operand, 1).host);
  }
  for (const Operand& operand : operands) {
    if (operand.is_scratch) {
      scratch_.emplace_back(stream_.device(), operand, pool.guard_bytes());
      for (std::vector<TensorView>& set : sets_) set.push_back(scratch_.back().view());
    } else if (operand.is_output()) {
      const auto index = static_cast<int>(outputs_.size());
      const InputPool::Input* initial = operand.in_place ? &pool.input(operand, 1) : nullptr;
      Output output{{},
                    OutputChecker(operand, elements_to_compare(operand, workload.flops(m), purpose),
                                  [&](const Sample& sample) {
                                    return workload.reference(m, inputs, index, sample, device.kind);
                                  }),
                    initial};
      for (int set = 0; set < set_count(); ++set) {
        output.copies.emplace_back(stream_.device(), operand, pool.guard_bytes());
        if (initial != nullptr) output.copies.back().copy_from(stream_, initial->copies.front());
      }
      add_to_sets(output.copies);
      outputs_.push_back(std::move(output));
    } else {
      const InputPool::Input& input = pool.input(operand, set_count());
      inputs_.push_back(&input);
      add_to_sets(input.copies);
    }
  }
}

Verdict Problem::check(const Config& config, Coverage coverage, double* seconds) const {
  auto launch = [&](std::span<const TensorView> operands) {
    const Calls launches = workload_->bind(config, m_, operands);
    const double elapsed = stream_.time([&] { launches.launch(stream_); });
    if (seconds != nullptr) *seconds = elapsed;
  };
  try {
    return check(launch, coverage);
  } catch (const SystemError& error) {
    throw SystemError(fmt::format("{} at M={}: {}", config.to_json(), m_, error.what()));
  } catch (const Error& error) {
    return {fmt::format("the launch was refused: {}", error.what())};
  }
}

Verdict Problem::check(const std::function<void(std::span<const TensorView>)>& run, Coverage coverage) const {
  for (const Output& output : outputs_) {
    if (output.initial != nullptr) {
      output.copies.front().copy_from(stream_, output.initial->copies.front());
    } else {
      output.copies.front().poison(stream_);
    }
  }
  for (const GuardedTensor& scratch : scratch_) scratch.poison(stream_);
  run(sets_.front());
  for (const GuardedTensor& scratch : scratch_) {
    if (std::string fault = scratch.damaged_guard(stream_); !fault.empty()) return {fault};
  }
  Verdict overall;
  for (const Output& output : outputs_) {
    Verdict verdict = output.checker.check(stream_, output.copies.front(), coverage);
    if (!verdict.passed()) return verdict;
    overall.frobenius_error = std::max(overall.frobenius_error, verdict.frobenius_error);
    overall.elements_compared += verdict.elements_compared;
  }
  return overall;
}

std::optional<std::string> Problem::damaged_input() const {
  constexpr std::size_t most_bytes_read_back = std::size_t{16} << 20;
  for (const InputPool::Input* input : inputs_) {
    const Operand& operand = input->host.operand();
    const GuardedTensor& copy = input->copies.front();
    if (operand.bytes() <= most_bytes_read_back) {
      if (copy.read_lines(stream_, 0, operand.lines()) != input->host.bytes()) return operand.name;
      continue;
    }
    if (!input->checksum) input->checksum = checksum(input->host.bytes());
    const TensorView bytes(stream_.device(), copy.view().data(), i8,
                           {static_cast<std::int64_t>(operand.bytes())});
    if (checksum(stream_, bytes) != *input->checksum) return operand.name;
  }
  return std::nullopt;
}

Preparation prepare(Device device, const std::function<Calls()>& bind) {
  try {
    const Calls calls = bind();
    KernelReport most;
    for (std::size_t i = 0; i < calls.size(); ++i) {
      const KernelReport report = calls[i].prepare(device);
      for (const auto figure : {&KernelReport::threads, &KernelReport::shared_bytes, &KernelReport::registers,
                                &KernelReport::spilled_bytes})
        most.*figure = std::max(most.*figure, report.*figure);
      most.remarks.insert(most.remarks.end(), report.remarks.begin(), report.remarks.end());
    }
    return {.report = most};
  } catch (const SystemError&) {
    throw;
  } catch (const ResourceError& error) {
    return {Fault{Reason::too_large, error.what()}};
  } catch (const Error& error) {
    return {Fault{Reason::failed_to_compile, error.what()}};
  }
}

}  // namespace tilewright::tuner
