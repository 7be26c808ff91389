// `config export`: config files under the names, and with only the keys, that an engine takes.
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <regex>

#include "dsl/operation/plan.h"
#include "runtime/config/names.h"
#include "runtime/support/files.h"
#include "runtime/support/text.h"
#include "tuner/engines/engines.h"
#include "tuner/operations/catalog.h"
#include "tuner/operations/config_files.h"
#include "tuner/usage.h"
#include "tuner/workers/python.h"

namespace tilewright::tuner {
namespace {

namespace fs = std::filesystem;

struct Engine {
  const char* name;
  const char* dense_advice;
  const char* moe_advice;
  const char* lora_advice;  ///< Null if it reads no such files.
};

constexpr Engine sglang = {
    "SGLang",
    "SGLang reads block matmul files only from its own package, where --install puts them: "
    "kernels/ops/gemm/configs from 0.5.21, and another folder in older releases. They count only for its "
    "Triton kernel, so start it with "
    "--fp8-gemm-backend triton, or in older releases with SGLANG_ENABLE_JIT_DEEPGEMM=0.",
    "SGLang reads MoE files from $SGLANG_MOE_CONFIG_DIR/configs/triton_X_Y_Z, named for its release of "
    "Triton, "
    "in place of its own. They count only with --moe-runner-backend triton.",
    "SGLang reads LoRA files from $SGLANG_LORA_CONFIG_DIR/csgmv_configs/triton_X_Y_Z, named for its release "
    "of Triton. "
    "They count only with --lora-backend csgmv."};

constexpr Engine vllm = {"vLLM",
                         "vLLM reads block matmul files only from its own package: "
                         "model_executor/layers/quantization/utils/configs. They "
                         "count only for its Triton kernel, so start it with --linear-backend triton. "
                         "Releases without that flag take "
                         "CUTLASS or AITER wherever those run. 0.35 and later have no block INT8 kernel.",
                         "vLLM reads MoE files from $VLLM_TUNED_CONFIG_FOLDER. They count only with "
                         "--moe-backend triton, or where it chooses that itself. Its names do not tell INT8 "
                         "by channel from unquantised weights, so give each such model its own folder.",
                         nullptr};

bool is_dense(const std::string& name) {
  return name.starts_with("N=") && field_of_name(name, "block_shape");
}

bool is_moe(const std::string& name) { return name.starts_with("E="); }

bool is_lora(const std::string& name) {
  return name.starts_with("lora_shrink,") || name.starts_with("lora_expand,");
}

bool is_int8(const fs::path& path) { return field_of_name(path.filename().string(), "dtype") == "int8_w8a8"; }

bool reads(const Engine& engine, const std::string& name) {
  return is_dense(name) || is_moe(name) || (is_lora(name) && engine.lora_advice != nullptr);
}

/// Of an AMD card, which the tuner noted. Else empty.
std::string model_of(const ConfigFile& file) {
  for (const ConfigRow& row : file.preferred().rows) {
    if (const std::string_view model = recorded(row, "model"); !model.empty()) return std::string(model);
  }
  return "";
}

/// What is portable depends on the scale block, which is in the name.
std::unique_ptr<Workload> workload_in_name(const fs::path& path) {
  const std::string name = path.filename().string();
  const LibraryKernel& kernel = kernel_of_config_file(name);
  return detail::naming(path.string() + ": its name does not give a shape",
                        [&] { return kernel.workload(kernel.flags_in_name(name)); });
}

/// `is_its_own` says that `tune --subject` checked the entries on this engine, which had some of them
/// already.
std::string portable_text(const Engine& engine, const StoredTable& table, bool is_its_own) {
  const auto workload = workload_in_name(table.path);
  ConfigTable rows;
  for (const ConfigRow& row : table.rows) {
    const std::optional<Config> portable = workload->portable_entry(workload->config_from_entry(row.config));
    if (!portable && is_its_own) {
      rows.push_back({row.m, row.config});
      continue;
    }
    if (!portable) {
      throw InputError(
          fmt::format("{}: entry \"{}\": {} is not portable: some engine's release may fail on it, or give "
                      "wrong numbers. Tune the shape again.",
                      table.path.string(), row.m, row.config.to_json()));
    }
    // Nothing is added, since what an absent key means is up to the engine's back end.
    Config entry;
    for (const auto& [knob, value] : row.config) {
      const bool is_known = knob != "USE_TMA" || &engine == &sglang;
      if (portable->find(knob) || (is_known && detail::is_triton_hint(knob))) entry.set(knob, value);
    }
    rows.push_back({row.m, entry});
  }
  return print_config_table(rows);
}

/// Nothing, after saying so, if the installed release has no loader for such a file.
std::optional<fs::path> installed_folder(Python& python, const std::string& engine, const fs::path& file) {
  const Json reply =
      python.ask({{"action", "locate"}, {"engine", engine}, {"file", file.filename().string()}});
  if (reply.contains("folder")) return reply["folder"].get<std::string>();
  note(fmt::format("passing over {}, since {}", file.string(), reply.at("unread").get<std::string>()));
  return std::nullopt;
}

/// The file that `target` would replace, or hide from the installed engine.
std::optional<fs::path> file_in_use(std::optional<Python>& python, const std::string& engine,
                                    const fs::path& target) {
  if (std::error_code missing; fs::is_regular_file(target, missing)) return target;
  if (!python) return std::nullopt;
  const std::string found =
      python->ask({{"action", "locate"}, {"engine", engine}, {"file", target.filename().string()}})
          .value("in_use", "");
  return found.empty() ? std::nullopt : std::optional<fs::path>(found);
}

/// An engine takes the nearest entry, however far, so the batch sizes that were not tuned keep what they had.
std::string with_other_rows(const std::string& text, const fs::path& old) {
  std::map<std::int64_t, Json> entries;
  for (const std::string& source : {detail::read_file(old, max_config_bytes), text}) {
    Json document;
    try {
      document = parse_config_json(source);
    } catch (const InputError&) {
      return text;  // The engine cannot be using it either.
    }
    for (const auto& item : document.items()) {
      if (const auto m = detail::parse_number<std::int64_t>(item.key())) entries[*m] = item.value();
    }
  }
  Json document = Json::object();
  for (const auto& [m, entry] : entries) document[std::to_string(m)] = entry;
  return document.size() == Json::parse(text).size() ? text : to_indented(document);
}

void require_replaceable(const fs::path& target, const std::string& text) {
  std::error_code missing;
  if (fs::exists(target, missing) && detail::read_file(target, max_config_bytes) != text) {
    throw Error(fmt::format("{} exists and differs, so nothing was written. Give --force to replace it.",
                            target.string()));
  }
}

}  // namespace

std::vector<std::string> engine_file_names(const std::string& engine, std::string name,
                                           const std::string& model) {
  if (engine == "sglang") return {sglang_spelling(name)};
  std::erase(name, ' ');
  // vLLM names an AMD card by the model that its PCI id gives.
  if (const std::optional<std::string> device = field_of_name(name, "device_name");
      device && !model.empty()) {
    name.replace(name.find("device_name=") + std::string_view("device_name=").size(), device->size(),
                 device_name_in_files(model));
  }
  if (is_moe(name)) {
    // The H200 family shares its files.
    name = std::regex_replace(name, std::regex(R"(device_name=([^,]*_)?H200((?!_down\.)_[^_,.]*)*(?=[_,.]))"),
                              "device_name=NVIDIA_H200");
    // vLLM has no word for either, so its name for INT8 by channel is that for unquantised weights.
    return {std::regex_replace(name, std::regex(",per_channel_quant=True|,dtype=int8_w8a8"), "")};
  }
  // vLLM's int8 loader asks for the space, though the files that it ships have none.
  return field_of_name(name, "dtype") == "int8_w8a8" ? std::vector{name, sglang_spelling(name)}
                                                     : std::vector{name};
}

ExportPlan plan_export(const ExportRequest& request) {
  const Engine& engine = request.engine == "vllm" ? vllm : sglang;
  if (request.save_path.empty() && !request.install)
    throw UsageError("give --save-path, or --install to write where the installed engine looks");
  std::optional<Python> python;
  if (request.install) python.emplace();
  ExportPlan plan;
  auto& [texts, timed_on_ours, advice] = plan;
  std::map<fs::path, fs::path> sources;
  std::vector<fs::path> paths = without_shadowed(files_named(request.files));
  // vLLM may have one name for an INT8 file and another. The other keeps it, since its tiles fit both.
  std::ranges::sort(paths, {}, [](const fs::path& path) { return std::pair(is_int8(path), path); });
  for (const fs::path& path : paths) {
    if (!reads(engine, path.filename().string())) {
      note(fmt::format("passing over {}, since {} reads no file of that kind", path.string(), engine.name));
      continue;
    }
    const std::optional<fs::path> folder =
        python ? installed_folder(*python, request.engine, path) : request.save_path;
    if (!folder) continue;
    const ConfigFile file = read_valid_file(path);
    timed_on_ours += file.companion || file.edited_since_tuning ? 1 : 0;
    const bool is_its_own = !file.companion && fs::absolute(path).parent_path().filename() == request.engine;
    const std::string text = portable_text(engine, file.own, is_its_own);
    for (const std::string& name : engine_file_names(request.engine, path.filename(), model_of(file))) {
      const auto [entry, is_new] = texts.emplace(*folder / name, text);
      const fs::path& first = sources.emplace(entry->first, path).first->second;
      if (entry->second == text) continue;
      if (!is_int8(path) || is_int8(first))
        throw InputError(fmt::format("two different files would become {}. Merge them first.", name));
      note(fmt::format(
          "passing over {}, since {} has one name for it and {}. Export it to a folder of its own.",
          path.string(), engine.name, first.string()));
    }
  }
  if (texts.empty()) throw InputError(fmt::format("none of the files is one that {} reads", engine.name));
  for (auto& [target, text] : texts) {
    if (const std::optional<fs::path> old = file_in_use(python, request.engine, target))
      text = with_other_rows(text, *old);
    if (!request.force) require_replaceable(target, text);
  }

  for (const auto& [target, text] : texts) create_config_directory(target.parent_path());
  if (timed_on_ours > 0) {
    advice.push_back(fmt::format(
        "warning: {} timed on Tilewright's kernel, not on {}'s. The entries are valid there, but need not be "
        "the fastest.",
        timed_on_ours == 1 ? "1 file was" : fmt::format("{} files were", timed_on_ours), engine.name));
  }
  auto has = [&](auto is_kind) {
    return std::ranges::any_of(texts,
                               [&](const auto& entry) { return is_kind(entry.first.filename().string()); });
  };
  if (has(is_dense)) advice.emplace_back(engine.dense_advice);
  if (has(is_moe)) advice.emplace_back(engine.moe_advice);
  if (has(is_lora)) advice.emplace_back(engine.lora_advice);
  return plan;
}

}  // namespace tilewright::tuner
