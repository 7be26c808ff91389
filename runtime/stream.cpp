#include <fmt/format.h>

#include "runtime/backend.h"
#include "tilewright/device.h"
#include "tilewright/error.h"

namespace tilewright {

Stream::Stream(Device device) : backend_(RuntimeAccess::backend(device).create_stream()) {}

Stream Stream::borrow(Device device, void* native_handle) {
  return Stream(RuntimeAccess::backend(device).borrow_stream(native_handle));
}

Device Stream::device() const { return RuntimeAccess::handle(backend_->device()); }

void* Stream::native_handle() const { return backend_->native_handle(); }

void Stream::synchronize() const {
  require_not_capturing("Stream::synchronize");
  backend_->synchronize();
}

bool Stream::is_capturing() const { return backend_->is_capturing(); }

void Stream::require_not_capturing(std::string_view operation) const {
  if (!is_capturing()) return;
  throw InputError(fmt::format(
      "{} cannot be recorded in a graph, and the stream is being captured; do it before or after the capture",
      operation));
}

void Stream::write(void* destination, std::span<const std::byte> bytes) const {
  require_not_capturing("a copy from the host");
  backend_->write(destination, bytes);
}

double Stream::time(const std::function<void()>& enqueue) const {
  require_not_capturing("Stream::time");
  return backend_->time(enqueue);
}

Graph Graph::capture(const Stream& stream, const std::function<void()>& enqueue) {
  stream.require_not_capturing("Graph::capture");
  return Graph(RuntimeAccess::backend(stream).capture(enqueue));
}

void Graph::replay(const Stream& stream) const {
  stream.require_not_capturing("Graph::replay");
  backend_->replay(stream);
}

}  // namespace tilewright
