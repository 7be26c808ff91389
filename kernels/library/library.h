// The library's kernels by name, for the command line.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tuner/workload.h"

namespace tilewright {
class Operation;
}

namespace tilewright::kernels {

/// Text by parameter name. The getters throw `InputError`, naming the flag.
class Arguments {
 public:
  explicit Arguments(std::map<std::string, std::string> values) : values_(std::move(values)) {}

  int integer(const std::string& name, int least) const;
  std::int64_t extent(const std::string& name) const { return integer(name, 0); }
  int block_size(const std::string& name) const { return integer(name, 1); }
  /// For a flag that is 0 or 1.
  bool is_on(const std::string& name) const;
  float amount(const std::string& name) const;  ///< Finite, and not negative.
  float number(const std::string& name) const;  ///< Finite.
  DType dtype(const std::string& name) const;
  tuner::Layout layout(const std::string& name) const;
  std::string choice(const std::string& name, std::initializer_list<std::string_view> words) const;

 private:
  std::map<std::string, std::string> values_;
};

struct Parameter {
  std::string name;  ///< The flag, without its dashes.
  std::string default_value;
  std::string help;
  std::string tuning_default = {};                ///< If `tune` has another.
  std::vector<std::string> prebuilt_values = {};  ///< If it is not given, `prebuild` covers each of these.
};

inline Parameter index_dtype_parameter(const std::string& usual) {
  return {"index-dtype", usual, "type of the indices: i32 or i64", {}, {"i32", "i64"}};
}

struct LibraryKernel {
  std::string name;
  std::string summary;
  std::vector<Parameter> parameters;
  std::function<std::unique_ptr<tuner::Workload>(const Arguments&)> create;
  /// The flags that the name of one of its config files implies, but does not spell as a flag's value.
  std::function<std::map<std::string, std::string>(std::string_view file_name)> flags_in_name = nullptr;
  /// Whether the work depends on sizes that its files' names do not give, and that have no usual value.
  bool has_sizes_not_in_name = false;

  /// Parameters that are not given take their defaults.
  std::unique_ptr<tuner::Workload> workload(const std::map<std::string, std::string>& given = {}) const;
};

template <typename T>
std::unique_ptr<tuner::Workload> create_workload(const Arguments& arguments) {
  return std::make_unique<T>(arguments);
}

/// The first is the default.
std::span<const LibraryKernel> library_kernels();
const LibraryKernel& library_kernel(std::string_view name);
/// A file's name begins with its kernel's and a comma, unless upstream names it.
const LibraryKernel& kernel_of_config_file(std::string_view file_name);

/// Whether it is the file of an `Autotuner`, or of a user's operation that has not been added.
bool is_unknown_kernels_file(std::string_view file_name);

/// The flags and the workload that follow from its description. It must outlive the result.
LibraryKernel describe(const Operation& operation);
/// Lists a user's operation with the library's. What the functions above gave before is then invalid.
void add_library_kernel(const Operation& operation);

LibraryKernel describe_block_fp8_matmul();
LibraryKernel describe_block_int8_matmul();
LibraryKernel describe_int8_scaled_matmul();
LibraryKernel describe_matmul();
LibraryKernel describe_router_gemm();
LibraryKernel describe_lora_shrink();
LibraryKernel describe_lora_expand();
LibraryKernel describe_grouped_gemm();
LibraryKernel describe_decode_attention();
LibraryKernel describe_fused_moe();
LibraryKernel describe_rope_concat();
LibraryKernel describe_token_logprobs();

}  // namespace tilewright::kernels
