// What several commands print.
#pragma once

#include "runtime/config/json.h"
#include "tuner/workload.h"

namespace tilewright::cli {

using Table = std::vector<std::vector<std::string>>;

/// "device: cuda:0 (NVIDIA H200)".
std::string describe(Device device);
/// The start of a result: the kernel, its parameters and the device.
Json describe_run(const tuner::Subject& subject, Device device);
Json report_to_json(const KernelReport& report);

/// One of a `KernelReport`'s.
std::string figure_text(int figure);
void print_json(const Json& value);
/// Columns as wide as their longest cell, to the right except for the last.
void print_table(const Table& rows);
/// Writes a file that a flag names. Not by renaming, since it may be a link, a device or a pipe.
void write_output(const std::string& path, const std::string& content);

}  // namespace tilewright::cli
