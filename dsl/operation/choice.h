// How a call gets its knobs. Files and the cost model are consulted once for each shape and device;
// after that a choice is one look-up in a map and one in a short list.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <concepts>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "dsl/operation/batch_sizes.h"
#include "runtime/config/search.h"
#include "runtime/support/fork.h"
#include "tilewright/device.h"
#include "tilewright/error.h"

namespace tilewright::detail {

/// What decides a kernel's best config, apart from the batch size and the device.
template <typename T>
concept TunedShape = std::totally_ordered<T> && requires(const T shape, const DeviceProperties device,
                                                         const Config config, typename T::Knobs knobs) {
  { shape.file_name(device) } -> std::same_as<std::string>;
  { shape.model_choice(device, std::int64_t{}) } -> std::same_as<typename T::Knobs>;
  { shape.overridden(device, knobs, config) } -> std::same_as<typename T::Knobs>;
  /// With true, the entry has been timed on such a device, and so needs no fitting to it.
  { knobs_of_entry(shape, device, config, true) } -> std::same_as<typename T::Knobs>;
};

static_assert(standard_batch_sizes.back() == large_batch_size);

/// The cost model is asked only about the standard batch sizes, which bounds the variants that it can call
/// for. Rounding up keeps a batch within the tiles that it reckoned with.
inline std::size_t model_batch_index(std::int64_t m) {
  const auto& sizes = standard_batch_sizes;
  return std::lower_bound(sizes.begin(), sizes.end() - 1, m) - sizes.begin();
}

/// Values live as long as the memo. `make` runs once for a key, unless it throws.
template <typename Key, typename Value>
class Memo {
 public:
  template <typename Make>
  const Value& get(const Key& key, Make make) {
    {
      std::shared_lock lock(mutex_);
      if (auto found = values_.find(key); found != values_.end()) return found->second;
    }
    std::scoped_lock lock(mutex_);
    auto found = values_.find(key);
    return (found != values_.end() ? found : values_.emplace(key, make()).first)->second;
  }

 private:
  detail::ForkSafeMutex mutex_;
  std::map<Key, Value> values_;
};

template <TunedShape T>
const typename T::Knobs& model_choice(const T& shape, Device device, std::int64_t m) {
  static Memo<std::tuple<T, DeviceKind, int, std::size_t>, typename T::Knobs> memo;
  const DeviceProperties& properties = device.properties();
  const std::size_t index = model_batch_index(m);
  return memo.get({shape, properties.kind, properties.index, index},
                  [&] { return shape.model_choice(properties, standard_batch_sizes[index]); });
}

template <typename Knobs>
struct FileChoice {
  std::int64_t m = 0;
  Knobs knobs;
  Gain gain = Gain::clear;
  bool is_stand_in = false;  ///< It was tuned for other types or layouts.
  std::string path;
  std::optional<std::int64_t> last_m = {};  ///< Past this its tile is too short.
};

/// Where a winner for `key` would need more row tiles than it was timed with, and the cost model takes a
/// taller tile than any full one that it has beaten.
template <TunedShape T>
std::optional<std::int64_t> last_batch_size(const T& shape, Device device, std::int64_t key,
                                            const typename T::Knobs& knobs) {
  const auto height_of = [](const T::Knobs& each) {
    return each.to_config().find("BLOCK_SIZE_M").value_or(0);
  };
  const std::int64_t height = height_of(knobs);
  if (height == 0 || key >= large_batch_size) return std::nullopt;
  const std::int64_t beaten = height_of(model_choice(shape, device, key));
  std::int64_t last = (key + height - 1) / height * height;
  for (const std::int64_t size : standard_batch_sizes) {
    if (size <= last || !is_near(key, last + 1)) continue;
    if (height_of(model_choice(shape, device, size)) > std::max(height, beaten <= key ? beaten : 0))
      return last;
    last = size;
  }
  return std::nullopt;
}

/// On a device of this target. It is then known to fit, whatever an estimate says.
inline bool was_timed_on(const ConfigRow& row, const DeviceProperties& device) {
  return recorded(row, "device").find("(" + device.target + ",") != std::string_view::npos;
}

/// `traits` has what changes the problem, yet is not in the file's name: as `flags()`, and as a cheap
/// `key()`.
template <TunedShape T, typename Traits>
std::vector<FileChoice<typename T::Knobs>> read_file_choices(const T& shape, const Traits& traits,
                                                             Device handle) {
  const DeviceProperties& device = handle.properties();
  DeviceProperties by_model = device;
  if (!device.model.empty()) by_model.name = device.model;
  const std::vector<StoredTable> tables =
      find_config_tables(shape.file_name(device), shape.file_name(by_model));
  std::vector<FileChoice<typename T::Knobs>> choices;
  for (const FoundRow& found : rows_for_problem(tables, traits.flags())) {
    const ConfigRow& row = found.row;
    const bool has_run = found.likeness == Likeness::same && was_timed_on(row, device);
    try {
      choices.push_back({row.m, knobs_of_entry(shape, device, row.config, has_run), gain_of(row),
                         found.likeness == Likeness::other_forms, found.path.string()});
    } catch (const InputError& error) {
      throw InputError(fmt::format("{}: entry \"{}\": {}", found.path.string(), row.m, error.what()));
    }
    if (row.measurement) choices.back().last_m = last_batch_size(shape, handle, row.m, choices.back().knobs);
  }
  return choices;
}

/// From all the files on the search path. Stand-ins come last. Of two for one batch size, the better comes
/// first.
template <TunedShape T, typename Traits>
const std::vector<FileChoice<typename T::Knobs>>& file_choices(const T& shape, const Traits& traits,
                                                               Device device) {
  static Memo<std::tuple<T, DeviceKind, int, std::uint64_t, typename Traits::Key>,
              std::vector<FileChoice<typename T::Knobs>>>
      memo;
  const DeviceProperties& properties = device.properties();
  return memo.get({shape, properties.kind, properties.index, config_generation(), traits.key()},
                  [&] { return read_file_choices(shape, traits, device); });
}

/// Null if the cost model is to choose.
template <TunedShape T, typename Traits>
const FileChoice<typename T::Knobs>* file_choice(const T& shape, const Traits& traits, Device device,
                                                 std::int64_t m) {
  const FileChoice<typename T::Knobs>* best = nullptr;
  for (const auto& each : file_choices(shape, traits, device)) {
    if (!is_near(each.m, m) || m > each.last_m.value_or(m)) continue;
    if (best != nullptr && each.is_stand_in && !best->is_stand_in) break;
    if (best == nullptr || std::abs(each.m - m) < std::abs(best->m - m)) best = &each;
  }
  return best != nullptr && !yields_to_model(best->gain, best->m, m) ? best : nullptr;
}

/// The batch sizes at which the choice among the files' entries may change.
template <TunedShape T, typename Traits>
std::vector<std::int64_t> landmarks_in_files(const T& shape, const Traits& traits, Device device) {
  std::vector<std::int64_t> sizes;
  for (const auto& choice : file_choices(shape, traits, device)) {
    sizes.push_back(choice.m);
    if (choice.last_m) sizes.push_back(*choice.last_m);
  }
  return sizes;
}

template <TunedShape T, typename Traits>
typename T::Knobs choose_knobs(const T& shape, const Traits& traits, Device device, std::int64_t m,
                               const std::optional<Config>& config) {
  if (config) return shape.overridden(device.properties(), model_choice(shape, device, m), *config);
  const auto* choice = file_choice(shape, traits, device, m);
  return choice != nullptr ? choice->knobs : model_choice(shape, device, m);
}

}  // namespace tilewright::detail
