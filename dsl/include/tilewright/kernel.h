// A kernel: a C++ function that is traced and compiled once for each specialisation, then launched.
#pragma once

#include <cstdlib>
#include <functional>
#include <memory>
#include <source_location>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

#include "tilewright/call.h"
#include "tilewright/detail/parameter.h"

namespace tilewright {
namespace detail {
template <std::size_t Count, typename... Given>
concept miscounts = ((std::same_as<Given, std::source_location> ? 0U : 1U) + ... + 0U) != Count;
}

/// Each parameter of the function is one of three things:
/// - a `View`, which is given a `TensorView` or a `ViewArgument`;
/// - a `Scalar<T>`, which is given a `T` that may change from launch to launch;
/// - anything else with `==`, which is a constant: each value gets a variant of its own.
///
/// What the function captures is read when a variant is traced, and must not change afterwards.
/// Copies share their variants. Every member may be called from several threads at once.
template <typename... Parameters>
class Kernel {
  static_assert(sizeof...(Parameters) <= detail::max_parameters, "A kernel has at most 32 parameters.");

 public:
  template <typename Function>
  Kernel(std::string name, Function function)
      : function_(std::move(function)), variants_(detail::make_variant_table(std::move(name))) {}

  /// Chooses the variant for these arguments, tracing it if it is new. Compiles nothing.
  Call bind(const LaunchOptions& options, const detail::ArgumentFor<Parameters>&... arguments,
            std::source_location where = std::source_location::current()) const {
    detail::Binder binder(*variants_, options, where);
    (detail::Parameter<Parameters>::add(binder, arguments), ...);
    const auto trace = [&](detail::ParameterReader& reader) {
      // Braces, so that the parameters are read from left to right.
      std::apply(function_,
                 std::tuple<Parameters...>{detail::Parameter<Parameters>::read(reader, arguments)...});
    };
    return binder.finish(std::cref(trace));
  }

  void operator()(const Stream& stream, const LaunchOptions& options,
                  const detail::ArgumentFor<Parameters>&... arguments,
                  std::source_location where = std::source_location::current()) const {
    bind(options, arguments..., where).launch(stream);
  }

  // These only explain a wrong number of arguments.
  template <typename... Given>
    requires detail::miscounts<sizeof...(Parameters), Given...>
  Call bind(const LaunchOptions& /*options*/, const Given&... /*arguments*/) const {
    static_assert(sizeof...(Given) == sizeof...(Parameters),
                  "After the LaunchOptions, give one argument for each parameter of the kernel's function.");
    std::abort();  // It never compiles.
  }
  template <typename... Given>
    requires detail::miscounts<sizeof...(Parameters), Given...>
  void operator()(const Stream& /*stream*/, const LaunchOptions& options, const Given&... arguments) const {
    bind(options, arguments...);
  }

 private:
  std::function<void(Parameters...)> function_;
  std::shared_ptr<detail::VariantTable> variants_;
};

namespace detail {
template <typename... Parameters>
Kernel<std::remove_cvref_t<Parameters>...> kernel_type(const std::function<void(Parameters...)>&);
}

/// Makes a `Kernel` of a function or a lambda, taking the parameter types from it.
template <typename Function>
auto kernel(std::string name, Function function) {
  return decltype(detail::kernel_type(std::function(function)))(std::move(name), std::move(function));
}

}  // namespace tilewright
