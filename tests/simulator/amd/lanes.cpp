// Where a lane is, the barrier, and the instructions that move values between lanes.
#include "tests/simulator/amd/decoder.h"
#include "tests/simulator/fault.h"

namespace tilewright::simulator::amd {
namespace {

bool is_on(const Wave& wave, int lane) { return (wave.lanes() >> lane & 1) != 0; }

/// `function` takes the wave and a lane. Its operands are an element of each of `values`.
template <typename Function>
Registers for_lanes(Decoder& decoder, const std::vector<Value>& values, Function function) {
  Registers results;
  for (int index = 0; index < (values.empty() ? 1 : values[0].type.count); ++index) {
    Registers in;
    for (const Value& value : values) in.push_back(value.registers[value.type.count == 1 ? 0 : index]);
    results.push_back(decoder.emit(std::move(in), 1, [function](Wave& wave) {
      wave.produce(0, [&](int lane) -> Bits { return function(wave, lane); });
    })[0]);
  }
  return results;
}

std::optional<Registers> position(Decoder& decoder, const Call& call) {
  const int axis = call.name.back() - 'x';
  if (call.is("amdgcn.workitem.id")) {
    return for_lanes(decoder, {}, [axis](Wave& wave, int lane) {
      return axis == 0 ? (wave.index() * wave_size) + lane : 0;
    });
  }
  if (call.is("amdgcn.workgroup.id"))
    return for_lanes(decoder, {}, [axis](Wave& wave, int) { return wave.group.position[axis]; });
  if (call.is("amdgcn.dispatch.ptr") || call.is("amdgcn.implicitarg.ptr")) {
    const std::size_t offset =
        call.is("amdgcn.dispatch.ptr") ? dispatch_packet_offset : implicit_arguments_offset;
    return for_lanes(decoder, {}, [offset](Wave& wave, int) {
      return reinterpret_cast<Bits>(&wave.group.launch.parameters[offset]);
    });
  }
  if (!call.is("amdgcn.mbcnt")) return std::nullopt;
  return for_lanes(
      decoder, call.arguments, [half = call.is("amdgcn.mbcnt.hi") ? 32 : 0](Wave& wave, int lane) {
        return (std::popcount((wave.in(0)[lane] << half) & low_bits(lane)) + wave.in(1)[lane]) & low_bits(32);
      });
}

/// The lane that a DPP control makes `lane` read, or -1 for none. A row is 16 lanes.
int dpp_source(Line& line, int control, int lane) {
  const int row = lane & ~15, place = lane & 15, amount = control & 15;
  if (control <= 0xff) return (lane & ~3) + (control >> (2 * (lane & 3)) & 3);
  if (control > 0x100 && control <= 0x10f) return place + amount < 16 ? lane + amount : -1;
  if (control > 0x110 && control <= 0x11f) return place >= amount ? lane - amount : -1;
  if (control > 0x120 && control <= 0x12f) return row + ((place - amount) & 15);
  if (control >= 0x150 && control <= 0x15f) return row + amount;
  switch (control) {
    case 0x130:  // wave_shl
      return lane < 63 ? lane + 1 : -1;
    case 0x134:  // wave_rol
      return (lane + 1) & 63;
    case 0x138:  // wave_shr
      return lane - 1;
    case 0x13c:  // wave_ror
      return (lane - 1) & 63;
    case 0x140:  // row_mirror
      return lane ^ 15;
    case 0x141:  // row_half_mirror
      return lane ^ 7;
    case 0x142:  // row_bcast:15
      return row - 1;
    case 0x143:  // row_bcast:31
      return lane >= 32 ? 31 : -1;
    default:
      line.refuse("the DPP control is not known");
  }
}

/// `old` is what a lane keeps if it is masked, or has no source and `bound_ctrl` does not ask for zero.
Registers dpp(Decoder& decoder, const Value& old, std::span<const Value> arguments) {
  const auto immediate = [&](int index) { return static_cast<int>(decoder.immediate(arguments[index])); };
  std::array<std::int8_t, wave_size> sources;
  Mask written = 0;
  for (int lane = 0; lane < wave_size; ++lane) {
    sources[lane] = static_cast<std::int8_t>(dpp_source(decoder.line(), immediate(1), lane));
    written |= static_cast<Mask>(immediate(2) >> (lane / 16) & immediate(3) >> (lane / 4 % 4) & 1) << lane;
  }
  return for_lanes(decoder, {arguments[0], old}, [=, zeroes = immediate(4) != 0](Wave& wave, int lane) {
    if ((written >> lane & 1) == 0) return wave.in(1)[lane];
    if (sources[lane] >= 0 && is_on(wave, sources[lane])) return wave.in(0)[sources[lane]];
    return zeroes ? 0 : wave.in(1)[lane];
  });
}

Registers swizzle(Decoder& decoder, const Call& call) {
  const auto pattern = static_cast<int>(decoder.immediate(call[1]));
  if (pattern >= 0xc000) decoder.line().refuse("the rotating and FFT swizzles are not known");
  return for_lanes(decoder, {call[0]}, [pattern](Wave& wave, int lane) {
    const int source = pattern >= 0x8000
                           ? (lane & ~3) + (pattern >> (2 * (lane & 3)) & 3)
                           : (lane & 32) + ((((lane & pattern) | pattern >> 5) ^ pattern >> 10) & 31);
    return is_on(wave, source) ? wave.in(0)[source] : 0;
  });
}

/// The odd groups of `width` lanes of the first operand change places with the even groups of the second.
Registers swap_groups(Decoder& decoder, const Call& call, int width) {
  decoder.require(Generation::gfx950);
  return decoder.emit({call[0].registers[0], call[1].registers[0]}, 2, [width](Wave& wave) {
    wave.require_every_lane();
    wave.produce(0,
                 [&](int lane) { return (lane & width) != 0 ? wave.in(1)[lane - width] : wave.in(0)[lane]; });
    wave.produce(1,
                 [&](int lane) { return (lane & width) != 0 ? wave.in(1)[lane] : wave.in(0)[lane + width]; });
  });
}

}  // namespace

std::optional<Registers> wave_intrinsic(Decoder& decoder, const Call& call) {
  if (call.name == "amdgcn.s.barrier") return decoder.emit({}, 0, [](Wave& wave) { wave.wait_at_barrier(); });
  if (call.is("amdgcn.wave.barrier")) return Registers{};
  if (call.is("trap")) return decoder.emit({}, 0, [](Wave&) { fault("trap"); });
  if (call.is("amdgcn.update.dpp")) return dpp(decoder, call[0], std::span(call.arguments).subspan(1));
  if (call.is("amdgcn.mov.dpp"))
    return dpp(decoder, decoder.constant(low_bits(call.result.bits)), call.arguments);
  if (call.is("amdgcn.ds.swizzle")) return swizzle(decoder, call);
  if (call.is("amdgcn.permlane16.swap")) return swap_groups(decoder, call, 16);
  if (call.is("amdgcn.permlane32.swap")) return swap_groups(decoder, call, 32);
  if (call.is("amdgcn.ds.bpermute")) {
    return for_lanes(decoder, call.arguments, [](Wave& wave, int lane) {
      const int source = wave.in(0)[lane] / 4 % wave_size;
      return is_on(wave, source) ? wave.in(1)[source] : 0;
    });
  }
  if (call.is("amdgcn.readfirstlane")) {
    return for_lanes(decoder, call.arguments,
                     [](Wave& wave, int) { return wave.in(0)[std::countr_zero(wave.lanes())]; });
  }
  if (call.is("amdgcn.readlane")) {
    return for_lanes(decoder, call.arguments, [](Wave& wave, int) {
      const int source = wave.in(1)[std::countr_zero(wave.lanes())] % wave_size;
      if (!is_on(wave, source)) fault("lane {} is read, but has branched away", source);
      return wave.in(0)[source];
    });
  }
  if (call.name != "amdgcn.ballot.i64") return position(decoder, call);
  return decoder.emit(call[0].registers, 1, [](Wave& wave) {
    Mask votes = 0;
    for_each_lane(wave.lanes(), [&](int lane) { votes |= wave.in(0)[lane] << lane; });
    wave.produce(0, [&](int) { return votes; });
  });
}

}  // namespace tilewright::simulator::amd
