// Serves a changing mix of LoRA adapters: more of them than the device has slots, through one captured graph.
#include <map>
#include <memory>

#include "lesson.h"
#include "tilewright/lora_pool.h"

namespace lessons {
namespace {

constexpr std::int64_t hidden = 256;
constexpr std::int64_t max_tokens = 16;

/// A real server would read the adapter's file.
tw::LoraAdapter fetch_adapter(const std::string& id) {
  const std::map<std::string, int> ranks = {
      {"chat", 16}, {"code", 32}, {"legal", 8}, {"maths", 5}, {"poems", 16}};
  const int rank = ranks.at(id);
  const tw::Stream host(tw::Device::cpu());
  const auto seed = static_cast<unsigned>(std::distance(ranks.begin(), ranks.find(id)));
  const tw::Tensor a = random_input(host, tw::f16, {rank, hidden}, 2 * seed, 0.1).tensor;
  const tw::Tensor b = random_input(host, tw::f16, {hidden, rank}, 2 * seed + 1, 0.1).tensor;
  return {.by_layer = {{0, {a, b, 16.0F / static_cast<float>(rank)}}},
          .owner = std::make_shared<std::pair<tw::Tensor, tw::Tensor>>(a, b)};
}

double element(const tw::TensorView& matrix, std::int64_t row, std::int64_t column) {
  return tw::load_element(matrix.dtype(), matrix.slice(0, row, row + 1).slice(1, column, column + 1).data());
}

/// x + scaling * (x A^T) B^T, for each request's rows.
Numbers reference(const std::vector<tw::LoraPoolRequest>& requests, const Numbers& x) {
  Numbers out = x;
  std::int64_t end = 0;
  for (const auto& [id, tokens] : requests) {
    end += tokens;
    if (id.empty()) continue;
    const tw::LoraAdapter adapter = fetch_adapter(id);
    const auto& [a, b, scaling] = adapter.by_layer.at(0);
    const std::int64_t rank = a.shape()[0];
    for (std::int64_t row = end - tokens; row < end; ++row) {
      for (int r = 0; r < rank; ++r) {
        double sum = 0;
        for (int k = 0; k < hidden; ++k) sum += x[row * hidden + k] * element(a, r, k);
        for (int n = 0; n < hidden; ++n) out[row * hidden + n] += scaling * sum * element(b, n, r);
      }
    }
  }
  return out;
}

void serve(const tw::Stream& stream) {
  tw::LoraPool pool(stream,
                    {.dtype = tw::f16,
                     .layers = {{hidden, {hidden}}},
                     .slots = 3,
                     .max_rank = 32,
                     .max_tokens = max_tokens},
                    fetch_adapter);
  pool.pin(stream, "chat");

  const Input x = random_input(stream, tw::f16, {max_tokens, hidden}, 100);
  const tw::Tensor out(stream.device(), tw::f16, {max_tokens, hidden});
  const tw::Graph layer = tw::Graph::capture(stream, [&] {
    out.copy_from(stream, x.tensor);  // Stands for the base model's projection.
    pool.apply(stream, 0, x.tensor, out);
  });

  const std::vector<std::vector<tw::LoraPoolRequest>> steps = {
      {{"chat", 9}, {"code", 7}},
      {{"chat"}, {"code"}, {"", 5}, {"legal", 6}},
      {{"maths", 3}, {"code"}, {"maths"}},
      {{"poems", 2}, {"legal"}, {"chat"}, {""}},
  };
  for (const std::vector<tw::LoraPoolRequest>& requests : steps) {
    pool.set_batch(stream, requests);
    layer.replay(stream);

    std::string name;
    for (const auto& [id, tokens] : requests) name += (name.empty() ? "" : ", ") + (id.empty() ? "base" : id);
    check(name, out.to_values(stream), reference(requests, x.values), {.relative = 2e-3, .absolute = 2e-3});
  }
}

}  // namespace
}  // namespace lessons

int main(int argc, char** argv) { return lessons::run_lesson(argc, argv, lessons::serve); }
