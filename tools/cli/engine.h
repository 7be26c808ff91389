// `tune --subject`: an engine's own Triton kernel in place of ours.
#pragma once

#include <string>
#include <vector>

#include "tuner/search/run.h"

namespace tilewright::cli {

/// What "sglang" or "vllm" calls our file of this name. The last is what its loader asks for. `model` is that
/// of an AMD card, or empty.
std::vector<std::string> engine_file_names(const std::string& engine, std::string name,
                                           const std::string& model);

/// Gives each file the installed engine's configs to search, and that engine's name, in its own folder.
void plan_for_engine(std::vector<tuner::TunedFile>& files, const std::string& engine);

}  // namespace tilewright::cli
