#include <fmt/format.h>
#include <unistd.h>

#include "runtime/support/text.h"
#include "runtime/targets.h"
#include "tools/cli/command_line.h"
#include "tools/cli/output.h"

namespace tilewright::cli {
namespace {

struct CompileOptions {
  tuner::Subject subject;
  std::int64_t m = default_batch_size;
  std::string target = "sm_90a";
  std::string emit = "asm";
  std::size_t launch = 1;
  std::string config = "{}";
  std::string output;
};

/// In the order of `Stage`.
const std::vector<std::string> stage_names = {"tile", "gpu", "llvm", "asm", "binary"};

int compile(const CompileOptions& options, bool json) {
  const DeviceProperties device = detail::typical_device(options.target);
  const auto workload = tuner::workload_of(tuner::for_device(options.subject, device));
  const auto stage = static_cast<Stage>(std::ranges::find(stage_names, options.emit) - stage_names.begin());
  const bool to_file = !options.output.empty();
  if (stage == Stage::binary && !to_file && (json || isatty(STDOUT_FILENO) != 0)) {
    throw UsageError("--emit binary does not give text. Name a file with -o.");
  }
  const Config config = detail::naming<UsageError>(
      "--config", [&] { return workload->default_config(device, options.m, Config::parse(options.config)); });
  const Calls calls =
      from_flags([&] { return workload->bind(config, options.m, workload->placeholders(options.m)); });
  if (options.launch < 1 || options.launch > calls.size())
    throw UsageError(
        fmt::format("--launch is {}, but must be from 1 to {} here", options.launch, calls.size()));
  if (calls.size() > 1) note(fmt::format("launch {} of {}; --launch chooses", options.launch, calls.size()));
  const Compiled compiled =
      from_flags([&] { return calls[options.launch - 1].compile(options.target, stage); });

  note(fmt::format("config: {}", config.to_json()));
  if (compiled.report.threads > 0) {
    note(fmt::format("{} threads, {} B of shared memory; registers: {}; spilled bytes: {}",
                     compiled.report.threads, compiled.report.shared_bytes,
                     figure_text(compiled.report.registers), figure_text(compiled.report.spilled_bytes)));
  }
  for (const std::string& remark : compiled.report.remarks) note("remark: " + remark);

  if (to_file) write_output(options.output, compiled.output);
  if (json) {
    print_json({{"kernel", tuner::kernel_of(options.subject).name},
                {"target", options.target},
                {"config", config_to_json(config)},
                {"report", report_to_json(compiled.report)},
                {to_file ? "file" : "output", to_file ? options.output : compiled.output}});
  } else if (!to_file) {
    fmt::print("{}", compiled.output);
  }
  return exit_done;
}

}  // namespace

void add_compile(CommandLine& line) {
  auto [app, options] = line.add(line.root, "compile", "Compile a kernel, with no device", compile);
  line.add_kernel(app, options.subject);
  app.add_option("--M", options.m, "The batch size that the default config is for")
      ->check(batch_size_from(1))
      ->capture_default_str();
  std::string targets;
  for (const detail::GpuTarget& target : compiler::gpu_targets) targets += std::string(target.name) + ", ";
  app.add_option("--target", options.target, targets + "or cpu")->capture_default_str();
  app.add_option("--emit", options.emit, "The stage to stop at")
      ->check(CLI::IsMember(stage_names))
      ->capture_default_str();
  app.add_option("--launch", options.launch, "Which to compile, if the kernel takes several launches")
      ->capture_default_str();
  app.add_option("--config", options.config, "Knobs as a JSON object; may be partial");
  app.add_option("-o,--output", options.output, "Default: standard output");
}

}  // namespace tilewright::cli
