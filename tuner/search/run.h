// From shapes to config files: the searches on each device, their journals, and the saving of their winners.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tuner/models/shapes.h"
#include "tuner/search/result.h"
#include "tuner/search/space.h"

namespace tilewright::tuner {

struct Job {
  Subject subject;
  std::shared_ptr<const Workload> workload;
  std::vector<std::int64_t> batch_sizes;  ///< Ascending.
  std::string layers = {};                ///< Of the model, if there is one.
  std::string engine_release = {};        ///< With Triton's, if the subject is an engine's.
  /// What that engine would use by itself at each batch size: its file's entry, then its choice with no file.
  std::map<std::int64_t, std::vector<Config>> engine_configs = {};
};

struct RunOptions {
  std::vector<std::string> worker_command;
  std::filesystem::path directory;
  bool exhaustive = false;
  std::vector<Config> space = {};  ///< In place of the workload's own, unless it is empty.
  std::optional<double> budget_seconds = {};
  /// For checking and timing one candidate. By default it grows with the work of a launch.
  std::optional<double> timeout_seconds = {};
  std::string library_hash = {};  ///< Of a user's operation, so that a journal of other code is not resumed.
  /// Never called from two threads at once.
  std::function<void(const std::string&)> progress = [](const std::string& /*line*/) {};
};

struct TunedFile {
  Job job;
  Device device;  ///< The first of those with its name.
  std::filesystem::path path;
  SearchResult result = {};
  std::int64_t variants_compiled = 0;
  std::string error = {};  ///< Why some or all of the batch sizes have no winner.
};

/// One for each shape. With no batch sizes, they have the standard ones.
std::vector<Job> plan_jobs(ShapeRequest request, const std::vector<std::int64_t>& batch_sizes,
                           const DeviceProperties& device);

/// Runs of neighbouring batch sizes, which seed each other and share variants. None is empty.
std::vector<Job> split(const Job& job, std::size_t job_count, std::size_t takers);

/// The part of the work that falls to one of `count` runs. With more runs than jobs, they share batch sizes
/// out.
std::vector<Job> shard(const std::vector<Job>& jobs, int index, int count);

Space space_of(const Job& job, const DeviceProperties& device, const RunOptions& options);
/// With what is stored for the job, and what its engine would use.
Space with_incumbents(Space space, const Job& job, Device device);

inline bool are_alike(Device one, Device other) { return one.properties().name == other.properties().name; }

/// A file for each job and each different name among the devices. Touches no disk.
std::vector<TunedFile> plan_files(const std::vector<Job>& jobs, const std::vector<Device>& devices,
                                  const std::filesystem::path& directory);

/// Finds now what would otherwise stop the run half way.
void require_tunable(const TunedFile& file, const RunOptions& run);

/// Each file is saved as soon as it is tuned, and one that fails does not stop the others. The journals are
/// deleted once all have succeeded. What is stored on the search path stays unless it is beaten, so the
/// directory must be on that path.
void tune_files(std::vector<TunedFile>& files, const std::vector<Device>& devices, const RunOptions& options);

}  // namespace tilewright::tuner
