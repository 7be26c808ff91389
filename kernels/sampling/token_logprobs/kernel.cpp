#include "kernels/sampling/token_logprobs/kernel.h"

#include <bit>
#include <limits>
#include <numbers>

#include "kernels/common/integers.h"
#include "kernels/common/view_arguments.h"
#include "tilewright/tilewright.h"

namespace tilewright::kernels {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr float largest_float = std::numeric_limits<float>::max();
constexpr float nan_logit = -1e5F;
constexpr int requests_a_step = 512;

/// With no NaN or +infinity, either of which would spoil its row.
Tile cleaned(const Tile& logits) {
  const Tile x = logits.to(f32);
  return select(is_nan(x), nan_logit, minimum(x, largest_float));
}

/// Never zero, which would make NaN of an infinite logit.
Tile inverse_temperature(const View& temperatures, const Index& row) {
  const Tile temperature = temperatures.load({row}, {});
  return 1 / select(temperature >= 1e-6F, minimum(temperature, 1e30F), 1);
}

Tile weights(const Tile& logits, const Tile& peak, const Tile& inverse) {
  return exp2((logits - peak) * (inverse * std::numbers::log2e_v<float>));
}

void summarise(int chunk, bool with_maxima, const View& logits, const View& temperatures, const View& peaks,
               const View& sums, const View& nans, const View& maxima) {
  for (const auto& [row, start] : tiles_of(logits, {1, chunk})) {
    const auto load = [&] { return logits.load({row, start}, {chunk}, -infinity).to(f32); };
    const Tile unchecked = load();
    const Tile inverse = inverse_temperature(temperatures, row);
    Tile greatest, peak, total, has_nan = zeros({}, f32);
    const auto add_up = [&](const Tile& x) {
      greatest = with_maxima ? max(x.reshape({chunk / logit_group, logit_group}), 1) : max(x, 0, keep_axis);
      peak = maximum(max(greatest, 0), -largest_float);
      total = sum(weights(x, peak, inverse), 0);
    };
    // Cleaning would double the work for each logit, and the sum shows when it is needed.
    add_up(unchecked);
    when(is_nan(total), [&] {
      const Tile x = load();
      has_nan = max(is_nan(x).to(f32), 0);
      add_up(cleaned(x));
    });
    peaks.store({row, start / chunk}, peak);
    sums.store({row, start / chunk}, total);
    nans.store({row, start / chunk}, has_nan);
    if (with_maxima) maxima.store({row, start / logit_group}, greatest);
  }
}

// A key is an i64 with a value in its upper half and an index in its lower, arranged so that a greater key
// has a greater value, or else a lower index.
constexpr std::int32_t magnitude_bits = std::numeric_limits<std::int32_t>::max();

/// Of f32 values that are not NaN, and i32 indices that are not negative.
Tile keys_of(const Tile& values, const Tile& indices) {
  const Tile bits = values.bitcast(i32);
  const Tile ordered = select(bits < 0, -(bits & magnitude_bits), bits);
  return (ordered.to(i64) << 32) | ((magnitude_bits - indices) & magnitude_bits).to(i64);
}

Tile index_in(const Tile& keys) { return magnitude_bits - keys.to(i32); }

Tile value_in(const Tile& keys) {
  const Tile ordered = (keys >> 32).to(i32);
  const Tile magnitude = abs(ordered).bitcast(f32);
  return select(ordered < 0, -magnitude, magnitude);
}

/// The `count` greatest of a matrix of distinct keys, in falling order.
///
/// In each round every line offers its greatest key that is left, so the rounds are as many as the most that
/// one line contributes: a few, and never over `count`.
Tile top_keys(const Tile& keys, std::int64_t count) {
  constexpr std::int64_t no_key = std::numeric_limits<std::int64_t>::min();
  Tile best = full({count}, no_key, i64);
  Tile offers = max(keys, 1);
  Tile has_better = full({}, true, boolean);
  while_loop([&] { return has_better; },
             [&] {
               const Tile all = concatenate({best, offers}, 0);
               const Tile places = sum(all.unsqueeze(1) > all, 0);
               best = max(select(places == arange(count).unsqueeze(1), all, no_key), 1);
               offers = max(select(keys < offers.unsqueeze(1), keys, no_key), 1);
               has_better = max(offers, 0) > min(best, 0);
             });
  return best;
}

Tile keys_of_top_logits(int top, const Index& row, const View& logits, const View& maxima) {
  // Neighbouring groups go to different lines, since likely tokens and ties tend to be neighbours.
  const std::int64_t lines = std::max(top, 32);
  std::int64_t length = 1;
  while (lines * length < maxima.constant_extent(1)) length *= 2;
  const Tile group_keys = keys_of(maxima.load({row, 0}, {lines * length}, -infinity), arange(lines * length));
  const Tile groups = index_in(top_keys(group_keys.reshape({length, lines}).t(), top));

  const Tile ids = groups.unsqueeze(1) * logit_group + arange(logit_group);
  const Pointers addresses = logits.pointer() + row * logits.stride(0) + ids * logits.stride(1);
  return top_keys(keys_of(cleaned(addresses.load(ids < logits.extent(1), -infinity)), ids), top);
}

void finish(int top, const View& logits, const View& temperatures, const View& peaks, const View& sums,
            const View& nans, const View& maxima, const View& indptr, const View& ids, const View& requested,
            const View& top_logprobs, const View& top_ids, const View& had_nan) {
  const Index row = program_id(0);
  const Index begin = indptr.load({row}, {}), end = indptr.load({row + 1}, {});
  const Shape chunks = {known_extent(peaks, 1)};
  const Tile chunk_peaks = peaks.load({row, 0}, chunks), chunk_sums = sums.load({row, 0}, chunks);
  const Tile chunk_nans = nans.load({row, 0}, chunks);
  const Tile inverse = inverse_temperature(temperatures, row);
  const Tile peak = max(chunk_peaks, 0);
  // The sum is under 1 only if every logit is minus infinity, and then so is every result.
  const Tile log_total = log(maximum(sum(chunk_sums * weights(chunk_peaks, peak, inverse), 0), 1));
  const auto logprobs = [&](const Tile& x) { return (x - peak) * inverse - log_total; };

  const auto answer_requests = [&] {
    const Index stop = minimum(end, ids.extent(0));
    for (const Index& first : range(maximum(begin, 0), stop, requests_a_step)) {
      const Tile places = first + arange(requests_a_step);
      const Tile own = select(places < stop, places, -1);
      const Tile tokens = ids.load({own}, {requests_a_step}, -1);
      requested.store({own}, logprobs(cleaned(logits.load({row, tokens}, {requests_a_step}, -infinity))));
    }
    had_nan.store({row}, max(chunk_nans, 0).to(i32));
  };
  when(program_id(1) == 0, answer_requests, [&] {
    if (top == 0) return;
    const Tile keys = keys_of_top_logits(top, row, logits, maxima);
    top_logprobs.store({row, 0}, logprobs(value_in(keys)));
    top_ids.store({row, 0}, index_in(keys));
  });
}

}  // namespace

int rounded_top(const Sizes& sizes) {
  const int k = sizes.size("top_k");
  return k == 0 ? 0 : static_cast<int>(std::bit_ceil(static_cast<unsigned>(std::max(k, 8))));
}

Calls bind_token_logprobs(const Operands& in, const Knobs& knobs) {
  static const auto summariser = kernel("summarise_logits", summarise);
  static const auto finisher = kernel("finish_logprobs", finish);
  if (in.batch() == 0) return {};
  const int chunk = knobs["BLOCK_SIZE_N"], top = rounded_top(in);
  const TensorView& scratch = in["scratch"];
  std::int64_t used = 0;
  const auto take = [&](std::int64_t logits_each) {
    const Shape shape = {in.batch(), ceil_div(in.size("vocab"), logits_each)};
    const std::int64_t begin = std::exchange(used, used + shape.size() * size_in_bytes(f32));
    return with_known_width({scratch.device(), scratch.slice(0, begin, used).data(), f32, shape})
        .with_any_layout();
  };
  // For each chunk: its greatest logit, its sum of exponentials relative to that, and 1 if it has a NaN. For
  // each group: its greatest logit.
  const ViewArgument peaks = take(chunk), sums = take(chunk), nans = take(chunk), maxima = take(logit_group);
  const ViewArgument logits = with_known_width(in["logits"]), temperatures = any_layout(in["temperatures"]);
  Calls calls = summariser.bind({.num_warps = knobs["num_warps"]}, chunk, top > 0, logits, temperatures,
                                peaks, sums, nans, maxima);
  calls.push_back(finisher.bind(
      {.num_warps = knobs["finish_warps"], .grid = {in.batch(), top > 0 ? 2 : 1}}, top, logits, temperatures,
      peaks, sums, nans, maxima, any_layout(in["indptr"]), any_layout(in["ids"]), any_layout(in["requested"]),
      any_layout(in["top_logprobs"]), any_layout(in["top_ids"]), any_layout(in["had_nan"])));
  return calls;
}

}  // namespace tilewright::kernels
