#include "tools/cli/command_line.h"

#include "tools/cli/output.h"
#include "tuner/measure/problem.h"

namespace tilewright::cli {

void CommandLine::add_kernel(CLI::App& app, tuner::Subject& subject) const {
  add_library(app);
  if (!library.source.empty()) subject.kernel = library.loaded.operations.front().description().name;
  app.add_option("KERNEL", subject.kernel, "Default: " + tuner::library_kernels().front().name);
  std::set<std::string> added;
  for (const tuner::LibraryKernel& kernel : tuner::library_kernels()) {
    for (const tuner::Parameter& parameter : kernel.parameters) {
      if (!added.insert(parameter.name).second) continue;
      auto store = [&subject, flag = parameter.name](const std::string& text) {
        subject.parameters[flag] = text;
      };
      app.add_option_function<std::string>("--" + parameter.name, store, parameter.help)
          ->type_name("VALUE")
          ->group("Kernel flags (`tilewright kernels` shows whose they are, and their defaults)");
    }
  }
}

void add_library(CLI::App& app) {
  app.add_option("--library", "A C++ source or a shared library that exports operations of your own")
      ->type_name("FILE");
}

void add_model(CLI::App& app, tuner::ShapeRequest& request) {
  app.add_option("--model", request.model, "A Hugging Face config.json, or its folder: take its layers");
  app.add_option("--tp-size", request.tp_size,
                 fmt::format("GPUs that share the model. Default: {}. Without --model: DeepSeek-V3's shapes",
                             tuner::default_tp_size))
      ->check(CLI::Range(1, 1024));
  app.add_option("--ep-size", request.ep_size,
                 "Groups of those GPUs that the experts are dealt to. Default: 1")
      ->check(CLI::Range(1, 1024));
  app.add_flag("--enable-expert-parallel", request.enable_expert_parallel, "Deal the experts to all the GPUs")
      ->excludes("--ep-size");
  app.add_option("--shapes", request.record, "Those that a program recorded with TILEWRIGHT_RECORD_SHAPES")
      ->type_name("DIR")
      ->excludes("--model", "--tp-size", "--ep-size", "--enable-expert-parallel");
  app.add_option("--input-type", request.input_type, "The block-scaled matmul for this type")
      ->check(CLI::IsMember({"fp8", "int8"}));
}

void add_device(CLI::App& app, std::string& device) {
  app.add_option("--device", device, "auto, cpu, cuda[:INDEX] or hip[:INDEX]")->capture_default_str();
}

CLI::Range batch_size_from(std::int64_t least) { return {least, std::int64_t{max_extent}}; }

CLI::Option* add_batch_sizes(CLI::App& app, const std::string& flag, std::vector<std::int64_t>& sizes,
                             const std::string& help) {
  constexpr int most = 256;
  return app.add_option(flag, sizes, help)->delimiter(',')->expected(1, most);
}

CLI::Option* add_repeated(CLI::App& app, const std::string& flag, std::vector<std::string>& values,
                          const std::string& help) {
  return app.add_option(flag, values, help)->allow_extra_args(false);
}

void note_if_without_reference(const tuner::Subject& subject) {
  const tuner::LibraryKernel& kernel = tuner::kernel_of(subject);
  if (kernel.operation.description().reference) return;
  note(kernel.name +
       " has no reference, so configs are compared with its default on the CPU. A mistake that they share "
       "passes.");
}

Device chosen_device(const std::string& flag, const tuner::Workload& workload, std::int64_t m) {
  const Device device = from_flags([&] { return Device::parse(flag); });
  const bool fell_back = flag == "auto" && device == Device::cpu();
  note(describe(device) + (fell_back ? ", since there is no usable GPU" : ""));
  from_flags([&] { tuner::require_operands_fit(workload.operands(m), device.properties()); });
  return device;
}

}  // namespace tilewright::cli
