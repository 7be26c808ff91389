// Results for people to read.
#pragma once

#include <string>
#include <vector>

#include "tuner/search/run.h"

namespace tilewright::tuner {

/// A row of heads, then one for each batch size: the times, and a column for each knob of the winners.
std::vector<std::vector<std::string>> tabulate(const std::vector<Winners>& all);

/// One HTML page, with no script and nothing to fetch.
std::string html_report(const std::vector<TunedFile>& files);

}  // namespace tilewright::tuner
