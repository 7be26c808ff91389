#include "kernels/library/library.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "dsl/operation/operand_checker.h"
#include "kernels/library/operations.h"
#include "runtime/config/file.h"
#include "runtime/config/names.h"
#include "tilewright/error.h"

namespace tilewright::kernels {
namespace {

template <typename Range>
std::string join_names(const Range& items, std::string_view separator) {
  std::vector<std::string_view> names;
  names.reserve(items.size());
  for (const auto& item : items) names.push_back(item.name);
  return fmt::format("{}", fmt::join(names, separator));
}

std::vector<LibraryKernel>& all_kernels() {
  static std::vector kernels = {describe_block_fp8_matmul(),
                                describe_block_int8_matmul(),
                                describe_int8_scaled_matmul(),
                                describe_matmul(),
                                describe_router_gemm(),
                                describe(group_quant_operation()),
                                describe(token_quant_operation()),
                                describe_lora_shrink(),
                                describe_lora_expand(),
                                describe_grouped_gemm(),
                                describe_decode_attention(),
                                describe_fused_moe(),
                                describe_rope_concat(),
                                describe_token_logprobs()};
  return kernels;
}

std::optional<float> parse_finite(const std::string& text) {
  float value = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  const bool is_good = error == std::errc() && stop == text.data() + text.size() && std::isfinite(value);
  return is_good ? std::optional(value) : std::nullopt;
}

}  // namespace

int Arguments::integer(const std::string& name, int least) const {
  const std::string& text = values_.at(name);
  const char* end = text.data() + text.size();
  int value = 0;
  auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error != std::errc() || stop != end || value < least) {
    throw InputError(fmt::format("--{} is \"{}\", but must be a whole number from {} to {}", name, text,
                                 least, max_extent));
  }
  return value;
}

bool Arguments::is_on(const std::string& name) const {
  const std::string& text = values_.at(name);
  if (text != "0" && text != "1")
    throw InputError(fmt::format("--{} is \"{}\", but must be 0 or 1", name, text));
  return text == "1";
}

float Arguments::amount(const std::string& name) const {
  const std::string& text = values_.at(name);
  if (const std::optional<float> value = parse_finite(text); value && *value >= 0) return *value;
  throw InputError(fmt::format("--{} is \"{}\", but must be a number from 0 up", name, text));
}

float Arguments::number(const std::string& name) const {
  const std::string& text = values_.at(name);
  if (const std::optional<float> value = parse_finite(text)) return *value;
  throw InputError(fmt::format("--{} is \"{}\", but must be a number", name, text));
}

DType Arguments::dtype(const std::string& name) const {
  try {
    return parse_dtype(values_.at(name));
  } catch (const InputError& error) {
    throw InputError(fmt::format("--{}: {}", name, error.what()));
  }
}

tuner::Layout Arguments::layout(const std::string& name) const {
  return {.column_major = choice(name, {"row", "column"}) == "column"};
}

std::string Arguments::choice(const std::string& name, std::initializer_list<std::string_view> words) const {
  const std::string& text = values_.at(name);
  if (std::ranges::count(words, text) > 0) return text;
  throw InputError(fmt::format("--{} is \"{}\", but must be {}", name, text, fmt::join(words, " or ")));
}

std::unique_ptr<tuner::Workload> LibraryKernel::workload(
    const std::map<std::string, std::string>& given) const {
  std::map<std::string, std::string> values;
  for (const Parameter& parameter : parameters) values[parameter.name] = parameter.default_value;
  for (const auto& [flag, value] : given) {
    if (!values.contains(flag)) {
      throw InputError(
          fmt::format("{} has no --{}. It takes --{}.", name, flag, join_names(parameters, ", --")));
    }
    values[flag] = value;
  }
  std::unique_ptr<tuner::Workload> workload = create(Arguments(values));
  workload->flags = std::move(values);
  workload->validate(workload->placeholders(1));
  return workload;
}

std::span<const LibraryKernel> library_kernels() { return all_kernels(); }

void add_library_kernel(const Operation& operation) {
  const std::string& name = operation.description().name;
  if (std::ranges::count(all_kernels(), name, &LibraryKernel::name) > 0)
    throw InputError(fmt::format("there is a kernel \"{}\" already. Give the operation another name.", name));
  all_kernels().push_back(describe(operation));
}

bool is_unknown_kernels_file(std::string_view file_name) {
  const std::string_view first = file_name.substr(0, file_name.find(','));
  return file_name.starts_with(own_kernel_prefix) ||
         (first.find('=') == std::string_view::npos && field_of_name(file_name, "device_name") &&
          std::ranges::count(all_kernels(), first, &LibraryKernel::name) == 0);
}

const LibraryKernel& library_kernel(std::string_view name) {
  const std::span<const LibraryKernel> kernels = library_kernels();
  auto found = std::ranges::find(kernels, name, &LibraryKernel::name);
  if (found == kernels.end()) {
    throw InputError(
        fmt::format("there is no kernel \"{}\". The kernels are {}.", name, join_names(kernels, ", ")));
  }
  return *found;
}

const LibraryKernel& kernel_of_config_file(std::string_view file_name) {
  if (file_name.starts_with("E=")) return library_kernel("fused_moe");
  if (file_name.starts_with("N=") && field_of_name(file_name, "dtype") == "int8_w8a8")
    return library_kernel("block_int8_matmul");
  const std::span<const LibraryKernel> kernels = library_kernels();
  auto found = std::ranges::find(kernels, file_name.substr(0, file_name.find(',')), &LibraryKernel::name);
  return found != kernels.end() ? *found : kernels.front();
}

}  // namespace tilewright::kernels
