// Tilewright's kernels as C functions, so that the Python benchmarks time them in the peers' own process.
// Each enqueues on the caller's stream, and returns null or an error message.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "examples/01_vector_add.h"
#include "examples/02_softmax.h"
#include "examples/03_rms_norm.h"
#include "examples/04_matmul.h"
#include "examples/05_attention.h"
#include "tilewright/grouped_gemm.h"
#include "tilewright/kernels.h"
#include "tilewright/lora.h"

namespace tw = tilewright;

/// Mirrors `_TensorArgument` in harness/shim.py.
struct TensorArgument {
  void* data;
  const char* dtype;
  std::size_t rank;
  std::int64_t shape[5];
  std::int64_t strides[5];

  tw::TensorView on(tw::Device device) const {
    return {device, data, tw::parse_dtype(dtype), tw::Shape(std::span(shape, rank)),
            tw::Shape(std::span(strides, rank))};
  }

  /// Of a contiguous vector on the host.
  template <typename T>
  std::vector<T> values() const {
    return {static_cast<const T*>(data), static_cast<const T*>(data) + shape[0]};
  }
};

namespace {

/// The message lasts until the thread's next failure.
const char* error_of(const auto& call) {
  thread_local std::string message;
  try {
    call();
    return nullptr;
  } catch (const std::exception& error) {
    message = error.what();
    return message.c_str();
  }
}

const char* on_stream(int device_index, void* stream, const auto& enqueue) {
  return error_of([&] {
    const tw::Device device = tw::Device::cuda(device_index);
    enqueue(tw::Stream::borrow(device, stream), device);
  });
}

/// With no knobs, a library kernel chooses as it does for any caller.
std::optional<tw::Config> library_config(const char* json) {
  const tw::Config config = tw::Config::parse(json);
  return config == tw::Config() ? std::nullopt : std::optional(config);
}

/// The key "dependent" is no knob: it asks for a dependent launch with constant weights.
tw::BlockFp8MatmulOptions fp8_options(const char* json) {
  tw::BlockFp8MatmulOptions options;
  for (const auto& [name, value] : tw::Config::parse(json)) {
    if (name == "dependent") {
      options.dependent_launch = options.constant_weights = value != 0;
    } else {
      if (!options.config) options.config.emplace();
      options.config->set(name, value);
    }
  }
  return options;
}

void set_knobs(const char* json, const std::map<std::string, std::variant<int*, bool*>>& knobs) {
  for (const tw::Config::Entry& entry : tw::Config::parse(json)) {
    if (!knobs.contains(entry.first)) throw tw::InputError("this lesson has no knob " + entry.first);
    std::visit([&]<typename T>(T* knob) { *knob = static_cast<T>(entry.second); }, knobs.at(entry.first));
  }
}

lessons::AddKnobs add_knobs(const char* json) {
  lessons::AddKnobs c;
  set_knobs(json, {{"block", &c.block}, {"num_warps", &c.num_warps}});
  return c;
}

template <typename Knobs>
Knobs row_knobs(const char* json, const TensorArgument& x) {
  Knobs c = Knobs::for_columns(x.shape[1]);
  set_knobs(json, {{"rows", &c.rows}, {"num_warps", &c.num_warps}});
  return c;
}

lessons::MatmulKnobs matmul_knobs(const char* json, lessons::MatmulKnobs c) {
  set_knobs(json, {{"block_m", &c.block_m},
                   {"block_n", &c.block_n},
                   {"block_k", &c.block_k},
                   {"group_m", &c.group_m},
                   {"num_warps", &c.num_warps},
                   {"num_stages", &c.num_stages}});
  return c;
}

lessons::AttentionKnobs attention_knobs(const char* json, tw::Device device) {
  auto c = lessons::AttentionKnobs::for_device(device.properties());
  set_knobs(json, {{"block_m", &c.block_m},
                   {"block_n", &c.block_n},
                   {"group_heads", &c.group_heads},
                   {"num_warps", &c.num_warps},
                   {"num_stages", &c.num_stages},
                   {"persistent", &c.persistent}});
  return c;
}

/// What the LoRA launches use, until the next is made.
std::unique_ptr<tw::LoraBatch>& lora_batch() {
  // Never destroyed, since the driver may be gone by then.
  static auto* batch = new std::unique_ptr<tw::LoraBatch>();
  return *batch;
}

}  // namespace

extern "C" const char* tilewright_bench_version() { return TILEWRIGHT_BENCH_VERSION; }

extern "C" const char* tilewright_bench_block_fp8_matmul(int device_index, void* stream,
                                                         const TensorArgument* a, const TensorArgument* b,
                                                         const TensorArgument* a_scale,
                                                         const TensorArgument* b_scale,
                                                         const TensorArgument* out, const char* knobs) {
  return on_stream(device_index, stream, [&](const tw::Stream& queue, tw::Device device) {
    tw::block_fp8_matmul(queue, a->on(device), b->on(device), a_scale->on(device), b_scale->on(device),
                         out->on(device), fp8_options(knobs));
  });
}

extern "C" const char* tilewright_bench_block_fp8_linear(int device_index, void* stream,
                                                         const TensorArgument* x, const TensorArgument* b,
                                                         const TensorArgument* b_scale,
                                                         const TensorArgument* out, const TensorArgument* q,
                                                         const TensorArgument* scales, const char* knobs) {
  return on_stream(device_index, stream, [&](const tw::Stream& queue, tw::Device device) {
    tw::block_fp8_linear(queue, x->on(device), b->on(device), b_scale->on(device), out->on(device),
                         {q->on(device), scales->on(device)}, fp8_options(knobs));
  });
}

extern "C" const char* tilewright_bench_matmul(int device_index, void* stream, const TensorArgument* a,
                                               const TensorArgument* b, const TensorArgument* out,
                                               const char* knobs) {
  return on_stream(device_index, stream, [&](const tw::Stream& queue, tw::Device device) {
    tw::matmul(queue, a->on(device), b->on(device), out->on(device), {.config = library_config(knobs)});
  });
}

extern "C" const char* tilewright_bench_group_quant(int device_index, void* stream, const TensorArgument* x,
                                                    const TensorArgument* q, const TensorArgument* scales,
                                                    const char* knobs) {
  return on_stream(device_index, stream, [&](const tw::Stream& queue, tw::Device device) {
    tw::group_quant(queue, x->on(device), q->on(device), scales->on(device),
                    {.config = library_config(knobs)});
  });
}

extern "C" const char* tilewright_bench_lora_batch(int device_index, void* stream,
                                                   const TensorArgument* token_slots,
                                                   const TensorArgument* ranks,
                                                   const TensorArgument* scalings) {
  return on_stream(device_index, stream, [&](const tw::Stream& queue, tw::Device /*device*/) {
    std::vector<tw::LoraRequest> requests;
    for (const int slot : token_slots->values<int>()) requests.push_back({slot});
    std::vector<tw::LoraSlot> slots;
    for (const int rank : ranks->values<int>())
      slots.push_back({rank, scalings->values<float>().at(slots.size())});
    lora_batch() = std::make_unique<tw::LoraBatch>(
        queue, tw::LoraBatchLimits{std::ssize(requests), static_cast<int>(slots.size()),
                                   std::ranges::max(ranks->values<int>())});
    lora_batch()->update(queue, requests, slots);
  });
}

extern "C" const char* tilewright_bench_lora_shrink(int device_index, void* stream, const TensorArgument* x,
                                                    const TensorArgument* weights,
                                                    const TensorArgument* slice_offsets,
                                                    const TensorArgument* out) {
  return on_stream(device_index, stream, [&](const tw::Stream& queue, tw::Device device) {
    tw::lora_shrink(queue, x->on(device), weights->on(device), lora_batch()->view(),
                    static_cast<int>(slice_offsets->shape[0] - 1), out->on(device));
  });
}

extern "C" const char* tilewright_bench_lora_expand(int device_index, void* stream, const TensorArgument* x,
                                                    const TensorArgument* weights,
                                                    const TensorArgument* slice_offsets,
                                                    const TensorArgument* out) {
  return on_stream(device_index, stream, [&](const tw::Stream& queue, tw::Device device) {
    tw::lora_expand(queue, x->on(device), weights->on(device), lora_batch()->view(),
                    slice_offsets->values<std::int64_t>(), out->on(device));
  });
}

extern "C" const char* tilewright_bench_grouped_gemm(int device_index, void* stream,
                                                     const TensorArgument* sizes,
                                                     const TensorArgument* addresses,
                                                     const TensorArgument* leading_dimensions,
                                                     const TensorArgument* typical_size) {
  return on_stream(device_index, stream, [&](const tw::Stream& queue, tw::Device device) {
    const auto typical = typical_size->values<std::int64_t>();
    tw::grouped_gemm(queue,
                     {tw::bf16, sizes->on(device), addresses->on(device), leading_dimensions->on(device)},
                     {typical.at(0), typical.at(1), typical.at(2)});
  });
}

extern "C" const char* tilewright_bench_add(int device_index, void* stream, const TensorArgument* x,
                                            const TensorArgument* y, const TensorArgument* out,
                                            const char* knobs) {
  return on_stream(device_index, stream, [&](const tw::Stream& queue, tw::Device device) {
    lessons::add(x->on(device), y->on(device), out->on(device), add_knobs(knobs)).launch(queue);
  });
}

extern "C" const char* tilewright_bench_add_with_pointers(int device_index, void* stream,
                                                          const TensorArgument* x, const TensorArgument* y,
                                                          const TensorArgument* out, const char* knobs) {
  return on_stream(device_index, stream, [&](const tw::Stream& queue, tw::Device device) {
    lessons::add_with_pointers(x->on(device), y->on(device), out->on(device), add_knobs(knobs)).launch(queue);
  });
}

extern "C" const char* tilewright_bench_softmax(int device_index, void* stream, const TensorArgument* x,
                                                const TensorArgument* out, const char* knobs) {
  return on_stream(device_index, stream, [&](const tw::Stream& queue, tw::Device device) {
    lessons::softmax(x->on(device), out->on(device), row_knobs<lessons::SoftmaxKnobs>(knobs, *x))
        .launch(queue);
  });
}

extern "C" const char* tilewright_bench_rms_norm(int device_index, void* stream, const TensorArgument* x,
                                                 const TensorArgument* weight, const TensorArgument* out,
                                                 const char* knobs) {
  return on_stream(device_index, stream, [&](const tw::Stream& queue, tw::Device device) {
    constexpr float epsilon = 1e-6F;  // As in suite/bandwidth.py.
    lessons::rms_norm(x->on(device), weight->on(device), epsilon, out->on(device),
                      row_knobs<lessons::RmsNormKnobs>(knobs, *x))
        .launch(queue);
  });
}

extern "C" const char* tilewright_bench_lesson_matmul(int device_index, void* stream, const TensorArgument* a,
                                                      const TensorArgument* b, const TensorArgument* out,
                                                      const char* knobs) {
  return on_stream(device_index, stream, [&](const tw::Stream& queue, tw::Device device) {
    lessons::matmul(a->on(device), b->on(device), out->on(device),
                    matmul_knobs(knobs, lessons::MatmulKnobs::for_device(device.properties())))
        .launch(queue);
  });
}

extern "C" const char* tilewright_bench_lesson_matmul_with_pointers(int device_index, void* stream,
                                                                    const TensorArgument* a,
                                                                    const TensorArgument* b,
                                                                    const TensorArgument* out,
                                                                    const char* knobs) {
  return on_stream(device_index, stream, [&](const tw::Stream& queue, tw::Device device) {
    lessons::matmul_with_pointers(a->on(device), b->on(device), out->on(device), matmul_knobs(knobs, {}))
        .launch(queue);
  });
}

extern "C" const char* tilewright_bench_causal_attention(int device_index, void* stream,
                                                         const TensorArgument* q, const TensorArgument* k,
                                                         const TensorArgument* v, const TensorArgument* out,
                                                         const char* knobs) {
  return on_stream(device_index, stream, [&](const tw::Stream& queue, tw::Device device) {
    lessons::causal_attention(q->on(device), k->on(device), v->on(device), out->on(device),
                              attention_knobs(knobs, device))
        .launch(queue);
  });
}
