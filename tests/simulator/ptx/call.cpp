// The two functions that the driver provides to kernels: vprintf and __assertfail.
#include <bit>
#include <cstdio>
#include <cstring>

#include "tests/simulator/fault.h"
#include "tests/simulator/ptx/decoder.h"

namespace tilewright::simulator::ptx {
namespace {

/// Memory as one thread sees it.
struct Thread {
  Warp& warp;
  int lane;

  Bits load(Bits address, std::size_t bytes) const {
    SharedMemory::Access access = warp.access(Use::read);
    Bits value = 0;
    std::memcpy(&value, warp.locate(Space::generic, address, bytes, lane, access), bytes);
    return value;
  }

  std::string text(Bits address) const {
    std::string characters;
    while (const Bits character = load(address++, 1)) characters += static_cast<char>(character);
    return characters;
  }
};

template <typename Value>
std::string printed(const std::string& conversion, Value value) {
  std::string text(std::snprintf(nullptr, 0, conversion.c_str(), value), '\0');
  std::snprintf(text.data(), text.size() + 1, conversion.c_str(), value);
  return text;
}

/// Each value lies at the next multiple of its own size.
std::string formatted(const Thread& thread, const std::string& format, Bits values) {
  const auto next = [&](std::size_t bytes) {
    values = ((values + bytes - 1) / bytes * bytes) + bytes;
    return thread.load(values - bytes, bytes);
  };
  std::string text;
  for (std::size_t i = 0; i < format.size(); ++i) {
    if (format[i] != '%') {
      text += format[i];
      continue;
    }
    const std::size_t end = format.find_first_not_of("#0- +.123456789hl", i + 1);
    const char kind = end == std::string::npos ? '\0' : format[end];
    const std::string conversion = format.substr(i, end + 1 - i);
    const auto is_one_of = [&](std::string_view kinds) { return kinds.find(kind) != std::string_view::npos; };
    if (kind == '%') {
      text += '%';
    } else if (kind == 's') {
      text += printed(conversion, thread.text(next(8)).c_str());
    } else if (is_one_of("eEfgGaA")) {
      text += printed(conversion, std::bit_cast<double>(next(8)));
    } else if (!is_one_of("cdiouxXp")) {
      fault("printf cannot convert '{}'", conversion);
    } else if (kind == 'p' || conversion.find('l') != std::string::npos) {
      text += printed(conversion, next(8));
    } else {
      text += printed(conversion, static_cast<unsigned>(next(4)));
    }
    i = end;
  }
  return text;
}

}  // namespace

Action decode_call(Decoder& decoder) {
  if (decoder.name() != "call") return {};
  decoder.take("uni");
  const int callee = decoder.operand(0).kind == Operand::Kind::list ? 1 : 0;
  const std::string& function = decoder.operand(callee).name;
  const bool prints = function == "vprintf";
  if (!prints && function != "__assertfail") decoder.reject("unknown function " + function);
  // The arguments are variables in local memory, whose addresses these registers hold.
  return [prints, slots = decoder.list(callee + 1, prints ? 2 : 5)](Warp& warp, Mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      const Thread thread{warp, lane};
      const auto argument = [&](int index, std::size_t bytes) {
        return thread.load(window_of(Space::local) + warp[slots[index]][lane], bytes);
      };
      const std::string text = thread.text(argument(0, 8));
      if (!prints) fault("{}:{}: assertion failed: {}", thread.text(argument(1, 8)), argument(2, 4), text);
      std::fputs(formatted(thread, text, argument(1, 8)).c_str(), stdout);
    });
    std::fflush(stdout);
  };
}

}  // namespace tilewright::simulator::ptx
