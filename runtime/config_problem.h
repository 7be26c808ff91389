// The problem that an entry was tuned for, of which a file's name says only a part.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "runtime/config_table.h"

namespace tilewright {

/// A library kernel's flags, by their names without the dashes.
using Flags = std::map<std::string, std::string>;

/// As on a command line: "--H 7168 --top-k 8".
std::string print_flags(const Flags& flags);

/// One item of the row's provenance. Empty if it has none.
std::string_view recorded(const ConfigRow& row, std::string_view item);
Flags recorded_flags(const ConfigRow& row);

}  // namespace tilewright
