// The problem that an entry was tuned for, of which a file's name says only a part.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "runtime/config/table.h"

namespace tilewright {

/// A library kernel's flags, by their names without the dashes.
using Flags = std::map<std::string, std::string>;

/// As on a command line: "--H 7168 --top-k 8".
std::string print_flags(const Flags& flags);

/// One item of the row's provenance. Empty if it has none.
std::string_view recorded(const ConfigRow& row, std::string_view item);
/// What has run on a device of this target is known to fit, whatever an estimate says.
bool was_timed_on(const ConfigRow& row, std::string_view target);
Flags recorded_flags(const ConfigRow& row);
/// Those that the recorded types and layouts imply, whether or not the kernel has such flags. Not every
/// companion records more.
Flags flags_of_operands(const ConfigRow& row);

/// The row and its `others`, each with no others of its own.
std::vector<ConfigRow> each_problem(const ConfigRow& row);
/// A flag that the kernel gained between the two makes no difference.
bool have_same_flags(const ConfigRow& first, const ConfigRow& second);
bool is_same_problem(const ConfigRow& first, const ConfigRow& second);

/// Over the cost model's choice, when the row was tuned. One that does not say is taken to gain.
enum class Gain : std::uint8_t { clear, within_noise, negative };

Gain gain_of(const ConfigRow& row);

/// Whether the cost model chooses for `m`, although the entry for `key` is the nearest.
constexpr bool yields_to_model(Gain gain, std::int64_t key, std::int64_t m) {
  return gain == Gain::negative || (gain == Gain::within_noise && m != key);
}

/// What a launch knows of its problem beyond the file's name, as the flags that would tune it.
struct UnnamedFlags {
  Flags sizes;  ///< A winner for other sizes says nothing about these.
  Flags forms;  ///< Types, layouts and options. They change the work little.
};

/// Best first.
enum class Likeness : std::uint8_t { same, unknown, other_forms, other_sizes };

Likeness likeness(const ConfigRow& row, const UnnamedFlags& problem);

}  // namespace tilewright
