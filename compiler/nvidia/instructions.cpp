// The instructions of every NVIDIA generation, but for those of the tensor cores.
#include "compiler/gpu/lowering/instructions.h"
#include "compiler/gpu/analysis/shared_memory.h"
#include "compiler/nvidia/generation.h"
#include "compiler/nvidia/mma_sync.h"
#include "compiler/nvidia/numbers.h"
#include "compiler/nvidia/ptx.h"
#include "compiler/nvidia/register_pressure.h"
#include "compiler/nvidia/stmatrix.h"
#include "compiler/nvidia/wgmma.h"

namespace tilewright::compiler::nvidia {
namespace {

using gpu::Values;

constexpr int warp_size = 32;
constexpr int group_warps = 4;
constexpr int registers_a_block = 65536;
/// About what a loop round a dot needs besides its sums, and what it can make do with.
constexpr int other_registers = 40, least_other_registers = 28;
constexpr int reserved_shared_bytes = 1024;

/// Registers are given out in eights, and from four files that each serve every fourth warp.
int registers_each(int registers, int warps) {
  return registers / (static_cast<int>(llvm::alignTo(warps, group_warps)) * warp_size) / 8 * 8;
}

std::string packet_type(const Values& packet) {
  const std::string word = ".b" + std::to_string(packet.front().getType().getIntOrFloatBitWidth());
  return packet.size() > 1 ? ".v" + std::to_string(packet.size()) + word : word;
}

class PtxInstructions final : public gpu::ProducerInstructions {
 public:
  PtxInstructions(const Generation& generation, gpu::Threads& threads)
      : generation_(generation), threads_(threads), code_(threads.code) {}

  int begin_kernel(gpu::WarpSpecialiseOp specialisation) override {
    // With two or more computing groups, an equal share of the registers is too few for a large tile. The
    // producers then form a group of their own, since only a whole group can give registers up.
    const int computing = specialisation.getWarps().front();
    int warps = llvm::sum_of(specialisation.getWarps());
    const SumRegisters sums =
        count_sum_registers(specialisation, [&](gpu::MmaOp mma) { return wgmma_for(mma); });
    const int equal_share = registers_each(registers_a_block, computing + group_warps);
    const bool crowded = computing > group_warps && 2 * sums.peak > equal_share;
    if (generation_.has_wgmma() && warps > computing && crowded) {
      // Threads that copy whole operands hold many addresses, and a whole group copies only the largest.
      const int copying = specialisation.getWarps().back();
      const int ample = sums.has_one_sum ? 120 : 104;
      producer_registers_ = copying == group_warps && sums.overlapped <= 128 ? ample : copying > 1 ? 72 : 40;
      warps = computing + group_warps;
      const int spare = ((equal_share * warps) - (producer_registers_ * group_warps)) * warp_size;
      computing_registers_ = registers_each(spare, computing);
    }
    LLVM::LLVMFuncOp function = threads_.function;
    function->setAttr("nvvm.kernel", code_.getUnitAttr());
    function->setAttr("nvvm.maxntid", code_.getDenseI32ArrayAttr({warps * warp_size}));
    // Left to itself the assembler may take a few registers too many for a second block to fit.
    const auto shared_bytes =
        specialisation->getParentOp()->getAttrOfType<IntegerAttr>(gpu::shared_bytes_attribute).getInt();
    const bool two_fit =
        sums.peak > 0 && sums.has_one_sum &&
        2 * (shared_bytes + reserved_shared_bytes) <= generation_.shared_bytes() + reserved_shared_bytes &&
        sums.overlapped + other_registers <= registers_each(registers_a_block, 2 * warps);
    // Nor does it know when shared memory allows so few warps that saving registers gains nothing, and it may
    // spill for that.
    const auto blocks =
        (generation_.shared_bytes() + reserved_shared_bytes) / (shared_bytes + reserved_shared_bytes);
    const bool has_spare_registers =
        generation_.has_wgmma() && sums.peak == 0 && blocks * warps <= 2 * group_warps;
    const bool is_alone = computing_registers_ > 0 || has_spare_registers;
    // A lone dot waits while its operand is worked out, so it needs other blocks beside it.
    int64_t crowd = sums.lone_operand == 0 ? 0 : blocks;
    while (crowd > 0 && registers_each(registers_a_block, static_cast<int>(crowd) * warps) <
                            sums.peak + sums.lone_operand + least_other_registers)
      --crowd;
    // Blackwell's may spill even within the registers that so few blocks leave it, unless it is told of them.
    if (generation_.has_tma() && !generation_.has_wgmma() && blocks * warps <= 4 * group_warps)
      crowd = blocks;
    if (const int64_t resident = is_alone ? 1 : std::max<int64_t>(crowd, two_fit ? 2 : 0); resident > 0)
      function->setAttr("nvvm.minctasm", code_.getI32IntegerAttr(static_cast<int>(resident)));
    return warps * warp_size;
  }

  void enter_side(bool computing) override {
    if (computing_registers_ == 0) return;
    run(llvm::formatv("setmaxnreg.{0}.sync.aligned.u32 {1};", computing ? "inc" : "dec",
                      computing ? computing_registers_ : producer_registers_));
  }

  void add_tensor_map() override {
    LLVM::LLVMFuncOp function = threads_.function;
    const Type descriptor = LLVM::LLVMArrayType::get(code_.getI8Type(), 128);
    const DictionaryAttr attributes = code_.getDictionaryAttr({{"llvm.byval", TypeAttr::get(descriptor)},
                                                               {"llvm.align", code_.getI64IntegerAttr(64)},
                                                               {"nvvm.grid_constant", code_.getUnitAttr()}});
    const unsigned index = function.getNumArguments();
    const Type pointer = code_.getType<LLVM::LLVMPointerType>();
    SmallVector<Type> parameters(function.getArgumentTypes());
    parameters.push_back(pointer);
    SmallVector<DictionaryAttr> all_attributes;
    function.getAllArgAttrs(all_attributes);
    all_attributes.push_back(attributes);
    function.setFunctionType(LLVM::LLVMFunctionType::get(code_.getType<LLVM::LLVMVoidType>(), parameters));
    function.front().addArgument(pointer, code_.getLoc());
    function.setAllArgAttrs(all_attributes);
    run(once("prefetch.tensormap [$0];"), {function.getArgument(index)});
  }

  Value processor_id() override {
    return code_.intrinsic("llvm.nvvm.read.ptx.sreg.smid", code_.getI32Type());
  }

  void write_tensor_map(const gpu::DeviceMap& map, Value draft, Value address) override {
    const Value word = code_.add(draft, code_.mul(threads_.partition.lane, 4));
    gpu::store_packet(code_, gpu::SharedAddress{word}.pointer(code_), {code_.i32(0)});
    warp_barrier();
    const auto replace = [&](StringRef field, int bits, const std::string& rest, Value input = {}) {
      run(once(
              llvm::formatv("tensormap.replace.tile.{0}.shared::cta.b1024.b{1} [$0], {2};", field, bits, rest)
                  .str()),
          input ? Values{draft, input} : Values{draft});
    };
    replace("global_address", 64, "$1", map.base);
    replace("rank", 32, std::to_string(map.box.size() - 1));
    for (std::size_t axis = 0; axis < map.box.size(); ++axis) {
      replace("box_dim", 32, llvm::formatv("{0}, {1}", axis, map.box[axis]));
      replace("global_dim", 32, llvm::formatv("{0}, $1", axis), map.extents[axis]);
      replace("element_stride", 32, llvm::formatv("{0}, 1", axis));
      if (axis > 0)
        replace("global_stride", 64, llvm::formatv("{0}, $1", axis - 1), map.byte_strides[axis - 1]);
    }
    replace("elemtype", 32, std::to_string(map.element_bytes / 2));  // The codes of u8, u16, u32 and u64.
    replace("swizzle_mode", 32, std::to_string(llvm::Log2_32(map.swizzle_bytes) - 4));
    drain_tensor_maps();
    run("tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [$0], [$1], "
        "128;",
        {address, draft});
    run("fence.proxy.tensormap::generic.acquire.gpu [$0], 128;", {address});
    warp_barrier();
  }

  void drain_tensor_maps() override {
    run("cp.async.bulk.commit_group;");
    drain_tma_stores();
    warp_barrier();
  }

  Value thread_id() override { return special_register("tid", 0); }
  Value program_id(int axis) override { return in_programs("ctaid", axis); }
  Value num_programs(int axis) override { return in_programs("nctaid", axis); }
  Value make_uniform(Value word) override { return shuffle("idx", word, 0); }
  Value hide(Value integer) override { return Ptx{.initial = {integer}}.emit(code_).front(); }
  Value shuffle_xor(Value word, int lanes) override { return shuffle("bfly", word, lanes); }

  Value shuffle_up(Value word, int lanes) override { return shuffle("up", word, lanes); }
  Value reduce_lanes(Operation* op, Value value) override { return warp_reduction(code_, op, value); }
  AtomicSupport atomic_support() const override { return {.scope = "device", .adds_halves = true}; }

  void barrier(int id, int threads, bool wait) override {
    run(llvm::formatv("bar.{0} {1}, {2};", wait ? "sync" : "arrive", id, threads));
  }
  void warp_barrier() override { run("bar.warp.sync 0xffffffff;"); }

  Values load_global(Value pointer, Value condition, const Values& fill) override {
    const std::size_t words = fill.size();
    Values packet = Ptx{.text = llvm::formatv("@${0} ld.global{1} {{{2}}, [${3}];", words, packet_type(fill),
                                              operand_list(0, words), words + 1),
                        .inputs = {condition, pointer},
                        .initial = in_registers(fill)}
                        .emit(code_);
    if (fill.front().getType().isInteger(8)) packet.front() = code_.resize(packet.front(), 8);
    return packet;
  }

  void store_global(Value pointer, Value condition, const Values& packet) override {
    Values inputs = {condition, pointer};
    inputs.append(in_registers(packet));
    run(llvm::formatv("@$0 st.global{0} [$1], {{{1}};", packet_type(packet), operand_list(2, packet.size())),
        inputs);
  }

  std::optional<Values> convert(const Values& values, Type from, Type to) override {
    if (!generation_.has_fp8() && (from.isFloat(8) || to.isFloat(8))) return std::nullopt;
    if (tile::is_fnuz(from) || tile::is_fnuz(to)) return std::nullopt;
    return convert_in_pairs(code_, values, from, to);
  }
  Value math_function(Operation* op, ValueRange operands) override {
    return special_function(code_, op, operands);
  }
  Value pair_arithmetic(gpu::PairOperation operation, Type half, const Values& words) override {
    return nvidia::pair_arithmetic(code_, operation, half, words);
  }
  Value mask_and_flip(Value word, int64_t mask, int64_t bits) override {
    return nvidia::mask_and_flip(code_, word, mask, bits);
  }

  bool write_matrices(const Values& values, RankedTensorType tile, gpu::BufferType type,
                      Value buffer) override {
    return generation_.has_tma() && write_with_stmatrix(threads_, values, tile, type, buffer);
  }

  Values multiply(gpu::MmaOp mma) override {
    const std::optional<WgmmaPlan> plan = wgmma_for(mma);
    return plan ? emit_wgmma(threads_, mma, *plan, last_product_) : emit_mma_sync(threads_, mma, generation_);
  }
  Values multiply_in_turn(gpu::MmaOp mma, const gpu::Turn& turn) override {
    return emit_wgmma(threads_, mma, wgmma_for(mma).value_or(WgmmaPlan()), last_product_, turn);
  }
  bool reads_operands_itself(gpu::MmaOp mma) const override { return wgmma_for(mma).has_value(); }

  Values start_product(gpu::MmaOp mma, const Values& spent, const gpu::Turn& turn) override {
    return start_wgmma(threads_, mma, wgmma_for(mma).value_or(WgmmaPlan()), spent, turn);
  }
  /// It only counts for a profiler, but nothing is scheduled across it.
  void keep_order() override { run("pmevent 0;"); }
  Values wait_for_product(const Values& product, const Values& operand, int later) override {
    return Ptx{.text = llvm::formatv("wgmma.wait_group.sync.aligned {0};", later),
               .inputs = operand,
               .initial = product}
        .emit(code_);
  }
  Values add_product(gpu::MmaOp mma, const Values& product) override {
    return add_wgmma(threads_, mma, wgmma_for(mma).value_or(WgmmaPlan()), product);
  }
  void publish_shared_memory() override {
    if (generation_.has_tma()) run("fence.proxy.async.shared::cta;");
  }

  void initialise_mbarriers(Value first, int count, int arrivals) override {
    SmallVector<std::string> instructions;
    for (int i = 0; i < count; ++i) {
      instructions.push_back(
          llvm::formatv("mbarrier.init.shared.b64 [$0+{0}], {1};", i * gpu::mbarrier_bytes, arrivals));
    }
    run(once(llvm::join(instructions, "\n\t@elected ")), {first});
  }
  void publish_mbarriers() override {
    if (generation_.has_tma()) run("fence.mbarrier_init.release.cluster;");
  }
  void wait_for_mbarrier(Value mbarrier, Value parity) override {
    const std::string wait = generation_.has_tma() ? "try_wait" : "test_wait";
    run("{ .reg .pred done; again: mbarrier." + wait +
            ".parity.shared.b64 done, [$0], $1; @!done bra again; }",
        {mbarrier, parity});
  }
  void arrive(Value mbarrier, Value announced_bytes) override {
    if (!announced_bytes) return run(once("mbarrier.arrive.shared.b64 _, [$0];"), {mbarrier});
    run(once("mbarrier.arrive.expect_tx.shared.b64 _, [$0], $1;"), {mbarrier, announced_bytes});
  }

  void announce(Value mbarrier, int64_t bytes) override {
    run(once("mbarrier.expect_tx.shared.b64 [$0], $1;"), {mbarrier, code_.i32(bytes)});
  }

  void arrive_after_copies(Value mbarrier) override {
    run("cp.async.mbarrier.arrive.noinc.shared.b64 [$0];", {mbarrier});
  }

  void copy_in(gpu::SharedAddress to, Value from, int bytes, Value valid, bool is_reused) override {
    // A predicate says to ignore the source. The assembler takes three more instructions to make one of a
    // size.
    if (valid.getType().isInteger(1)) valid = code_.bit_xor(valid, code_.truth(true));
    run(llvm::formatv("cp.async.{0}.shared.global [$0+{1}], [$1], {2}, $2;",
                      bytes == 16 && !is_reused ? "cg" : "ca", to.offset, bytes),
        {to.base, from, valid});
  }
  void finish_copies() override { run("cp.async.wait_all;"); }

  void tma_load(const gpu::TmaBox& box, Value mbarrier) override {
    const std::size_t rank = box.coordinates.size();
    Values inputs = box_operands(box);
    inputs.push_back(mbarrier);
    std::string modifiers;
    if (box.multicast) {
      modifiers += ".multicast::cluster";
      inputs.push_back(code_.integer(code_.getI16Type(), (1 << threads_.launch.cluster) - 1));
    }
    if (box.streamed) {
      constexpr int64_t evict_first = 0x12F0'0000'0000'0000;  // What `createpolicy` gives for all accesses.
      modifiers += ".L2::cache_hint";
      inputs.push_back(code_.integer(code_.getI64Type(), evict_first));
    }
    // Hopper's oldest PTX has only the cluster's address space, which on some later GPUs is far slower.
    const StringRef space = box.multicast || generation_.capability() == 90 ? "cluster" : "cta";
    run(once(llvm::formatv("cp.async.bulk.tensor.{0}d.shared::{5}.global.mbarrier::complete_tx::bytes{3} "
                           "[$0], [$1, {{{1}}], [${2}]{4};",
                           rank, operand_list(2, rank), rank + 2, modifiers,
                           modifiers.empty() ? "" : ", " + operand_list(rank + 3, inputs.size() - rank - 3),
                           space)
                 .str()),
        inputs);
  }
  void tma_store(ArrayRef<gpu::TmaBox> boxes) override {
    for (const gpu::TmaBox& box : boxes) {
      const std::size_t rank = box.coordinates.size();
      run(once(llvm::formatv("cp.async.bulk.tensor.{0}d.global.shared::cta.bulk_group [$1, {{{1}}], [$0];",
                             rank, operand_list(2, rank))
                   .str()),
          box_operands(box));
    }
    run("cp.async.bulk.commit_group;");
  }
  void drain_tma_stores() override { run("cp.async.bulk.wait_group.read 0;"); }

  Value block_rank() override {
    return code_.intrinsic("llvm.nvvm.read.ptx.sreg.cluster.ctarank", code_.getI32Type());
  }
  void arrive_in_cluster() override { run("barrier.cluster.arrive.relaxed.aligned;"); }
  void wait_for_cluster() override { run("barrier.cluster.wait.aligned;"); }
  Value in_block(Value address, Value rank) override {
    return Ptx{.text = "mapa.shared::cluster.u32 $0, $1, $2;",
               .inputs = {address, rank},
               .results = {code_.getI32Type()},
               .pure = true}
        .emit(code_)
        .front();
  }
  void arrive_in_blocks(Value mbarrier, Value condition) override {
    const Value rank = code_.urem(threads_.partition.lane, threads_.launch.cluster);
    run("@$0 mbarrier.arrive.shared::cluster.b64 _, [$1];", {condition, in_block(mbarrier, rank)});
  }
  void send(gpu::SharedAddress to, const Values& packet, Value mbarrier) override {
    Values inputs = {to.base, mbarrier};
    inputs.append(packet);
    run(llvm::formatv(
            "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [$0+{0}], {{{1}}, [$1];",
            to.offset, operand_list(2, packet.size())),
        inputs);
  }

  void launch_dependents() override { run("griddepcontrol.launch_dependents;"); }
  void wait_for_last_kernel() override { run("griddepcontrol.wait;"); }
  /// `nanosleep` may take anything up to twice its time.
  void pause(Value cycles) override {
    run("{ .reg .u32 start, spent; .reg .pred early; mov.u32 start, %clock; again: mov.u32 spent, %clock; "
        "sub.u32 spent, spent, start; setp.lt.u32 early, spent, $0; @early bra again; }",
        {cycles});
  }

 private:
  /// The assembler would divide for `clusterid` too, and by a number that it does not know.
  Value in_programs(StringRef blocks, int axis) {
    return code_.udiv(special_register(blocks, axis), axis == 0 ? threads_.launch.cluster : 1);
  }

  void run(std::string text, Values inputs = {}) {
    Ptx{.text = std::move(text), .inputs = std::move(inputs)}.emit(code_);
  }

  std::optional<WgmmaPlan> wgmma_for(gpu::MmaOp mma) const {
    return generation_.has_wgmma() ? plan_wgmma(dot_shape_of(mma)) : std::nullopt;
  }

  /// Wraps an instruction so that one lane of the warp runs it, always the same one. Electing it lets
  /// the assembler keep the operands in uniform registers.
  std::string once(const std::string& instruction) const {
    const std::string choice = generation_.has_tma()
                                   ? "elect.sync _|elected, 0xffffffff;"
                                   : ".reg .u32 lane; mov.u32 lane, %laneid; setp.eq.u32 elected, lane, 0;";
    return "{ .reg .pred elected; " + choice + " @elected " + instruction + " }";
  }

  Value special_register(StringRef name, int axis) {
    return code_.intrinsic(llvm::formatv("llvm.nvvm.read.ptx.sreg.{0}.{1}", name, "xyz"[axis]).str(),
                           code_.getI32Type());
  }

  Value shuffle(StringRef mode, Value word, int lane) {
    return code_.intrinsic(
        ("llvm.nvvm.shfl.sync." + mode + ".i32").str(), code_.getI32Type(),
        {code_.i32(-1), word, code_.i32(lane), code_.i32(mode == "up" ? 0 : warp_size - 1)});
  }

  /// PTX has no 8-bit registers.
  Values in_registers(const Values& packet) {
    return packet.front().getType().isInteger(8) ? Values{code_.zero_extend(packet.front(), 16)} : packet;
  }

  Values box_operands(const gpu::TmaBox& box) {
    Values operands = {code_.add(box.address.base, box.address.offset), box.tensor_map};
    operands.append(box.coordinates);
    return operands;
  }

  const Generation& generation_;
  gpu::Threads& threads_;
  Code& code_;
  Values last_product_;
  int producer_registers_ = 0;
  int computing_registers_ = 0;  ///< 0 if every warp keeps what it starts with.
};

}  // namespace

std::optional<gpu::MatrixPlan> Generation::plan_dot(const gpu::DotShape& shape) const {
  if (shape.element.isF32() && !shape.tf32) return std::nullopt;
  const std::optional<WgmmaPlan> plan = has_wgmma() ? plan_wgmma(shape) : std::nullopt;
  return plan ? plan->describe(shape) : plan_mma_sync(shape);
}

std::unique_ptr<gpu::Instructions> Generation::instructions(gpu::Threads& threads) const {
  return std::make_unique<PtxInstructions>(*this, threads);
}

}  // namespace tilewright::compiler::nvidia
