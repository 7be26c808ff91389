// For kernels that scatter a dot's result, which no TMA store can do for them.
//
// Of every 32 columns of a product, NVIDIA's tensor cores give a thread four pairs that lie 8 apart. If the
// right operand's columns are fetched in the order below, those pairs are 8 neighbours of the true result,
// and so one 16-byte access. Putting them back in order then only renames registers. Elsewhere this is still
// right.
#pragma once

#include "tilewright/tilewright.h"

namespace tilewright::kernels {

/// 0 to `count - 1`, in the order in which to fetch them.
inline Tile shuffled_columns(int count) {
  const Tile i = arange(count);
  return count % 32 != 0 ? i : (i & ~0b11110) | ((i & 0b00110) << 2) | ((i & 0b11000) >> 2);
}

/// A product whose columns are in that order, in the true one.
inline Tile unshuffled(const Tile& product) {
  const Shape shape = product.shape();
  if (shape[1] % 32 != 0) return product;
  return product.reshape({shape[0], shape[1] / 32, 4, 4, 2}).permute({0, 1, 3, 2, 4}).reshape(shape);
}

}  // namespace tilewright::kernels
