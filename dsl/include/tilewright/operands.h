// What the functions of an operation's description are given, and the launches that they give back.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tilewright/call.h"
#include "tilewright/config.h"

namespace tilewright {
namespace detail {
struct OperationPlan;
constexpr int max_operands = 16;
constexpr int max_knobs = 20;
/// Symbols, options, types that may vary and layout flags, all together.
constexpr int max_settings = 32;
}  // namespace detail

/// Those that SGLang and vLLM tune for.
constexpr std::array<std::int64_t, 18> standard_batch_sizes = {
    1, 2, 4, 8, 16, 24, 32, 48, 64, 96, 128, 256, 512, 1024, 1536, 2048, 3072, 4096};

/// A cost model with no `estimate` is asked only about these, which bounds the variants that it can call for.
/// Rounding up keeps a batch within the tiles that it reckoned with.
inline std::int64_t standard_batch_size_for(std::int64_t m) {
  return *std::lower_bound(standard_batch_sizes.begin(), standard_batch_sizes.end() - 1, m);
}

/// Of an operand, a symbol, an option or a knob. A literal is hashed when it is compiled.
class Name {
 public:
  template <std::size_t Size>
  consteval Name(const char (&literal)[Size]) : Name(std::string_view(literal)) {}  // NOLINT(*-c-arrays)
  template <std::same_as<const char*> Pointer>
  constexpr Name(const Pointer& text) : Name(std::string_view(text)) {}
  Name(const std::string& text) : Name(std::string_view(text)) {}
  constexpr Name(std::string_view text) : text_(text) {
    for (const char letter : text) hash_ = (hash_ ^ static_cast<unsigned char>(letter)) * 0x100000001b3;
  }

  constexpr std::string_view text() const { return text_; }
  constexpr std::uint64_t hash() const { return hash_; }

 private:
  std::string_view text_;
  std::uint64_t hash_ = 0xcbf29ce484222325;
};

/// All that a call fixes but the contents of its operands. Each look-up throws `InputError` for a wrong name.
class Sizes {
 public:
  std::int64_t batch() const { return values_[0]; }
  /// A symbol such as "K", or an option that is not a float. One of several words gives its place.
  int size(Name name) const;
  bool is_on(Name option) const { return size(option) != 0; }
  float number(Name option) const;
  /// For a float that has no usual value.
  std::optional<float> number_if_given(Name option) const;
  DType dtype(Name operand) const;
  /// Of a matrix `with_layout_flag`. False for any other operand.
  bool is_by_columns(Name operand) const;
  /// Which of the description's `runs` an input's content is for.
  int run() const { return run_; }

  void set(Name name, std::int64_t value);
  void set_dtype(Name operand, DType dtype);

 private:
  friend class Operands;
  friend struct detail::OperationPlan;
  Sizes() = default;
  const detail::OperationPlan* plan_ = nullptr;
  std::array<std::int32_t, detail::max_settings> values_ = {};
  int run_ = 0;
};

/// The operands of a call, which agree with the description.
class Operands : public Sizes {
 public:
  /// With exactly the axes that were described.
  const TensorView& operator[](Name name) const;
  /// For one that is optional.
  const std::optional<TensorView>& find(Name name) const;
  /// Where it runs. Placeholders are not there.
  Device device() const { return device_; }

  // For a reference, to which an input is a matrix, and a vector its only row.
  std::vector<double> row(Name name, std::int64_t row) const;
  std::vector<double> column(Name name, std::int64_t column) const;
  double at(Name name, std::int64_t row, std::int64_t column) const;

 private:
  friend struct detail::OperationPlan;
  Operands(const Sizes& sizes, Device device);
  const std::byte* address(Name name, std::int64_t row, std::int64_t column) const;
  Device device_;
  std::array<std::optional<TensorView>, detail::max_operands> views_;
};

/// A value for each knob. It may be a constant parameter of a kernel.
class Knobs {
 public:
  int operator[](Name name) const;
  void set(Name name, int value);
  /// In the order of the description.
  std::span<const int, detail::max_knobs> values() const { return values_; }
  std::span<int, detail::max_knobs> values() { return values_; }
  /// From the knobs that are named as its members: `num_warps`, `num_stages`, and those for AMD GPUs.
  LaunchOptions launch_options() const;
  Config to_config() const;
  bool operator==(const Knobs&) const = default;

 private:
  friend struct detail::OperationPlan;
  Knobs() = default;
  const detail::OperationPlan* plan_ = nullptr;
  std::uint64_t plan_id_ = 0;  ///< A kernel's variants can outlive a plan, whose address is then used again.
  std::array<int, detail::max_knobs> values_ = {};
};

/// The launches of one call, in order. The first eight are held without allocating.
class Calls {
 public:
  Calls();
  Calls(Call&& only);
  Calls(std::initializer_list<Call> all);
  void push_back(Call&& call);
  void append(const Calls& others);

  std::size_t size() const { return size_; }
  const Call& operator[](std::size_t index) const;
  void launch(const Stream& stream) const;

 private:
  std::array<std::optional<Call>, 8> first_;
  std::vector<Call> rest_;
  std::size_t size_ = 0;
};

}  // namespace tilewright
