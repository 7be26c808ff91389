#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>

#include "runtime/support/files.h"
#include "runtime/targets.h"
#include "tools/cli/common.h"

namespace tilewright::cli {
namespace {

Stage stage_named(const std::string& name) {
  const std::map<std::string, Stage> stages = {{"tile", Stage::tile},
                                               {"gpu", Stage::gpu},
                                               {"llvm", Stage::llvm},
                                               {"asm", Stage::assembly},
                                               {"binary", Stage::binary}};
  return stages.at(name);
}

}  // namespace

int compile(const Options& options) {
  const auto workload = chosen_workload(for_device(options, detail::typical_device(options.target)));
  const Stage stage = stage_named(options.emit);
  const bool to_file = !options.output.empty();
  if (stage == Stage::binary && !to_file && (options.json || isatty(STDOUT_FILENO) != 0)) {
    throw UsageError("--emit binary does not give text. Name a file with -o.");
  }
  const Config config = config_from_flag(options.configs.empty() ? "{}" : options.configs.front(), *workload,
                                         detail::typical_device(options.target), options.m);
  const std::vector<Call> calls =
      from_flags([&] { return workload->bind(config, workload->placeholders(options.m)); }).calls;
  if (options.launch < 1 || options.launch > calls.size())
    throw UsageError(
        fmt::format("--launch is {}, but must be from 1 to {} here", options.launch, calls.size()));
  if (calls.size() > 1) note(fmt::format("launch {} of {}; --launch chooses", options.launch, calls.size()));
  const Compiled compiled =
      from_flags([&] { return calls[options.launch - 1].compile(options.target, stage); });

  note(fmt::format("config: {}", config.to_json()));
  if (compiled.report.threads > 0) {
    note(fmt::format("{} threads, {} B of shared memory", compiled.report.threads,
                     compiled.report.shared_bytes));
  }
  for (const std::string& remark : compiled.report.remarks) note("remark: " + remark);

  if (to_file) write_output(options.output, compiled.output);
  if (options.json) {
    print_json({{"kernel", chosen_kernel(options).name},
                {"target", options.target},
                {"config", config_to_json(config)},
                {"report", report_to_json(compiled.report)},
                {to_file ? "file" : "output", to_file ? options.output : compiled.output}});
  } else if (!to_file) {
    fmt::print("{}", compiled.output);
  }
  return exit_done;
}

}  // namespace tilewright::cli
