#include "tuner/workers/protocol.h"

#include <fmt/format.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "tilewright/error.h"
#include "tuner/search/result_json.h"

namespace tilewright::tuner {
namespace {

constexpr int protocol_version = 1;
/// In the order of `Action`.
constexpr std::array<std::string_view, 6> action_names = {"open",   "load", "compile",
                                                          "screen", "time", "verify"};

std::int64_t number_of(const Json& object, const char* key) {
  return static_cast<std::int64_t>(result_reader.required<std::uint64_t>(object, key));
}

std::string text_of(const Json& object, const std::string& key) {
  return result_reader.required<std::string>(object, key);
}

WorkerSetup setup_of(const Json& object) {
  if (number_of(object, "protocol") != protocol_version) {
    throw InputError("the tuner and its worker are of different releases");
  }
  WorkerSetup setup{{text_of(object, "kernel")},
                    text_of(object, "device"),
                    static_cast<int>(number_of(object, "threads")),
                    static_cast<int>(number_of(object, "configs_kept"))};
  const auto parameters = result_reader.required<Json>(object, "parameters");
  for (const auto& item : parameters.items()) {
    setup.subject.parameters[item.key()] = text_of(parameters, item.key());
  }
  return setup;
}

}  // namespace

std::string encode(const Request& request) {
  Json object = {{"id", request.id}, {"action", action_names.at(static_cast<std::size_t>(request.action))}};
  if (request.action == Action::open) {
    const WorkerSetup& setup = request.setup;
    object.update({{"protocol", protocol_version},
                   {"kernel", setup.subject.kernel},
                   {"parameters", setup.subject.parameters},
                   {"device", setup.device},
                   {"threads", setup.threads},
                   {"configs_kept", setup.configs_kept}});
    if (!setup.subject.engine.empty()) object["engine"] = setup.subject.engine;
  } else {
    object.update(to_json(request.candidate));
  }
  if (request.hopeless_microseconds) object["hopeless_microseconds"] = *request.hopeless_microseconds;
  return to_one_line(object);
}

Request decode_request(const std::string& line) {
  const Json object = parse_config_json(line);
  const auto* name = std::ranges::find(action_names, text_of(object, "action"));
  if (name == action_names.end())
    throw InputError(fmt::format("\"action\" cannot be {}", describe_json(object["action"])));
  Request request{.action = static_cast<Action>(name - action_names.begin()), .id = number_of(object, "id")};
  if (request.action == Action::open) {
    request.setup = setup_of(object);
  } else {
    request.candidate = candidate_from_json(object);
  }
  request.hopeless_microseconds = result_reader.optional<double>(object, "hopeless_microseconds");
  return request;
}

std::string encode(const Reply& reply) {
  Json object = {{"id", reply.id}, {"compiles", reply.compiles}};
  object.update(reply.error ? Json{{"error", *reply.error}} : to_json(reply.outcome));
  return to_one_line(object);
}

Reply decode_reply(const std::string& line) {
  const Json object = parse_config_json(line);
  Reply reply{.id = number_of(object, "id"), .compiles = number_of(object, "compiles")};
  if (object.contains("error")) {
    reply.error = text_of(object, "error");
  } else {
    reply.outcome = outcome_from_json(object);
  }
  return reply;
}

void Channel::send(const std::string& line) const {
  const std::string whole = line + "\n";
  for (std::string_view rest = whole; !rest.empty();) {
    const ssize_t sent = ::send(socket_.descriptor(), rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return;
    rest.remove_prefix(std::max<ssize_t>(sent, 0));
  }
}

std::optional<std::string> Channel::receive(Clock::time_point deadline) {
  while (!has_ended_) {
    if (const std::size_t end = unread_.find('\n'); end != std::string::npos) {
      std::string line = unread_.substr(0, end);
      unread_.erase(0, end + 1);
      return line;
    }
    // Looks even when the deadline has passed, as it will have if this process was suspended.
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    pollfd readable{socket_.descriptor(), POLLIN, 0};
    const int ready = poll(&readable, 1, static_cast<int>(std::clamp<std::int64_t>(left, 0, 60'000)));
    if (ready == 0 && left <= 0) break;
    if (ready <= 0) continue;
    std::array<char, 4096> block;
    const ssize_t count = recv(socket_.descriptor(), block.data(), block.size(), 0);
    if (count > 0) unread_.append(block.data(), count);
    has_ended_ = count == 0 || (count < 0 && errno != EINTR) || unread_.size() > max_config_bytes;
  }
  return std::nullopt;
}

}  // namespace tilewright::tuner
