#include "kernels/attention/kv_cache.h"

#include "kernels/common/integers.h"
#include "kernels/common/view_arguments.h"

namespace tilewright::kernels {
namespace {

View table_until(const KvCache& cache, const Tile& end) {
  const int size = cache.form.page_size;
  return cache.kv_indices.pointer().view({size == 1 ? end : (end + (size - 1)) / size},
                                         {cache.kv_indices.stride(0)});
}

/// What follows a packed request belongs to another, so its view ends with it.
View pool_until(const View& pool, const AttentionForm& form, const Tile& kv_head, const Tile& end) {
  if (form.fetch != KvFetch::packed) return pool;
  return (pool.pointer() + kv_head * pool.stride(0))
      .view({end, pool.extent(2)}, {pool.stride(1), pool.stride(2)});
}

}  // namespace

TokenSpan KvCache::tokens_of(const Tile& request, const Shape& shape) const {
  const Tile entries = form.fetch == KvFetch::packed ? k.extent(1) : kv_indices.extent(0);
  const Tile start = clamp(kv_indptr.load({request}, shape), 0, entries);
  TokenSpan span{start, maximum(clamp(kv_indptr.load({request + 1}, shape), 0, entries) - start, 0)};
  if (form.page_size > 1) span = {span.start * form.page_size, span.length * form.page_size};
  if (form.has_lengths)
    span.length = clamp(kv_lengths.load({request}, shape), 0, span.length).to(span.start.dtype());
  return span;
}

KvReader::KvReader(const KvCache& cache, const Tile& kv_head, const Tile& end)
    : cache_(cache),
      form_(cache.form),
      kv_head_(kv_head),
      end_(end),
      table_(table_until(cache, end)),
      keys_(pool_until(cache.k, form_, kv_head, end)),
      values_(pool_until(cache.v, form_, kv_head, end)) {}

Tile KvReader::is_page(const Tile& number) const {
  const Tile pages = form_.fetch == KvFetch::page ? cache_.k.extent(0) : cache_.k.extent(1) / form_.page_size;
  return number >= 0 && number < pages;
}

Tile KvReader::slots(const Tile& n, int count) const {
  const int size = form_.page_size;
  if (size == 1) return table_.load({n}, {count}, -1);
  const Tile token = n + arange(count), page = table_.load({token / size}, {count}, -1);
  return select(token < end_ && is_page(page), page * size + token % size, -1);
}

Tile KvReader::places(const Tile& n) const {
  if (form_.fetch == KvFetch::packed) return n;
  return form_.fetch == KvFetch::page ? table_.load({n / form_.page_size}, {}, -1) : slots(n, form_.step);
}

/// A page's last step is moved back to end with the request. Its first rows are then tokens that have been
/// seen, or zeros from before the page.
Tile KvReader::first_token(const Tile& n) const {
  return form_.fetch == KvFetch::page ? minimum(n, end_ - form_.step) : n;
}

Tile KvReader::tokens(const Tile& n) const { return first_token(n) + arange(form_.step); }

Tile KvReader::fetch(const View& pool, const Tile& n, const Tile& places, std::int64_t column,
                     std::int64_t width) const {
  const Shape tile = {form_.step, width};
  if (form_.fetch == KvFetch::packed) return pool.load({n, column}, tile);
  if (form_.fetch == KvFetch::gather) return pool.load({kv_head_, places, column}, tile);
  return pool.load({places, kv_head_, first_token(n) - n + n % form_.page_size, column}, tile);
}

Tile KvReader::keys(const Tile& n, const Tile& places, std::int64_t column, std::int64_t width) const {
  return fetch(keys_, n, places, column, width);
}

Tile KvReader::values(const Tile& n, const Tile& places, std::int64_t width) const {
  return fetch(values_, n, places, 0, width);
}

Tile KvReader::is_present(const Tile& n, const Tile& places) const {
  if (form_.fetch == KvFetch::page) return tokens(n) >= n && is_page(places);
  return places >= 0 && places < cache_.k.extent(1);
}

Tile KvReader::is_present(const Tile& n) const {
  if (form_.fetch != KvFetch::gather) return is_present(n, places(n));
  constexpr int word = 32;
  const Tile row = arange(form_.step);
  Tile bits = zeros({form_.step}, i32);
  for (int first = 0; first < form_.step; first += word)
    bits = select(row >= first, sum(is_present(n, slots(n + first, word)).to(i32) << arange(word), 0), bits);
  return (bits >> row % word & 1) != 0;
}

Tile KvReader::has_holes(const Tile& begin) const {
  const int block = form_.page_size < 16 ? 1024 : warp_block;
  if (form_.fetch == KvFetch::packed) return full({}, 0, boolean);
  Tile holes = zeros({block}, i32);
  for (const Index& first : range(begin / form_.page_size, table_.extent(0), block))
    holes |= (!is_page(table_.load({first}, {block}))).to(i32);
  return max(holes, 0) > 0;
}

Tile suit_to_cache(const View& k, std::initializer_list<Tile*> query_columns) {
  const DType dtype = (*query_columns.begin())->dtype();
  if (dtype == f16 || dtype == k.dtype()) return full({}, 1, f32);
  Tile largest = full({}, 0x1p-60, f32);
  for (const Tile* part : query_columns) largest = maximum(largest, max(abs(part->to(f32)), 1, keep_axis));
  constexpr int exponent_bits = 0x7f800000;
  const Tile factor = (largest.bitcast(i32) & exponent_bits).bitcast(f32) * 0x1p-14;
  for (Tile* part : query_columns) *part = (part->to(f32) * (1 / factor)).to(f16);
  return factor;
}

std::int64_t padded_columns(const View& view) { return round_up(known_extent(view, view.rank() - 1), 16); }

}  // namespace tilewright::kernels
