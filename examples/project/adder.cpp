// Adds two vectors with a kernel of its own: adder [DEVICE]
#include <tilewright/cache.h>
#include <tilewright/tilewright.h>

#include <iostream>
#include <numeric>
#include <vector>

namespace tw = tilewright;

namespace {

void add(int block, const tw::View& x, const tw::View& y, const tw::View& out) {
  const tw::Tile offsets = tw::program_id(0) * block + tw::arange(block);
  const tw::Tile mask = offsets < out.extent(0);
  (out.pointer() + offsets)
      .store((x.pointer() + offsets).load(mask) + (y.pointer() + offsets).load(mask), mask);
}

bool sums_are_exact(const tw::Stream& stream) {
  constexpr int n = 1000;
  constexpr int block = 256;
  std::vector<double> values(n);
  std::iota(values.begin(), values.end(), 0);
  const tw::Tensor x = tw::Tensor::from_values(stream, tw::f32, {n}, values);
  const tw::Tensor y = tw::Tensor::from_values(stream, tw::f32, {n}, std::vector(n, 0.5));
  const tw::Tensor out(stream.device(), tw::f32, {n});

  static const auto kernel = tw::kernel("add", add);
  kernel(stream, {.grid = {(n + block - 1) / block}}, block, x, y, out);

  std::iota(values.begin(), values.end(), 0.5);
  return out.to_values(stream) == values;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const bool exact = sums_are_exact(tw::Stream(tw::Device::parse(argc > 1 ? argv[1] : "auto")));
    std::cout << (exact ? "exact" : "WRONG") << ", after " << tw::cache_counters().compiles << " compiles\n";
    return exact ? 0 : 1;
  } catch (const tw::Error& error) {
    std::cerr << error.what() << "\n";
    return 1;
  }
}
