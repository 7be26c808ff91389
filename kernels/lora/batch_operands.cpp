#include "kernels/lora/batch_operands.h"

#include <fmt/format.h>

#include "kernels/lora/segments.h"
#include "tilewright/error.h"

namespace tilewright::kernels {
namespace {

constexpr int most_tuned_adapters = 1024;
constexpr int most_tuned_tokens = 1 << 24;

LoraSegments dealt_segments(const Sizes& sizes) {
  const int slots = sizes.size("adapters");
  if (sizes.batch() > most_tuned_tokens)
    throw InputError(fmt::format("M is {}, and the limit for LoRA is {}", sizes.batch(), most_tuned_tokens));
  std::vector<LoraRequest> requests(sizes.batch());
  for (int token = 0; token < std::ssize(requests); ++token) requests[token].slot = token % slots;
  return segments_of(requests, slots, sizes.size("chunk_size"));
}

/// One of the lists, made up to the length of a batch that has spare segments.
std::vector<double> padded(const std::vector<std::int32_t>& list, std::int64_t length, std::int64_t filler) {
  std::vector<double> all(list.begin(), list.end());
  all.resize(length, static_cast<double>(filler));
  return all;
}

std::vector<OperandDescription> segment_tables() {
  return {input("permutation", {"listed_rows"}, i32).with_content([](const Sizes& sizes) {
            return padded(dealt_segments(sizes).permutation, sizes.batch(), 0);
          }),
          input("seg_indptr", {"segments + 1"}, i32).with_content([](const Sizes& sizes) {
            return padded(dealt_segments(sizes).seg_indptr, sizes.size("segments") + 1, sizes.batch());
          }),
          input("weight_indices", {"segments"}, i32).with_content([](const Sizes& sizes) {
            return padded(dealt_segments(sizes).weight_indices, sizes.size("segments"), 0);
          }),
          input("segment_count", {"segment_counts"}, i32).with_content([](const Sizes& sizes) {
            return std::vector{static_cast<double>(dealt_segments(sizes).weight_indices.size())};
          })};
}

void size_batch(Sizes& sizes) {
  const int slots = sizes.size("adapters"), chunk_size = lora_chunk_size(sizes.batch());
  if (slots < 1 || slots > most_tuned_adapters)
    throw InputError(fmt::format("--adapters is {}, but must be from 1 to {}", slots, most_tuned_adapters));
  sizes.set("chunk_size", chunk_size);
  sizes.set("listed_rows", sizes.batch());
  sizes.set("segments", most_lora_segments(sizes.batch(), slots, chunk_size));
  sizes.set("segment_counts", 1);
}

}  // namespace

OperationDescription with_lora_batch(std::size_t position, OperationDescription description) {
  const std::vector<OperandDescription> tables = segment_tables();
  description.operands.insert(description.operands.begin() + static_cast<std::ptrdiff_t>(position),
                              tables.begin(), tables.end());
  description.symbols.insert(description.symbols.end(), {{.name = "adapters",
                                                          .usual = 8,
                                                          .help = "adapters that the tokens are dealt to",
                                                          .bears_on_config = false},
                                                         flagless("listed_rows"),
                                                         flagless("segments"),
                                                         flagless("segment_counts", 1)});
  // A caller's chunk size need not be the one that suits its batch, so each of SGLang's is prebuilt.
  description.options.insert(
      description.options.end(),
      {{.name = "chunk_size", .usual = 16, .use = OptionUse::argument_only, .prebuilt = {16, 32, 64, 128}},
       {.name = "batch_tokens", .usual = 0, .least = 0, .use = OptionUse::argument_only},
       {.name = "batch_rank", .usual = 0, .least = 0, .use = OptionUse::argument_only},
       host_option("batch_invariant")});
  description.refusal = [own = description.refusal](const Operands& in) {
    if (in.size("batch_tokens") <= in.batch()) return own(in);
    return fmt::format("the batch has {} tokens, but x has only {} rows", in.size("batch_tokens"),
                       in.batch());
  };
  description.when_tuning = [own = description.when_tuning](Sizes& sizes) {
    size_batch(sizes);
    if (own) own(sizes);
  };
  return description;
}

}  // namespace tilewright::kernels
