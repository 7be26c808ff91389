#pragma once

#include <functional>
#include <optional>

#include "tilewright/operation.h"

namespace tilewright::kernels {

struct QueryPlace {
  std::int64_t request = 0;
  std::int64_t hidden = 0;  ///< How many of the request's last tokens it must not see.
};

/// `place_of` is given a row of q.
Reference attention_reference(const Operands& in, std::string_view output, const Sample& sample,
                              const std::function<QueryPlace(std::int64_t)>& place_of);

}  // namespace tilewright::kernels
