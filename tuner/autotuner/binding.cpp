#include "tuner/autotuner/binding.h"

#include <fmt/format.h>

#include <sstream>

#include "runtime/support/hash.h"
#include "tilewright/error.h"

namespace tilewright::tuner {
namespace {

/// Looks for a line such as `%2 = "tile.cast"(%1) : (tensor<64xf32>) -> (tensor<64xi8>)`.
bool casts_floats_to_integers(const std::string& trace) {
  std::istringstream lines(trace);
  for (std::string line; std::getline(lines, line);) {
    if (line.find("\"tile.cast\"") == std::string::npos) continue;
    const std::size_t arrow = line.rfind("->");
    const bool is_from_float = line.find('f', line.rfind('(', arrow)) < arrow;
    if (is_from_float && line.find('f', arrow) == std::string::npos &&
        line.find("i1", arrow) == std::string::npos)
      return true;
  }
  return false;
}

}  // namespace

Binding binding_of(const TunableCall& call, const Config& config) {
  detail::VariantPool pool;
  const detail::VariantPool::Use use(pool);
  try {
    call.bind(config);
  } catch (const SystemError&) {
    throw;
  } catch (const Error&) {
    return {};
  }
  if (use.bound().empty()) {
    throw InputError(
        fmt::format("for {}, `bind` returned a Call that was bound earlier or on another thread, so the "
                    "autotuner cannot see "
                    "what it writes. Bind the kernel inside `bind`, every time",
                    config.to_json()));
  }

  Binding binding{.tensors = use.tensors()};
  std::string traces;
  std::uint32_t updated = 0;
  for (const auto& variant : use.bound()) {
    traces += variant->trace().text_without_locations;
    updated |= variant->usage().updated;
  }
  std::vector<std::uint64_t> launch = use.launches();
  for (const auto& argument : binding.tensors.arguments) {
    // Addresses differ between processes.
    if (argument.tensor.data() != nullptr)
      std::erase(launch, reinterpret_cast<std::uintptr_t>(argument.tensor.data()));
    if (((updated >> argument.position) & 1U) != 0) binding.atomic_targets.push_back(argument.tensor);
  }
  binding.code = detail::hash_hex(traces);
  binding.launch = detail::hash_hex(fmt::format("{}", fmt::join(launch, ",")));
  binding.quantises = casts_floats_to_integers(traces);
  return binding;
}

}  // namespace tilewright::tuner
