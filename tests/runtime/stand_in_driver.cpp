#include "tests/runtime/stand_in_driver.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>

#include "runtime/cuda/ptx.h"

namespace tilewright::testing {
namespace {

using namespace detail::cuda;

constexpr Result invalid_value = 1;
constexpr Result invalid_context = 201;
constexpr Result no_binary_for_gpu = 209;
constexpr Result unsupported_in_capture = 900;

StandInDriver* state = nullptr;
thread_local int capture_mode = 0;

CUctx_st* current() { return StandInDriver::contexts().empty() ? nullptr : StandInDriver::contexts().back(); }

bool is_too_new(std::string_view code) {
  return toolkit_needed(code) > Version{state->version / 1000, state->version % 1000 / 10};
}

Result needs_context() { return current() == nullptr ? invalid_context : success; }

Result needs_context_of(CUstream_st* stream) {
  return stream == nullptr || stream->context == current() ? needs_context() : invalid_context;
}

/// The rule for calls that could synchronise behind a capture's back.
Result unsafe_in_capture() {
  const bool capturing = std::ranges::any_of(state->streams, &CUstream_st::capturing);
  return capturing && capture_mode != detail::gpu::capture_mode_relaxed ? unsupported_in_capture
                                                                        : needs_context();
}

template <typename T, typename Value>
Result give(T* out, Value value, Result result = success) {
  if (result == success) *out = static_cast<T>(value);
  return result;
}

template <typename Handle>
Result create(Handle** out, Result result) {
  if (result == success) ++state->live_handles;
  return give(out, reinterpret_cast<Handle*>(state), result);
}

template <typename Handle>
Result destroy(Handle) {
  --state->live_handles;
  return success;
}

Result move_bytes(void* destination, const void* source, std::size_t bytes, CUstream_st* stream) {
  std::memcpy(destination, source, bytes);
  return needs_context_of(stream);
}

void note_options(unsigned count, const int* options, void* const* values) {
  for (unsigned i = 0; i < count; ++i) {
    if (options[i] == jit_line_info) state->asked_for_line_info = values[i] != nullptr;
  }
}

void* host(DevicePointer address) { return reinterpret_cast<void*>(address); }

/// `Driver`'s members, to be filled in by type-checked assignment and handed out by symbol.
struct Table {
#define TILEWRIGHT_DECLARE(name, symbol, parameters) Result(*name) parameters = nullptr;
  TILEWRIGHT_CUDA_FUNCTIONS(TILEWRIGHT_DECLARE)
  TILEWRIGHT_CUDA_NEWER_FUNCTIONS(TILEWRIGHT_DECLARE)
#undef TILEWRIGHT_DECLARE
};

void add_devices(Table& table) {
  table.init = [](unsigned) { return success; };
  table.get_version = [](int* out) { return give(out, state->version); };
  table.get_error_name = [](Result, const char** out) { return give(out, "CUDA_ERROR_STAND_IN"); };
  table.get_error_string = [](Result, const char** out) { return give(out, "a rule was broken"); };
  table.device_count = [](int* out) { return give(out, 2); };
  table.device_get = [](int* out, int index) { return give(out, index); };
  table.device_name = [](char* out, int size, int) {
    std::strncpy(out, "Stand-in H100", size);
    return success;
  };
  table.device_attribute = [](int* out, int attribute, int) {
    const std::map<int, int> values{{attribute_multiprocessors, 132},
                                    {attribute_capability_major, state->capability / 10},
                                    {attribute_capability_minor, state->capability % 10},
                                    {attribute_shared_bytes, 232448}};
    return give(out, values.at(attribute));
  };
  table.device_memory = [](std::size_t* out, int) { return give(out, 1 << 30); };
  table.primary_context_retain = [](CUctx_st** out, int device) {
    return give(out, &state->primary[device]);
  };
  table.context_current = [](CUctx_st** out) { return give(out, current()); };
  table.context_device = [](int* out) { return current() ? give(out, current()->device) : invalid_context; };
  table.context_resource = [](CUctx_st* context, DeviceResource* out, int) {
    ++state->resource_queries;
    return give(&out->multiprocessors, context->processors);
  };
  table.context_push = [](CUctx_st* context) {
    StandInDriver::contexts().push_back(context);
    return success;
  };
  table.context_pop = [](CUctx_st** out) {
    *out = current();
    StandInDriver::contexts().pop_back();
    return success;
  };
}

void add_memory(Table& table) {
  table.memory_allocate = [](DevicePointer* out, std::size_t bytes) {
    if (const Result result = unsafe_in_capture(); result != success) return result;
    if (bytes > 1 << 30) return detail::gpu::error_out_of_memory;
    ++state->live_handles;
    return give(out, reinterpret_cast<DevicePointer>(std::aligned_alloc(256, bytes)));
  };
  table.memory_free = [](DevicePointer address) {
    if (const Result result = unsafe_in_capture(); result != success) return result;
    std::free(host(address));
    return destroy(address);
  };
  table.copy_to_device = [](DevicePointer to, const void* from, std::size_t bytes, CUstream_st* stream) {
    return move_bytes(host(to), from, bytes, stream);
  };
  table.copy_to_host = [](void* to, DevicePointer from, std::size_t bytes, CUstream_st* stream) {
    return move_bytes(to, host(from), bytes, stream);
  };
  table.copy_on_device = [](DevicePointer to, DevicePointer from, std::size_t bytes, CUstream_st* stream) {
    return move_bytes(host(to), host(from), bytes, stream);
  };
  table.fill = [](DevicePointer to, unsigned char value, std::size_t bytes, CUstream_st* stream) {
    std::memset(host(to), value, bytes);
    return needs_context_of(stream);
  };
}

void add_streams(Table& table) {
  table.stream_create = [](CUstream_st** out, unsigned) {
    ++state->live_handles;
    return give(out, &state->streams.emplace_back(current()), needs_context());
  };
  table.stream_destroy = destroy;
  table.stream_context = [](CUstream_st* stream, CUctx_st** out) { return give(out, stream->context); };
  table.stream_synchronize = needs_context_of;
  table.capture_status = [](CUstream_st* stream, int* out) {
    return give(out, stream != nullptr && stream->capturing, needs_context_of(stream));
  };
  table.capture_begin = [](CUstream_st* stream, int) {
    return give(&stream->capturing, true, needs_context_of(stream));
  };
  table.capture_end = [](CUstream_st* stream, CUgraph_st** out) {
    stream->capturing = false;
    return create(out, needs_context_of(stream));
  };
  table.capture_mode_exchange = [](int* mode) {
    std::swap(*mode, capture_mode);
    return success;
  };
  table.event_create = [](CUevent_st** out, unsigned) { return create(out, needs_context()); };
  table.event_destroy = destroy;
  table.event_record = [](CUevent_st*, CUstream_st* stream) { return needs_context_of(stream); };
  table.event_synchronize = [](CUevent_st*) { return success; };
  table.event_elapsed = [](float* out, CUevent_st*, CUevent_st*) { return give(out, 2); };
  table.graph_instantiate = [](CUgraphExec_st** out, CUgraph_st*, unsigned long long) {
    return create(out, needs_context());
  };
  table.graph_destroy = destroy;
  table.graph_launch = [](CUgraphExec_st*, CUstream_st* stream) { return needs_context_of(stream); };
  table.graph_instance_destroy = destroy;
}

void add_kernels(Table& table) {
  static std::string cubin = "cubin";
  table.link_create = [](unsigned count, int* options, void** values, CUlinkState_st** out) {
    note_options(count, options, values);
    return create(out, unsafe_in_capture());
  };
  table.link_add = [](CUlinkState_st*, int, void* ptx, std::size_t, const char*, unsigned, int*, void**) {
    return is_too_new(static_cast<const char*>(ptx)) ? error_unsupported_ptx_version : state->ptx_result;
  };
  table.link_complete = [](CUlinkState_st*, void** out, std::size_t* size) {
    *size = cubin.size();
    return give(out, cubin.data());
  };
  table.link_destroy = destroy;
  table.library_load = [](CUlib_st** out, const void* code, int* options, void** values, unsigned count, int*,
                          void**, unsigned) {
    note_options(count, options, values);
    state->loaded_code = static_cast<const char*>(code);
    ++state->live_libraries;
    return give(out, reinterpret_cast<CUlib_st*>(state), unsafe_in_capture());
  };
  table.library_unload = [](CUlib_st*) { return give(&state->live_libraries, state->live_libraries - 1); };
  table.library_kernel = [](CUkern_st** out, CUlib_st*, const char*) {
    return give(out, reinterpret_cast<CUkern_st*>(&state->shared_limits.emplace_back(49152)));
  };
  table.kernel_function = [](CUfunc_st** out, CUkern_st*) {
    if (is_too_new(state->loaded_code)) return error_unsupported_ptx_version;
    if (state->loaded_code == cubin && state->rejects_cubins) return no_binary_for_gpu;
    return give(out, reinterpret_cast<CUfunc_st*>(state), unsafe_in_capture());
  };
  table.kernel_set_attribute = [](int, int value, CUkern_st* kernel, int) {
    return give(reinterpret_cast<int*>(kernel), value);
  };
  table.function_attribute = [](int* out, int attribute, CUfunc_st*) {
    return give(out, attribute == function_registers ? 168 : 24);
  };
  table.occupancy = [](int* out, CUfunc_st*, int, std::size_t) {
    return give(out, state->blocks_per_processor, needs_context());
  };
  table.launch = [](CUfunc_st* kernel, unsigned x, unsigned y, unsigned z, unsigned threads, unsigned,
                    unsigned, unsigned shared_bytes, CUstream_st* stream, void** parameters, void**) {
    if (static_cast<int>(shared_bytes) > *reinterpret_cast<int*>(kernel)) return invalid_value;
    state->launches.push_back(
        {current(), stream, {x, y, z}, threads, shared_bytes, *static_cast<std::uint64_t*>(parameters[1])});
    return needs_context_of(stream);
  };
  table.cluster_occupancy = [](int* out, CUfunc_st*, const LaunchConfig* config) {
    return give(out, 120 / static_cast<int>(config->attributes[0].value[0]), needs_context());
  };
  table.largest_cluster = [](int* out, CUfunc_st*, const LaunchConfig*) {
    if (current() == nullptr) return invalid_context;
    return give(out, current()->admits_its_limit ? current()->largest_cluster : 8);
  };
  table.launch_with_attributes = [](const LaunchConfig* config, CUfunc_st*, void**, void**) {
    const LaunchAttribute& first = config->attributes[0];
    if (first.id == launch_cluster && static_cast<int>(first.value[0]) > current()->largest_cluster)
      return error_invalid_cluster_size;
    state->launches.push_back(
        {current(), config->stream, config->grid, config->block[0], config->shared_bytes});
    for (const LaunchAttribute& attribute : std::span(config->attributes, config->attribute_count)) {
      state->launches.back().attributes.emplace_back(attribute.id, attribute.value[0]);
    }
    return needs_context_of(config->stream);
  };
  table.encode_tensor_map = [](EncodedTensorMap* out, int type, std::uint32_t rank, void* base,
                               const std::uint64_t* extents, const std::uint64_t* strides,
                               const std::uint32_t*, const std::uint32_t*, int, int swizzle, int, int) {
    const StandInDriver::Map map{
        type, base, {extents, extents + rank}, {strides, strides + rank - 1}, swizzle};
    const auto bad_stride = [](std::uint64_t stride) { return stride % 16 != 0 || stride >> 40 != 0; };
    if (reinterpret_cast<std::uintptr_t>(out) % 64 != 0 || std::ranges::count(map.extents, 0) > 0 ||
        std::ranges::any_of(map.strides, bad_stride)) {
      return invalid_value;
    }
    state->maps.push_back(map);
    return needs_context();
  };
}

}  // namespace

StandInDriver::StandInDriver() { state = this; }

StandInDriver::~StandInDriver() {
  contexts().clear();
  state = nullptr;
}

void* StandInDriver::find_symbol(const char* symbol) {
  Table table;
  for (const auto add : {add_devices, add_memory, add_streams, add_kernels}) add(table);
#define TILEWRIGHT_FIND(name, exported, parameters) \
  if (std::string_view(symbol) == #exported) return reinterpret_cast<void*>(table.name);
  TILEWRIGHT_CUDA_FUNCTIONS(TILEWRIGHT_FIND)
  if (state->version < 12040) return nullptr;
  TILEWRIGHT_CUDA_NEWER_FUNCTIONS(TILEWRIGHT_FIND)
#undef TILEWRIGHT_FIND
  return nullptr;
}

std::vector<CUctx_st*>& StandInDriver::contexts() {
  thread_local std::vector<CUctx_st*> stack;
  return stack;
}

Device StandInDriver::gpu(int index) {
  if (!driver_) driver_.emplace(find_symbol);
  if (!devices_[index]) devices_[index].emplace(*driver_, index);
  return RuntimeAccess::handle(*devices_[index]);
}

}  // namespace tilewright::testing
