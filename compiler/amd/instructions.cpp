// The instructions of every AMD generation, but for those of the matrix cores.
#include "compiler/gpu/lowering/instructions.h"

#include "compiler/amd/mfma.h"
#include "compiler/amd/numbers.h"

namespace tilewright::compiler::amd {
namespace {

using gpu::Values;

constexpr unsigned constant_address_space = 4;
constexpr unsigned buffer_address_space = 8;
/// A buffer ends here. An access beyond its end reads zeros and writes nothing, so a mask needs no branch.
constexpr int64_t buffer_bytes = int64_t{1} << 31;
/// The last word of a descriptor for plain 32-bit data.
constexpr int64_t raw_buffer_format = 0x27000;

class AmdInstructions final : public gpu::Instructions, gpu::NearAccesses {
 public:
  AmdInstructions(const Generation& generation, gpu::Threads& threads)
      : generation_(generation), threads_(threads), code_(threads.code) {}

  int begin_kernel(gpu::WarpSpecialiseOp specialisation) override {
    const int threads = specialisation.getWarps().front() * wave_size;
    SmallVector<Attribute> attributes;
    const auto set = [&](StringRef name, const std::string& value) {
      attributes.push_back(code_.getStrArrayAttr({name, value}));
    };
    set("amdgpu-flat-work-group-size", llvm::formatv("{0},{0}", threads));
    set("uniform-work-group-size", "true");
    if (const int waves = tile::hints(specialisation->getParentOfType<func::FuncOp>()).waves_per_eu;
        waves != 0)
      set("amdgpu-waves-per-eu", std::to_string(waves));
    threads_.function.setCConv(LLVM::CConv::AMDGPU_KERNEL);
    threads_.function.setPassthroughAttr(code_.getArrayAttr(attributes));
    return threads;
  }

  Value thread_id() override { return word_from("workitem.id.x", {}); }
  Value program_id(int axis) override {
    return word_from(std::string("workgroup.id.") + "xyz" [axis], {});
  }
  /// The hidden arguments begin with the number of blocks on each axis.
  Value num_programs(int axis) override {
    const Value hidden = code_.intrinsic("llvm.amdgcn.implicitarg.ptr",
                                         code_.getType<LLVM::LLVMPointerType>(constant_address_space));
    return code_.load(code_.getI32Type(), code_.offset(hidden, code_.getI32Type(), code_.i32(axis)), 4);
  }
  Value make_uniform(Value word) override { return word_from("readfirstlane", word); }
  Value pin(Value word) override {
    constexpr int stay_in_place = 0xE4;
    return move_by_dpp(word, stay_in_place);
  }

  /// DPP costs no trip through the LDS crossbar, but has patterns for only some distances.
  Value shuffle_xor(Value word, int lanes) override {
    constexpr int swap_neighbours = 0xB1, swap_pairs = 0x4E, rotate_row_by_8 = 0x128;
    if (lanes == 1) return move_by_dpp(word, swap_neighbours);
    if (lanes == 2) return move_by_dpp(word, swap_pairs);
    if (lanes == 8) return move_by_dpp(word, rotate_row_by_8);
    if (lanes < 32) return word_from("ds.swizzle", {word, code_.i32((lanes << 10) | 0x1F)});
    return from_lane(word, code_.bit_xor(threads_.partition.lane, lanes));
  }
  Value shuffle_up(Value word, int lanes) override {
    return from_lane(word, code_.bit_and(code_.sub(threads_.partition.lane, lanes), wave_size - 1));
  }
  AtomicSupport atomic_support() const override { return {.scope = "agent", .adds_halves = true}; }

  /// There is one partition, so every barrier is the block's.
  void barrier(int /*id*/, int /*threads*/, bool /*wait*/) override {
    meet("llvm.amdgcn.s.barrier", "workgroup");
  }
  void warp_barrier() override { meet("llvm.amdgcn.wave.barrier", "wavefront"); }

  Values load_global(Value pointer, Value condition, const Values& fill) override {
    const auto bytes = std::ssize(fill) * tile::element_bytes(fill.front().getType());
    return code_.branch(
        condition, ValueRange(fill).getTypes(), [&] { return gpu::load_packet(code_, pointer, bytes); },
        [&] { return fill; });
  }
  void store_global(Value pointer, Value condition, const Values& packet) override {
    code_.when(condition, [&] { gpu::store_packet(code_, pointer, packet); });
  }
  gpu::NearAccesses* near_accesses() override { return this; }

  Values load_near(gpu::NearAddress address, Value condition, const Values& fill) override {
    const Type word = fill.front().getType();
    const Type type = fill.size() == 1 ? word : VectorType::get({std::ssize(fill)}, word);
    Values packet = gpu::split_words(
        code_, code_.intrinsic("llvm.amdgcn.raw.ptr.buffer.load", type, buffer_operands(address, condition)));
    for (auto [loaded, other] : llvm::zip(packet, fill)) {
      if (!isZeroInteger(other)) loaded = code_.select(condition, loaded, other);
    }
    return packet;
  }
  void store_near(gpu::NearAddress address, Value condition, const Values& packet) override {
    Values operands = {gpu::join_words(code_, packet)};
    operands.append(buffer_operands(address, condition));
    run("llvm.amdgcn.raw.ptr.buffer.store", operands);
  }

  std::optional<Values> convert(const Values& values, Type from, Type to) override {
    return convert_natively(generation_, code_, values, from, to);
  }
  Value math_function(Operation* op, ValueRange operands) override {
    return special_function(code_, op, operands);
  }
  bool write_matrices(const Values& /*values*/, RankedTensorType /*tile*/, gpu::BufferType /*type*/,
                      Value /*buffer*/) override {
    return false;
  }

  Values multiply(gpu::MmaOp mma) override { return emit_mfma(generation_, threads_, mma); }
  void publish_shared_memory() override {}  // The matrix cores read only registers.

 private:
  Value word_from(const std::string& name, ValueRange operands) {
    return code_.intrinsic("llvm.amdgcn." + name, code_.getI32Type(), operands);
  }
  void run(StringRef name, ValueRange operands = {}) {
    LLVM::CallIntrinsicOp::create(code_, code_.getStringAttr(name), operands);
  }

  Value move_by_dpp(Value word, int pattern) {
    const Value all = code_.i32(0xF);
    return word_from("update.dpp", {code_.i32(0), word, code_.i32(pattern), all, all, code_.truth(true)});
  }
  Value from_lane(Value word, Value lane) { return word_from("ds.bpermute", {code_.shl(lane, 2), word}); }

  void meet(StringRef barrier, StringRef scope) {
    LLVM::FenceOp::create(code_, LLVM::AtomicOrdering::release, scope);
    run(barrier);
    LLVM::FenceOp::create(code_, LLVM::AtomicOrdering::acquire, scope);
  }

  /// The descriptor, the lane's offset, the wave's, and the cache policy.
  Values buffer_operands(gpu::NearAddress address, Value condition) {
    const Value descriptor = code_.intrinsic(
        "llvm.amdgcn.make.buffer.rsrc", code_.getType<LLVM::LLVMPointerType>(buffer_address_space),
        {address.base, code_.integer(code_.getI16Type(), 0),
         code_.integer(code_.getI64Type(), buffer_bytes - 1), code_.i32(raw_buffer_format)});
    return {descriptor, code_.select(condition, address.offset, buffer_bytes), code_.i32(0), code_.i32(0)};
  }

  const Generation& generation_;
  gpu::Threads& threads_;
  Code& code_;
};

}  // namespace

std::unique_ptr<gpu::Instructions> Generation::instructions(gpu::Threads& threads) const {
  return std::make_unique<AmdInstructions>(*this, threads);
}

}  // namespace tilewright::compiler::amd
