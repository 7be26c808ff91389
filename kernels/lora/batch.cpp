#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "kernels/common/integers.h"
#include "kernels/lora/segments.h"
#include "tilewright/lora.h"
#include "tilewright/operand_checker.h"

namespace tilewright {
namespace kernels {

int lora_chunk_size(std::int64_t tokens) {
  return power_of_two_above(ceil_div(tokens, 8), 16, max_lora_chunk_size);
}

std::int64_t most_lora_segments(std::int64_t tokens, int slots, int chunk_size) {
  const std::int64_t runs = std::min<std::int64_t>(tokens, slots);
  return runs + (tokens - runs) / chunk_size;
}

LoraSegments segments_of(std::span<const LoraRequest> requests, int slots, int chunk_size) {
  auto run_of = [&](const LoraRequest& request) {
    return request.slot == no_lora_slot ? slots : request.slot;
  };
  std::vector<std::int64_t> starts(slots + 2);
  for (const LoraRequest& request : requests) starts[run_of(request) + 1] += request.tokens;
  std::partial_sum(starts.begin(), starts.end(), starts.begin());

  LoraSegments segments{.permutation = std::vector<std::int32_t>(starts.back()), .seg_indptr = {0}};
  for (int slot = 0; slot < slots; ++slot) {
    for (std::int64_t first = starts[slot]; first < starts[slot + 1]; first += chunk_size) {
      segments.seg_indptr.push_back(
          static_cast<std::int32_t>(std::min(first + chunk_size, starts[slot + 1])));
      segments.weight_indices.push_back(slot);
    }
  }
  std::int32_t row = 0;
  for (const LoraRequest& request : requests) {
    std::int64_t& next = starts[run_of(request)];
    for (std::int64_t i = 0; i < request.tokens; ++i) segments.permutation[next++] = row++;
  }
  return segments;
}

}  // namespace kernels

namespace {

constexpr OperandChecker checker("LoraBatch");
constexpr std::int64_t max_batch_tokens = (std::int64_t{1} << 30) - 1;
constexpr int max_slots = 1 << 20;

template <typename... Values>
[[noreturn]] void refuse(fmt::format_string<Values...> text, Values&&... values) {
  checker.fail(fmt::format(text, std::forward<Values>(values)...));
}

LoraBatchLimits completed(LoraBatchLimits limits) {
  checker.require_within("max_tokens", limits.max_tokens, 1, max_batch_tokens);
  checker.require_within("slots", limits.slots, 1, max_slots);
  checker.require_within("max_rank", limits.max_rank, 1, max_lora_rank);
  checker.require_within("chunk_size", limits.chunk_size, 0, kernels::max_lora_chunk_size);
  checker.require_within("max_segments", limits.max_segments, 0, max_batch_tokens);
  if (limits.chunk_size == 0) limits.chunk_size = kernels::lora_chunk_size(limits.max_tokens);
  if (limits.max_segments == 0) {
    limits.max_segments =
        static_cast<int>(kernels::most_lora_segments(limits.max_tokens, limits.slots, limits.chunk_size));
  }
  return limits;
}

/// Where each array starts, in words. They share an allocation, so that an update is one transfer.
struct Offsets {
  explicit Offsets(const LoraBatchLimits& limits)
      : scalings(ranks + limits.slots),
        seg_indptr(scalings + limits.slots),
        weight_indices(seg_indptr + limits.max_segments + 1),
        permutation(weight_indices + limits.max_segments),
        end(permutation + limits.max_tokens) {}

  std::int64_t count = 0;
  std::int64_t ranks = 1;
  std::int64_t scalings, seg_indptr, weight_indices, permutation, end;
};

void check_slots(std::span<const LoraSlot> slots, const LoraBatchLimits& limits) {
  if (std::ssize(slots) > limits.slots) {
    refuse("{} slots are described, but the batch was made for {}", slots.size(), limits.slots);
  }
  for (std::size_t slot = 0; slot < slots.size(); ++slot) {
    const auto [rank, scaling] = slots[slot];
    if (rank < 0 || rank > limits.max_rank) {
      refuse("slot {} has rank {}, but ranks must be from 0 to max_rank, {}", slot, rank, limits.max_rank);
    }
    if (rank > 0 && !std::isfinite(scaling))
      refuse("slot {} has scaling {}, which is not finite", slot, scaling);
  }
}

void check_permutation(const std::vector<std::int32_t>& permutation, const LoraBatchLimits& limits) {
  if (std::ssize(permutation) > limits.max_tokens) {
    refuse("there are {} tokens, but max_tokens is {}. Split the batch.", permutation.size(),
           limits.max_tokens);
  }
  std::vector<bool> listed(permutation.size());
  for (const std::int32_t row : permutation) {
    if (row < 0 || row >= std::ssize(permutation) || listed[row]) {
      refuse("the permutation must list each row from 0 to {} once, but has {} where it should not",
             permutation.size() - 1, row);
    }
    listed[row] = true;
  }
}

void check_segments(const LoraSegments& segments, std::int64_t slots, const LoraBatchLimits& limits) {
  const auto& [permutation, edges, adapters] = segments;
  if (edges.size() != adapters.size() + 1) {
    refuse("seg_indptr has {} elements, but must have one more than the {} of weight_indices", edges.size(),
           adapters.size());
  }
  if (std::ssize(adapters) > limits.max_segments) {
    refuse("there are {} segments, but max_segments is {}. Raise it.", adapters.size(), limits.max_segments);
  }
  for (std::size_t s = 0; s < adapters.size(); ++s) {
    if (edges[s] < 0 || edges[s] > edges[s + 1] || edges[s + 1] > std::ssize(permutation)) {
      refuse("segment {} runs from {} to {}, but seg_indptr must ascend from 0 to at most the {} tokens", s,
             edges[s], edges[s + 1], permutation.size());
    }
    const int length = edges[s + 1] - edges[s];
    if (length > limits.chunk_size) {
      refuse("segment {} has {} tokens, but chunk_size is {}. Cut it.", s, length, limits.chunk_size);
    }
    if (length > 0 && (adapters[s] < 0 || adapters[s] >= slots)) {
      refuse("segment {} uses slot {}, but there are {} slots", s, adapters[s], slots);
    }
  }
}

}  // namespace

LoraBatch::LoraBatch(const Stream& stream, const LoraBatchLimits& limits)
    : limits_(completed(limits)), storage_(stream.device(), i32, {Offsets(limits_).end}) {
  update(stream, LoraSegments{.seg_indptr = {0}}, {});
}

void LoraBatch::update(const Stream& stream, std::span<const LoraRequest> requests,
                       std::span<const LoraSlot> slots) {
  check_slots(slots, limits_);
  std::int64_t room = limits_.max_tokens;
  for (std::size_t i = 0; i < requests.size(); ++i) {
    const auto [slot, tokens] = requests[i];
    if (slot != no_lora_slot && (slot < 0 || slot >= std::ssize(slots))) {
      refuse("request {} uses slot {}, but there are {} slots. For the base model use no_lora_slot.", i, slot,
             slots.size());
    }
    if (tokens < 0) refuse("request {} has {} tokens, but must have at least 0", i, tokens);
    if (tokens > room)
      refuse("request {} takes the batch past max_tokens, {}. Split the batch.", i, limits_.max_tokens);
    room -= tokens;
  }
  update(stream, kernels::segments_of(requests, limits_.slots, limits_.chunk_size), slots);
}

void LoraBatch::update(const Stream& stream, const LoraSegments& segments, std::span<const LoraSlot> slots) {
  check_slots(slots, limits_);
  check_permutation(segments.permutation, limits_);
  check_segments(segments, std::ssize(slots), limits_);

  const Offsets at(limits_);
  std::vector<std::int32_t> words(at.end);
  words[at.count] = static_cast<std::int32_t>(segments.weight_indices.size());
  for (std::int64_t slot = 0; slot < std::ssize(slots); ++slot) {
    words[at.ranks + slot] = slots[slot].rank;
    words[at.scalings + slot] = std::bit_cast<std::int32_t>(slots[slot].scaling);
  }
  // Spare segments are empty, as SGLang's kernels need them to be.
  std::fill(words.begin() + at.seg_indptr, words.begin() + at.weight_indices, segments.seg_indptr.back());
  std::ranges::copy(segments.seg_indptr, words.begin() + at.seg_indptr);
  std::ranges::copy(segments.weight_indices, words.begin() + at.weight_indices);
  // Spare rows are listed too, in no segment.
  std::iota(words.begin() + at.permutation, words.end(), 0);
  std::ranges::copy(segments.permutation, words.begin() + at.permutation);
  storage_.write(stream, std::as_bytes(std::span(words)));
  tokens_ = std::ssize(segments.permutation);
}

LoraBatchView LoraBatch::view() const {
  const Offsets at(limits_);
  auto part = [&](std::int64_t begin, std::int64_t end) { return storage_.slice(0, begin, end); };
  return {.permutation = part(at.permutation, at.end),
          .seg_indptr = part(at.seg_indptr, at.weight_indices),
          .weight_indices = part(at.weight_indices, at.permutation),
          .segment_count = part(at.count, at.ranks),
          .lora_ranks = part(at.ranks, at.scalings),
          .scalings = {storage_.device(), part(at.scalings, at.seg_indptr).data(), f32, {limits_.slots}},
          .chunk_size = limits_.chunk_size,
          .tokens = tokens_,
          .max_rank = limits_.max_rank};
}

}  // namespace tilewright
