// Branches, barriers, and the instructions that the lanes of a warp run together.
#include <algorithm>
#include <bit>

#include "tests/simulator/fault.h"
#include "tests/simulator/ptx/block.h"
#include "tests/simulator/ptx/decoder.h"

namespace tilewright::simulator::ptx {
namespace {

/// Reads the operand that names the lanes which take part.
Register take_members(Decoder& decoder, int index) {
  decoder.take_one({"sync"});
  return *(decoder.instruction().members = decoder.reg(index));
}

Action decode_branch(Decoder& decoder) {
  decoder.take("uni");
  const int target = decoder.label(0);
  decoder.instruction().branch_target = target;
  decoder.instruction().ends_path = true;
  return [=](Warp& warp, Mask lanes) { warp.branch(target, lanes); };
}

Action decode_exit(Decoder& decoder) {
  decoder.take("uni");
  decoder.instruction().ends_path = true;
  if (decoder.name() == "trap") return [](Warp&, Mask) { fault("the kernel trapped"); };
  return [](Warp& warp, Mask lanes) { warp.exit(lanes); };
}

Action decode_barrier(Decoder& decoder) {
  if (decoder.take("warp")) {
    take_members(decoder, 0);
    return no_effect();
  }
  decoder.take("cta");
  decoder.take("aligned");
  decoder.require_whole_warp();
  const bool waits = decoder.take_one({"sync", "arrive"}) == 0;
  const Register id = decoder.reg(0);
  const Register count = decoder.operand_count() > 1 || !waits ? decoder.reg(1) : decoder.constant(0);
  return [=](Warp& warp, Mask lanes) {
    const int threads = static_cast<int>(warp.uniform(count, lanes, UINT32_MAX));
    if (threads % warp_size != 0) fault("a barrier counts whole warps, not {} threads", threads);
    warp.block.arrive(warp, warp.uniform(id, lanes, UINT32_MAX), threads / warp_size, waits);
  };
}

Action decode_shuffle(Decoder& decoder) {
  enum Mode : std::uint8_t { up, down, butterfly, index };
  const int mode = decoder.take_one({"up", "down", "bfly", "idx"});
  decoder.take_one({"b32"});
  take_members(decoder, 4);
  return [mode, results = decoder.list(0), value = decoder.reg(1), selector = decoder.reg(2),
          limits = decoder.reg(3)](Warp& warp, Mask lanes) {
    Row values{};
    Row in_range{};
    for_each_lane(lanes, [&](int lane) {
      const int step = static_cast<int>(warp[selector][lane] % 32);
      const int segment = static_cast<int>((warp[limits][lane] >> 8) % 32);
      const int bound = (lane & segment) | (static_cast<int>(warp[limits][lane] % 32) & ~segment);
      const int wanted =
          std::array{lane - step, lane + step, lane ^ step, (lane & segment) | (step & ~segment)}[mode];
      const bool valid = mode == up ? wanted >= bound : wanted <= bound;
      const int source = valid ? wanted : lane;
      values[lane] = (lanes >> source & 1) != 0 ? warp[value][source] : ~Bits{0};
      in_range[lane] = valid ? 1 : 0;
    });
    warp.assign(results[0], values, lanes);
    if (results.size() > 1) warp.assign(results[1], in_range, lanes);
  };
}

Action decode_vote(Decoder& decoder) {
  const int mode = decoder.take_one({"all", "any", "uni", "ballot"});
  decoder.take_type();
  return [mode, members = take_members(decoder, 2), result = decoder.reg(0),
          predicate = decoder.reg({.name = decoder.operand(1).name}),
          negated = decoder.operand(1).negated](Warp& warp, Mask lanes) {
    const Mask holds = negated ? ~warp.where(predicate) : warp.where(predicate);
    for_each_lane(lanes, [&](int lane) {
      const Mask voters = lanes & warp[members][lane];
      const Mask ayes = voters & holds;
      warp[result][lane] =
          std::array<Bits, 4>{ayes == voters, ayes != 0, ayes == voters || ayes == 0, ayes}[mode];
    });
  };
}

Action decode_reduce(Decoder& decoder) {
  const int mode = decoder.take_one({"add", "min", "max", "and", "or", "xor"});
  const Type type = decoder.take_type();
  if (type.is_float) decoder.reject("only integers are reduced");
  return [=, members = take_members(decoder, 2), result = decoder.reg(0), value = decoder.reg(1)](
             Warp& warp, Mask lanes) {
    Row totals = warp[value];
    for_each_lane(lanes, [&](int lane) {
      for_each_lane(lanes & warp[members][lane] & ~(Mask{1} << lane), [&](int other) {
        const Bits a = totals[lane];
        const Bits b = warp[value][other];
        const bool less = type.key(a) < type.key(b);
        totals[lane] = std::array{a + b, less ? a : b, less ? b : a, a & b, a | b, a ^ b}[mode];
      });
    });
    warp.assign(result, totals, lanes);
  };
}

Action decode_elect(Decoder& decoder) {
  decoder.require_target(90);
  take_members(decoder, 1);
  return [results = decoder.list(0, 2)](Warp& warp, Mask lanes) {
    const int leader = std::countr_zero(lanes);
    for_each_lane(lanes, [&](int lane) {
      warp[results[0]][lane] = leader;
      warp[results[1]][lane] = lane == leader ? 1 : 0;
    });
  };
}

Action decode_active_mask(Decoder& decoder) {
  decoder.take_one({"b32"});
  return [result = decoder.reg(0)](Warp& warp, Mask lanes) {
    for_each_lane(lanes, [&](int lane) { warp[result][lane] = lanes; });
  };
}

Action decode_sleep(Decoder& decoder) {
  decoder.take_one({"u32"});
  return no_effect();  // The poll that it paces has yielded already.
}

Action decode_register_limit(Decoder& decoder) {
  decoder.require_hopper();
  decoder.take_one({"inc", "dec"});
  for (const char* modifier : {"sync", "aligned", "u32"}) decoder.take_one({modifier});
  const Bits count = decoder.number(0);
  if (count < 24 || count > 256 || count % 8 != 0) decoder.reject("it takes a multiple of 8 from 24 to 256");
  decoder.require_whole_warp();
  return no_effect();
}

/// Launches never overlap here.
Action decode_launch_dependency(Decoder& decoder) {
  decoder.require_target(90);
  decoder.take_one({"wait", "launch_dependents"});
  return no_effect();
}

}  // namespace

Action decode_control(Decoder& decoder) {
  static const std::map<std::string_view, Action (*)(Decoder&)> instructions = {
      {"bra", decode_branch},
      {"ret", decode_exit},
      {"exit", decode_exit},
      {"trap", decode_exit},
      {"bar", decode_barrier},
      {"barrier", decode_barrier},
      {"shfl", decode_shuffle},
      {"vote", decode_vote},
      {"redux", decode_reduce},
      {"elect", decode_elect},
      {"nanosleep", decode_sleep},
      {"pmevent", [](Decoder&) { return no_effect(); }},
      {"activemask", decode_active_mask},
      {"setmaxnreg", decode_register_limit},
      {"griddepcontrol", decode_launch_dependency}};
  const auto found = instructions.find(decoder.name());
  return found == instructions.end() ? Action() : found->second(decoder);
}

}  // namespace tilewright::simulator::ptx
