#include "tilewright/tensor.h"

#include <catch2/catch.hpp>

#include "tests/support/device.h"
#include "tilewright/error.h"

namespace tilewright::testing {
namespace {

using Catch::Contains;
constexpr std::int64_t huge = std::int64_t{1} << 40;

TEST_CASE("a shape counts its elements and refuses too many", "[tensor]") {
  CHECK(Shape{2, 3, 4}.size() == 24);
  CHECK(Shape{2, 3}.to_string() == "2x3");
  CHECK(Shape{}.size() == 1);
  CHECK(Shape{huge, huge, 0}.size() == 0);
  CHECK_THROWS_AS((Shape{huge, huge}.size()), InputError);
  CHECK_THROWS_WITH((Shape{1, 1, 1, 1, 1, 1}), Contains("at most 5"));
  CHECK_THROWS_AS((Shape{1, 1, 1, 1, 1}.push_back(1)), InputError);
}

TEST_CASE("views transpose and slice without copying", "[tensor]") {
  std::array<float, 24> memory{};
  const TensorView view(Device::cpu(), memory.data(), f32, {2, 3, 4});
  CHECK(view.strides() == Shape{12, 4, 1});
  CHECK(view.t().shape() == Shape{2, 4, 3});
  CHECK(view.t().strides() == Shape{12, 1, 4});
  const TensorView part = view.slice(1, 1, 3);
  CHECK(part.shape() == Shape{2, 2, 4});
  CHECK(part.strides() == view.strides());
  CHECK(part.data() == &memory[4]);
  CHECK(view.slice(0, 2, 2).shape().size() == 0);
  CHECK(TensorView::placeholder(f16, {8, 8}).slice(0, 4, 8).data() == nullptr);
}

TEST_CASE("impossible tensors and views are refused at once", "[tensor]") {
  std::array<std::int32_t, 4> memory{};
  const auto view = [&](const Shape& shape, const Shape& strides) {
    return TensorView(Device::cpu(), memory.data(), i32, shape, strides);
  };
  CHECK_THROWS_WITH(Tensor(device(), f32, {4, -1}), Contains("negative") && Contains("4x-1"));
  CHECK_THROWS_WITH(Tensor(device(), f32, {huge, huge}), Contains("2^48"));
  CHECK_THROWS_WITH(Tensor(device(), f32, {huge, 128}), Contains("2^48"));
  CHECK_THROWS_WITH(view({huge}, {huge}), Contains("2^48"));
  CHECK_THROWS_WITH(view({2, 2}, {1}), Contains("needs 2 strides"));
  CHECK_THROWS_WITH(view({2}, {-1}), Contains("negative"));
  CHECK_THROWS_WITH(view({4}, {1}).t(), Contains("has 1"));
  CHECK_THROWS_WITH(view({4}, {1}).slice(1, 0, 0), Contains("no axis 1"));
  CHECK_THROWS_WITH(view({4}, {1}).slice(0, 2, 5), Contains("2 to 5"));
  CHECK_THROWS_WITH(TensorView(Device::cpu(), reinterpret_cast<char*>(memory.data()) + 2, i32, {1}),
                    Contains("multiple of 4"));
}

TEST_CASE("values pass through a tensor of every type", "[tensor]") {
  const Stream stream(device());
  const std::vector<double> values{1, -2, 3, 0, 96, -7};
  for (const DType dtype : {i8, i32, i64, e4m3fn, e5m2, f16, bf16, f32}) {
    const Tensor tensor = Tensor::from_values(stream, dtype, {2, 3}, values);
    CHECK(tensor.to_values(stream) == values);
    CHECK(reinterpret_cast<std::uintptr_t>(tensor.data()) % 256 == 0);
  }
  CHECK_THROWS_WITH(Tensor::from_values(stream, f32, {5}, values), Contains("needs 5 values"));
}

TEST_CASE("tensors are filled and copied and read in part", "[tensor][memcheck]") {
  const Stream stream(device());
  const Tensor first(device(), i8, {4});
  const Tensor second(device(), i8, {4});
  std::array bytes{std::byte{7}, std::byte{8}};
  first.fill_bytes(stream, std::byte{1});
  first.write(stream, bytes, 1);
  second.copy_from(stream, first);
  CHECK(second.to_values(stream) == std::vector<double>{1, 7, 8, 1});
  second.read(stream, bytes, 2);
  CHECK(bytes == std::array{std::byte{8}, std::byte{1}});
  CHECK_THROWS_WITH(first.write(stream, bytes, 3), Contains("2 bytes at offset 3"));
  CHECK_THROWS_AS(first.read(stream, bytes, ~std::size_t{0}), InputError);
  CHECK_THROWS_AS(first.copy_from(stream, Tensor(device(), i8, {5})), InputError);
}

TEST_CASE("an empty tensor has an address and no values", "[tensor]") {
  const Stream stream(device());
  const Tensor empty(device(), f16, {0, 128});
  empty.fill_bytes(stream, std::byte{1});
  CHECK(empty.data() != nullptr);
  CHECK(empty.to_values(stream).empty());
}

}  // namespace
}  // namespace tilewright::testing
