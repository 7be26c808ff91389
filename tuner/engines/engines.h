// SGLang and vLLM: tuning their own Triton kernels in place of ours, and writing config files for them.
#pragma once

#include <string>
#include <vector>

#include "tuner/search/run.h"

namespace tilewright::tuner {

/// What "sglang" or "vllm" calls our file of this name. The last is what its loader asks for. `model` is that
/// of an AMD card, or empty.
std::vector<std::string> engine_file_names(const std::string& engine, std::string name,
                                           const std::string& model);

/// Gives each file the installed engine's configs to search, and that engine's name, in its own folder.
void plan_for_engine(std::vector<TunedFile>& files, const std::string& engine);

struct ExportRequest {
  std::vector<std::string> files;
  std::string engine;
  std::string save_path;
  bool install = false;  ///< Where the installed engine looks, instead.
  bool force = false;    ///< Files that differ may be replaced.
};

struct ExportPlan {
  std::map<std::filesystem::path, std::string> texts;
  int timed_on_ours = 0;
  std::vector<std::string> advice;  ///< For when the files have been written.
};

/// The files under the names, and with only the keys, that the engine takes. Creates their folders.
ExportPlan plan_export(const ExportRequest& request);

}  // namespace tilewright::tuner
