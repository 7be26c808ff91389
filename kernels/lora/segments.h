// From requests to segments, on the host.
#pragma once

#include <cstdint>
#include <span>

#include "tilewright/lora.h"

namespace tilewright::kernels {

constexpr int max_lora_chunk_size = 128;

/// One of SGLang's four: the least that holds an eighth of the tokens.
int lora_chunk_size(std::int64_t tokens);
/// The most segments that `segments_of` can give.
std::int64_t most_lora_segments(std::int64_t tokens, int slots, int chunk_size);

/// Sorts the tokens stably by slot, and cuts each slot's run into chunks. Tokens with no adapter come last,
/// in no segment. The requests are taken to have been checked.
LoraSegments segments_of(std::span<const LoraRequest> requests, int slots, int chunk_size);

}  // namespace tilewright::kernels
