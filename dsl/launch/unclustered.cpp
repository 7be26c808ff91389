#include "dsl/launch/unclustered.h"

#include <string_view>

namespace tilewright::detail {

Trace without_clusters(Trace trace) {
  // Under a name that no pass looks for, the attributes can stay where they are.
  for (std::string* text : {&trace.text, &trace.text_without_locations}) {
    for (const std::string_view attribute : {"tile.split = ", "tile.side_by_side}"}) {
      for (std::size_t at = text->find(attribute); at != std::string::npos; at = text->find(attribute, at))
        text->replace(at, std::string_view("tile.").size(), "was_");
    }
  }
  trace.signature += ", without clusters";
  return trace;
}

}  // namespace tilewright::detail
