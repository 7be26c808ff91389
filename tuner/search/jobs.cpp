// What a run is to tune, and in which parts.
#include "runtime/support/text.h"
#include "tuner/measure/problem.h"
#include "tuner/operations/catalog.h"
#include "tuner/search/run.h"
#include "tuner/usage.h"

namespace tilewright::tuner {

std::vector<Job> plan_jobs(ShapeRequest request, const std::vector<std::int64_t>& batch_sizes,
                           const DeviceProperties& device) {
  // As upstream's script does when it is given no shape.
  if (request.subject.kernel.empty() && !request.tp_size) request.tp_size = default_tp_size;
  std::set<std::int64_t> sizes(batch_sizes.begin(), batch_sizes.end());
  if (sizes.empty()) sizes.insert(standard_batch_sizes.begin(), standard_batch_sizes.end());

  std::vector<Job> jobs;
  for (const auto& [given, layers] : chosen_shapes(request)) {
    const LibraryKernel& kernel = kernel_of(given);
    if (kernel.operation.description().knobs.empty()) {
      if (request.subject.kernel.empty()) continue;
      throw UsageError(kernel.name + " has no knobs, so there is nothing to tune");
    }
    Subject subject = for_device(given, device);
    for (const Parameter& parameter : kernel.parameters) {
      if (!parameter.tuning_default.empty())
        subject.parameters.emplace(parameter.name, parameter.tuning_default);
    }
    auto end = sizes.end();
    // A model's requests are longer than the flag's default, and thousands of such would not fit.
    if (request.is_of_server() && kernel.name == "decode_attention") {
      subject.parameters.insert({{"length", "2048"}, {"spread", "1024"}});
      if (batch_sizes.empty()) end = sizes.upper_bound(256);
    }
    const Job job{subject, workload_of(subject), {sizes.begin(), end}, layers};
    // Layers that differ in no way that bears on the config, as in their windows, are tuned once.
    const auto is_same = [&](const Job& earlier) {
      return earlier.workload->file_name(device) == job.workload->file_name(device);
    };
    if (std::ranges::none_of(jobs, is_same)) jobs.push_back(job);
    if (job.workload->flops(1) == 0) throw UsageError("a dimension is 0, so there is nothing to tune");
  }
  if (jobs.empty()) throw UsageError("none of these kernels has knobs, so there is nothing to tune");
  return jobs;
}

std::vector<Job> split(const Job& job, std::size_t job_count, std::size_t takers) {
  const std::size_t sizes = job.batch_sizes.size();
  const std::size_t count = std::min(sizes, (takers + job_count - 1) / job_count);
  std::vector<Job> parts(count, job);
  for (std::size_t i = 0; i < count; ++i) {
    parts[i].batch_sizes.assign(job.batch_sizes.begin() + i * sizes / count,
                                job.batch_sizes.begin() + (i + 1) * sizes / count);
  }
  return parts;
}

std::vector<Job> shard(const std::vector<Job>& jobs, int index, int count) {
  // Dealt from the heaviest down, so that the shards take about as long as each other.
  std::multimap<double, Job, std::greater<>> by_work;
  for (const Job& job : jobs) {
    for (const Job& part : split(job, jobs.size(), count))
      by_work.emplace(job.workload->flops(part.batch_sizes.back()), part);
  }
  std::vector<Job> dealt;
  int turn = 0;
  for (const auto& [work, part] : by_work) {
    if (turn++ % count != index) continue;
    const auto same = std::ranges::find(dealt, part.workload, &Job::workload);
    if (same == dealt.end()) {
      dealt.push_back(part);
    } else {
      same->batch_sizes.insert(same->batch_sizes.end(), part.batch_sizes.begin(), part.batch_sizes.end());
      std::ranges::sort(same->batch_sizes);
    }
  }
  return dealt;
}

Space space_of(const Job& job, const DeviceProperties& device, const RunOptions& options) {
  if (!options.space.empty()) return listed_space(*job.workload, device, options.space);
  return options.exhaustive ? exhaustive_space(*job.workload, device) : guided_space(*job.workload, device);
}

std::vector<TunedFile> plan_files(const std::vector<Job>& jobs, const std::vector<Device>& devices,
                                  const std::filesystem::path& directory) {
  std::vector<TunedFile> files;
  for (auto device = devices.begin(); device != devices.end(); ++device) {
    if (std::any_of(devices.begin(), device, [&](Device earlier) { return are_alike(earlier, *device); }))
      continue;
    for (const Job& job : jobs)
      files.push_back({job, *device, directory / job.workload->file_name(device->properties())});
  }
  return files;
}

void require_tunable(const TunedFile& file, const RunOptions& run) {
  const Workload& workload = *file.job.workload;
  const std::int64_t m = file.job.batch_sizes.back();
  from_flags([&] { require_operands_fit(workload.operands(m), file.device.properties()); });
  for (const Config& config : run.space)
    detail::naming<UsageError>("--space",
                               [&] { workload.default_config(file.device.properties(), m, config); });
}

}  // namespace tilewright::tuner
