#pragma once

#include <string>
#include <vector>

#include "tuner/run.h"

namespace tilewright::tuner {

/// One HTML page, with no script and nothing to fetch.
std::string html_report(const std::vector<TunedFile>& files);

}  // namespace tilewright::tuner
