// A program as a user would ship it, for the tests of prebuilt caches. It uses the public headers alone.
//
//   tilewright-test-server DEVICE N K [M | preload | offset | own | nobody]...
#include <sys/resource.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <iostream>
#include <sstream>
#include <string>
#include <vector>

#include "tilewright/cache.h"
#include "tilewright/kernels.h"
#include "tilewright/tilewright.h"

namespace {
namespace tw = tilewright;

void require(bool holds, const std::string& what) {
  if (!holds) throw std::runtime_error("wrong: " + what);
}

tw::Tensor filled(const tw::Stream& stream, const tw::Shape& shape, double value) {
  return tw::Tensor::from_values(stream, tw::f32, shape, std::vector(shape.size(), value));
}

tw::Tensor fp8_ones(const tw::Stream& stream, std::int64_t count) {
  const tw::DType fp8 = tw::fp8_format(stream.device().properties());
  tw::Tensor tensor(stream.device(), fp8, {count});
  tensor.fill_bytes(stream, fp8 == tw::e4m3fn ? std::byte{0x38} : std::byte{0x40});
  return tensor;
}

/// `offset` moves the activations off their alignment. Odd batches have column-major scales.
void multiply(const tw::Stream& stream, std::int64_t m, std::int64_t n, std::int64_t k, int offset) {
  const tw::Device device = stream.device();
  const tw::DType fp8 = tw::fp8_format(device.properties());
  const tw::Tensor a = fp8_ones(stream, (m * k) + offset);
  const tw::Tensor b = fp8_ones(stream, n * k);
  const tw::Tensor a_scale = m % 2 == 1 ? filled(stream, {k / 128, m}, 2) : filled(stream, {m, k / 128}, 2);
  const tw::Tensor b_scale = filled(stream, {n / 128, k / 128}, 1);
  const tw::Tensor out(device, tw::bf16, {m, n});
  out.fill_bytes(stream, std::byte{0});
  tw::block_fp8_matmul(stream, {device, static_cast<char*>(a.data()) + offset, fp8, {m, k}},
                       {device, b.data(), fp8, {n, k}}, m % 2 == 1 ? a_scale.t() : tw::TensorView(a_scale),
                       b_scale, out);
  std::vector<std::uint16_t> row(n);
  for (const std::int64_t index : {std::int64_t{0}, m / 2, m - 1}) {
    out.read(stream, std::as_writable_bytes(std::span(row)), index * n * 2);
    for (const std::uint16_t& element : row) {
      require(tw::load_element(tw::bf16, &element) == static_cast<double>(2 * k), "M=" + std::to_string(m));
    }
  }
}

void run_own_kernel(const tw::Stream& stream) {
  static const auto triple = tw::kernel("triple", [](const tw::View& x) {
    for (const auto& [i] : tw::tiles_of(x, {256})) x.store({i}, x.load({i}, {256}) * 3.0F);
  });
  const tw::Tensor x = filled(stream, {1000}, 2);
  triple(stream, {}, x);
  require(x.to_values(stream) == std::vector(1000, 6.0), "triple");
}

void report() {
  std::stringstream mapped;
  mapped << std::ifstream("/proc/self/maps").rdbuf();
  rusage children{};
  getrusage(RUSAGE_CHILDREN, &children);
  const tw::CacheCounters counters = tw::cache_counters();
  std::cout << "compiles=" << counters.compiles << " disk_hits=" << counters.disk_hits
            << " compiler=" << (mapped.str().find("tilewright_compiler") != std::string::npos)
            << " children=" << (children.ru_maxrss > 0) << "\n";
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const std::vector<std::string> words(argv + 1, argv + argc);
    const tw::Stream stream(tw::Device::parse(words.at(0)));
    int offset = 0;
    for (const std::string& word : std::span(words).subspan(3)) {
      if (word == "preload") {
        std::cout << "preloaded=" << tw::preload_kernels(stream.device()) << "\n";
      } else if (word == "offset") {
        offset = 1;
      } else if (word == "own") {
        run_own_kernel(stream);
      } else if (word == "nobody") {
        require(getuid() != 0 || (setgid(65534) == 0 && setuid(65534) == 0), "leaving root");
      } else {
        multiply(stream, std::stoll(word), std::stoll(words.at(1)), std::stoll(words.at(2)), offset);
      }
    }
    report();
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
    return dynamic_cast<const tw::CacheMissError*>(&error) != nullptr ? 3 : 1;
  }
}
