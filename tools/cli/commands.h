// The subcommands, apart from the parsing of their flags. Each returns the exit status.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace tilewright::cli {

constexpr int exit_done = 0;
constexpr int exit_failed = 1;
constexpr int exit_bad_usage = 2;

constexpr int default_tp_size = 8;

/// Every flag of every subcommand.
struct Options {
  bool json = false;
  std::string device = "auto";
  std::string kernel;         ///< Empty for the default.
  std::string library;        ///< A user's source or shared library, as an absolute path.
  std::string built_library;  ///< The shared library that it is or gave.
  std::string library_hash;
  std::map<std::string, std::string> parameters;  ///< The kernel's own flags, as given.
  std::vector<std::int64_t> batch_sizes;
  std::int64_t m = 64;
  std::vector<std::string> configs;
  std::vector<std::string> files;
  std::string save_path;
  std::string model;
  std::optional<int> tp_size;
  std::string input_type;
  std::optional<double> budget_seconds;
  std::optional<double> timeout_seconds;
  bool exhaustive = false;
  std::string space;
  std::vector<std::string> devices;
  std::string shard;
  std::optional<std::string> ray;  ///< The cluster's address, or empty to find it.
  bool dry_run = false;
  std::string report;
  std::string engine;
  bool install = false;
  bool force = false;
  std::string target = "sm_90a";
  std::string emit = "asm";
  std::size_t launch = 1;
  std::string output;
  std::vector<std::string> targets;
  std::vector<std::string> device_names;
  std::optional<int> processors;
  std::vector<std::string> config_folders;
  std::vector<std::string> host_options;
  std::int64_t max_m = std::int64_t{1} << 20;
  std::string cache_dir;
  bool shared = false;
  std::optional<std::string> max_size;
  bool other_builds = false;
  bool known = false;
};

int tune(const Options& options);
int work(const Options& options);
int check(const Options& options);
int bench(const Options& options);
int compile(const Options& options);
int prebuild(const Options& options);
int cache_list(const Options& options);
int cache_verify(const Options& options);
int cache_prune(const Options& options);
int config_show(const Options& options);
int config_check(const Options& options);
int config_merge(const Options& options);
int config_time(const Options& options);
int config_export(const Options& options);
int list_devices(const Options& options);
int list_kernels(const Options& options);

}  // namespace tilewright::cli
