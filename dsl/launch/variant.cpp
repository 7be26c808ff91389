#include "dsl/launch/variant.h"

#include <algorithm>
#include <bit>
#include <mutex>
#include <utility>

#include "dsl/launch/view_traits.h"
#include "dsl/trace/message.h"
#include "dsl/trace/tracer.h"
#include "runtime/support/environment.h"

namespace tilewright::detail {
namespace {

constexpr std::size_t max_name_length = 200;

bool is_switched_on(const char* variable) {
  const std::string value = environment_variable(variable);
  return !value.empty() && value != "0";
}

std::string attributes_for(const LaunchOptions& options) {
  std::string text = fmt::format("tile.num_warps = {} : i32, tile.num_stages = {} : i32", options.num_warps,
                                 options.num_stages);
  if (options.arguments_may_overlap) text += ", tile.may_overlap";
  if (options.dependent_launch)
    text += options.early_dependents ? ", tile.dependent, tile.early" : ", tile.dependent";
  const auto hint = [&](std::string_view name, int value) {
    if (value != 0) text += fmt::format(", tile.{} = {} : i32", name, value);
  };
  hint("waves_per_eu", options.waves_per_eu);
  hint("matrix_instr_nonkdim", options.matrix_instr_nonkdim);
  hint("kpack", options.kpack);
  return text;
}

/// The same kernel with its `split` and `side_by_side` loops run in turn by one block, which means the same.
Trace without_clusters(Trace trace) {
  // Under a name that no pass looks for, the attributes can stay where they are.
  for (std::string* text : {&trace.text, &trace.text_without_locations}) {
    for (const std::string_view attribute : {"tile.split = ", "tile.side_by_side}"}) {
      for (std::size_t at = text->find(attribute); at != std::string::npos; at = text->find(attribute, at))
        text->replace(at, std::string_view("tile.").size(), "was_");
    }
  }
  trace.signature += ", without clusters";
  return trace;
}

/// Declares the kernel's arguments, in the order in which `Binder` fills their slots.
class TracingReader final : public ParameterReader {
 public:
  struct Declared {
    int position;
    std::uint64_t key;
    const TensorView* tensor;
  };

  explicit TracingReader(std::vector<Declared> parameters, Where where)
      : parameters_(std::move(parameters)), where_(where) {}

  View next_view() override {
    Tracer& tracer = Tracer::current();
    const Declared& parameter = parameters_[next_++];
    const TensorView& tensor = *parameter.tensor;
    const auto traits = std::bit_cast<ViewTraits>(parameter.key);
    const int alignment = static_cast<int>(traits.alignment);
    const int vector = alignment / size_in_bytes(tensor.dtype());
    const auto facts = [&](int multiple) {
      return fmt::format("tile.multiple_of = {}{}", multiple, traits.regular != 0 ? ", tile.positive" : "");
    };

    ViewInfo view{
        .base = tracer.add_argument({tensor.dtype(), {}, Type::Kind::pointer},
                                    fmt::format("tile.multiple_of = {}{}{}{}", alignment,
                                                traits.constant_contents != 0 ? ", tile.constant" : "",
                                                traits.streamed_contents != 0 ? ", tile.streamed" : "",
                                                traits.near != 0 ? ", tile.near" : "")),
        .parameter = parameter.position};
    if (const auto dtype = static_cast<DType>(traits.dtype); is_packed(dtype)) view.packed = dtype;
    const DType extent_type = traits.wide_extents != 0 ? i64 : i32;
    for (int axis = 0; axis < tensor.rank(); ++axis) {
      const bool whole = axis == traits.unit_axis && traits.whole_vectors != 0;
      view.extents.push_back(((traits.constant_axes >> axis) & 1) != 0
                                 ? tracer.integer(tensor.shape()[axis], extent_type, where_)
                                 : tracer.add_argument({extent_type}, facts(whole ? vector : 1)));
    }
    const DType stride_type = traits.wide_offsets != 0 ? i64 : i32;
    for (int axis = 0; axis < tensor.rank(); ++axis) {
      view.strides.push_back(axis == traits.unit_axis ? tracer.integer(1, stride_type, where_)
                                                      : tracer.add_argument({stride_type}, facts(vector)));
    }
    return tracer.add_view(tensor.dtype(), std::move(view), where_);
  }

  Tile next_scalar() override {
    Tracer& tracer = Tracer::current();
    return tracer.tile(tracer.add_argument({static_cast<DType>(parameters_[next_++].key)}, ""));
  }

 private:
  std::vector<Declared> parameters_;
  Where where_;
  std::size_t next_ = 0;
};

/// Such as "bf16[?,512] aligned to 16", with the unit axis named unless it is the last.
std::string describe_view(const TensorView& tensor, ViewTraits traits) {
  std::vector<std::string> extents(tensor.rank(), "?");
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    if (((traits.constant_axes >> axis) & 1) != 0) extents[axis] = std::to_string(tensor.shape()[axis]);
  }
  std::string text = fmt::format("{}[{}]", name_of(tensor.dtype()), fmt::join(extents, ","));
  if (const auto dtype = static_cast<DType>(traits.dtype); is_packed(dtype))
    text += fmt::format(" of {}", name_of(dtype));
  if (const int unit_axis = traits.unit_axis; unit_axis != ViewTraits::no_axis) {
    if (unit_axis != tensor.rank() - 1) text += fmt::format(" along axis {}", unit_axis);
    text += fmt::format(" aligned to {}", static_cast<int>(traits.alignment));
    if (traits.whole_vectors == 0) text += " ragged";
    if (traits.regular == 0) text += " irregular";
  }
  if (traits.constant_contents != 0) text += " constant";
  if (traits.streamed_contents != 0) text += " streamed";
  if (traits.near == 0) text += " far";
  return traits.large != 0 ? text + " wide" : text;
}

/// Tells the library's kernels from a program's own, which may have the same names.
bool is_library_kernel(Where where) {
  return std::string_view(where.function_name()).find("tilewright::kernels::") != std::string_view::npos;
}

std::string describe_variant(const std::string& name, const std::vector<TracingReader::Declared>& parameters,
                             const LaunchOptions& options) {
  std::vector<std::string> parts;
  parts.reserve(parameters.size());
  for (const auto& [position, key, tensor] : parameters) {
    parts.push_back(tensor != nullptr ? describe_view(*tensor, std::bit_cast<ViewTraits>(key))
                                      : std::string(name_of(static_cast<DType>(key))));
  }
  return fmt::format("{}({}) with {} warps and {} stages{}", name, fmt::join(parts, ", "), options.num_warps,
                     options.num_stages,
                     !options.dependent_launch  ? ""
                     : options.early_dependents ? ", dependent, early"
                                                : ", dependent");
}

}  // namespace

std::shared_ptr<VariantTable> make_variant_table(std::string name) {
  if (name.empty() || name.size() > max_name_length) {
    throw InputError(
        fmt::format("a kernel's name must have 1 to {} characters, not {}", max_name_length, name.size()));
  }
  return std::make_shared<VariantTable>(std::move(name));
}

VariantTable::VariantTable(std::string name)
    : name_(std::move(name)),
      always_debug_(is_switched_on("TILEWRIGHT_DEBUG")),
      always_line_info_(is_switched_on("TILEWRIGHT_LINE_INFO")) {}

const Executable& Variant::find_or_load(Executables& executables, Device device, bool is_unclustered) {
  if (const auto* known = executables.earliest.load(); known != nullptr && known->first == device)
    return *known->second;
  auto& all = executables.all;
  const auto find = [&] { return std::ranges::find(all, device, &Executables::Loaded::first); };
  {
    const std::shared_lock lock(mutex_);
    if (const auto found = find(); found != all.end()) return *found->second;
  }
  std::shared_ptr<const Executable> loaded =
      is_unclustered ? load_executable(without_clusters(trace_), device) : load_executable(trace_, device);
  const std::unique_lock lock(mutex_);
  if (find() == all.end()) all.emplace_back(device, std::move(loaded));
  executables.earliest = &all.front();
  return *find()->second;
}

std::vector<const TensorView*> VariantTable::tensors_in(const Binder& binder) {
  std::vector<const TensorView*> tensors(binder.parameter_count_);
  for (int i = 0; i < binder.parameter_count_; ++i) tensors[i] = binder.parameters_[i].tensor;
  return tensors;
}

std::shared_ptr<Variant> VariantTable::find(const Binder& binder, std::size_t hash) const {
  const auto [first, last] = entries_.equal_range(hash);
  for (auto candidate = first; candidate != last; ++candidate) {
    const Entry& entry = candidate->second;
    bool same = std::ranges::equal(entry.key, std::span(binder.key_.data(), binder.key_size_));
    for (int i = 0; same && i < binder.constant_count_; ++i) {
      same = binder.constants_[i].equal(binder.constants_[i].value, entry.constants[i].get());
    }
    if (same) return entry.variant;
  }
  return nullptr;
}

std::shared_ptr<Variant> VariantTable::trace(const Binder& binder,
                                             const std::function<void(ParameterReader&)>& function) const {
  std::vector<TracingReader::Declared> parameters;
  DType index_type = i32;
  for (int i = 0; i < binder.parameter_count_; ++i) {
    const Binder::Given& given = binder.parameters_[i];
    if (given.constant) continue;
    parameters.push_back({i, given.key, given.tensor});
    if (given.tensor != nullptr && std::bit_cast<ViewTraits>(given.key).large != 0) index_type = i64;
  }
  const LaunchOptions& options = binder.options_;
  // The library's kernels are the same in every program, so only the debug mode checks them.
  bool repeats_bodies = !is_library_kernel(binder.where_) || options.debug || always_debug_;
  const auto run = [&] {
    Tracer tracer(name_, attributes_for(options), index_type, binder.where_);
    if (options.debug || always_debug_) tracer.enable_debugging();
    if (options.line_info || always_line_info_) tracer.enable_line_info();
    if (!repeats_bodies) tracer.trace_bodies_once();
    TracingReader reader(parameters, binder.where_);
    function(reader);
    repeats_bodies = tracer.may_use_repeated_body();
    Trace trace = tracer.finish();
    trace.signature = describe_variant(is_library_kernel(binder.where_) ? "tilewright::" + name_ : name_,
                                       parameters, options);
    return std::make_shared<Variant>(std::move(trace), tracer.log_sites(), tracer.usage());
  };
  std::shared_ptr<Variant> variant = run();
  // What a body does to a C++ variable may show only after it.
  if (std::exchange(repeats_bodies, false) &&
      run()->trace().text_without_locations != variant->trace().text_without_locations) {
    fail(
        binder.where_,
        "{}: the kernel does something else when its function runs again, so it uses a C++ variable that the "
        "body of a loop or a branch changes, or that it has captured and changes. Keep "
        "counters and flags in tiles, and swap tiles, not what holds them",
        name_);
  }
  return variant;
}

std::shared_ptr<Variant> VariantTable::find_or_trace(const Binder& binder,
                                                     const std::function<void(ParameterReader&)>& function) {
  const std::span key(binder.key_.data(), binder.key_size_);
  std::size_t hash = 0;
  for (const std::uint64_t word : key) hash = (hash * 0x9e3779b97f4a7c15) + word;
  std::shared_lock reading(mutex_);
  std::shared_ptr<Variant> known = find(binder, hash);
  reading.unlock();
  if (known) {
    if ((binder.options_.debug || always_debug_) &&
        trace(binder, function)->trace().text_without_locations != known->trace().text_without_locations)
      fail(binder.where_, "{}: something that the function captures has changed; pass it as a parameter",
           name_);
    return known;
  }
  // Traced with no lock held, since the function is the user's. A racing thread's copy is dropped.
  Entry entry{{key.begin(), key.end()}, {}, trace(binder, function)};
  for (int i = 0; i < binder.constant_count_; ++i) {
    entry.constants.push_back(binder.constants_[i].copy(binder.constants_[i].value));
  }
  const std::unique_lock lock(mutex_);
  if (auto found = find(binder, hash)) return found;
  return entries_.emplace(hash, std::move(entry))->second.variant;
}

}  // namespace tilewright::detail
