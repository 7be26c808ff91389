#include "libtorch.h"

#include <dlfcn.h>

namespace tilewright::python {

std::optional<Libtorch> Libtorch::find(const Object& core) {
  const auto file = from_python<std::filesystem::path>(core.attribute("__file__"));
  void* const library = dlopen(file.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  // A mangled name spells out the parameters, so one whose parameters have changed is not found.
  const auto bind = [&]<typename Pointer>(Pointer& function, const char* name) {
    function = reinterpret_cast<Pointer>(dlsym(library, name));
    return function != nullptr;
  };
  Libtorch all{};
  const bool is_whole = library != nullptr && bind(all.is_neg, "_ZN2at6native6is_negERKNS_6TensorE") &&
                        bind(all.is_inference, "_ZN2at6native12is_inferenceERKNS_6TensorE") &&
                        bind(all.requires_grad, "_ZNK3c1010TensorImpl13requires_gradEv") &&
                        bind(all.bump_version, "_ZN5torch8autograd4impl12bump_versionERKN2at6TensorE") &&
                        bind(all.describe, "_ZN2at17toDLPackNonOwningERKNS_6TensorEP8DLTensor") &&
                        bind(all.storage_bytes, "aoti_torch_get_storage_size") &&
                        bind(all.is_grad_enabled, "_ZN3c108GradMode10is_enabledEv") &&
                        bind(all.has_function_mode, "_ZN2at4impl27torch_function_mode_enabledEv") &&
                        bind(all.dispatch_modes, "_ZN3c104impl20TorchDispatchModeTLS9stack_lenEv") &&
                        bind(all.tracing_state, "_ZN5torch3jit6tracer15getTracingStateEv");
  return is_whole ? std::optional(all) : std::nullopt;
}

const Libtorch::Tensor* Libtorch::unwrap(PyObject* tensor) {
  const auto* held = reinterpret_cast<const Tensor*>(tensor + 1);
  static std::optional<bool> is_there;
  if (!is_there) {
    is_there = reinterpret_cast<std::uintptr_t>(held->implementation) ==
               from_python<std::uintptr_t>(share(tensor).attribute("_cdata"));
  }
  return *is_there ? held : nullptr;
}

}  // namespace tilewright::python
