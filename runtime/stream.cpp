#include "runtime/backend.h"
#include "tilewright/device.h"

namespace tilewright {

Stream::Stream(Device device) : backend_(RuntimeAccess::backend(device).create_stream()) {}

Stream Stream::borrow(Device device, void* native_handle) {
  return Stream(RuntimeAccess::backend(device).borrow_stream(native_handle));
}

Device Stream::device() const { return RuntimeAccess::handle(backend_->device()); }

void* Stream::native_handle() const { return backend_->native_handle(); }

void Stream::synchronize() const {
  detail::check_not_capturing(*this, "Stream::synchronize");
  backend_->synchronize();
}

double Stream::time(const std::function<void()>& enqueue) const {
  detail::check_not_capturing(*this, "Stream::time");
  return backend_->time(enqueue);
}

Graph Graph::capture(const Stream& stream, const std::function<void()>& enqueue) {
  detail::check_not_capturing(stream, "Graph::capture");
  return Graph(RuntimeAccess::backend(stream).capture(enqueue));
}

void Graph::replay(const Stream& stream) const {
  detail::check_not_capturing(stream, "Graph::replay");
  backend_->replay(stream);
}

}  // namespace tilewright
