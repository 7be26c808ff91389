// How each kind of kernel parameter joins a variant's key and a launch's arguments. Not for users.
#pragma once

#include <array>
#include <bit>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <ranges>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "tilewright/call.h"
#include "tilewright/view.h"

namespace tilewright::detail {

class VariantTable;
std::shared_ptr<VariantTable> make_variant_table(std::string name);

constexpr int max_parameters = 32;

/// A constant argument with its type erased.
struct Constant {
  const void* value;
  bool (*equal)(const void*, const void*);
  std::shared_ptr<const void> (*copy)(const void*);
};

/// Hands a kernel's function its run-time parameters, in order, while it is traced.
class ParameterReader {
 public:
  virtual ~ParameterReader() = default;
  virtual View next_view() = 0;
  virtual Tile next_scalar() = 0;
};

/// Collects one launch's arguments, without allocating, and finds their variant.
class Binder {
 public:
  Binder(VariantTable& variants, const LaunchOptions& options, Where where);

  void add_view(const ViewArgument& argument);
  void add_scalar(DType dtype, std::uint64_t bits);
  /// Constants with different `bits` are different; those with the same are compared.
  void add_constant(const Constant& constant, std::uint64_t bits);

  /// Calls `trace` only if the variant is new.
  Call finish(const std::function<void(ParameterReader&)>& trace);

 private:
  friend class VariantTable;
  struct Given {
    std::uint64_t key;
    const TensorView* tensor;  ///< Null unless it is a view.
    bool constant;
  };

  void add_parameter(const Given& given);
  void add_slot(std::uint64_t bits);
  void check_overlaps() const;

  VariantTable& variants_;
  const LaunchOptions& options_;
  Where where_;
  Call call_;
  /// The options, then for each parameter a word that describes it and any constant extents.
  std::array<std::uint64_t, 1 + (max_parameters * (1 + Shape::max_rank))> key_;
  int key_size_ = 0;
  std::array<Constant, max_parameters> constants_;
  int constant_count_ = 0;
  std::array<Given, max_parameters> parameters_;
  int parameter_count_ = 0;
};

template <typename T>
struct Parameter {
  static_assert(!std::is_pointer_v<T> && !std::ranges::view<T>,
                "A constant parameter must own its value: use std::string or std::vector.");
  static_assert(!std::derived_from<T, Tile>, "A run-time parameter is a View or a Scalar<T>.");
  static_assert(std::equality_comparable<T> || std::has_unique_object_representations_v<T>,
                "A constant parameter needs `bool operator==(const T&) const = default;`.");
  using Argument = T;

  static void add(Binder& binder, const T& value) {
    const auto copy = [](const void* from) -> std::shared_ptr<const void> {
      return std::make_shared<const T>(*static_cast<const T*>(from));
    };
    binder.add_constant({&value, equal, copy}, bits_of(value));
  }
  static T read(ParameterReader& /*reader*/, const T& value) { return value; }

 private:
  static bool equal(const void* left, const void* right) {
    if constexpr (std::floating_point<T>) {
      return true;  // Its bits are in the key, and tell 0 from -0 and match NaN, as == would not.
    } else if constexpr (std::equality_comparable<T>) {
      return *static_cast<const T*>(left) == *static_cast<const T*>(right);
    } else {
      return std::memcmp(left, right, sizeof(T)) == 0;
    }
  }
  static std::uint64_t bits_of(const T& value) {
    if constexpr (std::floating_point<T>) {
      return std::bit_cast<std::uint64_t>(static_cast<double>(value));
    } else if constexpr (std::has_unique_object_representations_v<T>) {
      return std::hash<std::string_view>{}({reinterpret_cast<const char*>(&value), sizeof(T)});
    } else {
      return 0;
    }
  }
};

template <>
struct Parameter<View> {
  using Argument = ViewArgument;
  static void add(Binder& binder, const ViewArgument& view) { binder.add_view(view); }
  static View read(ParameterReader& reader, const ViewArgument& /*view*/) { return reader.next_view(); }
};

[[noreturn]] void refuse_narrowing(const std::string& number, Where where);

/// What a `Scalar<std::int32_t>` is given. C++ would cut a wider integer down in silence.
class Int32Argument {
 public:
  Int32Argument(std::int32_t number = 0) : number_(number) {}
  template <std::convertible_to<std::int32_t> T>
  Int32Argument(const T& number, Where where = Where::current()) : number_(number) {
    if constexpr (std::integral<T> && sizeof(T) > sizeof(std::int32_t)) {
      if (!std::in_range<std::int32_t>(number)) refuse_narrowing(std::to_string(number), where);
    }
  }
  operator std::int32_t() const { return number_; }

 private:
  std::int32_t number_;
};

template <typename T>
struct Parameter<Scalar<T>> {
  using Argument = std::conditional_t<std::same_as<T, std::int32_t>, Int32Argument, T>;
  static void add(Binder& binder, T value) {
    if constexpr (std::same_as<T, float>) {
      binder.add_scalar(f32, std::bit_cast<std::uint32_t>(value));
    } else {
      binder.add_scalar(sizeof(T) == 4 ? i32 : i64, static_cast<std::uint64_t>(std::int64_t{value}));
    }
  }
  static Scalar<T> read(ParameterReader& reader, T /*value*/) { return reader.next_scalar(); }
};

template <typename T>
using ArgumentFor = typename Parameter<T>::Argument;

}  // namespace tilewright::detail
