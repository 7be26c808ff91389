// Lesson 1: a kernel, its tiles and its launch. out = x + y, written twice.
#pragma once

#include "tilewright/tilewright.h"

namespace lessons {
namespace tw = tilewright;

// A kernel is a C++ function. It runs once, on the host, to record what it does with tiles, and that record
// is compiled. `block` is a plain C++ value, so the compiled code has it as a constant.
inline void add_kernel(int block, const tw::View& x, const tw::View& y, const tw::View& out) {
  // `tiles_of` covers `out` with tiles, and shares them among programs that run in parallel.
  for (const auto& [i] : tw::tiles_of(out, {block})) {
    // A view knows its extents, so the last tile needs no mask: past the end, nothing is read or written.
    out.store({i}, x.load({i}, {block}) + y.load({i}, {block}));
  }
}

// The same in Triton's manner, with a grid, pointers and a mask. Each comment is the line in Triton.
inline void add_with_pointers_kernel(int block, const tw::View& x, const tw::View& y, const tw::View& out) {
  const tw::Index pid = tw::program_id(0);                   // pid = tl.program_id(0)
  const tw::Tile offsets = pid * block + tw::arange(block);  // offsets = pid * BLOCK + tl.arange(0, BLOCK)
  const tw::Tile mask = offsets < out.extent(0);             // mask = offsets < n
  const tw::Tile a = (x.pointer() + offsets).load(mask);     // a = tl.load(x + offsets, mask)
  const tw::Tile b = (y.pointer() + offsets).load(mask);     // b = tl.load(y + offsets, mask)
  (out.pointer() + offsets).store(a + b, mask);              // tl.store(out + offsets, a + b, mask)
}

struct AddKnobs {
  int block = 1024;
  int num_warps = 4;
};

/// The three vectors have one length and one type.
inline tw::Call add(const tw::TensorView& x, const tw::TensorView& y, const tw::TensorView& out,
                    const AddKnobs& knobs = {}) {
  // The object remembers each variant that it has compiled, so it should outlive the call.
  static const auto kernel = tw::kernel("add", add_kernel);
  return kernel.bind({.num_warps = knobs.num_warps}, knobs.block, x, y, out);
}

/// As `add`, but the vectors must be contiguous: pointers know nothing of strides.
inline tw::Call add_with_pointers(const tw::TensorView& x, const tw::TensorView& y, const tw::TensorView& out,
                                  const AddKnobs& knobs = {}) {
  static const auto kernel = tw::kernel("add_with_pointers", add_with_pointers_kernel);
  const std::int64_t programs = (out.shape()[0] + knobs.block - 1) / knobs.block;
  return kernel.bind({.num_warps = knobs.num_warps, .grid = {programs}}, knobs.block, x, y, out);
}

}  // namespace lessons
