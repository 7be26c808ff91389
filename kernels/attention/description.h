// What the descriptions of prefill and decode attention share.
#pragma once

#include <string>
#include <vector>

#include "tilewright/attention.h"
#include "tilewright/operation.h"

namespace tilewright::kernels {

constexpr int max_attention_heads = 1024;
constexpr int max_head_size = 1024;
/// This keeps the number of every token within 32 bits.
constexpr int max_attention_tokens = (1 << 30) - 1;

OperandDescription query_operand();
OperandDescription key_operand();
OperandDescription value_operand();
/// The tuner's pages are scattered over the pool.
OperandDescription table_operand();
/// `lengths` are the tokens that each of the tuner's requests has in the cache.
OperandDescription kv_indptr_operand(const char* extent, std::vector<double> (*lengths)(const Sizes&));
OperandDescription kv_lengths_operand(const char* extent, std::vector<double> (*lengths)(const Sizes&));
OperandDescription sinks_operand();
OperandDescription lse_operand();

std::vector<SymbolDescription> with_attention_symbols(std::vector<SymbolDescription> own);
std::vector<OptionDescription> with_attention_options(std::vector<OptionDescription> own);
OptionDescription for_tuning(std::string name, int usual, std::string help);

void infer_attention(Operands& in);
std::string attention_refusal(const Operands& in);
/// For so many requests, which have `tokens` on average.
void set_tuning_cache(Sizes& sizes, std::int64_t requests, std::int64_t tokens);
/// Of two neighbours, one is longer than `mean` by up to the flag `spread`, and the other as much shorter.
std::vector<double> spread_lengths(const Sizes& sizes, std::int64_t requests, std::int64_t mean);

}  // namespace tilewright::kernels
