// What `tune` prints on stdout.
#pragma once

#include <vector>

#include "runtime/config/json.h"
#include "tuner/search/run.h"

namespace tilewright::cli {

void print_plan(const std::vector<tuner::TunedFile>& files, const tuner::RunOptions& run, bool as_json);
void print_results(const std::vector<tuner::TunedFile>& files);
/// One file's object alone if the flags can give no other, else a list of them under "files".
void print_results_as_json(const std::vector<tuner::TunedFile>& files, bool is_one_file);
/// The result of one of a cluster's shares.
void print_share(const Json& result);

}  // namespace tilewright::cli
