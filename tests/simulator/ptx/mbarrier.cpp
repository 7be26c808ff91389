#include "tests/simulator/ptx/mbarrier.h"

#include "tests/simulator/fault.h"
#include "tests/simulator/ptx/cluster.h"
#include "tests/simulator/ptx/decoder.h"

namespace tilewright::simulator::ptx {
namespace {

/// Of arrivals, and of bytes in a phase.
constexpr std::int64_t largest_count = (1 << 20) - 1;

/// An arrival may be at the mbarrier of another block, but a wait may not.
Mbarrier& reach(Warp& warp, const Address& address, int lane) {
  std::uint32_t at = address.of(warp, lane);
  Block& block = address.space == Space::cluster ? warp.block.cluster.resolve(warp, at) : warp.block;
  block.note_visit(warp);
  return block.mbarrier(warp, at);
}

Action decode_init(Decoder& decoder, Space space) {
  return [address = decoder.address(0, space), count = decoder.reg(1)](Warp& warp, Mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      const std::uint32_t at = address.of(warp, lane);
      const std::uint32_t arrivals = warp[count][lane];
      if (arrivals < 1 || arrivals > largest_count) fault("an mbarrier cannot count {} arrivals", arrivals);
      check_alignment(at, Mbarrier::bytes);
      warp.access(Use::write).touch(at, Mbarrier::bytes);
      const std::uint32_t offset = at - first_shared_address;
      const Agent agent =
          warp.block.shared.add_agent(fmt::format("a TMA load or st.async (mbarrier at {})", offset));
      warp.block.mbarriers.insert_or_assign(at, Mbarrier(offset, static_cast<int>(arrivals), agent));
    });
  };
}

Action decode_arrive(Decoder& decoder, Space space) {
  const bool expects = decoder.take("expect_tx");
  const bool has_count = decoder.operand_count() > 2;
  if (has_count && !decoder.take("noComplete")) decoder.require_target(90);
  if (space == Space::cluster && decoder.operand(0).name != "_") decoder.reject("it can give no state");
  const Register state = decoder.reg(0);
  const Address address = decoder.address(1, space);
  const Register count = has_count ? decoder.reg(2) : decoder.constant(1);
  return [=](Warp& warp, Mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      Mbarrier& barrier = reach(warp, address, lane);
      const int number = static_cast<int>(warp[count][lane]);
      warp[state][lane] = barrier.phase();
      if (expects) barrier.expect_bytes(number);
      barrier.arrive(expects ? 1 : number, warp.clock);
    });
    warp.start_epoch();
    warp.note_event();
  };
}

/// The state that an arrival returns is its phase, so both forms look at the lowest bit.
Action decode_wait(Decoder& decoder, Space space) {
  decoder.take("parity");
  return [done = decoder.reg(0), address = decoder.address(1, space), phase = decoder.reg(2)](Warp& warp,
                                                                                              Mask lanes) {
    std::optional<std::pair<std::uint32_t, unsigned>> tested;
    bool passed = false;
    for_each_lane(lanes, [&](int lane) {
      const std::pair<std::uint32_t, unsigned> test(address.of(warp, lane), warp[phase][lane] & 1);
      if (tested != test) {
        tested = test;
        Mbarrier& barrier = warp.block.mbarrier(warp, test.first);
        passed = barrier.test(test.second, warp.clock);
        if (!passed) warp.yield(&barrier);
      }
      warp[done][lane] = passed ? 1 : 0;
    });
  };
}

}  // namespace

std::string Mbarrier::describe() const {
  return fmt::format(
      "the mbarrier at offset {}, whose phase {} lacks {} of {} arrivals and expects {} bytes, with {} on "
      "the way",
      offset_, phase_, missing_, arrivals_, expected_bytes_, bytes_in_flight_);
}

void Mbarrier::expect_bytes(std::int64_t count) {
  expected_bytes_ += count;
  if (count < 0 || expected_bytes_ > largest_count) fault("too many bytes for {}", describe());
}

void Mbarrier::add_landing(std::int64_t reported_bytes, Landing landing) {
  bytes_in_flight_ += reported_bytes;
  landings_.push_back(std::move(landing));
}

void Mbarrier::arrive(int count, const Clock& released) {
  if (count > missing_)
    fault("an arrival too many, or before anyone has seen the phase end, at {}", describe());
  missing_ -= count;
  gathered_.join(released);
  if (missing_ == 0 && expected_bytes_ == 0 && landings_.empty()) end_phase();
}

bool Mbarrier::test(unsigned parity, Clock& acquirer) {
  if (parity == phase_ % 2 && missing_ == 0) {
    if (bytes_in_flight_ > expected_bytes_) fault("more bytes are copied than announced to {}", describe());
    if (bytes_in_flight_ == expected_bytes_) end_phase();
  }
  if (parity == phase_ % 2) return false;
  acquirer.join(ended_);
  return true;
}

void Mbarrier::end_phase() {
  for (const Landing& landing : landings_) landing(gathered_);
  landings_.clear();
  gathered_.observe(agent_, ++phase_);
  ended_ = gathered_;
  missing_ = arrivals_;
  expected_bytes_ = bytes_in_flight_ = 0;
}

Action decode_mbarrier(Decoder& decoder) {
  if (decoder.name() != "mbarrier") return {};
  decoder.take_ordering();
  decoder.take_one({"b64"});
  const Space space = decoder.take_space();
  if (decoder.take("init")) return decode_init(decoder, space);
  if (decoder.take("arrive")) return decode_arrive(decoder, space);
  if (decoder.take("test_wait")) return decode_wait(decoder, space);
  if (decoder.take("inval")) {
    return [address = decoder.address(0, space)](Warp& warp, Mask lanes) {
      for_each_lane(lanes, [&](int lane) { warp.block.mbarrier(warp, address.of(warp, lane)); });
    };
  }
  decoder.require_target(90);
  if (decoder.take("try_wait")) return decode_wait(decoder, space);
  decoder.take_one({"expect_tx"});
  return [address = decoder.address(0, space), count = decoder.reg(1)](Warp& warp, Mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      reach(warp, address, lane).expect_bytes(static_cast<int>(warp[count][lane]));
    });
  };
}

}  // namespace tilewright::simulator::ptx
