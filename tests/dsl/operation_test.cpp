#include "tilewright/operation.h"

#include <catch2/catch.hpp>

#include "runtime/config/file.h"
#include "runtime/known_devices.h"
#include "tests/support/config_directory.h"
#include "tests/support/device.h"
#include "tuner/measure/problem.h"
#include "tuner/operations/catalog.h"
#include "tuner/prebuild/reachable.h"

namespace tilewright {
namespace {

using Catch::Contains;

/// Adds "mistake" too, so that a result shows which config ran.
void scale_rows(const Knobs& c, const View& x, const View& w, const Scalar<float>& factor, const View& out) {
  for (const auto& [m, k] : tiles_of(out, {c["rows"], 16})) {
    const Tile scaled = x.load({m, k}, {c["rows"], 16}).to(f32) * w.load({k}, {16}).to(f32) * factor;
    out.store({m, k}, (scaled + c["mistake"]).to(out.dtype()));
  }
}

OperationDescription scaling() {
  return {.name = "scaling",
          .operands = {input("x", {"M", "K"}, {f32, f16}), input("w", {"K"}, like("x")),
                       output("out", {"M", "K"}, {f32, e4m3fn}).with_layout_flag("out-layout")},
          .symbols = {{"K", 40}},
          .options = {{"factor", 2.0}, {"group_size", 4}},
          .knobs = {{"rows", {4, 8, 16}, 64}, {"mistake", {0, 1}}, {"num_warps", {4, 2}}},
          .bind = [](const Operands& in, const Knobs& c) {
            static const auto scale = kernel("scale_rows", scale_rows);
            return scale.bind(c.launch_options(), c, in["x"], in["w"], in.number("factor"), in["out"]);
          }};
}

Tensor filled(const Stream& stream, const Shape& shape, double value) {
  return Tensor::from_values(stream, f32, shape, std::vector(shape.size(), value));
}

std::string fault_of(const OperationDescription& description, const Flags& flags, const Config& config) {
  const Operation operation(description);
  const auto workload = tuner::LibraryKernel(operation).workload(flags);
  tuner::InputPool pool{Stream(testing::device())};
  const tuner::Problem problem(*workload, pool, 9, tuner::Purpose::checking);
  return problem
      .check(workload->default_config(testing::device().properties(), 9, config), tuner::Coverage::all_rows)
      .fault;
}

TEST_CASE("An operation takes its config from the call, a file or its default", "[operation]") {
  const testing::ConfigDirectory directory;
  const Operation operation(scaling());
  const Stream stream(testing::device());
  const std::string name =
      "scaling,K=5,group_size=4,device_name=" + device_name_in_files(stream.device().properties().name) +
      ",dtype=f32_to_f32.json";
  directory.write(name, R"({"6": {"rows": 8, "mistake": 1}})");
  const auto result = [&](const Shape& shape, std::initializer_list<OptionValue> options = {},
                          const std::optional<Config>& config = {}) {
    const Tensor out = filled(stream, shape, 0);
    operation(stream, {filled(stream, shape, 3), filled(stream, {5}, 5), out}, options, config);
    return out.to_values(stream);
  };
  CHECK(result({6, 5}) == std::vector(30, 31.0));
  CHECK(result({2, 3, 5}, {{"factor", -1}}) == std::vector(30, -14.0));
  CHECK(result({6, 5}, {{"group_size", 8}}) == std::vector(30, 30.0));
  CHECK(result({6, 5}, {}, Config{{"rows", 2}}) == std::vector(30, 30.0));
  CHECK(result({100, 5}) == std::vector(500, 30.0));
  CHECK(result({0, 5}).empty());
  CHECK_THROWS_WITH(result({6, 5}, {}, Config{{"rows", 65}}), Contains("must be from 1 to 64"));
  CHECK_THROWS_WITH(result({6, 5}, {}, Config{{"row", 1}}),
                    Contains("Its knobs are rows, mistake, num_warps"));

  // A knob may be added after tuning, but not taken away.
  directory.write(name, R"({"6": {"mistake": 1}})");
  set_config_directories({directory.path()});
  CHECK(result({6, 5}) == std::vector(30, 31.0));
  directory.write(name, R"({"6": {"rows": 8, "gone": 1}})");
  set_config_directories({directory.path()});
  CHECK_THROWS_WITH(result({6, 5}),
                    Contains(name) && Contains("\"gone\" is not a knob") && Contains("tune again"));
}

TEST_CASE("A cost model may ask another operation for its choice", "[operation]") {
  const Operation inner(scaling());
  const TensorView x = TensorView::placeholder(f32, {6, 8}), w = TensorView::placeholder(f32, {8});
  OperationDescription description = scaling();
  description.default_config = [&](const Sizes& /*sizes*/, const DeviceProperties& /*device*/) {
    return Config{{"rows", 2 * inner.choose(inner.check(Device::cpu(), {x, w, x}))["rows"]}};
  };
  const Operation outer(description);
  CHECK(outer.choose(outer.check(Device::cpu(), {x, w, x}))["rows"] == 8);
  CHECK_THROWS_WITH(outer.choose(inner.check(Device::cpu(), {x, w, x})), Contains("another operation's"));
}

TEST_CASE("Prebuilding covers a call that leaves out an optional input", "[operation]") {
  OperationDescription description = scaling();
  description.operands[1].is_optional = true;
  description.bind = [](const Operands& in, const Knobs& /*knobs*/) {
    static const auto fill = kernel(
        "fill", [](bool has_w, const View& out) { out.store({0, 0}, full({1, 1}, has_w ? 1 : 0, f32)); });
    return fill.bind({}, in.find("w").has_value(), in["out"]);
  };
  const auto variants = [&] {
    const Operation operation(description);
    return tuner::reachable_variants(*tuner::LibraryKernel(operation).workload(), Device::cpu(), 1, {})
        .size();
  };
  CHECK(variants() == 2);
  description.refusal = [](const Operands& in) { return in.find("w") ? "" : "w is missing"; };
  CHECK(variants() == 1);
}

TEST_CASE("One file serves every value of a symbol that is not in its name", "[operation]") {
  const testing::ConfigDirectory directory;
  OperationDescription description = scaling();
  description.symbols.front().bears_on_config = false;
  const Operation operation(description);
  const Device device = Device::cpu();
  directory.write("scaling,group_size=4,device_name=" + device_name_in_files(device.properties().name) +
                      ",dtype=f32_to_f32.json",
                  R"({"6": {"rows": 8, "mistake": 1}})");
  for (const int k : {5, 900}) {
    const TensorView x = TensorView::placeholder(f32, {6, k});
    CHECK(operation.choose(operation.check(device, {x, TensorView::placeholder(f32, {k}), x}))["rows"] == 8);
  }
}

TEST_CASE("A call never gets a config that is refused for its sizes", "[operation]") {
  const testing::ConfigDirectory directory;
  OperationDescription description = scaling();
  description.allows = [](const Sizes& sizes, const Knobs& c, const DeviceProperties& /*device*/) {
    return c["rows"] == (sizes.size("M") % 8 == 0 ? 8 : 4);
  };
  const Operation operation(description);
  const Device device = Device::cpu();
  const auto workload = tuner::LibraryKernel(operation).workload({});
  directory.write(workload->file_name(device.properties()), R"({"8": {"rows": 8, "mistake": 0}})");
  for (const auto& [m, rows] : {std::pair{8, 8}, {9, 4}, {63, 4}, {5000, 8}, {5001, 4}}) {
    const TensorView x = TensorView::placeholder(f32, {m, 40});
    CHECK(operation.choose(operation.check(device, {x, TensorView::placeholder(f32, {40}), x}))["rows"] ==
          rows);
    CHECK(workload->chosen_config(device, m).config.find("rows") == rows);
  }
}

TEST_CASE("An operation says what is wrong with its operands", "[operation]") {
  const Operation operation(scaling());
  const Stream stream(testing::device());
  const auto view = TensorView::placeholder;
  const TensorView x = view(f32, {4, 8}), w = view(f32, {8});
  const auto refuses = [&](std::initializer_list<OperandArgument> operands, const std::string& message,
                           std::initializer_list<OptionValue> options = {}) {
    CHECK_THROWS_WITH(operation(stream, operands, options), Contains("scaling: " + message));
  };
  refuses({x, w}, "it takes 3 operands (x, w, out), but was given 2");
  refuses({view(i8, {4, 8}), w, x}, "x is i8, but must be f32 or f16");
  refuses({x, view(f16, {8}), x}, "w is f16, but must be f32 as x is");
  refuses({x, x, x}, "w must be [K], but its shape is 4x8");
  refuses({x, view(f32, {9}), x}, "w is 9, but must be [K] = 8");
  refuses({x, w, x.t()}, "out is 8x4, but must be [M, K] = 4x8. If it is stored transposed");
  refuses({view(f32, {2, 3, 8}), w, view(f32, {3, 2, 8})}, "x is 2x3x8 and out is 3x2x8, with the leading");
  refuses({x, w, TensorView(x.device(), nullptr, f32, {4, 8}, {0, 1})}, "out is written, but");
  refuses({view(f32, {std::int64_t{1} << 31, 8}), w, x}, "x is 2147483648x8, and no extent may be over");
  refuses({x, w, x}, "there is no option \"size\". It has factor, group_size.", {{"size", 1}});
  refuses({x, w, x}, "group_size is 0, but must be at least 1", {{"group_size", 0}});
  refuses({x, w, x}, "group_size is 1.5, but must be a whole number", {{"group_size", 1.5}});
}

TEST_CASE("A mistake in a description is thrown when it is used", "[operation]") {
  const auto refuses = [](void (*change)(OperationDescription&), const std::string& message) {
    OperationDescription description = scaling();
    change(description);
    const Operation operation(description);
    CHECK_THROWS_WITH(operation.description(), Contains("the description of") && Contains(message));
  };
  refuses([](auto& d) { d.name = "a,b"; }, "letters, digits and underscores");
  refuses([](auto& d) { d.bind = {}; }, "no `bind`");
  refuses([](auto& d) { d.batch = "T"; }, "no input has the extent \"T\"");
  refuses([](auto& d) { d.operands.pop_back(); }, "no output");
  refuses([](auto& d) { std::swap(d.operands[1], d.operands[2]); }, "list its inputs, then");
  refuses([](auto& d) { d.operands[1].name = "x"; }, "\"x\" is used twice");
  refuses([](auto& d) { d.operands[1].types = like("out"); }, "not an operand before it");
  refuses([](auto& d) { d.operands[1].extents = {"2 * N"}; }, "names N");
  refuses([](auto& d) { d.operands[1].extents = {"(K + 1) / 2"}; }, "no brackets");
  refuses([](auto& d) { d.symbols = {{"N", 1}}; }, "`symbols` names N");
  refuses([](auto& d) { d.symbols = {{.name = "M", .least = 16}}; }, "must have no `least`");
  refuses([](auto& d) { d.options = {{"out_layout", 1}}; }, "the flag --out-layout");
  refuses([](auto& d) { d.knobs[2].values = {4, 3}; }, "power of two");
  refuses([](auto& d) { d.knobs[0].values = {}; }, "rows has no values");
}

TEST_CASE("With no reference, a config is held against the default on the CPU", "[operation]") {
  const Flags flags =
      GENERATE(Flags{}, Flags{{"dtype", "f16"}, {"out-dtype", "e4m3fn"}, {"out-layout", "column"}});
  CHECK(fault_of(scaling(), flags, {{"rows", 16}}).empty());
  CHECK_THAT(fault_of(scaling(), flags, {{"mistake", 1}}), Contains("elements compared are wrong"));
}

/// Each of two launches fills the first `columns` of an output.
OperationDescription filling(DType dtype, int value, int columns) {
  return {.name = "filling",
          .operands = {input("x", {"M", 16}, dtype), output("first", {"M", 16}, dtype),
                       output("second", {"M", 16}, dtype)},
          .bind = [=](const Operands& in, const Knobs& /*knobs*/) {
            static const auto fill = kernel("fill", [](int with, int width, const View& out) {
              for (const auto& [m, k] : tiles_of(out, {4, 16}))
                out.store({m, k}, (zeros({4, width}, i32) + with).to(out.dtype()));
            });
            return Calls{fill.bind({}, value, columns, in["first"]),
                         fill.bind({}, value, columns, in["second"])};
          }};
}

TEST_CASE("A default that leaves a gap is no reference, and -128 is no gap", "[operation]") {
  for (const DType dtype : {f32, i32, i8, u8})
    CHECK_THROWS_WITH(fault_of(filling(dtype, 1, 8), {}, {}), Contains("leaves first[0, 8] unwritten"));
  CHECK_THAT(fault_of(filling(i8, 1, 16), {}, {}), Catch::Equals(""));
  CHECK_THAT(fault_of(filling(i8, -128, 16), {}, {}), Catch::Equals(""));
  CHECK_THAT(fault_of(filling(u8, 128, 16), {}, {}), Catch::Equals(""));
  CHECK_THAT(fault_of(filling(u16, 0x8080, 16), {}, {}), Catch::Equals(""));
}

TEST_CASE("What one launch writes may not overlap what another is given", "[operation]") {
  const Stream stream(testing::device());
  const Tensor x = filled(stream, {4, 16}, 0), y = filled(stream, {4, 16}, 0);
  CHECK_THROWS_WITH(Operation(filling(f32, 1, 16))(stream, {x, y, y}), Contains("first overlaps second"));
}

TEST_CASE("Several operands updated in place are each checked", "[operation]") {
  const OperationDescription description{
      .name = "grow",
      .operands = {in_place("head", {1, "K"}, f32), in_place("rest", {"M", "K"}, f32)},
      .knobs = {{"step", {1, 2}}},
      .bind = [](const Operands& in, const Knobs& c) {
        static const auto grow = kernel("grow", [](int step, const View& x) {
          for (const auto& [m, k] : tiles_of(x, {4, 64})) x.store({m, k}, x.load({m, k}, {4, 64}) + step);
        });
        return Calls{grow.bind({}, 1, in["head"]), grow.bind({}, c["step"], in["rest"])};
      }};
  CHECK(fault_of(description, {}, {}).empty());
  CHECK_THAT(fault_of(description, {}, {{"step", 2}}), Catch::StartsWith("rest["));
}

TEST_CASE("A reference gets the inputs, structured ones too, and the options", "[operation]") {
  OperationDescription description = scaling();
  description.operands[1].content = [](const Sizes& sizes) { return std::vector(sizes.size("K"), 0.5); };
  description.reference = [](const Operands& in, std::string_view /*output*/, const Sample& sample) {
    Reference reference;
    for (const std::int64_t m : sample.rows) {
      for (const std::int64_t k : sample.columns)
        reference.elements.push_back({in.at("x", m, k) * in.number("factor") / 2});
    }
    return reference;
  };
  CHECK(fault_of(description, {{"factor", "-4"}}, {}).empty());
  description.operands[1].content = nullptr;
  CHECK_THAT(fault_of(description, {}, {}), Contains("elements compared are wrong"));
  OperationDescription unsound = description;
  unsound.reference = [](const Operands& /*in*/, std::string_view /*output*/, const Sample& sample) {
    return Reference{std::vector<Reference::Element>(sample.rows.size() * sample.columns.size(), {NAN})};
  };
  CHECK_THROWS_WITH(fault_of(unsound, {}, {}), Contains("reference gave a NaN"));
  description.operands[1].content = [](const Sizes& /*sizes*/) { return std::vector(3, 0.5); };
  CHECK_THROWS_WITH(fault_of(description, {}, {}), Contains("content of w has 3 elements, but must have 40"));
}

TEST_CASE("A file's name gives back the flags, and the space and variants follow the filter", "[operation]") {
  const testing::ConfigDirectory directory;
  OperationDescription description = scaling();
  description.allows = [](const Sizes& sizes, const Knobs& c, const DeviceProperties& /*device*/) {
    return c["mistake"] == 0 && c["rows"] >= std::min<std::int64_t>(sizes.size("M"), 16);
  };
  const Operation operation(description);
  const tuner::LibraryKernel kernel = tuner::LibraryKernel(operation);
  const DeviceProperties device = detail::known_devices().front();
  const Flags flags = {{"K", "48"}, {"group-size", "48"}, {"dtype", "f16"}, {"out-dtype", "e4m3fn"}};
  const auto workload = kernel.workload(flags);
  CHECK(kernel.flags_for_file(workload->file_name(device), device, {}).value_or(Flags{}) == flags);

  const Config usual = workload->default_config(device, 7, {});
  CHECK(usual == Config{{"rows", 8}, {"mistake", 0}, {"num_warps", 4}});
  CHECK(workload->candidates(device, 7).size() == 4);
  CHECK(workload->neighbours(device, 7, usual).size() == 2);
  CHECK(tuner::reachable_variants(*workload, detail::absent_device(device), 4096, {}).size() >= 3);
}

}  // namespace
}  // namespace tilewright
